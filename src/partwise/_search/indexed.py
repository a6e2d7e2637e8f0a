"""One tile, from pixels to proposals among variants: index, shortlist, parse and pose."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import Filters, cells_and_leaves
from partwise._features.patches import planes
from partwise._features.pyramid import Pyramid
from partwise._model.detector import Templates
from partwise._model.patterns import STEP
from partwise._model.poses import TURNS, ZOOMS
from partwise._model.resolution import cell_size
from partwise._scoring.icp import Poses
from partwise._scoring.outlines import Outlines
from partwise._search.dense import resting_places
from partwise._search.index import Index, lower_levels, top_k
from partwise._search.parses import Forest, frame_of
from partwise._search.righting import Righting
from partwise._search.shortlist import Shortlist, Weights, shortlist
from partwise._search.sparse import sparse_top_down
from partwise._search.tiles import Search, Tile
from partwise._search.top_down import Nodes, Whole

# How firmly a parse keeps its variant's angle and scale, as a leaf's squared distance in cells.
INERTIA = 4.0
# That of a leaf on blank paper, which has no place of its own.
LEAST_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False)
class PosedSearch(Search):
    index: Index
    top_k: int  # the objects that each root keeps
    weights: Weights
    contenders: tuple[int, int]  # those that a neighbourhood of roots has verified; of one class
    blank: NDArray[np.int8]  # each leaf's evidence on blank paper
    outlines: Outlines
    outline: Whole  # of each object sought
    rightings: dict[int, Righting]  # for the classes that are not outlined
    exact: bool = False


class Posed(NamedTuple):
    """Proposals. Their poses are in the image's pixels, and turn those of the examples."""

    root: Whole  # in the tile's forest
    label: NDArray[np.int32]
    outline: Whole
    sides: NDArray[np.float64]  # of the example, in its pixels
    direct: NDArray[np.float64]
    centre: NDArray[np.complex128]
    turn: NDArray[np.complex128]
    mirrored: NDArray[np.bool_]

    def only(self, rows: NDArray[np.bool_] | Whole) -> "Posed":
        return Posed._make(each[rows] for each in self)

    @property
    def poses(self) -> Poses:
        return Poses(self.centre, self.turn, self.mirrored)


def propose_poses(
    filters: Filters, templates: Templates, pyramid: Pyramid, tile: Tile
) -> tuple[Posed, Forest]:
    search = tile.search
    assert isinstance(search, PosedSearch)
    plan, (top, bottom, left, right) = search.plan, tile.core
    cells, leaves = cells_and_leaves(filters, pyramid, tile.window)
    lower, upper = lower_levels(plan, planes(leaves))
    around = top - 1, bottom + 1, left - 1, right + 1
    best = top_k(search.index, upper, around, search.top_k, search.exact)
    labels = templates.label[plan.parts[-1]]
    listed = shortlist(search.weights, cells, best, labels, tile.core, search.contenders)
    levels = sparse_top_down(plan, lower, upper, listed.plane, listed.place)
    posed = poses_of(templates, tile, listed, _similarity(search, levels))
    return posed, Forest(plan.parts, frame_of(tile.window), pyramid.shape, levels)


def poses_of(
    templates: Templates, tile: Tile, listed: Shortlist, similarity: NDArray[np.complex128]
) -> Posed:
    search = tile.search
    assert isinstance(search, PosedSearch)
    number, cell = search.plan.parts[-1][listed.plane], cell_size(search.pyramid_level)
    centre = listed.place * STEP + listed.shift + 0.5 + templates.centre[number] + tile.window[1:3]
    zoom = 2 ** (templates.zoom[number] / ZOOMS)
    turn = zoom * np.exp(-2j * np.pi * templates.turn[number] / TURNS) * similarity
    return Posed(
        root=np.arange(len(number)),
        label=templates.label[number],
        outline=search.outline[listed.plane],
        sides=templates.sides[number] / zoom[:, None],
        direct=listed.direct,
        centre=cell * centre @ (1j, 1),
        turn=cell * turn,
        mirrored=templates.mirrored[number],
    )


def _similarity(search: PosedSearch, levels: list[Nodes]) -> NDArray[np.complex128]:
    """The turn and scale that best take each variant's leaves from rest to where they are."""
    leaves, (root, rest) = levels[0], resting_places(search.plan, levels)
    starts = np.searchsorted(root, np.arange(len(levels[-1].plane)))
    weight = (leaves.visible * (leaves.evidence - search.blank[leaves.plane])).clip(LEAST_WEIGHT)

    def mean(values: NDArray[Any]) -> NDArray[Any]:
        return np.add.reduceat(weight * values, starts) / np.add.reduceat(weight, starts)

    at_rest, found = (each - mean(each)[root] for each in (rest @ (1j, 1), leaves.place @ (1j, 1)))
    return (mean(at_rest.conj() * found) + INERTIA) / (mean(at_rest.conj() * at_rest) + INERTIA)
