"""Scenes: the images that training searches for positives and hard negatives."""

import enum
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise._geometry.boxes import Boxes, boxes_about
from partwise._model.classes import ClassModel
from partwise._model.dpi import zoom_between
from partwise._model.examples import Grey, LabelledImage, Picture, Reader
from partwise._pipeline.pictures import zoomed
from partwise._training.data.augmentation import Augmenter
from partwise._training.data.config import DataConfig
from partwise._training.data.examples import DETAILED_SIZE, Example, Stance, enlarged, halvings

# Small images are packed into sheets of about this side in pixels, to waste less on borders.
SHEET = 1024
VALIDATION_MARGIN = 0.4  # around a validation sample, as a share of its sides, to keep them apart


class Kind(enum.IntEnum):
    COMPLETE = enum.auto()  # whatever is not labelled is background
    PARTLY_LABELLED = enum.auto()
    CLUTTER = enum.auto()  # holds a class's shape only by chance
    VALIDATION = enum.auto()  # augmented samples of the examples, side by side


@dataclass(frozen=True, eq=False)
class Scene:
    kind: Kind
    read: Callable[[], Grey]
    boxes: Boxes = field(default_factory=lambda: np.empty((0, 4)))
    labels: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    exhausted: frozenset[int] = frozenset()  # classes that are fully labelled, whatever the kind
    examples: Mapping[int, Stance] = field(default_factory=dict)  # the boxes that are learned from
    # The example that each box shows, by its number in its class, or -1. None if none does.
    numbers: NDArray[np.intp] | None = None
    rejected: Mapping[int, Boxes] = field(default_factory=dict)  # each class's wrong marks
    original: Reader | None = None  # the user's image, which may have colour

    def only(self, numbers: NDArray[np.intp]) -> "Scene":
        """With each class n renumbered `numbers[n]`. Those left out, as -1, have no examples."""
        labels = numbers[self.labels]
        exhausted = frozenset(numbers[list(self.exhausted)].tolist())
        examples = {box: each for box, each in self.examples.items() if labels[box] >= 0}
        rejected = {int(numbers[n]): each for n, each in self.rejected.items() if numbers[n] >= 0}
        return replace(
            self, labels=labels, exhausted=exhausted, examples=examples, rejected=rejected
        )

    def at(self, dpi: float | None) -> "Scene":
        """At that resolution, if it is a user's image that states another."""
        original = self.original
        if not (dpi and original) or (zoom := zoom_between(original().dpi, dpi)) == 1:
            return self
        return self._seen(lambda *, color=False: zoomed(original(color=color), zoom), zoom, 0)

    def within(self, left: int, top: int, side: int) -> "Scene":
        """One square of a user's image."""
        square = np.s_[..., top : top + side, left : left + side]

        def read(*, color: bool = False) -> Picture:
            assert self.original
            whole = self.original(color=color)
            chroma = None if whole.chroma is None else whole.chroma[square].copy()
            return Picture(whole.grey[square].copy(), None, chroma, whole.dpi)

        return self._seen(read, 1, (left, top) * 2)

    def _seen(self, read: Reader, zoom: float, origin: ArrayLike) -> "Scene":
        def moved(boxes: Boxes) -> Boxes:
            return np.subtract(zoom * boxes, origin)

        rejected = {label: moved(boxes) for label, boxes in self.rejected.items()}
        return replace(
            self,
            read=lambda: read().grey,
            boxes=moved(self.boxes),
            rejected=rejected,
            original=read,
        )

    @property
    def is_real(self) -> bool:
        return self.kind in (Kind.COMPLETE, Kind.PARTLY_LABELLED)


class _ValidationSample(NamedTuple):
    image: Grey
    sides: NDArray[np.float64]  # of the box in its middle
    label: int
    number: int


def in_memory(kind: Kind, image: Grey, **fields: Any) -> Scene:
    return Scene(kind, lambda: image, **fields)


def background_scenes(
    pages: list[LabelledImage], dpi: float | None, config: DataConfig, rng: np.random.Generator
) -> list[Scene]:
    """At that resolution, if they state another."""

    def read(page: LabelledImage) -> Grey:
        picture = page.read()
        return zoomed(picture, zoom_between(picture.dpi, dpi)).grey

    scenes, small = [], []
    for page in pages:
        grey = read(page)
        if max(grey.shape) > SHEET / 2:
            scenes.append(Scene(Kind.COMPLETE, partial(read, page)))
        else:
            small.append(grey)
    area = 0
    for down, across in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        flipped = [small[i][::down, ::across] for i in rng.permutation(len(small))]
        for sheet, _ in _packed(sorted(flipped, key=len)):
            scenes.append(in_memory(Kind.COMPLETE, sheet))
            area += sheet.size
        if area >= config.background_area:
            break
    return scenes


def validation_scenes(
    classes: list[list[Example]],
    rigid: list[bool],
    augmenter: Augmenter,
    config: DataConfig,
    rng: np.random.Generator,
) -> list[Scene]:
    """Samples of every class at its own size, to measure how it scores on itself and on others."""
    samples = []
    for examples, is_rigid in zip(classes, rigid, strict=True):
        # With a single fold there is no held-out example, so stronger warps stand in for one.
        amount = 1.3 if len({each.fold for each in examples}) == 1 else 0.5
        amount = augmenter.config.rigid if is_rigid else amount
        area, order = 0, np.tile(rng.permutation(len(examples)), config.validation_per_example)
        for count, i in enumerate(order[: config.validation_per_class]):
            if count >= 4 and area > config.validation_area / len(classes):
                break
            warp = augmenter.random_warp(examples[i], rng, amount)
            sides = warp.sides(examples[i])
            margin = VALIDATION_MARGIN * np.maximum(sides, sides.mean())
            # Rendering takes many bytes a pixel, and no scorer sees more detail than this.
            octave = halvings(examples[i], DETAILED_SIZE)
            height, width = np.ceil((sides + 2 * margin) / 2**octave).astype(int).tolist()
            image = augmenter.render(examples[i], warp, (height, width), octave, rng)
            image = enlarged(image, octave)
            samples.append(_ValidationSample(image, sides, examples[i].label, examples[i].number))
            area += image.size
    return _side_by_side(samples)


def other_class_scenes(classes: Sequence[ClassModel], count: int) -> list[Scene]:
    """Up to `count` exemplars of each of some classes, as negatives for others."""
    samples = []
    for exemplar in (each for shape in classes for each in shape.exemplars[:count]):
        crop = enlarged(exemplar.crop(), exemplar.octave)
        margin, paper = round(VALIDATION_MARGIN * exemplar.size), round(exemplar.paper)
        image = np.pad(crop, margin, constant_values=paper)
        samples.append(_ValidationSample(image, np.array(crop.shape, float), -1, -1))
    return _side_by_side(samples)


def _side_by_side(samples: list[_ValidationSample]) -> list[Scene]:
    samples = sorted(samples, key=lambda each: len(each.image))
    scenes, start = [], 0
    for sheet, centres in _packed(each.image for each in samples):
        _, *columns = zip(*samples[start : start + len(centres)], strict=True)
        sides, labels, numbers = map(np.array, columns)
        boxes = boxes_about(centres[:, 0] + 1j * centres[:, 1], sides)
        scenes.append(
            in_memory(Kind.VALIDATION, sheet, boxes=boxes, labels=labels, numbers=numbers)
        )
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
