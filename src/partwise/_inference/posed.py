"""One tile of a search among variants: index, parse, pose, and verification by outline."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._boxes import boxes_about, corners_of, enclosing
from partwise._evidence.leaves import Filters, cells_and_leaves
from partwise._evidence.patches import planes
from partwise._evidence.pyramid import Pyramid
from partwise._evidence.warps import degrees_of, octave_for
from partwise._inference.fitting import Agreement, Poses, fit
from partwise._inference.found import Found, fits_image, joined
from partwise._inference.index import Index, leaders, lower_levels
from partwise._inference.outlines import Outlines
from partwise._inference.parses import Forest, frame_of
from partwise._inference.proposals import resting_places
from partwise._inference.righting import Righting, righted
from partwise._inference.shortlist import STEP, Weights, shortlist
from partwise._inference.sparse import sparse_top_down
from partwise._inference.tiles import Search, Tile
from partwise._inference.top_down import Nodes, Whole
from partwise._model.detector import Detector
from partwise._model.poses import TURNS, ZOOMS
from partwise._model.rungs import cell_size
from partwise._vectors import kernel

# The objects that a root keeps, those that a neighbourhood of roots has verified, and those of one
# class among them. More miss less, and take longer.
LEADERS, CONTENDERS, OF_A_CLASS = 48, 3, 2
# How firmly a parse keeps its variant's angle and scale, as a leaf's squared distance in cells.
INERTIA = 4.0
REACH, CLOSE, EXPLAINS, INDIRECT = 0.08, 0.95, 0.0, 0.0
# The log odds of a perfect fit, and what each kind of disagreement takes off.
PERFECT, UNFOUND, STRAY, BENT = 8.0, 18.0, 10.0, 2.0
# An outline with less contrast than this, in grey levels, may be the paper's grain.
FAINT = 12.0
# A trained class is set upright by its outline's pose from these log odds, and else by its parse's.
FITS = -2.0
# A pose may leave its range by this much, in the logarithm of its scale and in radians. Beyond
# that it costs the square of how many times as much, in nats.
LEEWAY = 0.1
# The nats that half a turn costs, and half that a mirror image. A symmetric shape stays unturned.
TURNING = 0.5


@dataclass(frozen=True, eq=False)
class PosedSearch(Search):
    index: Index
    weights: Weights
    outlines: Outlines
    outline: NDArray[np.int64]  # of each object sought
    blank: NDArray[np.int8]  # each leaf's evidence on blank paper
    rightings: dict[int, Righting]  # for the classes that are not outlined
    exact: bool = False


class Posed(NamedTuple):
    """Proposals. Poses are in the image's pixels, and turn those of the examples."""

    root: Whole  # in the tile's forest
    label: NDArray[np.int32]
    outline: Whole
    sides: NDArray[np.float64]  # of the example, in its pixels
    direct: NDArray[np.float64]
    own: NDArray[np.float64]  # the direct evidence that the example has
    centre: NDArray[np.complex128]
    turn: NDArray[np.complex128]
    mirrored: NDArray[np.bool_]

    def only(self, rows: NDArray[np.bool_]) -> "Posed":
        return Posed._make(each[rows] for each in self)

    @property
    def poses(self) -> Poses:
        return Poses(self.centre, self.turn, self.mirrored)


def search_poses(
    detector: Detector, filters: Filters, least_odds: float, pyramid: Pyramid, tile: Tile
) -> Found:
    search = tile.search
    assert isinstance(search, PosedSearch)
    posed, forest = propose_poses(detector, filters, pyramid, tile)
    trained = np.isin(posed.label, list(search.rightings))
    outlined, odds = _in_turn(search, pyramid, posed.only(~trained), detector.signed)
    pieces = [_as_found(detector, outlined, odds, forest)]
    for label in np.unique(posed.label[trained]).tolist():
        parsed = posed.only(posed.label == label)
        fitted, odds = _fitted(search, pyramid, parsed, detector.signed)
        poses = Poses._make(
            np.where(odds > FITS, *each) for each in zip(fitted.poses, parsed.poses, strict=True)
        )
        righting, sizes = search.rightings[label], np.sqrt(parsed.sides.prod(axis=1))
        pieces.append(righted(detector, filters, least_odds, pyramid, righting, poses, sizes))
    found = joined(pieces)
    found.odds[:] -= TURNING * (np.abs(found.angle) / 180 + found.mirrored / 2)
    inside = fits_image(enclosing(corners_of(found.xyxy, found.angle)), pyramid.shape)
    return found.only(np.flatnonzero(inside & (found.odds >= least_odds)))


def propose_poses(
    detector: Detector, filters: Filters, pyramid: Pyramid, tile: Tile
) -> tuple[Posed, Forest]:
    search, objects = tile.search, detector.objects
    assert isinstance(search, PosedSearch)
    plan, (top, bottom, left, right) = search.plan, tile.core
    cells, leaves = cells_and_leaves(filters, pyramid, tile.window)
    lower, upper = lower_levels(plan, planes(leaves))
    around = top - 1, bottom + 1, left - 1, right + 1
    best = leaders(search.index, upper, around, LEADERS, search.exact)
    most = CONTENDERS + min(len(search.rightings), CONTENDERS), OF_A_CLASS
    labels = objects.label[plan.parts[-1]]
    plane, place, shift, direct = shortlist(search.weights, cells, best, labels, tile.core, most)
    levels, number = sparse_top_down(plan, lower, upper, plane, place), plan.parts[-1][plane]

    rigid = place * STEP + shift + 0.5 + objects.centre[number] + tile.window[1:3]
    zoom, cell = 2 ** (objects.zoom[number] / ZOOMS), cell_size(search.rung)
    turn = zoom * np.exp(-2j * np.pi * objects.turn[number] / TURNS) * _similarity(search, levels)
    posed = Posed(
        root=np.arange(len(plane)),
        label=labels[plane],
        outline=search.outline[plane],
        sides=objects.sides[number] / zoom[:, None],
        direct=direct,
        own=search.weights.own[plane],
        centre=cell * rigid @ (1j, 1),
        turn=cell * turn,
        mirrored=objects.mirrored[number],
    )
    return posed, Forest(plan.parts, frame_of(tile.window), pyramid.shape, levels)


