"""Detection by the log-likelihood ratio alone (section 4): for parts, and for hand-built models.

Both passes and selection are exact. The suppression that follows is greedy: a parse is dropped if
better ones have claimed too many of its leaves.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Window
from partwise._model.hierarchy import CARRIER, UNITS_PER_NAT, Names
from partwise._search.backend import Backend
from partwise._search.bottom_up import Maps, Whole
from partwise._search.candidates import Candidates
from partwise._search.dense import select
from partwise._search.fields import Field
from partwise._search.parses import Forest, frame_of
from partwise._search.plan import Plan
from partwise._search.tiles import Core, whole_margin, windows
from partwise._search.top_down import Nodes, top_down
from partwise._simd import kernel
from partwise._simd.arrays import zeros
from partwise._threads import in_parallel

# A parse is dropped if this share of its visible leaves is claimed.
CLAIMED = 0.25


@dataclass(frozen=True, eq=False)
class SearchSpec:
    """What is sought. The arrays go by the parts of the top dictionary, in units of evidence."""

    plan: Plan
    names: Names
    threshold: NDArray[np.float32]  # more evidence than this is a candidate
    even: NDArray[np.float32]  # and this much is even odds
    least_visible: float
    beyond: NDArray[np.intp]  # (2,) roots may lie this many cells outside the image
    on_lattice: bool  # whether parses give a part's own place, and not its children's mean


class _Claims(NamedTuple):
    """The visible leaves of some parses, in the order of their roots."""

    counts: NDArray[np.intp]
    cells: NDArray[np.int64]  # (leaves, 2) in the whole field


def names_up_to(names: Names, height: int) -> Names:
    """Those of `Hierarchy.up_to`."""
    return names[: height + 1] if height else (names[0], (CARRIER,) * len(names[0]))


def find_parts(backend: Backend, spec: SearchSpec, field: Field) -> Candidates:
    """Best first. Labels are numbers in the top dictionary."""
    cuts = _cuts(spec.plan, field, spec.beyond)
    pieces, claims = zip(
        *in_parallel(lambda cut: _search(backend, spec, field, *cut), cuts), strict=True
    )
    found = Candidates.concatenate(pieces)
    if not len(found):
        return found
    counts, cells = map(np.concatenate, zip(*claims, strict=True))
    order = np.lexsort((found.label, *found.xyxy[:, :2].T, -found.odds))
    starts = np.concatenate([[0], np.cumsum(counts)])
    cells -= cells.min(axis=0) - field.radius
    claimed = np.zeros(cells.max(axis=0) + field.radius + 1, bool)
    return found[order[_unclaimed(order, starts, cells, field.radius, claimed)]]


def select_model(
    backend: Backend, spec: SearchSpec, field: Field
) -> tuple[NDArray[np.float64], Forest]:
    """Equation 9: each object's nats at its best place, and the parse of the best of all."""
    plan, objects = spec.plan, np.arange(len(spec.plan.parts[-1]))
    best, winner = np.full(len(objects), -np.inf), None
    for window, core in _cuts(plan, field, spec.beyond):
        evidence = backend.bottom_up(plan, field.maps(window))
        roots = evidence.roots[:, core[0] : core[1], core[2] : core[3]]
        peaks = np.unravel_index(roots.reshape(len(roots), -1).argmax(axis=1), roots.shape[1:])
        levels = top_down(plan, evidence, objects, np.column_stack(peaks) + core[::2])
        twice = _counted_twice(levels[0], _root_of_each_leaf(levels), len(objects))
        units = levels[-1].evidence - twice
        if units.max() > best.max():
            frame = frame_of(window, field.cell)
            forest = Forest(plan.parts, frame, field.shape, levels, spec.names, plan.steps)
            winner = forest.only(np.array([units.argmax()]))
        best = np.maximum(best, units)
    assert winner is not None
    return best / UNITS_PER_NAT, winner


