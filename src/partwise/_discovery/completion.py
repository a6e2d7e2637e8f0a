"""The top-down pass of discovery: from where a composition was seen, to the whole shape.

Its instances are laid over each other, and whatever they agree on around it is added. The mean of
the cells there is sought again, which finds the instances that the composition missed; and so on.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, spatial

from partwise._discovery.matching import TILE, Matcher, Places, Template
from partwise._discovery.mosaic import Mosaic
from partwise._discovery.relations import MIN_INSTANCES
from partwise._discovery.reranking import TOP_K, bimodal_split, reranked
from partwise._simd import kernel

# An instance has this share of the likeness that the best few have.
KIN = 0.7
# Instances with this likeness are near copies, and another copy has the second share of it.
COPIES = 0.72, 0.86
# The instances that a mean is taken over, and the cells that a shape may grow by at once.
MAX_AVERAGED, MAX_GROWTH = 100, 6
# A cell belongs to a shape if the mean there has this share of the energy that its strong cells
# have, and the instances agree on it this share as well.
MIN_ENERGY, MIN_AGREEMENT = 0.16, 0.6
# Cells of one shape may have twice this many between them. A template takes in this many around.
BRIDGE_RADIUS, MARGIN = 2, 1
MAX_SIDE = TILE - 16
# The matches that instances are told from, and the folds that they are held out in.
MAX_RERANKED, FOLDS = 700, 32
# Matches of more cells than this are compared at half resolution.
MAX_RERANKED_CELLS = 500


@dataclass(frozen=True, eq=False)
class Shape:
    """A repeated shape. Its instances are the first `count` of its matches."""

    origin: tuple[int, int]  # the level and number of the composition that it grew from
    sides: NDArray[np.intp]  # (2,) of its template
    places: Places
    similarity: NDArray[np.float32]
    count: int
    separation: float = 1.0  # how well its instances are told from the other matches, if tried

    @property
    def boxes(self) -> NDArray[np.float64]:
        """Of its instances, as top, left, bottom, right in the mosaic's cells."""
        return self.boxes_of(slice(self.count))

    def boxes_of(self, matches: slice | NDArray[np.bool_]) -> NDArray[np.float64]:
        places = self.places[matches]
        return np.hstack([places + MARGIN, places + self.sides - MARGIN]).astype(float)

    @property
    def median_similarity(self) -> float:
        return float(np.median(self.similarity[: self.count]))

    @property
    def area(self) -> int:
        return int(np.prod(self.sides - 2 * MARGIN))


