"""One tile, from pixels to proposals: both passes, and selection against background between."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import Filters, leaf_evidence
from partwise._features.patches import planes
from partwise._features.pyramid import Pyramid
from partwise._model.detector import Templates
from partwise._model.resolution import cell_size
from partwise._search.bottom_up import Maps, bottom_up
from partwise._search.plan import Plan
from partwise._search.tiles import Tile
from partwise._search.top_down import Nodes, top_down
from partwise._simd import kernel

# A parse with a smaller share of its leaves visible is dropped. The rule for misses, applied level
# upon level, would let less through.
LEAST_VISIBLE = 0.5


class Proposals(NamedTuple):
    """In the order of their classes. The maps are scratch: use them before the next tile."""

    leaves: NDArray[np.int8]  # (height, width, leaves)
    evidence: list[Maps]
    plane: NDArray[np.int64]  # each object's, among the maps
    place: NDArray[np.int64]  # (n, 2) on the top lattice
    label: NDArray[np.int32]
    strength: NDArray[np.float32]
    box: NDArray[np.float64]  # (n, 4) centre (y, x) and sides, in the tile's cells
    limit: NDArray[np.int64]  # (n, 4) top, bottom, left, right: in every tile that has the root

    def by_class(self) -> Iterator[tuple[int, slice]]:
        labels, starts, counts = np.unique(self.label, return_index=True, return_counts=True)
        for label, start, count in zip(labels.tolist(), starts, counts, strict=True):
            yield label, slice(start, start + count)


def propose(filters: Filters, templates: Templates, pyramid: Pyramid, tile: Tile) -> Proposals:
    plan = tile.search.plan
    leaves = leaf_evidence(filters, pyramid, tile.window)
    evidence = bottom_up(plan, planes(leaves))
    chosen = plan.stages[-1].parts
    threshold, gain = templates.threshold[chosen], templates.gain[chosen]
    plane, place, strength = select(
        evidence[-1], bands_of(templates, chosen), threshold, gain, tile.core
    )
    origin, visible = locate(plan, top_down(plan, evidence, plane, place))
    kept = visible >= LEAST_VISIBLE
    plane, place, strength, origin = plane[kept], place[kept], strength[kept], origin[kept]
    found = chosen[plane]
    box = np.column_stack([origin + templates.centre[found], templates.sides[found]])
    step, margin = plan.steps[-1], tile.search.margin
    limit = np.stack([place * step - margin, (place + 1) * step + margin], axis=2).reshape(-1, 4)
    return Proposals(leaves, evidence, plane, place, templates.label[found], strength, box, limit)


def bands_of(templates: Templates, chosen: NDArray[np.int64]) -> NDArray[np.int32]:
    """A rising number for each run of trained objects that are of one class and one band.

    A band's objects are alike in shape. Only they compete in selection, so that a peak of the wrong
    size does not hide the right one.
    """
    keys = np.array([templates.label[chosen], templates.zoom[chosen]])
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


def in_pixels(box: NDArray[np.float64], tile: Tile) -> NDArray[np.float64]:
    """Boxes of a tile as xyxy in the image."""
    centre, half = box[:, 1::-1] + (tile.window.left, tile.window.top), box[:, :1:-1] / 2
    return np.hstack([centre - half, centre + half]) * cell_size(tile.window.pyramid_level)


@kernel
def _inherit(
    root: NDArray[np.int64],
    rest: NDArray[np.float64],
    parent: NDArray[np.int64],
    link: NDArray[np.int64],
    link_rest: NDArray[np.float64],
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    child_root, child_rest = np.empty(len(parent), np.int64), np.empty((len(parent), 2))
    for node in range(len(parent)):
        child_root[node] = root[parent[node]]
        for axis in range(2):
            child_rest[node, axis] = rest[parent[node], axis] + link_rest[link[node], axis]
    return child_root, child_rest


@kernel
def _mean_origin(
    root: NDArray[np.int64], rest: NDArray[np.float64], leaves: Nodes, count: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    total, every, shown = np.zeros((count, 2)), np.zeros(count), np.zeros(count)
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
    """Roots in `core` where a `label`'s best object beats the background, and its neighbours."""
    count, height, width = evidence.shape
    best, which = np.zeros(height * width, np.float32), np.zeros(height * width, np.int32)
    found = []
    for o in range(count):
        flat = evidence[o].reshape(-1)
        for i in range(len(flat)):
            strength = (np.float32(flat[i]) - threshold[o]) * gain[o]
            better = strength > best[i]
            which[i] = o if better else which[i]
            best[i] = strength if better else best[i]
        if o + 1 < count and label[o + 1] == label[o]:
            continue
        for y in range(core[0], core[1]):
            for x in range(core[2], core[3]):
                i = y * width + x
                if best[i] > 0 and _is_peak(best, i, width):
                    found.append((which[i], y, x, best[i]))
        best[:] = 0
    index, place = np.empty(len(found), np.int64), np.empty((len(found), 2), np.int64)
    strengths = np.empty(len(found), np.float32)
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
