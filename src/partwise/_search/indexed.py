"""Proposals of posed templates in one tile: index, shortlist, parse, and pose from the parse."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise._features.contrast import Amplified, gain_of_page
from partwise._features.patches import planes
from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose, points_of, turn_of
from partwise._model.detector import Detector
from partwise._model.patterns import STEP
from partwise._model.poses import TURNS
from partwise._model.resolution import cell_size
from partwise._search.backend import Backend
from partwise._search.candidates import Candidates
from partwise._search.config import DetectConfig
from partwise._search.dense import resting_places
from partwise._search.index import Index, top_k
from partwise._search.parses import Forest, frame_of
from partwise._search.shortlist import Weights, shortlist
from partwise._search.tiles import Search, Tile
from partwise._search.top_down import Nodes, top_down

# How firmly a parse keeps its template's angle and scale, as a leaf's squared distance in cells.
INERTIA = 4.0
# The weight, in that fit, of a leaf on blank paper, which has no place of its own.
LEAST_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False)
class IndexedSearch(Search):
    """A search among templates that are too many for the maps of the top two levels."""

    index: Index
    weights: Weights
    shortlisted: tuple[int, int]  # as `DetectConfig` has it
    blank: NDArray[np.int8]  # each leaf's evidence on blank paper
    gain: int  # that its classes' examples need


def propose_indexed(
    backend: Backend, detector: Detector, image: Pyramid, tile: Tile, config: DetectConfig
) -> Candidates:
    """A proposal's strength is the direct evidence of its template's pattern."""
    (search, window, core), templates = tile, detector.templates
    assert isinstance(search, IndexedSearch)
    plan, chosen, (top, bottom, left, right) = search.plan, search.plan.parts[-1], core
    amplified = Amplified(image, max(search.gain, gain_of_page(image)))
    cells, leaves = backend.cells_and_leaves(detector.leaves, amplified, window)
    evidence = backend.bottom_up(plan, planes(leaves), roots=False)
    around = top - 1, bottom + 1, left - 1, right + 1
    count = round(config.top_k * len(chosen) ** 0.25)
    best = top_k(search.index, evidence, around, count, config.exact)
    most = search.shortlisted
    listed = shortlist(search.weights, cells, best, templates.label[chosen], core, most)
    levels = top_down(plan, evidence, listed.plane, listed.place)

    found, cell = chosen[listed.plane], cell_size(window.pyramid_level)
    centre = listed.place * STEP + listed.shift + 0.5 + templates.centre[found] + window[1:3]
    turn = turn_of(templates.turn[found] * 360 / TURNS) * _similarity(search, levels)
    return Candidates.of(
        Pose(points_of(cell * centre), turn / np.abs(turn), templates.mirrored[found]),
        cell * np.abs(turn)[:, None] * templates.sides[found],
        templates.label[found],
        Forest(plan.parts, frame_of(window), image.shape, levels),
        exemplar=templates.exemplar[found],
        strength=listed.direct,
    )


def _similarity(search: IndexedSearch, levels: list[Nodes]) -> NDArray[np.complex128]:
    """The turn and scale that best take each template's leaves from rest to where they are."""
    leaves, (root, rest) = levels[0], resting_places(search.plan, levels)
    starts = np.searchsorted(root, np.arange(len(levels[-1].plane)))
    weight = (leaves.visible * (leaves.evidence - search.blank[leaves.plane])).clip(LEAST_WEIGHT)

    def mean(values: NDArray[Any]) -> NDArray[Any]:
        return np.add.reduceat(weight * values, starts) / np.add.reduceat(weight, starts)

    at_rest, found = (
        each - mean(each)[root] for each in (points_of(rest), points_of(leaves.place))
    )
    return (mean(at_rest.conj() * found) + INERTIA) / (mean(at_rest.conj() * at_rest) + INERTIA)