def log_odds(agreement: Agreement, direct: NDArray[np.float64]) -> NDArray[np.float64]:
    """`direct` is the share of its own example's direct evidence that each has."""
    found, stray, bent, contrast = np.array(agreement, float)
    faint = PERFECT * (2 - 2 * contrast / FAINT).clip(0)
    return (
        PERFECT
        - UNFOUND * (1 - found)
        - STRAY * stray
        - BENT * bent
        - faint
        - INDIRECT * (1 - direct).clip(0)
    )


def _similarity(search: PosedSearch, levels: list[Nodes]) -> NDArray[np.complex128]:
    """The turn and scale that best take each variant's leaves from rest to where they were found."""
    leaves, (root, rest) = levels[0], resting_places(search.plan, levels)
    starts = np.searchsorted(root, np.arange(len(levels[-1].plane)))
    # Blank paper has no place of its own.
    weight = (leaves.visible * (leaves.evidence - search.blank[leaves.plane])).clip(1e-3)

    def mean(values: NDArray[np.complex128]) -> NDArray[np.complex128]:
        return np.add.reduceat(weight * values, starts) / np.add.reduceat(weight, starts)

    rest, found = (each - mean(each)[root] for each in (rest @ (1j, 1), leaves.place @ (1j, 1)))
    return (mean(rest.conj() * found) + INERTIA) / (mean(rest.conj() * rest) + INERTIA)


def _in_turn(
    search: PosedSearch, pyramid: Pyramid, posed: Posed, signed: bool
) -> tuple[Posed, NDArray[np.float64]]:
    """Fit the proposals that explain most first. Those that a good fit explains away are dropped."""
    better, worse = _explaining(posed.centre, posed.turn, posed.sides, posed.direct)
    waiting, odds, lots = np.ones(len(posed.root), bool), np.zeros(len(posed.root)), []
    while waiting.any() or not lots:
        now = waiting.copy()
        now[worse[waiting[better]]] = False
        lots.append(_fitted(search, pyramid, posed.only(now), signed))
        odds[now], waiting[now] = lots[-1][1], False
        waiting[worse[now[better] & (odds[better] > EXPLAINS)]] = False
    fitted, scores = zip(*lots, strict=True)
    return Posed._make(map(np.concatenate, zip(*fitted, strict=True))), np.concatenate(scores)


@kernel
def _explaining(
    centre: NDArray[np.complex128],
    turn: NDArray[np.complex128],
    sides: NDArray[np.float64],
    direct: NDArray[np.float64],
) -> tuple[Whole, Whole]:
    """Pairs in which the second's centre is in the first's box, and it explains clearly less."""
    better, worse = [], []
    for i in range(len(centre)):
        back, rim = 1 / turn[i], REACH * max(sides[i, 0], sides[i, 1])
        down, across = sides[i, 0] / 2 + rim, sides[i, 1] / 2 + rim
        for j in range(len(centre)):
            seen = (centre[j] - centre[i]) * back
            if (
                (abs(seen.imag) <= down)
                & (abs(seen.real) <= across)
                & (direct[j] < CLOSE * direct[i])
            ):
                better.append(i)
                worse.append(j)
    return np.array(better, np.int64), np.array(worse, np.int64)


def _fitted(
    search: PosedSearch, pyramid: Pyramid, posed: Posed, signed: bool
) -> tuple[Posed, NDArray[np.float64]]:
    which, unit = posed.outline, search.outlines.unit[posed.outline]
    centre, turn = posed.centre.copy(), posed.turn * unit
    step, figures = np.abs(turn), np.empty((4, len(which)), np.float32)
    octaves = np.minimum(octave_for(step), len(pyramid.octaves) - 1)
    for octave in set(octaves.tolist()):
        rows, factor = np.flatnonzero(octaves == octave), 2**octave
        some = Poses(centre[rows] / factor, turn[rows] / factor, posed.mirrored[rows])
        reach = cell_size(search.rung) / step[rows]
        image = pyramid.octaves[octave]
        figures[:, rows] = fit(image, search.outlines, which[rows], some, reach, signed)
        centre[rows], turn[rows] = factor * some.centre, factor * some.turn
    odds = log_odds(Agreement(*figures), posed.direct / posed.own)
    return posed._replace(centre=centre, turn=turn / unit), odds


def _as_found(detector: Detector, posed: Posed, odds: NDArray[np.float64], forest: Forest) -> Found:
    ranges, angle = detector.ranges, degrees_of(posed.turn)
    sides = posed.sides * np.abs(posed.turn)[:, None]
    shapes = [detector.classes[each] for each in posed.label.tolist()]
    ends = np.reshape([(each.smallest, each.largest) for each in shapes], (-1, 2)) * ranges.scales
    size = np.log(sides.prod(axis=1)) / 2
    beyond = np.abs(size - size.clip(*np.log(ends).T)), np.radians(np.abs(angle) - ranges.rotate)
    odds = odds - ((np.array(beyond) / LEEWAY - 1).clip(0) ** 2).sum(axis=0)
    roots = [(forest, root) for root in posed.root.tolist()]
    angle = angle if ranges.rotate else np.zeros(len(odds))
    return Found(boxes_about(posed.centre, sides), posed.label, odds, angle, posed.mirrored, roots)