class Completer:
    def __init__(self, mosaic: Mosaic, matcher: Matcher) -> None:
        self._mosaic, self._matcher = mosaic, matcher

    def pieces(self, shape: Shape) -> NDArray[np.int16]:
        """The image of each instance."""
        return self._mosaic.piece_at(shape.places[: shape.count] + shape.sides // 2)

    def template(self, shape: Shape) -> Template:
        return self._weighted_crops(shape)[1].sum(axis=0)

    def orientation_variance(self, shape: Shape) -> float:
        """From 0, if all its edges run one way, to 1."""
        energy = np.square(self.template(shape).clip(0)).sum(axis=(0, 1))
        turns = np.arange(len(energy)) / len(energy) * (2 if self._mosaic.signed else 1)
        return float(1 - abs(energy @ np.exp(2j * np.pi * turns)) / (energy.sum() + 1e-9))

    def initial_shape(
        self, origin: tuple[int, int], places: Places, sides: NDArray[np.intp], reach: int
    ) -> Shape | None:
        """From sightings, best first, that may each be `reach` cells out."""
        shape = Shape(
            origin, sides, places[:MAX_AVERAGED], np.empty(0, np.float32), min(TOP_K, len(places))
        )
        for _ in range(2):
            places, similarity = self._matcher.aligned(self.template(shape), shape.places, reach)
            shape, reach = replace(shape, places=places[np.argsort(-similarity, kind="stable")]), 1
        return self.rematched(shape, shape.places, 0)

    def rematched(self, shape: Shape, candidates: Places, reach: int = 1) -> Shape | None:
        """Its matches among `candidates`. Each is scored by a mean that it has no part in."""
        rows, terms = self._weighted_crops(shape)
        total = terms.sum(axis=0)
        places, similarity = self._matcher.aligned(total, candidates, reach)
        near = spatial.KDTree(shape.places[rows]).query(places, p=np.inf, distance_upper_bound=2.5)[
            1
        ]
        for n in np.flatnonzero(near < len(rows)):
            similarity[n] = self._matcher.aligned(total - terms[near[n]], places[n, None], 0)[1][0]
        order = np.argsort(-similarity, kind="stable")
        order = order[self._mosaic.piece_at(places[order] + shape.sides // 2) >= 0]
        order = order[_survives_nms(places[order], shape.sides - 2 * MARGIN)]
        if len(order) < MIN_INSTANCES:
            return None
        places, similarity = places[order], similarity[order]
        best = similarity[:TOP_K][similarity[:TOP_K] >= KIN * similarity[1]]
        count = int(np.count_nonzero(similarity >= KIN * np.median(best))) if len(best) else 0
        count = min(count, shape.count) if shape.separation < 1 else count
        return (
            Shape(shape.origin, shape.sides, places, similarity, count)
            if count >= MIN_INSTANCES
            else None
        )

    def reranked(self, shape: Shape) -> Shape:
        """With its matches in the order of what tells its instances from the others."""
        places = shape.places[:MAX_RERANKED]
        folds = self._mosaic.piece_at(places + shape.sides // 2).astype(np.intp)
        if len(np.unique(folds)) < MIN_INSTANCES:
            folds = (places // (2 * shape.sides.max())) @ (7, 1)
        crops = self._matcher.crops(places, shape.sides.tolist())
        while crops[0, ..., 0].size > MAX_RERANKED_CELLS:
            even = crops[:, : crops.shape[1] // 2 * 2, : crops.shape[2] // 2 * 2] // 2
            rows = even[:, ::2] + even[:, 1::2]
            crops = rows[:, :, ::2] // 2 + rows[:, :, 1::2] // 2
        order, count, separation = reranked(crops, folds % FOLDS, shape.count)
        order = np.append(order, np.arange(len(order), len(shape.places)))
        places, similarity = shape.places[order], shape.similarity[order]
        return Shape(shape.origin, shape.sides, places, similarity, count, separation)

    def completed(self, shape: Shape) -> Shape | None:
        """With the extent that its instances agree on; None if they agree on nothing."""
        rows = round_robin(self.pieces(shape))
        margin, count = MAX_GROWTH + 3, len(rows)
        places, sides = shape.places[rows] - margin, shape.sides + 2 * margin
        crops = self._matcher.crops(places, sides.tolist()).astype(np.float32)
        mean, power = crops.mean(axis=0), np.einsum("nyxo,nyxo->yx", crops, crops) / count
        # What runs on to the rim is a line through the shape, and no part of it.
        borders = (
            mean[:, :3].mean(1)[:, None],
            mean[:, -3:].mean(1)[:, None],
            mean[:3].mean(0),
            mean[-3:].mean(0),
        )
        energy = np.min(
            [
                np.square(mean - border.clip(0) * k).sum(axis=2)
                for border in borders
                for k in (0, 1, 2)
            ],
            axis=0,
        )
        energy -= (power - np.square(mean).sum(axis=2)) / (count - 1)
        energy, power = (ndimage.gaussian_filter(each, 0.6) for each in (energy, power))
        core = np.pad(np.ones(shape.sides, bool), margin)
        strong = core & (energy >= np.quantile(energy[core], 0.9))
        if energy[strong].min() <= 0:
            return None
        agreed = energy >= MIN_AGREEMENT * energy[strong].sum() / power[strong].sum() * power
        inked = (energy >= MIN_ENERGY * energy[strong].mean()) & (agreed | core)
        inked[:3] = inked[-3:] = inked[:, :3] = inked[:, -3:] = False
        groups, _ = ndimage.label(ndimage.maximum_filter(inked, 2 * BRIDGE_RADIUS + 1))
        cells = np.argwhere(inked & np.isin(groups, groups[inked & strong]))
        if not len(cells):
            return None
        low, high = cells.min(axis=0) - MARGIN, cells.max(axis=0) + 1 + MARGIN
        if (high - low).max() > MAX_SIDE:
            return shape
        return replace(shape, places=shape.places - margin + low, sides=high - low)

    def split(self, shape: Shape) -> list[Shape]:
        """Itself; or several, if it is a blend of shapes that have much in common."""
        side = bimodal_split(self._matcher.crops(shape.places[: shape.count], shape.sides.tolist()))
        if side is None:
            return [shape]
        halves = (self._with_instances(shape, np.flatnonzero(each)) for each in (side, ~side))
        return [each for half in halves for each in self.split(self.completed(half) or half)]

    def with_copies(self, shape: Shape) -> Shape:
        """If its instances are near copies, or too few to tell by, every other copy is one too."""
        if shape.median_similarity < COPIES[0] and shape.count > TOP_K:
            return shape
        copies = shape.similarity >= COPIES[1] * shape.median_similarity
        copies[: shape.count] = True
        return self._with_instances(shape, np.flatnonzero(copies))

    def _with_instances(self, shape: Shape, rows: NDArray[np.intp]) -> Shape:
        """With those matches as its instances."""
        order = np.append(rows, np.setdiff1d(np.arange(len(shape.places)), rows))
        shape = replace(shape, places=shape.places[order], count=len(rows))
        return replace(
            shape, similarity=self._matcher.aligned(self.template(shape), shape.places, 0)[1]
        )

    def _weighted_crops(self, shape: Shape) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """The instances that make its template, and what each adds."""
        pieces = self.pieces(shape)
        rows = round_robin(pieces)
        crops = self._matcher.crops(shape.places[rows], shape.sides.tolist())
        # One image's instances are by one hand, and so say less than as many from several.
        weights = np.bincount(pieces[rows] + 1)[pieces[rows] + 1] ** -0.5
        return rows, crops * weights.astype(np.float32)[:, None, None, None]


def round_robin(pieces: NDArray[np.int16], most: int = MAX_AVERAGED) -> NDArray[np.intp]:
    """Up to `most` rows: each image's first, then each one's second, and so on."""
    order = np.argsort(pieces, kind="stable")
    ranked = pieces[order]
    turn = np.arange(len(order)) - np.searchsorted(ranked, ranked)
    return np.sort(order[np.lexsort((order, turn))][:most])


@kernel
def _survives_nms(places: Places, sides: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Those that no earlier one overlaps by over half of each side."""
    kept, order = np.ones(len(places), np.bool_), np.argsort(places[:, 0])
    rows = places[order, 0]
    for n in range(len(places)):
        first = np.searchsorted(rows, places[n, 0] - sides[0] // 2)
        for other in order[first : np.searchsorted(rows, places[n, 0] + sides[0] // 2 + 1)]:
            if kept[n] and other > n and abs(places[other, 1] - places[n, 1]) <= sides[1] // 2:
                kept[other] = False
    return kept
