"""Everything that learning works from: examples by class, scenes, and an augmenter."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._features.pyramid import Pyramid, Window
from partwise._geometry.pose import turn_of
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.dpi import commonest
from partwise._model.edges import Edges
from partwise._model.examples import LabelledImage
from partwise._model.hierarchy import Level
from partwise._model.leaves import Leaves
from partwise._model.poses import Ranges
from partwise._model.resolution import Resolution
from partwise._progress import tracked
from partwise._threads import in_parallel
from partwise._training.config import TrainConfig
from partwise._training.data import clutter
from partwise._training.data.augmentation import Augmenter
from partwise._training.data.examples import (
    MIN_SIDE,
    Example,
    check_not_blank,
    check_sides,
    from_crop,
    from_page,
    resolution_of,
    stood_upright,
    with_erased,
    with_mirror_images,
)
from partwise._training.data.scenes import (
    Kind,
    Scene,
    background_scenes,
    in_memory,
    other_class_scenes,
    validation_scenes,
)

WINDOW_SIDE = 224  # of a background window, in cells: one whole sheet of clutter
OVERHANG = 0.5  # the share of a box's area that may lie outside its image, as when it is truncated


@dataclass(frozen=True)
class Options:
    """As `partwise.learn` describes them."""

    seed: int
    ranges: Ranges
    complete: bool = False
    exhausted: frozenset[str] = frozenset()  # the classes for which the pages are complete
    typical: frozenset[str] = frozenset()  # those whose examples are their most typical instances
    shots: int | None = None
    either_polarity: bool = False
    color: bool = False
    leaves: Leaves | Edges | None = None
    parts: tuple[Level, ...] = ()  # the dictionaries to start from, over those leaves
    base: Detector | None = None  # the model that the classes are added to
    rigid: bool | None = None  # of the classes that are learned; by default, as their examples show
    features: NDArray[np.float64] | None = None  # a network's filters, best first, for the leaves
    backbone: str | None = None
    config: TrainConfig = field(default_factory=TrainConfig)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    options: Options
    classes: list[list[Example]]  # followed by their mirror images, if those are trained too
    rigid: list[bool]  # of each class
    scenes: list[Scene]
    augmenter: Augmenter
    background_windows: list[tuple[Pyramid, Window]]  # real and synthetic
    signed: bool  # whether to tell dark on light from light on dark
    on_dark: bool  # whether most examples are light on dark

    @property
    def photographic(self) -> bool:
        """Whether most examples are photographs."""
        return resolution_of([example for each in self.classes for example in each]).photographic

    def resolution(self, label: int) -> Resolution:
        return resolution_of(self.classes[label])

    def at(self, dpi: float | None) -> "TrainingSet":
        """With the user's pages at that resolution."""
        return replace(self, scenes=list(in_parallel(lambda each: each.at(dpi), self.scenes)))

    def only(self, labels: Sequence[int]) -> "TrainingSet":
        """Those classes alone, numbered afresh."""
        numbers = np.full(len(self.classes) + 1, -1)  # the last is for those that are -1 already
        numbers[labels] = range(len(labels))
        return replace(
            self,
            classes=[
                [replace(e, label=n) for e in self.classes[old]] for n, old in enumerate(labels)
            ],
            rigid=[self.rigid[each] for each in labels],
            scenes=[each.only(numbers) for each in self.scenes],
        )


def read_examples(
    pages: list[LabelledImage], labels: list[str], options: Options
) -> list[list[Example]]:
    chosen = _chosen_boxes(pages, labels, options)
    classes: list[list[Example]] = [[] for _ in labels]
    cut = in_parallel(
        lambda page: _cut(pages[page], page, chosen[page], bool(options.ranges.widest_angle)),
        sorted(chosen),
    )
    for examples in tracked(cut, len(chosen), "Reading examples"):
        for example in examples:
            own = classes[example.label]
            own.append(replace(example, number=len(own)))
    return classes