def _cuts(plan: Plan, field: Field, beyond: NDArray[np.intp]) -> Iterator[tuple[Window, Core]]:
    step = plan.steps[-1]
    above, beside = (-(-beyond // step) * step).tolist()
    extent = max(1, field.extent[0]) + 2 * above, max(1, field.extent[1]) + 2 * beside
    for window, core in windows(extent, 0, step, whole_margin(plan)):
        yield window._replace(top=window.top - above, left=window.left - beside), core


def _roots(
    evidence: Maps, threshold: NDArray[np.float32], core: Core, peaks: bool
) -> tuple[Whole, Whole]:
    """Each part and place that is above its threshold (section 4.2).

    Where leaves overlap, only the best part at a peak counts: the rest are it again.
    """
    if peaks:
        alike = np.zeros(len(threshold), np.int32), threshold, np.ones_like(threshold)
        return select(evidence, *alike, core)[:2]
    inner = evidence[:, core[0] : core[1], core[2] : core[3]]
    above = np.argwhere(inner - threshold[:, None, None] > 0)
    return above[:, 0], above[:, 1:] + core[::2]


def _search(
    backend: Backend, spec: SearchSpec, field: Field, window: Window, core: Core
) -> tuple[Candidates, _Claims]:
    plan, parts = spec.plan, spec.plan.stages[-1].parts
    evidence = backend.bottom_up(plan, field.maps(window))
    plane, place = _roots(evidence.roots, spec.threshold[parts], core, peaks=field.radius > 0)
    levels = top_down(plan, evidence, plane, place)
    leaves, root = levels[0], _root_of_each_leaf(levels)
    cells = leaves.place + np.array([window.top, window.left])
    first = np.searchsorted(root, np.arange(len(plane)))
    shown = np.bincount(root[leaves.visible], minlength=len(plane))

    low, high = np.minimum.reduceat(cells, first), np.maximum.reduceat(cells, first) + 1
    xyxy = np.hstack([(low - field.radius) * field.cell, (high + field.radius) * field.cell])
    excess = (
        levels[-1].evidence - _counted_twice(leaves, root, len(plane)) - spec.even[parts[plane]]
    )
    frame, steps = frame_of(window, field.cell), plan.steps if spec.on_lattice else None
    forest = Forest(plan.parts, frame, field.shape, levels, spec.names, steps)
    found = Candidates.upright(xyxy[:, [1, 0, 3, 2]], parts[plane], excess / UNITS_PER_NAT, forest)
    kept = shown >= spec.least_visible * np.bincount(root, minlength=len(plane))
    return found[kept], _Claims(shown[kept], cells[leaves.visible & kept[root]])


def _root_of_each_leaf(levels: list[Nodes]) -> NDArray[np.int64]:
    root = np.arange(len(levels[-1].plane))
    for nodes in levels[-2::-1]:
        root = root[nodes.parent]
    return root


def _counted_twice(leaves: Nodes, root: NDArray[np.int64], count: int) -> NDArray[np.float64]:
    """Equation 8 lets two leaves claim one cell, and equation 6 does not. The best counts."""
    gain = leaves.evidence.clip(0)
    order = np.lexsort((-gain, *leaves.place.T, root))
    keys = np.column_stack([root, leaves.place])[order]
    again = order[1:][(keys[1:] == keys[:-1]).all(axis=1)]
    return np.bincount(root[again], gain[again], count).astype(float)


@kernel
def _unclaimed(
    order: NDArray[np.intp],
    starts: NDArray[np.intp],
    cells: NDArray[np.int64],
    radius: int,
    claimed: NDArray[np.bool_],
) -> NDArray[np.bool_]:
    kept = zeros(len(order), np.bool_)
    for rank, each in enumerate(order):
        own, taken = cells[starts[each] : starts[each + 1]], 0
        for y, x in own:
            taken += claimed[y, x]
        if taken < CLAIMED * len(own):
            kept[rank] = True
            for y, x in own:
                claimed[y - radius : y + radius + 1, x - radius : x + radius + 1] = True
    return kept
