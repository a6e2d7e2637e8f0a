"""A first look at an image: whether it is a drawing, its polarity, and the cell that suits it."""

import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from partwise._discovery.paper import beyond, despeckled, paper_range
from partwise._features.cells import GRAIN
from partwise._model.examples import Grey

# The side of the middle square that is looked at, in pixels. More is steadier, and slower.
SURVEYED_SIDE = 2048
# The pixels between the points at which the paper's grey is taken, at least. Fewer follow shadows
# closer on small images, and take filled shapes for shadows.
MIN_PAPER_STEP = 8
# Most of an evenly lit drawing is within this share of its contrast from one grey. Higher allows
# coarser grain, and takes in photographs.
MAX_EVEN_VARIATION = 0.12
# In any light, three quarters of a drawing are within this share from the paper nearby. It is
# stricter, since a photograph is smooth from place to place too.
MAX_LOCAL_VARIATION = 0.04
# Its ink then lies on one side of the paper's grey: 1 if all does, and 0 if half does.
MIN_ONE_SIDEDNESS = 0.9
# Specks, which lie on both sides, cover this many pixels at half size. More leaves out small ink.
MAX_SPECK_AREA = 8
# The cells across a photograph, if no size is given. More suit smaller subjects.
PHOTOGRAPH_CELLS = 32
# The pixels across a photograph's cell, at most. Lower finds smaller things in large images.
MAX_PHOTOGRAPH_CELL = 11
# The cells across a drawing, at least. More keep the detail of tiny images, and their noise.
MIN_DRAWING_CELLS = 12


class Survey(NamedTuple):
    is_drawing: bool
    on_dark: bool
    cell: float  # the size that suits it, in pixels
    weight: float  # larger images have more say


def survey(grey: Grey) -> Survey | None:
    """None for a blank image, however it is lit."""
    top, left = (max(0, side - SURVEYED_SIDE) // 2 for side in grey.shape)
    middle = grey[top : top + SURVEYED_SIDE, left : left + SURVEYED_SIDE]
    smooth = np.asarray(Image.fromarray(middle).reduce(2))
    paper = paper_range(middle, MIN_PAPER_STEP)
    deviation = beyond(smooth, paper)
    variation, contrast = np.quantile(np.abs(deviation), [0.75, 0.9995])
    if contrast <= 2 * GRAIN:
        return None
    drawn = despeckled(deviation, MAX_SPECK_AREA)
    cubes = drawn * np.square(drawn)
    lightness, side = float(cubes.sum() / (np.abs(cubes).sum() + 1)), math.sqrt(grey.size)
    is_plain = variation <= MAX_LOCAL_VARIATION * contrast and abs(lightness) >= MIN_ONE_SIDEDNESS
    if not (is_plain or _is_even(smooth)):
        return Survey(False, lightness > 0, min(side / PHOTOGRAPH_CELLS, MAX_PHOTOGRAPH_CELL), side)
    ink = np.abs(beyond(middle, paper)) > contrast / 2
    outline = np.count_nonzero(np.diff(ink, axis=0)) + np.count_nonzero(np.diff(ink, axis=1))
    stroke_width = 2 * np.count_nonzero(ink) / max(1, int(outline))
    # A low power, since shapes grow more slowly than their strokes, and filled ones have none.
    cell = min(2.8 * max(1, stroke_width) ** 0.3, min(grey.shape) / MIN_DRAWING_CELLS)
    return Survey(True, lightness > 0, cell, side)


def _is_even(grey: Grey) -> bool:
    variation, contrast = np.quantile(np.abs(grey - np.median(grey)), [0.6, 0.9995])
    return bool(variation <= MAX_EVEN_VARIATION * contrast)
