"""Learning the hierarchy: each example becomes objects, which are quadtrees of shared parts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._evidence.leaves import Filters, leaf_evidence
from partwise._evidence.pyramid import Pyramid, Window
from partwise._learning.examples import Example
from partwise._learning.lesson import Lesson
from partwise._learning.sharing import ABSENT, share
from partwise._learning.views import fitted_view
from partwise._model.detector import Objects
from partwise._model.hierarchy import Alternative, Hierarchy, Level, level_of
from partwise._model.rungs import cell_size
from partwise._progress import tracked
from partwise._threads import in_parallel

# Leaves stand this many cells apart, so neighbouring patches overlap by one cell.
SPACING = 2
# Each lattice has half the points of the one below.
STRIDES = ((2, 1), (1, 2), (2, 2))
REACH = 1
# Where the learning of spreads starts, in steps of the children's lattice.
FIRST_SPREAD = 1.0
# The evidence that a place may lose by taking a shared part, at the first two levels.
LOSS = (45.0, 100.0)
# The share of an object's profile that comes from its own example; the rest is its class's mean.
OWN = 0.3
# The examples of a class that become objects, and those that its mean is taken over.
MOST_OBJECTS, MOST_KIN = 10, 20
QUAD = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])


@dataclass(frozen=True, eq=False)
class Sketch:
    """An object before it has parts: the evidence for each leaf at each site of a grid."""

    example: Example
    kin: list[Example]  # of its class, and mirrored if it is
    sides: NDArray[np.float64]
    profile: NDArray[np.float32]  # (rows, columns, leaves), above that of the background


def sketch_classes(filters: Filters, lesson: Lesson) -> list[Sketch]:
    """Sketches of each class's most varied examples, at three sizes each."""
    usual = np.mean([_mean_evidence(filters, *sample) for sample in lesson.samples], axis=0)

    def sketch(task: tuple[Example, list[Example]]) -> list[Sketch]:
        example, kin = task
        scales = 2 ** (np.array([0, -1, 1]) / 4)
        zooms = scales / cell_size(lesson.gauge(example.label).rung(example.size * scales))
        _, distinct = np.unique(zooms.round(6), return_index=True)
        sketches = []
        for sides in zooms[distinct, None] * example.sides:
            mean = np.mean([_profile(filters, each, sides) for each in kin], axis=0)
            profile = OWN * _profile(filters, example, sides) + (1 - OWN) * mean
            sketches.append(Sketch(example, kin, sides, profile - usual))
        return sketches

    tasks = []
    for examples in lesson.classes:
        for mirrored in (False, True):
            kin = [each for each in examples if each.mirrored == mirrored]
            some = kin[:: max(1, -(-len(kin) // MOST_KIN))]
            tasks += [(example, some) for example in _most_varied(kin)]
    sketched = tracked(in_parallel(sketch, tasks), len(tasks), "Learning parts")
    return [each for sketches in sketched for each in sketches]


def _most_varied(examples: list[Example]) -> list[Example]:
    """Examples whose boxes differ most, starting from the most typical."""
    if len(examples) <= MOST_OBJECTS:
        return examples
    sides = np.log([each.sides for each in examples])
    chosen = [int(np.abs(sides - np.median(sides, axis=0)).sum(axis=1).argmin())]
    while len(chosen) < MOST_OBJECTS:
        gaps = np.linalg.norm(sides[:, None] - sides[chosen], axis=2).min(axis=1)
        gaps[chosen] = -1
        chosen.append(int(gaps.argmax()))
    return [examples[i] for i in chosen]


def _mean_evidence(filters: Filters, pyramid: Pyramid, window: Window) -> NDArray[np.float32]:
    return leaf_evidence(filters, pyramid, window).mean(axis=(0, 1), dtype=np.float32)


def _profile(filters: Filters, example: Example, sides: NDArray[np.float64]) -> NDArray[np.float32]:
    rows, columns = np.maximum(np.rint((sides + 1) / SPACING), 2).astype(int).tolist()
    pad = 4
    shape = ((rows - 1) * SPACING + 1 + 2 * pad, (columns - 1) * SPACING + 1 + 2 * pad)
    view = fitted_view(example, sides, shape)
    evidence = leaf_evidence(filters, view.pyramid(), view.window).astype(np.float32)
    return evidence[pad:-pad:SPACING, pad:-pad:SPACING]


def learn_objects(sketches: list[Sketch]) -> tuple[Hierarchy, Objects]:
    """The shared hierarchy, and its objects with their floors still at zero."""
    hierarchy, centres = compose([sketch.profile for sketch in sketches], STRIDES, LOSS)
    return hierarchy, Objects(
        label=np.array([sketch.example.label for sketch in sketches], np.int32),
        portrait=np.array([sketch.example.number for sketch in sketches], np.int32),
        mirrored=np.array([sketch.example.mirrored for sketch in sketches]),
        sides=np.array([sketch.sides for sketch in sketches], np.float32),
        centre=centres.astype(np.float32),
        floor=np.zeros(len(sketches), np.float32),
        gain=np.ones(len(sketches), np.float32),
    )


def compose(
    grids: list[NDArray[np.float32]], strides: Sequence[tuple[int, int]], losses: Sequence[float]
) -> tuple[Hierarchy, NDArray[np.float64]]:
    """An object for each profile, and the middle of each from its root."""
    steps = np.cumprod([(1, 1), *strides], axis=0)
    leaves, shapes = grids[0].shape[2], [grid.shape[:2] for grid in grids]
    levels, spacing = [], SPACING
    for height, loss in enumerate(losses):
        demands = [_in_fours(grid) for grid in grids]
        profiles = np.concatenate([p.reshape(-1, *p.shape[2:]) for p, _ in demands])
        filled = np.concatenate([f.reshape(-1, 4) for _, f in demands])
        dictionary = share(profiles, filled, loss)
        parts = [
            (children[children != ABSENT], QUAD[children != ABSENT] * spacing // steps[height])
            for children in dictionary.children
        ]
        levels.append(_level(strides[height], parts))
        ends = np.cumsum([f[..., 0].size for _, f in demands])[:-1]
        grids = [
            fits.reshape(*f.shape[:2], -1)
            for fits, (_, f) in zip(np.split(dictionary.fits, ends), demands, strict=True)
        ]
        spacing *= 2
    parts, centres = [], []
    for shape, grid in zip(shapes, grids, strict=True):
        middle = (np.array(shape) - 1) * SPACING / 2
        # Whole steps of the top lattice, so that all objects share the same spreads.
        root = np.rint(middle / steps[-1]).astype(int) * steps[-1]
        sites = np.indices(grid.shape[:2]).reshape(2, -1).T * spacing
        parts.append((grid.argmax(axis=2).ravel(), (sites - root) // steps[-2]))
        centres.append(middle - root)
    levels.append(_level(strides[-1], parts))
    return Hierarchy(leaves, tuple(levels)), np.array(centres)


def _in_fours(grid: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Sites grouped two by two: profiles as (rows, columns, 4, children), and the filled slots."""
    padding = (0, grid.shape[0] % 2), (0, grid.shape[1] % 2)
    padded, filled = (
        np.pad(grid, (*padding, (0, 0))),
        np.pad(np.ones(grid.shape[:2], bool), padding),
    )
    return (
        np.stack([padded[y::2, x::2] for y, x in QUAD], axis=2),
        np.stack([filled[y::2, x::2] for y, x in QUAD], axis=2),
    )


def _level(
    stride: tuple[int, int], parts: list[tuple[NDArray[np.intp], NDArray[np.intp]]]
) -> Level:
    alternatives = [[Alternative(*part, FIRST_SPREAD)] for part in parts]
    return level_of(alternatives, stride, REACH)
