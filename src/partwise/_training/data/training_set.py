"""Everything that learning works from: examples by class, scenes, and a augmenter for views."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._features.pyramid import Pyramid, Window
from partwise._model.detector import Detector
from partwise._model.edges import Edges
from partwise._model.examples import Grey, Page
from partwise._model.hierarchy import Level
from partwise._model.leaves import Leaves
from partwise._model.poses import Ranges
from partwise._model.resolution import Resolution
from partwise._progress import tracked
from partwise._threads import in_parallel
from partwise._training.data import clutter
from partwise._training.data.augmentation import Augmenter
from partwise._training.data.examples import (
    Example,
    check_not_blank,
    check_sides,
    from_crop,
    from_page,
    resolution_of,
)
from partwise._training.data.scenes import (
    Kind,
    Scene,
    background_scenes,
    held,
    rival_scenes,
    specimen_scenes,
)

# Beyond these, more examples of a class and more pages add time and little else.
MOST_EXAMPLES, MOST_PAGES = 400, 200
# The examples of a class that become objects.
MOST_OBJECTS = 10
# Sheets of clutter: drawn, and made of the examples' own strokes.
DRAWN, SCRAMBLED = 16, 6
# Windows of real scenes that stand for the background, and their side in cells.
SAMPLES, SAMPLE_SIDE = 24, 224
# A box may overhang its image by this share of its area, as boxes of cut objects do.
OVERHANG = 0.5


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
    leaves: Leaves | Edges | None = None
    parts: tuple[Level, ...] = ()  # over those leaves, that the dictionaries start with
    base: Detector | None = None  # the model that the classes are added to
    templates: int = MOST_OBJECTS
    # Whether a person chose the examples. Else there is no joint training, and no CNN.
    vouched: bool = True
    features: NDArray[np.float64] | None = None  # of a network, best first, to learn leaves over


@dataclass(frozen=True, eq=False)
class TrainingSet:
    options: Options
    labels: list[str]
    classes: list[list[Example]]
    scenes: list[Scene]
    augmenter: Augmenter
    samples: list[tuple[Pyramid, Window]]  # of background, real and drawn
    signed: bool  # whether to tell dark on light from light on dark
    on_dark: bool  # whether most examples are light on dark

    @property
    def photographic(self) -> bool:
        """Whether most examples are photographs."""
        return resolution_of([example for each in self.classes for example in each]).photographic

    def resolution(self, label: int) -> Resolution:
        return resolution_of(self.classes[label])


def read_examples(pages: list[Page], labels: list[str], options: Options) -> list[list[Example]]:
    classes = _examples(pages, labels, options.shots)
    if options.ranges.mirror:
        return [[*each, *(replace(one, mirrored=True) for one in each)] for each in classes]
    return classes


def prepare_training_set(
    pages: list[Page],
    background: list[Page],
    options: Options,
    labels: list[str],
    classes: list[list[Example]],
) -> TrainingSet:
    rng = np.random.default_rng([options.seed, 0])
    examples = [example for each in classes for example in each]

    wanted = _wanted(pages, labels, options.shots)
    real = [
        _scene(page, options, labels, wanted.get(number, []))
        for number, page in enumerate(pages)
        if page.boxes is not None
    ]
    real = _most_useful(real, rng) + background_scenes(background, rng)
    samples = _samples(real, examples, rng)

    drawings = list(in_parallel(clutter.drawn_sheet, rng.spawn(DRAWN)))
    plain = not resolution_of(examples).photographic
    on_dark = float(np.mean([each.tones.paper < each.tones.ink for each in examples]))
    sheets = [clutter.as_seen(sheet, on_dark > 0.5, rng) for sheet in drawings]
    window = Window(clutter.PYRAMID_LEVEL, 0, 0, SAMPLE_SIDE, SAMPLE_SIDE)
    drawn = sheets[: DRAWN // 4 if samples else DRAWN]
    samples += [(Pyramid(sheet, clutter.PYRAMID_LEVEL), window) for sheet in drawn]

    augmenter = Augmenter(drawings, [scene.read() for scene in real[-2:] if background])
    scenes = [*real, *(held(Kind.CLUTTER, sheet) for sheet in sheets)]
    # In a photograph an object is as often darker than its surroundings as lighter.
    signed = bool(plain and not options.either_polarity and not 0.25 < on_dark < 0.75)
    return TrainingSet(options, labels, classes, scenes, augmenter, samples, signed, on_dark > 0.5)


def with_trials(training_set: TrainingSet) -> TrainingSet:
    """With the scenes that only training needs: scrambled strokes, specimens and older classes."""
    rng, base = np.random.default_rng([training_set.options.seed, 4]), training_set.options.base
    examples = [example for each in training_set.classes for example in each]
    sheets = in_parallel(partial(clutter.scrambled_sheet, examples), rng.spawn(SCRAMBLED))
    scenes = [
        held(Kind.CLUTTER, clutter.as_seen(each, training_set.on_dark, rng)) for each in sheets
    ]
    scenes += specimen_scenes(training_set.classes, training_set.augmenter, rng)
    scenes += rival_scenes(base.classes if base else ())
    return replace(training_set, scenes=[*training_set.scenes, *scenes])


def _wanted(
    pages: list[Page], labels: list[str], shots: int | None
) -> dict[int, list[tuple[int, int]]]:
    """The box and the class of each example, by page."""
    places: dict[str, list[tuple[int, int]]] = {label: [] for label in labels}
    for number, page in enumerate(pages):
        for box, label in enumerate(page.labels):
            places[label].append((number, box))
    wanted: dict[int, list[tuple[int, int]]] = {}
    for index, each in enumerate(places.values()):
        each = each[:shots]
        for i in np.linspace(0, len(each) - 1, min(len(each), MOST_EXAMPLES)).round().astype(int):
            wanted.setdefault(each[i][0], []).append((each[i][1], index))
    return wanted


def _examples(pages: list[Page], labels: list[str], shots: int | None) -> list[list[Example]]:
    wanted = _wanted(pages, labels, shots)
    classes: list[list[Example]] = [[] for _ in labels]
    cut = in_parallel(lambda number: _cut(pages[number], wanted[number]), sorted(wanted))
    for examples in tracked(cut, len(wanted), "Reading examples"):
        for example in examples:
            kin = classes[example.label]
            kin.append(replace(example, number=len(kin)))
    return classes


def _cut(page: Page, wanted: list[tuple[int, int]]) -> list[Example]:
    picture, examples = page.read(), []
    height, width = picture.grey.shape
    for box, label in wanted:
        if page.boxes is None:
            name = page.name
            check_sides(name, height, width)
            example = from_crop(label, picture)
        else:
            left, top, right, bottom = xyxy = page.boxes[box]
            xywh = ", ".join(f"{value:g}" for value in (left, top, right - left, bottom - top))
            name = f"the {page.labels[box]!r} box [{xywh}] of {page.name}"
            check_sides(name, bottom - top, right - left)
            inside = xyxy.clip(0, (width, height) * 2)
            if np.prod(inside[2:] - inside[:2]) < (1 - OVERHANG) * np.prod(xyxy[2:] - xyxy[:2]):
                raise PartwiseError(f"{name} lies outside that image, which is {width} x {height}")
            example = from_page(label, picture.grey, xyxy)
        check_not_blank(name, example)
        examples.append(example)
    return examples


def _scene(page: Page, options: Options, labels: list[str], wanted: list[tuple[int, int]]) -> Scene:
    assert page.boxes is not None
    numbers = np.array([labels.index(label) for label in page.labels], np.intp)
    kind = Kind.COMPLETE if options.complete and not page.crowded else Kind.PARTLY_LABELLED
    exhausted = frozenset(n for n, label in enumerate(labels) if label in options.exhausted)
    scene = Scene(kind, lambda: page.read().grey, page.boxes, numbers, exhausted=exhausted)
    return replace(scene, examples=tuple(sorted(box for box, _ in wanted)))


def _most_useful(scenes: list[Scene], rng: np.random.Generator) -> list[Scene]:
    """Up to `MOST_PAGES`, in their order. Those that hold examples have the first claim."""
    order = sorted(rng.permutation(len(scenes)), key=lambda i: not scenes[i].examples)
    return [scenes[i] for i in sorted(order[:MOST_PAGES])]


def _some(scenes: list[Scene], most: int, rng: np.random.Generator) -> list[Scene]:
    return [scenes[i] for i in np.sort(rng.permutation(len(scenes))[:most])]


def _samples(
    scenes: list[Scene], examples: list[Example], rng: np.random.Generator
) -> list[tuple[Pyramid, Window]]:
    samples = []
    chosen = _some(scenes, SAMPLES // 2, rng)
    for grey in in_parallel(lambda scene: scene.read(), chosen):
        for _ in range(2):
            example = examples[rng.integers(len(examples))]
            samples.append(
                _sample(grey, int(resolution_of([example]).pyramid_level(example.size)), rng)
            )
    return samples


def _sample(grey: Grey, pyramid_level: int, rng: np.random.Generator) -> tuple[Pyramid, Window]:
    side = round(SAMPLE_SIDE * 2 ** (pyramid_level / 2))
    top, left = (rng.integers(max(0, length - side) + 1) for length in grey.shape)
    pyramid = Pyramid(grey[top : top + side, left : left + side].copy(), pyramid_level)
    return pyramid, Window(pyramid_level, 0, 0, *pyramid.extent(pyramid_level))
