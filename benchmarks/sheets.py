"""Sheets of Omniglot drawings on a grid, grey on grey and grainy, and how detections are scored."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

import partwise

SIDE, INK, PAPER, GRAIN = 1024, 70, 190, 8
# The bend is white noise, smoothed over this many pixels.
SMOOTHNESS = 12
# A detection is right if it has the class, and its centre is within this many pixels.
NEAR = 12


class Placed(NamedTuple):
    """Instances, true or detected. Labels are the numbers of their drawings."""

    label: np.ndarray
    centre: np.ndarray  # x + iy
    angle: np.ndarray
    scale: np.ndarray


class Sheet(NamedTuple):
    grey: np.ndarray
    truth: Placed


def drawings(data: Path, count: int, drawer: int = 0) -> list[np.ndarray]:
    """Cropped to their ink. Each character comes once, in a fixed order, before any comes again."""
    folders = sorted((data / "omniglot" / "background").glob("*/*"))
    files = [
        sorted(folders[i].iterdir()) for i in np.random.default_rng(0).permutation(len(folders))
    ]
    crops = []
    for n in range(count):
        with Image.open(files[n % len(files)][drawer + n // len(files)]) as image:
            grey = image.convert("L")
        crop = np.array(grey.crop(ImageOps.invert(grey).getbbox()))
        # A square dot is all ink, which would be refused as blank.
        crops.append(crop if crop.any() else np.pad(crop, 1, constant_values=255))
    return crops


def learned(crops: Sequence[np.ndarray], **options: object) -> partwise.Model:
    return partwise.learn({f"{n:05}": [crop] for n, crop in enumerate(crops)}, **options)


def placed(found: partwise.Detections) -> Placed:
    centre = found.corners.mean(axis=1) @ (1, 1j)
    return Placed(np.array(found.labels, int), centre, found.angle, found.scale)


def cover(crop: np.ndarray, side: int, angle: float, scale: float, centre: complex) -> np.ndarray:
    """The share of ink in a square, with the crop turned and scaled about `centre`."""
    y, x = np.mgrid[:side, :side] + 0.5
    source = (x + 1j * y - centre) * np.exp(1j * np.radians(angle)) / scale
    places = source.imag + crop.shape[0] / 2 - 0.5, source.real + crop.shape[1] / 2 - 0.5
    return ndimage.map_coordinates(1 - crop / 255, places, order=1, mode="grid-constant")


def sheet(
    crops: Sequence[np.ndarray],
    seed: int,
    bend: float = 0,
    rotate: float = 0,
    scales: tuple[float, float] = (1, 1),
) -> Sheet:
    """8 x 8 drawings, or 6 x 6 if they turn. `bend` is the deviation along each axis, in pixels."""
    rng, across = np.random.default_rng(seed), 6 if rotate else 8
    ink, pitch, rows = np.zeros((SIDE, SIDE)), SIDE // across, []
    for top, left in pitch * np.argwhere(np.ones((across, across))):
        label, angle = rng.integers(len(crops)), rng.uniform(-rotate, rotate)
        scale, centre = (
            np.exp(rng.uniform(*np.log(scales))),
            (pitch / 2 + rng.uniform(-8, 8, 2)) @ (1, 1j),
        )
        ink[top : top + pitch, left : left + pitch] = cover(
            crops[label], pitch, angle, scale, centre
        )
        rows.append((label, centre + left + 1j * top, angle, scale))
    field = ndimage.gaussian_filter(rng.normal(size=(2, SIDE, SIDE)), (0, SMOOTHNESS, SMOOTHNESS))
    ink = ndimage.map_coordinates(ink, np.indices(ink.shape) + bend * field / field.std(), order=1)
    levels = PAPER + (INK - PAPER) * ink + rng.normal(0, GRAIN, ink.shape)
    grey = np.rint(levels).clip(0, 255).astype(np.uint8)
    return Sheet(grey, Placed(*map(np.array, zip(*rows, strict=True))))


def judged(found: Sequence[Placed], sheets: Sequence[Sheet]) -> tuple[float, np.ndarray]:
    """F1; and the median errors of the right detections, in degrees, percent and pixels."""
    errors, count = [], 0
    for mine, (_, truth) in zip(found, sheets, strict=True):
        count += len(mine.label) + len(truth.label)
        for label, centre, angle, scale in zip(*truth, strict=True):
            for i in np.flatnonzero((mine.label == label) & (abs(mine.centre - centre) < NEAR))[:1]:
                turned = (mine.angle[i] - angle + 180) % 360 - 180
                errors.append((turned, 100 * (mine.scale[i] / scale - 1), mine.centre[i] - centre))
    return 2 * len(errors) / count, np.median(np.abs(errors), axis=0)
