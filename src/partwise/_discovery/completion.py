"""The top-down pass of discovery: from where a composition was seen, to the whole shape.

Its instances are laid over each other, and whatever they agree on around it is added. The mean of
the cells there is sought again, which finds the instances that the composition missed; and so on.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, spatial

from partwise._discovery.matching import TILE, Matcher, Places, Template
from partwise._discovery.mosaic import Mosaic
from partwise._discovery.relations import FEWEST
from partwise._vectors import kernel

# An instance has this share of the likeness that the best few have, and the few are this many.
KIN, FEW = 0.8, 12
# The instances that a mean is taken over, and the cells that a shape may grow by at once.
AVERAGED, GROWTH = 100, 6
# A cell belongs to a shape if the mean there has this share of the energy that its strong cells
# have, and the instances agree on it this share as well.
ENERGY, AGREEMENT = 0.16, 0.45
# Cells of one shape may have twice this many between them. A template takes in this many around.
BRIDGED, RIM = 2, 1
LONGEST = TILE - 16
# A shape is a blend if its instances fall in two halves, within which cosines are over the first,
# and between which they are under the second share of that. Hands differ more, and are not split.
CLOSE_KNIT, BLEND = 0.4, 0.8


class Shape(NamedTuple):
    """A repeated shape. Its instances are the first `count` of its matches, which fall."""

    origin: tuple[int, int]  # the level and number of the composition that it grew from
    sides: NDArray[np.intp]  # (2,) of its template
    places: Places
    likeness: NDArray[np.float32]
    count: int

    @property
    def boxes(self) -> NDArray[np.float64]:
        """Of its matches, as top, left, bottom, right in the mosaic's cells."""
        return np.hstack([self.places + RIM, self.places + self.sides - RIM]).astype(float)


