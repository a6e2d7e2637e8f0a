"""The images that a model is tried on while it learns, and what is known about each."""

import enum
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from partwise._geometry.boxes import Boxes, boxes_about
from partwise._model.detector import ClassModel
from partwise._model.examples import Grey, Page
from partwise._training.data.augmentation import Augmenter, random_warp
from partwise._training.data.examples import Example

# Small images are packed into sheets of about this side, where more windows fit than in each.
SHEET = 1024
# Backgrounds are packed again, flipped, until they cover this many pixels or the flips run out.
BACKGROUND_AREA = 4e6
# Each example is shown up to this often, and this many of each class, in about this many pixels.
SHOWINGS, SHOWN, SPECIMEN_AREA = 16, 60, 12e6
# A specimen has this share of its sides around it.
SPECIMEN_RIM = 0.4
# The examples that are shown of each class of an older model.
RIVALS = 10


class Kind(enum.IntEnum):
    COMPLETE = enum.auto()  # whatever is not labelled is background
    PARTLY_LABELLED = enum.auto()
    CLUTTER = enum.auto()  # holds a class's shape only by chance
    SPECIMENS = enum.auto()  # warped examples, side by side


@dataclass(frozen=True, eq=False)
class Scene:
    kind: Kind
    read: Callable[[], Grey]
    boxes: Boxes = field(default_factory=lambda: np.empty((0, 4)))
    labels: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    folds: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))  # of specimens
    exhausted: frozenset[int] = frozenset()  # the classes for which it is complete all the same
    examples: tuple[int, ...] = ()  # the boxes that are learned from

    @property
    def is_real(self) -> bool:
        return self.kind in (Kind.COMPLETE, Kind.PARTLY_LABELLED)


class _Specimen(NamedTuple):
    image: Grey
    sides: NDArray[np.float64]  # of the box in its middle
    label: int
    fold: int


def held(kind: Kind, image: Grey, *labelled: NDArray[np.generic]) -> Scene:
    return Scene(kind, lambda: image, *labelled)  # type: ignore[arg-type]


def background_scenes(pages: list[Page], rng: np.random.Generator) -> list[Scene]:
    scenes, small = [], []
    for page in pages:
        grey = page.read().grey
        if max(grey.shape) > SHEET / 2:
            scenes.append(Scene(Kind.COMPLETE, lambda page=page: page.read().grey))  # type: ignore[misc]
        else:
            small.append(grey)
    area = 0
    for down, across in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        flipped = [small[i][::down, ::across] for i in rng.permutation(len(small))]
        for sheet, _ in _packed(sorted(flipped, key=len)):
            scenes.append(held(Kind.COMPLETE, sheet))
            area += sheet.size
        if area >= BACKGROUND_AREA:
            break
    return scenes


def specimen_scenes(
    classes: list[list[Example]], augmenter: Augmenter, rng: np.random.Generator
) -> list[Scene]:
    """Every class at its own size, to show how each scores on itself and on the others."""
    shown = []
    for examples in classes:
        area, order = 0, rng.permutation(len(examples))
        for count, i in enumerate(np.tile(order, SHOWINGS)[:SHOWN]):
            if count >= 4 and area > SPECIMEN_AREA / len(classes):
                break
            # A lone example has only its warps to say how others will differ from it.
            alone = len({each.fold for each in examples}) == 1
            warp = random_warp(examples[i], rng, 1.3 if alone else 0.5)
            sides = warp.sides(examples[i])
            height, width = np.ceil(sides + 2 * SPECIMEN_RIM * np.maximum(sides, sides.mean()))
            image = augmenter.staged(examples[i], warp, (int(height), int(width)), 0, rng)
            shown.append(_Specimen(image, sides, examples[i].label, examples[i].fold))
            area += image.size
    return _side_by_side(shown)


def rival_scenes(classes: Sequence[ClassModel]) -> list[Scene]:
    """The examples of an older model's classes, which are none of the new ones."""
    shown = []
    for exemplar in (each for shape in classes for each in shape.exemplars[:RIVALS]):
        crop = Image.fromarray(exemplar.crop())
        crop = crop.resize((crop.width << exemplar.octave, crop.height << exemplar.octave))
        rim, paper = round(SPECIMEN_RIM * exemplar.size), round(exemplar.paper)
        image = np.pad(np.asarray(crop), rim, constant_values=paper)
        shown.append(_Specimen(image, np.array([crop.height, crop.width], float), -1, -1))
    return _side_by_side(shown)


def _side_by_side(shown: list[_Specimen]) -> list[Scene]:
    shown = sorted(shown, key=lambda each: len(each.image))
    scenes, start = [], 0
    for sheet, centres in _packed(each.image for each in shown):
        _, sides, labels, folds = zip(*shown[start : start + len(centres)], strict=True)
        boxes = boxes_about(centres[:, 0] + 1j * centres[:, 1], np.array(sides))
        scenes.append(held(Kind.SPECIMENS, sheet, boxes, np.array(labels), np.array(folds)))
        start += len(centres)
    return scenes


def _packed(images: Iterable[Grey]) -> Iterator[tuple[Grey, NDArray[np.float64]]]:
    """Sheets with the images in rows, in order, and the (x, y) of each image's centre."""
    rows: list[list[Grey]] = [[]]
    for image in images:
        if sum(each.shape[1] for each in rows[-1]) >= SHEET:
            if sum(max(map(len, row)) for row in rows) >= SHEET:
                yield _sheet(rows)
                rows = []
            rows.append([])
        rows[-1].append(image)
    if rows[0]:
        yield _sheet(rows)


def _sheet(rows: list[list[Grey]]) -> tuple[Grey, NDArray[np.float64]]:
    strips, centres, top = [], [], 0
    for row in rows:
        height, left = max(map(len, row)), 0
        strips.append(np.hstack([np.pad(i, ((0, height - len(i)), (0, 0)), "edge") for i in row]))
        for image in row:
            centres.append((left + image.shape[1] / 2, top + len(image) / 2))
            left += image.shape[1]
        top += height
    width = max(strip.shape[1] for strip in strips)
    padded = [np.pad(strip, ((0, 0), (0, width - strip.shape[1])), "edge") for strip in strips]
    return np.vstack(padded), np.array(centres)
