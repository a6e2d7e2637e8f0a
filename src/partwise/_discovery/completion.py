"""The top-down pass of discovery: from a composition's detections to the whole shape.

The detections are aligned and averaged, and whatever they agree on around the composition is added.
That mean is matched against the mosaic, which finds instances that the composition missed.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, spatial

from partwise._discovery.config import MIN_INSTANCES, DiscoveryConfig
from partwise._discovery.matching import TILE, Matcher, Places, Template
from partwise._discovery.mosaic import Mosaic
from partwise._discovery.reranking import TOP_K, bimodal_split, instance_threshold, reranked
from partwise._simd import kernel
from partwise._table import ranks_within

# From this median similarity, instances are near copies, as in print. Lower takes in handwriting.
COPIES_SIMILARITY = 0.72
# Any match with this share of their similarity is then a copy too. Lower takes in look-alikes.
COPY_RATIO = 0.86
# The instances in a mean. More are less noisy, and slower.
MAX_AVERAGED = 100
# The cells that a side may grow by in a round. More complete sooner, and can reach a neighbour.
MAX_GROWTH = 6
# A cell's energy in the mean, as a share of the strong cells'. Lower adds faint strokes, and noise.
MIN_ENERGY = 0.16
# The instances' agreement on a new cell, as a share of that on strong cells. Lower adds context.
MIN_AGREEMENT = 0.6
# Gaps of twice this many cells are bridged. More join broken shapes, and also their neighbours.
BRIDGE_RADIUS = 2
# The cells of a template around its shape. More demand blank paper there, which crowding denies.
MARGIN = 1
# A template's side, in cells, so that it leaves room in the matcher's tiles.
MAX_SIDE = TILE - 16
# The matches that are re-ranked. More give more negatives, at a cubic cost.
MAX_RERANKED = 700
# The folds of its cross-validation. More hold out less at a time, and are slower.
FOLDS = 32
# Crops are halved until they have at most this many cells. More keep detail, and are slower.
MAX_RERANKED_CELLS = 500


@dataclass(frozen=True, eq=False)
class Shape:
    """A repeated shape. Its instances are the first `count` of its matches."""

    origin: tuple[int, int]  # the level and number of the composition that it grew from
    sides: NDArray[np.intp]  # (2,) of its template
    places: Places
    similarity: NDArray[np.float32]
    count: int
    separation: float = 1.0  # as `Ranking` has it; 1 until it is re-ranked

    @property
    def centres(self) -> Places:
        return self.places + self.sides // 2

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
    def __init__(self, mosaic: Mosaic, matcher: Matcher, config: DiscoveryConfig) -> None:
        self._mosaic, self._matcher, self._config = mosaic, matcher, config

    def pieces(self, shape: Shape) -> NDArray[np.int16]:
        """The image of each instance."""
        return self._mosaic.piece_at(shape.centres[: shape.count])

    def template(self, shape: Shape) -> Template:
        return self._weighted_crops(shape)[1].sum(axis=0)

    def orientation_variance(self, shape: Shape) -> float:
        """The circular variance of its edges: from 0, if they all run one way, to 1."""
        energy = np.square(self.template(shape).clip(0)).sum(axis=(0, 1))
        turns = np.arange(len(energy)) / len(energy) * (2 if self._mosaic.signed else 1)
        return float(1 - abs(energy @ np.exp(2j * np.pi * turns)) / (energy.sum() + 1e-9))

    def initial_shape(
        self, origin: tuple[int, int], places: Places, sides: NDArray[np.intp], reach: int
    ) -> Shape | None:
        """From a composition's detections, best first, each accurate to `reach` cells."""
        shape = Shape(
            origin, sides, places[:MAX_AVERAGED], np.empty(0, np.float32), min(TOP_K, len(places))
        )
        for _ in range(2):
            places, similarity = self._matcher.aligned(self.template(shape), shape.places, reach)
            shape, reach = replace(shape, places=places[np.argsort(-similarity, kind="stable")]), 1
        return self.rematched(shape, shape.places, 0)

    def rematched(self, shape: Shape, candidates: Places, reach: int = 1) -> Shape | None:
        """The shape with its matches among `candidates`, each scored by a leave-one-out mean."""
        rows, terms = self._weighted_crops(shape)
        total = terms.sum(axis=0)
        places, similarity = self._matcher.aligned(total, candidates, reach)
        averaged = spatial.KDTree(shape.places[rows])
        _, near = averaged.query(places, p=np.inf, distance_upper_bound=2.5)
        for n in np.flatnonzero(near < len(rows)):
            similarity[n] = self._matcher.aligned(total - terms[near[n]], places[n, None], 0)[1][0]
        order = np.argsort(-similarity, kind="stable")
        order = order[self._mosaic.piece_at(places[order] + shape.sides // 2) >= 0]
        order = order[_survives_nms(places[order], shape.sides - 2 * MARGIN)]
        if len(order) < MIN_INSTANCES:
            return None
        places, similarity = places[order], similarity[order]
        threshold = instance_threshold(similarity, self._config.instance_similarity_ratio)
        count = int(np.count_nonzero(similarity >= threshold))
        # Similarity alone may not raise a count that re-ranking has set.
        count = min(count, shape.count) if shape.separation < 1 else count
        if count < MIN_INSTANCES:
            return None
        return Shape(shape.origin, shape.sides, places, similarity, count)

    def reranked(self, shape: Shape) -> Shape:
        """The shape with its matches ordered, and its instances chosen, by ridge regression."""
        places = shape.places[:MAX_RERANKED]
        folds = self._mosaic.piece_at(shape.centres[:MAX_RERANKED]).astype(np.intp)
        if len(np.unique(folds)) < MIN_INSTANCES:  # too few images, so hold out regions
            folds = (places // (2 * shape.sides.max())) @ (7, 1)
        crops = self._matcher.crops(places, shape.sides)
        while crops[0, ..., 0].size > MAX_RERANKED_CELLS:
            even = crops[:, : crops.shape[1] // 2 * 2, : crops.shape[2] // 2 * 2] // 2
            rows = even[:, ::2] + even[:, 1::2]
            crops = rows[:, :, ::2] // 2 + rows[:, :, 1::2] // 2
        ratio = self._config.instance_score_ratio
        order, count, separation = reranked(crops, folds % FOLDS, shape.count, ratio)
        order = np.append(order, np.arange(len(order), len(shape.places)))
        places, similarity = shape.places[order], shape.similarity[order]
        return Shape(shape.origin, shape.sides, places, similarity, count, separation)

    def completed(self, shape: Shape) -> Shape | None:
        """The shape resized to what its instances agree on; None if they agree on nothing."""
        rows = round_robin(self.pieces(shape))
        margin, count = MAX_GROWTH + 3, len(rows)
        places, sides = shape.places[rows] - margin, shape.sides + 2 * margin
        crops = self._matcher.crops(places, sides).astype(np.float32)
        mean, power = crops.mean(axis=0), np.einsum("nyxo,nyxo->yx", crops, crops) / count
        # Ink that runs on to the crop's border is a line through the shape, and is subtracted.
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
        # Less the variance of the mean, so that noise has no energy on average.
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
        side = bimodal_split(self._matcher.crops(shape.places[: shape.count], shape.sides))
        if side is None:
            return [shape]
        halves = (self._with_instances(shape, np.flatnonzero(each)) for each in (side, ~side))
        return [each for half in halves for each in self.split(self.completed(half) or half)]

    def with_copies(self, shape: Shape) -> Shape:
        """Adds the matches about as similar as its instances, if those are near copies, or few."""
        if shape.median_similarity < COPIES_SIMILARITY and shape.count > TOP_K:
            return shape
        copies = shape.similarity >= COPY_RATIO * shape.median_similarity
        copies[: shape.count] = True
        return self._with_instances(shape, np.flatnonzero(copies))

    def _with_instances(self, shape: Shape, rows: NDArray[np.intp]) -> Shape:
        order = np.append(rows, np.setdiff1d(np.arange(len(shape.places)), rows))
        shape = replace(shape, places=shape.places[order], count=len(rows))
        _, similarity = self._matcher.aligned(self.template(shape), shape.places, 0)
        return replace(shape, similarity=similarity)

    def _weighted_crops(self, shape: Shape) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """The instances that make its template, and what each adds."""
        pieces = self.pieces(shape)
        rows = round_robin(pieces)
        crops = self._matcher.crops(shape.places[rows], shape.sides)
        # Instances in one image are correlated, as by one writer, so each counts for less.
        weights = np.bincount(pieces[rows] + 1)[pieces[rows] + 1] ** -0.5
        return rows, crops * weights.astype(np.float32)[:, None, None, None]


def round_robin(pieces: NDArray[np.int16], most: int = MAX_AVERAGED) -> NDArray[np.intp]:
    """Up to `most` rows: each image's first, then each one's second, and so on."""
    return np.sort(np.argsort(ranks_within(pieces), kind="stable")[:most])


@kernel
def _survives_nms(places: Places, sides: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Greedy non-maximum suppression, best first: overlap by over half of each side suppresses."""
    kept, order = np.ones(len(places), np.bool_), np.argsort(places[:, 0])
    rows = places[order, 0]
    for n in range(len(places)):
        first = np.searchsorted(rows, places[n, 0] - sides[0] // 2)
        for other in order[first : np.searchsorted(rows, places[n, 0] + sides[0] // 2 + 1)]:
            if kept[n] and other > n and abs(places[other, 1] - places[n, 1]) <= sides[1] // 2:
                kept[other] = False
    return kept
