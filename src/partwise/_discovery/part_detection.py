"""Detecting a level's parts above their thresholds, by the bottom-up pass over the mosaic."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._discovery.mosaic import PYRAMID_LEVEL, Mosaic
from partwise._features.pyramid import Window
from partwise._model.discovery import BLOCK_LEVELS
from partwise._model.edges import Edges
from partwise._model.hierarchy import Hierarchy
from partwise._model.leaves import Leaves
from partwise._progress import tracked
from partwise._search.backend import CPU
from partwise._search.bottom_up import Maps, bottom_up
from partwise._search.fields import learned_field, widened
from partwise._search.plan import make_plan
from partwise._search.tiles import whole_margin, windows
from partwise._simd import inlined_kernel, kernel
from partwise._simd.arrays import empty
from partwise._table import ranks_within
from partwise._threads import in_parallel

# The best detections that are kept of a part; the rest are only counted. More are slower to pair.
MAX_DETECTIONS = 1000
# The fall in evidence two steps from a peak, every way, as a share of the threshold. Lower lets in
# paper and straight lines, which match anywhere along them.
MIN_PROMINENCE = 0.08
# A leaf or block needs this share of the best one's evidence at its place. Lower keeps synonyms.
MIN_SHARE_OF_BEST = 0.95
# A tile's side, as a share of the usual. Smaller holds less of a level's maps, and overlaps more.
TILE_SHARE = 0.7


class PartDetections(NamedTuple):
    """Sorted by part, and then best first."""

    part: NDArray[np.intp]
    place: NDArray[np.intp]  # (n, 2) on the level's lattice
    evidence: NDArray[np.intp]
    counts: NDArray[np.intp]  # of each part, before the weakest were left out

    def of(self, part: int) -> slice:
        return slice(*np.searchsorted(self.part, [part, part + 1]))

    def where(self, rows: NDArray[np.bool_]) -> "PartDetections":
        return PartDetections(self.part[rows], self.place[rows], self.evidence[rows], self.counts)

    def only(self, parts: NDArray[np.intp]) -> "PartDetections":
        """The detections of some parts, which must be in rising order, renumbered from 0."""
        kept = self.where(np.isin(self.part, parts))
        return kept._replace(part=np.searchsorted(parts, kept.part), counts=self.counts[parts])


def detect_parts(
    mosaic: Mosaic,
    leaves: Leaves | Edges,
    hierarchy: Hierarchy,
    thresholds: NDArray[np.float32],
    title: str,
) -> PartDetections:
    """Detect the parts of the top dictionary. `title` is for the progress bar."""
    plan = make_plan(hierarchy, range(len(thresholds)))
    field = learned_field(CPU, leaves, mosaic.pyramid, PYRAMID_LEVEL)
    field, step = field if hierarchy.fits(np.int16, 128) else widened(field), plan.steps[-1]
    # The leaves, or the blocks of a level, all have one extent, so they can suppress each other.
    across_parts = len(plan.stages) <= BLOCK_LEVELS
    cuts = list(windows(field.extent, PYRAMID_LEVEL, step, whole_margin(plan) + step, TILE_SHARE))

    def search(cut: tuple[Window, tuple[int, int, int, int]]) -> NDArray[np.int64]:
        window, core = cut
        rows = _peaks(bottom_up(plan, field.maps(window)).roots, thresholds, core, across_parts)
        rows[:, 1:3] += np.array([window.top, window.left]) // step
        return rows

    counts, batches = np.zeros(len(thresholds), np.intp), [np.empty((0, 4), np.int64)]
    for rows in tracked(in_parallel(search, cuts), len(cuts), title):
        counts += np.bincount(rows[:, 0], minlength=len(counts))
        batches.append(rows)
        if sum(map(len, batches)) > 3 * MAX_DETECTIONS * len(counts):
            batches = [_best(batches)]
    rows = _best(batches)
    return PartDetections(rows[:, 0], rows[:, 1:3], rows[:, 3], counts)


def _best(batches: list[NDArray[np.int64]]) -> NDArray[np.int64]:
    rows = np.concatenate(batches)
    rows = rows[np.lexsort((-rows[:, 3], rows[:, 0]))]
    return rows[ranks_within(rows[:, 0]) < MAX_DETECTIONS]


@inlined_kernel
def _is_prominent_peak(evidence: Maps, part: int, y: int, x: int, prominence: float) -> bool:
    """Whether it is a local maximum that stands out. Ties go to the first in reading order."""
    here, is_peak = evidence[part, y, x], True
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            if is_peak and (dy or dx):
                near, far = evidence[part, y + dy, x + dx], evidence[part, y + 2 * dy, x + 2 * dx]
                is_peak = near + (3 * dy + dx < 0) <= here and far < here - prominence
    return is_peak


@kernel
def _peaks(
    evidence: Maps,
    thresholds: NDArray[np.float32],
    core: tuple[int, int, int, int],
    across_parts: bool,
) -> NDArray[np.int64]:
    """Rows of part, y, x and evidence, within `core`: (top, bottom, left, right)."""
    found, (top, bottom, left, right) = [], core
    suppressed_below = empty(right - left, np.float32)
    for y in range(top, bottom):
        suppressed_below[:] = 0
        for part in range(len(evidence) * across_parts):
            row = evidence[part, y, left:right]
            for x in range(len(suppressed_below)):
                suppressed_below[x] = max(
                    suppressed_below[x], np.float32(MIN_SHARE_OF_BEST) * row[x]
                )
        for part, threshold in enumerate(thresholds):
            row, count = evidence[part, y, left:right], 0
            for x in range(len(suppressed_below)):
                count += row[x] >= max(suppressed_below[x], threshold)
            for x in range(len(suppressed_below) * (count > 0)):
                if row[x] >= max(suppressed_below[x], threshold) and _is_prominent_peak(
                    evidence, part, y, left + x, MIN_PROMINENCE * threshold
                ):
                    found.append((part, y, left + x, np.int64(row[x])))
    rows = empty((len(found), 4), np.int64)
    for n in range(len(found)):
        rows[n, 0], rows[n, 1], rows[n, 2], rows[n, 3] = found[n]
    return rows
