"""Detecting a level's parts above their thresholds, by the bottom-up pass over the mosaic."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._discovery.mosaic import PYRAMID_LEVEL, Mosaic
from partwise._features.fields import learned_field, widened
from partwise._features.leaves import Filters
from partwise._features.pyramid import Window
from partwise._model.discovery import BLOCK_LEVELS
from partwise._model.hierarchy import Hierarchy
from partwise._progress import tracked
from partwise._search.bottom_up import Maps, bottom_up
from partwise._search.plan import make_plan
from partwise._search.tiles import whole_margin, windows
from partwise._simd import inlined_kernel, kernel
from partwise._threads import in_parallel

# The best sightings of a part that are kept. The rest are only counted.
KEPT = 1000
# Two steps away, in every direction, a part has lost this share of its threshold. That rules out
# paper and straight lines, which are anywhere.
PROMINENCE = 0.08
# Leaves and blocks all have one extent, so they compete: each needs this share of the best's
# evidence at its place.
NEAR_BEST = 0.95
# Of the usual tile's side, since all of a level's maps are held at once.
TILE_SHARE = 0.7


class Sightings(NamedTuple):
    """Part by part, best first."""

    part: NDArray[np.intp]
    place: NDArray[np.intp]  # (n, 2) on the level's lattice
    evidence: NDArray[np.intp]
    counts: NDArray[np.intp]  # of each part, before the weakest were left out

    def of(self, part: int) -> slice:
        return slice(*np.searchsorted(self.part, [part, part + 1]))

    def only(self, parts: NDArray[np.intp]) -> "Sightings":
        """Those parts, which must be in rising order, numbered afresh."""
        rows = np.isin(self.part, parts)
        part = np.searchsorted(parts, self.part[rows])
        return Sightings(part, self.place[rows], self.evidence[rows], self.counts[parts])


def sight(
    mosaic: Mosaic,
    filters: Filters,
    hierarchy: Hierarchy,
    thresholds: NDArray[np.float32],
    title: str,
) -> Sightings:
    """The parts of the top dictionary."""
    plan, field = (
        make_plan(hierarchy, range(len(thresholds))),
        learned_field(filters, mosaic.pyramid, PYRAMID_LEVEL),
    )
    field, step = field if hierarchy.fits(np.int16, 128) else widened(field), plan.steps[-1]
    cuts = list(windows(field.extent, PYRAMID_LEVEL, step, whole_margin(plan) + step, TILE_SHARE))

    def search(cut: tuple[Window, tuple[int, int, int, int]]) -> NDArray[np.int64]:
        window, core = cut
        rows = _peaks(
            bottom_up(plan, field.maps(window))[-1],
            thresholds,
            core,
            len(plan.stages) <= BLOCK_LEVELS,
        )
        rows[:, 1:3] += np.array([window.top, window.left]) // step
        return rows

    counts, pile = np.zeros(len(thresholds), np.intp), [np.empty((0, 4), np.int64)]
    for rows in tracked(in_parallel(search, cuts), len(cuts), title):
        counts += np.bincount(rows[:, 0], minlength=len(counts))
        pile.append(rows)
        if sum(map(len, pile)) > 3 * KEPT * len(counts):
            pile = [_best(pile)]
    rows = _best(pile)
    return Sightings(rows[:, 0], rows[:, 1:3], rows[:, 3], counts)


def _best(pile: list[NDArray[np.int64]]) -> NDArray[np.int64]:
    rows = np.concatenate(pile)
    rows = rows[np.lexsort((-rows[:, 3], rows[:, 0]))]
    return rows[np.arange(len(rows)) - np.searchsorted(rows[:, 0], rows[:, 0]) < KEPT]


@inlined_kernel
def _stands_out(evidence: Maps, part: int, y: int, x: int, by: float) -> bool:
    """Of equal neighbours, the first does."""
    here, alone = evidence[part, y, x], True
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            if alone and (dy or dx):
                near, far = evidence[part, y + dy, x + dx], evidence[part, y + 2 * dy, x + 2 * dx]
                alone = near + (3 * dy + dx < 0) <= here and far < here - by
    return alone


@kernel
def _peaks(
    evidence: Maps, thresholds: NDArray[np.float32], core: tuple[int, int, int, int], rivalry: bool
) -> NDArray[np.int64]:
    """Rows of part, y, x and evidence."""
    found, (top, bottom, left, right) = [], core
    least = np.empty(right - left, np.float32)
    for y in range(top, bottom):
        least[:] = 0
        for part in range(len(evidence) * rivalry):
            row = evidence[part, y, left:right]
            for x in range(len(least)):
                least[x] = max(least[x], np.float32(NEAR_BEST) * row[x])
        for part, threshold in enumerate(thresholds):
            row, count = evidence[part, y, left:right], 0
            for x in range(len(least)):
                count += row[x] >= max(least[x], threshold)
            for x in range(len(least) * (count > 0)):
                if row[x] >= max(least[x], threshold) and _stands_out(
                    evidence, part, y, left + x, PROMINENCE * threshold
                ):
                    found.append((part, y, left + x, np.int64(row[x])))
    rows = np.empty((len(found), 4), np.int64)
    for n in range(len(found)):
        rows[n, 0], rows[n, 1], rows[n, 2], rows[n, 3] = found[n]
    return rows
