"""Proposals of trained templates in one tile: both passes in full, and selection between them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.patches import planes
from partwise._features.pyramid import Pyramid, Window
from partwise._geometry.pose import Points, Pose, points_of
from partwise._model.detector import Detector
from partwise._model.resolution import cell_size
from partwise._model.templates import Templates
from partwise._search.backend import Backend
from partwise._search.bottom_up import Maps
from partwise._search.candidates import Candidates
from partwise._search.parses import Forest, frame_of
from partwise._search.plan import Plan
from partwise._search.tiles import Tile
from partwise._search.top_down import Nodes, top_down
from partwise._simd import kernel
from partwise._simd.arrays import empty, flat, zeros

# A parse with a smaller share of its leaves visible is dropped. The rule for misses, applied level
# upon level, would let less through.
LEAST_VISIBLE = 0.5

# Chooses among peaks before they are parsed, by about where they are and by their strength.
Wanted = Callable[[Points, NDArray[np.float32]], NDArray[np.intp]]


class LeafMaps(NamedTuple):
    """The leaves' evidence in a tile, which is already in its proposals' own frame."""

    leaves: NDArray[np.int8]  # (height, width, leaves) scratch: use it before the next tile
    view: Pyramid
    window: Window
    # (roots, 4) top, bottom, left, right: the cells that every tile with that root has.
    limit: NDArray[np.int64]


def propose_dense(
    backend: Backend, detector: Detector, image: Pyramid, tile: Tile, wanted: Wanted | None = None
) -> tuple[Candidates, LeafMaps]:
    """From the top down, unless only some are `wanted`."""
    (search, window, core), templates = tile, detector.templates
    plan, view, chosen = search.plan, search.view(image), search.plan.parts[-1]
    leaves = backend.leaf_evidence(detector.leaves, view, window)
    evidence = backend.bottom_up(plan, planes(leaves))
    groups, threshold = components_of(templates, chosen), templates.threshold[chosen]
    plane, place, strength = select(evidence.roots, groups, threshold, templates.gain[chosen], core)
    cell = cell_size(window.pyramid_level)
    if wanted:
        roots = (place + 0.5) * plan.steps[-1] + (window.top, window.left)
        rows = wanted(points_of(cell * (roots + templates.centre[chosen[plane]])), strength)
    else:  # neighbours read the same leaves
        rows = np.argsort(place[:, 0], kind="stable")
    plane, place, strength = plane[rows], place[rows], strength[rows]
    levels = top_down(plan, evidence, plane, place)
    origin, visible = locate(plan, levels)

    found = chosen[plane]
    centre = points_of(cell * (origin + templates.centre[found] + (window.top, window.left)))
    mirrored = templates.mirrored[found] ^ search.mirrored
    proposals = Candidates.of(
        Pose.of(view.frame.to_image(centre), view.frame.turn[0], mirrored),
        cell * templates.sides[found].astype(float),
        templates.label[found],
        Forest(plan.parts, frame_of(window), view.shape, levels).posed(view.frame, image.shape),
        exemplar=templates.exemplar[found],
        strength=strength,
    )
    ends = place * plan.steps[-1] - search.margin, (place + 1) * plan.steps[-1] + search.margin
    limit = np.stack(ends, axis=2).reshape(-1, 4)
    return proposals[visible >= LEAST_VISIBLE], LeafMaps(leaves, view, window, limit)


def components_of(templates: Templates, chosen: NDArray[np.int64]) -> NDArray[np.int32]:
    """A rising number for each run of templates of one class and one aspect-ratio component.

    Only those compete in selection, so that a peak of the wrong shape does not hide the right one.
    """
    keys = np.array([templates.label[chosen], templates.component[chosen]])
    return np.diff(keys, prepend=keys[:, :1]).any(axis=0).cumsum(dtype=np.int32)


def locate(plan: Plan, forest: list[Nodes]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Where its visible leaves put each root between the points of its lattice, and their share."""
    return _mean_origin(*resting_places(plan, forest), forest[0], len(forest[-1].plane))


def resting_places(
    plan: Plan, forest: list[Nodes]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each leaf's root, and where the leaf lies from it when no part is displaced, in cells."""
    count = len(forest[-1].plane)
    root, rest = np.arange(count), np.zeros((count, 2))
    for stage, nodes in zip(plan.stages[::-1], forest[-2::-1], strict=True):
        root, rest = _inherit(root, rest, nodes.parent, nodes.link, stage.rest)
    return root, rest


@kernel
def _inherit(
    root: NDArray[np.int64],
    rest: NDArray[np.float64],
    parent: NDArray[np.int64],
    link: NDArray[np.int64],
    link_rest: NDArray[np.float64],
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    child_root, child_rest = empty(len(parent), np.int64), empty((len(parent), 2), np.float64)
    for node in range(len(parent)):
        child_root[node] = root[parent[node]]
        for axis in range(2):
            child_rest[node, axis] = rest[parent[node], axis] + link_rest[link[node], axis]
    return child_root, child_rest


@kernel
def _mean_origin(
    root: NDArray[np.int64], rest: NDArray[np.float64], leaves: Nodes, count: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    total, every, shown = (
        zeros((count, 2), np.float64),
        zeros(count, np.float64),
        zeros(count, np.float64),
    )
    for leaf in range(len(root)):
        every[root[leaf]] += 1
        if leaves.visible[leaf]:
            shown[root[leaf]] += 1
            for axis in range(2):
                total[root[leaf], axis] += leaves.place[leaf, axis] + 0.5 - rest[leaf, axis]
    for each in range(count):
        for axis in range(2):
            total[each, axis] /= shown[each]
    return total, shown / every


@kernel
def select(
    evidence: Maps,
    label: NDArray[np.int32],
    threshold: NDArray[np.float32],
    gain: NDArray[np.float32],
    core: tuple[int, int, int, int],
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float32]]:
    """Roots in `core` where a `label`'s best template beats the background, and its neighbours."""
    count, height, width = evidence.shape
    best, which = zeros(height * width, np.float32), zeros(height * width, np.int32)
    found, start, end = [], max(core[0] - 1, 0) * width, min(core[1] + 1, height) * width
    bests, owners = best[start:end], which[start:end]
    for o in range(count):
        own, least, factor = flat(evidence[o])[start:end], threshold[o], gain[o]
        for i in range(len(own)):
            strength = (np.float32(own[i]) - least) * factor
            better = strength > bests[i]
            owners[i] = o if better else owners[i]
            bests[i] = strength if better else bests[i]
        if o + 1 < count and label[o + 1] == label[o]:
            continue
        for y in range(core[0], core[1]):
            for x in range(core[2], core[3]):
                i = y * width + x
                if best[i] > 0 and _is_peak(best, i, width):
                    found.append((which[i], y, x, best[i]))
        best[:] = 0
    index, place = empty(len(found), np.int64), empty((len(found), 2), np.int64)
    strengths = empty(len(found), np.float32)
    for n in range(len(found)):
        index[n], place[n, 0], place[n, 1], strengths[n] = found[n]
    return index, place, strengths


@kernel
def _is_peak(values: NDArray[np.float32], i: int, width: int) -> bool:
    """Of a level ridge, only the first point counts."""
    return (
        values[i] > values[i - 1]
        and values[i] > values[i - width]
        and values[i] >= values[i + 1]
        and values[i] >= values[i + width]
    )