def prepare_training_set(
    pages: list[LabelledImage],
    background: list[LabelledImage],
    options: Options,
    labels: list[str],
    classes: list[list[Example]],
    rigid: list[bool],
) -> TrainingSet:
    # Classes that turn have examples of one hand, and the image is mirrored for them instead.
    if options.ranges.mirror and not options.ranges.widest_angle:
        classes = list(map(with_mirror_images, classes))
    rng, config = np.random.default_rng([options.seed, 0]), options.config.data
    examples = [example for each in classes for example in each]

    labelled = _labelled_scenes(pages, labels, examples, options)
    # Pages that hold examples are kept first, and the rest at random.
    order = sorted(rng.permutation(len(labelled)), key=lambda i: not labelled[i].examples)
    real = [labelled[i] for i in sorted(order[: config.max_pages])]
    real += background_scenes(background, commonest(each.dpi for each in examples), config, rng)
    windows = _background_windows(real, examples, config.background_windows, rng)

    drawings = list(in_parallel(clutter.drawn_sheet, rng.spawn(config.drawn_sheets)))
    on_dark = is_on_dark(classes)
    sheets = [clutter.as_seen(sheet, on_dark, rng) for sheet in drawings]
    whole = Window(clutter.PYRAMID_LEVEL, 0, 0, WINDOW_SIDE, WINDOW_SIDE)
    drawn = sheets[: len(sheets) // 4] if windows else sheets
    windows += [(Pyramid(sheet, clutter.PYRAMID_LEVEL), whole) for sheet in drawn]

    photographs = [scene.read() for scene in real[-2:] if background]
    augmenter = Augmenter(drawings, photographs, options.config.augment)
    scenes = [*real, *(in_memory(Kind.CLUTTER, sheet) for sheet in sheets)]
    signed = is_signed(classes, options, rigid)
    return TrainingSet(options, classes, rigid, scenes, augmenter, windows, signed, on_dark)


def is_signed(classes: list[list[Example]], options: Options, rigid: Sequence[bool]) -> bool:
    """Whether to tell dark on light from light on dark.

    In a photograph either may occur, unless only copies of it are sought.
    """
    examples = [example for each in classes for example in each]
    if resolution_of(examples).photographic:
        return all(rigid) and not options.either_polarity
    return not (options.either_polarity or 0.25 < _share_on_dark(examples) < 0.75)


def is_on_dark(classes: list[list[Example]]) -> bool:
    """Whether most examples are light on dark."""
    return _share_on_dark([example for each in classes for example in each]) > 0.5


def _share_on_dark(examples: list[Example]) -> float:
    return float(np.mean([each.tones.paper < each.tones.ink for each in examples]))


def with_scorer_scenes(training_set: TrainingSet, others: Sequence[ClassModel]) -> TrainingSet:
    """Adds scrambled strokes, validation samples and the model's `others` to the scenes."""
    options, classes, augmenter = training_set.options, training_set.classes, training_set.augmenter
    rng, config = np.random.default_rng([options.seed, 4]), options.config.data
    scramble = partial(clutter.scrambled_sheet, [e for each in classes for e in each], augmenter)
    scenes = list(training_set.scenes)
    for sheet in in_parallel(scramble, rng.spawn(config.scrambled_sheets)):
        scenes.append(in_memory(Kind.CLUTTER, clutter.as_seen(sheet, training_set.on_dark, rng)))
    scenes += validation_scenes(classes, training_set.rigid, augmenter, config, rng)
    scenes += other_class_scenes(others, config.other_exemplars)
    return replace(training_set, scenes=scenes)


def _chosen_boxes(
    pages: list[LabelledImage], labels: list[str], options: Options
) -> dict[int, list[tuple[int, int]]]:
    """The box and the class of each example, by page. Too many are thinned out evenly."""
    places: dict[str, list[tuple[int, int]]] = {label: [] for label in labels}
    for number, page in enumerate(pages):
        for box, label in enumerate(page.labels):
            places[label].append((number, box))
    chosen: dict[int, list[tuple[int, int]]] = {}
    for index, each in enumerate(places.values()):
        each = each[: options.shots]
        count = min(len(each), options.config.data.max_examples)
        for i in np.linspace(0, len(each) - 1, count).round().astype(int):
            chosen.setdefault(each[i][0], []).append((each[i][1], index))
    return chosen


def _cut(
    page: LabelledImage, number: int, chosen: list[tuple[int, int]], turning: bool
) -> list[Example]:
    picture, examples = page.read(color=True), []
    height, width = picture.grey.shape
    for box, label in chosen:
        if page.boxes is None:
            name = page.name
            check_sides(name, height, width)
            example = from_crop(label, picture)
        else:
            left, top, right, bottom = xyxy = page.boxes[box]
            xywh = ", ".join(
                f"{round(each, 1):g}" for each in (left, top, right - left, bottom - top)
            )
            name = page.box_name or f"the {page.labels[box]!r} box [{xywh}] of {page.name}"
            check_sides(name, bottom - top, right - left)
            inside = xyxy.clip(0, (width, height) * 2)
            if np.prod(inside[2:] - inside[:2]) < (1 - OVERHANG) * np.prod(xyxy[2:] - xyxy[:2]):
                raise PartwiseError(f"{name} lies outside that image, which is {width} x {height}")
            example = from_page(label, picture.grey, xyxy, picture.chroma)
            if turning and page.rotated is not None and (page.rotated[box, :2] >= MIN_SIDE).all():
                sides, turn = page.rotated[box, :2], turn_of(page.rotated[box, 2])
                example = replace(stood_upright(example, turn, False, sides), is_tight=True)
            if page.erased is not None:
                example, name = with_erased(example, page.erased), f"what is left of {name}"
        check_not_blank(name, example)
        short = name.replace(page.name, PurePath(page.name).name)
        # A PNG states whole pixels to a metre, so its 300 dpi are 299.9994.
        dpi = picture.dpi and round(picture.dpi, 1)
        examples.append(replace(example, source=(number, box), dpi=dpi, name=short))
    return examples


def _labelled_scenes(
    pages: list[LabelledImage], labels: list[str], examples: list[Example], options: Options
) -> list[Scene]:
    sources = {each.source: each for each in examples}
    exhausted = frozenset(n for n, label in enumerate(labels) if label in options.exhausted)

    def scene(number: int, page: LabelledImage) -> Scene:
        assert page.boxes is not None
        kind = Kind.COMPLETE if options.complete and not page.crowded else Kind.PARTLY_LABELLED
        classes = np.array([labels.index(label) for label in page.labels], np.intp)
        used = {n: sources[number, n].stance for n in range(len(classes)) if (number, n) in sources}
        numbers = np.full(len(classes), -1)
        numbers[list(used)] = [sources[number, n].number for n in used]
        known = page.boxes, classes, exhausted, used, numbers
        return Scene(kind, lambda: page.read().grey, *known, original=page.read)

    return [scene(number, page) for number, page in enumerate(pages) if page.boxes is not None]


def _background_windows(
    scenes: list[Scene], examples: list[Example], count: int, rng: np.random.Generator
) -> list[tuple[Pyramid, Window]]:
    """Up to `count` random windows, two from a scene, each at a random example's pyramid level."""
    windows, chosen = [], np.sort(rng.permutation(len(scenes))[: count // 2])
    for grey in in_parallel(lambda i: scenes[i].read(), chosen):
        for _ in range(2):
            example = examples[rng.integers(len(examples))]
            level = int(resolution_of([example]).pyramid_level(example.size))
            side = round(WINDOW_SIDE * 2 ** (level / 2))
            top, left = (rng.integers(max(0, length - side) + 1) for length in grey.shape)
            pyramid = Pyramid(grey[top : top + side, left : left + side].copy(), level)
            windows.append((pyramid, Window(level, 0, 0, *pyramid.extent(level))))
    return windows