class Completer:
    def __init__(self, mosaic: Mosaic, matcher: Matcher) -> None:
        self._mosaic, self._matcher = mosaic, matcher

    def pieces(self, shape: Shape) -> NDArray[np.int16]:
        """The image of each instance."""
        return self._mosaic.owner_at(shape.places[: shape.count] + shape.sides // 2)

    def template(self, shape: Shape) -> Template:
        return self._terms(shape)[1].sum(axis=0)

    def started(
        self, origin: tuple[int, int], places: Places, sides: NDArray[np.intp], reach: int
    ) -> Shape | None:
        """From sightings, best first, that may each be `reach` cells out."""
        shape = Shape(origin, sides, places[:AVERAGED], np.empty(0, np.float32), min(FEW, len(places)))
        for _ in range(2):
            places, likeness = self._matcher.aligned(self.template(shape), shape.places, reach)
            shape, reach = shape._replace(places=places[np.argsort(-likeness, kind="stable")]), 1
        return self.rematched(shape, shape.places, 0)

    def rematched(self, shape: Shape, candidates: Places, reach: int = 1) -> Shape | None:
        """Its matches among `candidates`. Each is scored by a mean that it has no part in."""
        rows, terms = self._terms(shape)
        total = terms.sum(axis=0)
        places, likeness = self._matcher.aligned(total, candidates, reach)
        near = spatial.KDTree(shape.places[rows]).query(places, p=np.inf, distance_upper_bound=2.5)[1]
        for n in np.flatnonzero(near < len(rows)):
            likeness[n] = self._matcher.aligned(total - terms[near[n]], places[n, None], 0)[1][0]
        order = np.argsort(-likeness, kind="stable")
        order = order[self._mosaic.owner_at(places[order] + shape.sides // 2) >= 0]
        order = order[_apart(places[order], shape.sides - 2 * RIM)]
        if len(order) < FEWEST:
            return None
        places, likeness = places[order], likeness[order]
        best = likeness[:FEW][likeness[:FEW] >= KIN * likeness[1]]
        count = int(np.count_nonzero(likeness >= KIN * np.median(best))) if len(best) else 0
        return Shape(shape.origin, shape.sides, places, likeness, count) if count >= FEWEST else None

    def completed(self, shape: Shape) -> Shape | None:
        """With the extent that its instances agree on; None if they agree on nothing."""
        rows = _spread_over(self.pieces(shape))
        margin, count = GROWTH + 3, len(rows)
        places, sides = shape.places[rows] - margin, shape.sides + 2 * margin
        crops = self._matcher.crops(places, sides.tolist()).astype(np.float32)
        mean, power = crops.mean(axis=0), np.einsum("nyxo,nyxo->yx", crops, crops) / count
        # What runs on to the rim is a line through the shape, and no part of it.
        rims = mean[:, :3].mean(1)[:, None], mean[:, -3:].mean(1)[:, None], mean[:3].mean(0), mean[-3:].mean(0)
        energy = np.min([np.square(mean - rim.clip(0) * k).sum(axis=2) for rim in rims for k in (0, 1, 2)], axis=0)
        energy -= (power - np.square(mean).sum(axis=2)) / (count - 1)
        energy, power = (ndimage.gaussian_filter(each, 0.6) for each in (energy, power))
        core = np.pad(np.ones(shape.sides, bool), margin)
        strong = core & (energy >= np.quantile(energy[core], 0.9))
        if energy[strong].min() <= 0:
            return None
        agreed = energy >= AGREEMENT * energy[strong].sum() / power[strong].sum() * power
        inked = (energy >= ENERGY * energy[strong].mean()) & (agreed | core)
        inked[:3] = inked[-3:] = inked[:, :3] = inked[:, -3:] = False
        groups, _ = ndimage.label(ndimage.maximum_filter(inked, 2 * BRIDGED + 1))
        cells = np.argwhere(inked & np.isin(groups, groups[inked & strong]))
        if not len(cells):
            return None
        low, high = cells.min(axis=0) - RIM, cells.max(axis=0) + 1 + RIM
        if (high - low).max() > LONGEST:
            return shape
        return shape._replace(places=shape.places - margin + low, sides=high - low)

    def split(self, shape: Shape) -> list[Shape]:
        """Itself; or two, if it is a blend of two close-knit shapes that have much in common."""
        rows, terms = self._terms(shape)
        units = terms.reshape(len(rows), -1)
        units /= np.linalg.norm(units, axis=1, keepdims=True) + 1e-9
        cosines = units @ units.T
        np.fill_diagonal(cosines, np.nan)
        apart = np.nan_to_num(cosines - np.nanmean(cosines))
        side = np.linalg.eigh(apart - apart.mean(axis=0) - apart.mean(axis=1)[:, None])[1][:, -1] > 0
        if min(side.sum(), (~side).sum()) < FEWEST:
            return [shape]
        within = min(np.nanmean(cosines[np.ix_(half, half)]) for half in (side, ~side))
        if within < CLOSE_KNIT or cosines[np.ix_(side, ~side)].mean() > BLEND * within:
            return [shape]
        halves = (shape._replace(places=shape.places[rows[s]], count=s.sum()) for s in (side, ~side))
        return [each for half in halves if (each := self.rematched(half, shape.places, 0))]

    def _terms(self, shape: Shape) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """The instances that make its template, and what each adds."""
        pieces = self.pieces(shape)
        rows = _spread_over(pieces)
        crops = self._matcher.crops(shape.places[rows], shape.sides.tolist())
        # One image's instances are by one hand, and so say less than as many from several.
        weights = np.bincount(pieces[rows] + 1)[pieces[rows] + 1] ** -0.5
        return rows, crops * weights.astype(np.float32)[:, None, None, None]


def _spread_over(pieces: Sequence[int] | NDArray[np.int16]) -> NDArray[np.intp]:
    """Up to AVERAGED rows: each image's first, then each one's second, and so on."""
    order = np.argsort(pieces, kind="stable")
    ranked = np.asarray(pieces)[order]
    turn = np.arange(len(order)) - np.searchsorted(ranked, ranked)
    return np.sort(order[np.lexsort((order, turn))][:AVERAGED])


@kernel
def _apart(places: Places, sides: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Those that no earlier one overlaps by over half of each side."""
    kept, order = np.ones(len(places), np.bool_), np.argsort(places[:, 0])
    rows = places[order, 0]
    for n in range(len(places)):
        first = np.searchsorted(rows, places[n, 0] - sides[0] // 2)
        for other in order[first : np.searchsorted(rows, places[n, 0] + sides[0] // 2 + 1)]:
            if kept[n] and other > n and abs(places[other, 1] - places[n, 1]) <= sides[1] // 2:
                kept[other] = False
    return kept
