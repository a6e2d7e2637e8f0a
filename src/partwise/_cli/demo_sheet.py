"""The demo's drawings: symbols that look hand-drawn, alone and on a cluttered sheet."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from partwise._io.boxes import Annotation

Stroke = NDArray[np.float64]  # (n, 2) points as (x, y)

SYMBOL_SIZE = 54  # pixels across
PITCH = 128  # of the sheet's grid, which has a symbol at most places
SUPERSAMPLING = 3  # Pillow does not anti-alias, so the sheet is drawn larger and reduced
PAPER, INK = 250, 35
WORDS = ("V-101", "24 V", "inlet", "R7", "2 bar", "DN 50", "spare", "to tank", "No. 8", "AUX")


def _line(*xy: float) -> Stroke:
    return np.array(xy, float).reshape(-1, 2)


def _arc(radius: float, start: float = 0, end: float = 2 * math.pi) -> Stroke:
    angles = np.linspace(start, end, 40)
    return radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)


# Each lies within [-1, 1]. They have strokes in common, so that classes have parts to share.
SYMBOLS: dict[str, list[Stroke]] = {
    "diode": [_line(-0.8, -0.85, 0.75, 0, -0.8, 0.85, -0.8, -0.85), _line(0.8, -0.85, 0.8, 0.85)],
    "lamp": [_arc(0.95), _line(-0.67, -0.67, 0.67, 0.67), _line(-0.67, 0.67, 0.67, -0.67)],
    "pump": [_arc(0.95), _line(0, -0.95, 0.82, 0.47, -0.82, 0.47, 0, -0.95)],
    "valve": [
        _line(-1, -0.2, 1, 0.9, 1, -0.2, -1, 0.9, -1, -0.2),
        _line(0, 0.35, 0, -0.8),
        _line(-0.5, -0.8, 0.5, -0.8),
    ],
}

# Distractors: shapes that resemble the symbols, and belong to no class.
_DECOYS: list[list[Stroke]] = [
    [_arc(0.85)],
    [_line(-0.8, -0.8, 0.8, -0.8, 0.8, 0.8, -0.8, 0.8, -0.8, -0.8)],
    [_line(-1, 0, -0.75, -0.5, -0.45, 0.5, -0.15, -0.5, 0.15, 0.5, 0.45, -0.5, 0.75, 0.5, 1, 0)],
    [_line(x - 0.4, 0.7, x + 0.4, -0.7) for x in np.linspace(-0.7, 0.7, 6)],
]


class Sheet(NamedTuple):
    image: Image.Image
    truth: list[Annotation]


def draw_example(label: str, rng: np.random.Generator) -> Image.Image:
    """A crop of one symbol."""
    pen = _Pen((PITCH, PITCH), rng)
    x, y, width, height = pen.shape(SYMBOLS[label], np.full(2, PITCH / 2))
    return pen.finished().crop((round(x), round(y), round(x + width), round(y + height)))


def draw_sheet(rng: np.random.Generator, columns: int = 9, rows: int = 4) -> Sheet:
    """Symbols and decoys, joined by wires, among words and stray strokes."""
    pen, truth = _Pen((columns * PITCH, rows * PITCH), rng), []
    # An equal share of the places for each class, and one more for the decoys.
    kinds = rng.permutation(np.arange(rows * columns) % (len(SYMBOLS) + 1)).reshape(rows, columns)
    places = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=2) + 0.5
    centres = (places + rng.uniform(-0.13, 0.13, places.shape)) * PITCH
    labels, decoys = list(SYMBOLS), 0
    for row, column in np.ndindex(rows, columns):
        centre, kind = centres[row, column], kinds[row, column]
        if kind < len(labels):
            box = pen.shape(SYMBOLS[labels[kind]], centre)
            truth.append(Annotation(labels[kind], box, crowd=False))
        else:
            pen.shape(_DECOYS[decoys % len(_DECOYS)], centre)
            decoys += 1
        if column + 1 < columns and rng.random() < 0.7:
            pen.wire(centre, centres[row, column + 1], axis=0)
        if row + 1 < rows and rng.random() < 0.3:
            pen.wire(centre, centres[row + 1, column], axis=1)
        if rng.random() < 0.5:
            pen.word(centre + rng.uniform((-30, 38), (30, 44)))
    for _ in range(rows * columns // 3):
        pen.stray(rng.uniform((0, 0), (columns * PITCH, rows * PITCH)))
    return Sheet(pen.finished(), truth)


class _Pen:
    """Draws with a wobble. Positions are in the finished image's pixels."""

    def __init__(self, size: tuple[int, int], rng: np.random.Generator) -> None:
        self._image = Image.new("L", (size[0] * SUPERSAMPLING, size[1] * SUPERSAMPLING), PAPER)
        self._draw, self._rng = ImageDraw.Draw(self._image), rng

    def shape(self, strokes: list[Stroke], centre: Stroke) -> tuple[float, ...]:
        """Draw it stretched, tilted and bent. Returns its box, as xywh."""
        rng = self._rng
        tilt, radius = rng.uniform(-0.1, 0.1), SYMBOL_SIZE / 2 * rng.uniform(0.88, 1.14)
        pose = np.array([[1, tilt], [-tilt, 1]]) * radius * rng.uniform(0.93, 1.07, 2)
        drawn = self._strokes([centre + each @ pose for each in strokes], rng.uniform(2, 3))
        low, high = drawn.min(axis=0) - 3, drawn.max(axis=0) + 3
        return tuple(np.concatenate([low, high - low]).round(1).tolist())

    def wire(self, start: Stroke, end: Stroke, axis: int) -> None:
        """From one symbol's edge to the next's, along x (0) or y (1), with a step halfway."""
        points = np.array([start, start, end, end])
        points[:, axis] += np.array([1, 0, 0, -1]) * SYMBOL_SIZE / 2
        points[1:3, axis] = (start[axis] + end[axis]) / 2
        self._strokes([points], 1.6)

    def word(self, centre: Stroke) -> None:
        word, font = (
            WORDS[self._rng.integers(len(WORDS))],
            ImageFont.load_default(15 * SUPERSAMPLING),
        )
        self._draw.text(tuple(centre * SUPERSAMPLING), word, INK, font, anchor="mm")

    def stray(self, centre: Stroke) -> None:
        start = self._rng.uniform(0, 2 * math.pi)
        arc = _arc(self._rng.uniform(60, 200), start, start + self._rng.uniform(0.8, 1.6))
        self._strokes([centre + arc - arc[len(arc) // 2]], 1.2)

    def finished(self) -> Image.Image:
        grey = np.asarray(self._image.reduce(SUPERSAMPLING))
        grainy = grey + self._rng.normal(0, 2, grey.shape)
        return Image.fromarray(grainy.round().clip(0, 255).astype(np.uint8))

    def _strokes(self, strokes: list[Stroke], width: float) -> Stroke:
        # One field of waves bends all the strokes, so those that meet still do.
        waves, phases = self._rng.normal(0, 0.09, (2, 4)), self._rng.uniform(0, 2 * math.pi, 4)
        pushes = self._rng.normal(0, 0.9, (4, 2))
        drawn = []
        for stroke in strokes:
            along = np.concatenate([[0], np.hypot(*np.diff(stroke, axis=0).T).cumsum()])
            steps = np.union1d(along, np.arange(0, along[-1], 3))
            points = np.stack([np.interp(steps, along, each) for each in stroke.T], axis=1)
            points += np.sin(points @ waves + phases) @ pushes
            self._draw.line(
                (points * SUPERSAMPLING).ravel().tolist(),
                INK,
                round(width * SUPERSAMPLING),
                "curve",
            )
            drawn.append(points)
        return np.concatenate(drawn)
