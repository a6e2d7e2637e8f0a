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
from partwise._inference.shortlist import STEP, Shortlist, Weights, shortlist
from partwise._inference.sparse import sparse_top_down
from partwise._inference.tiles import Search, Tile
from partwise._inference.top_down import Nodes
from partwise._model.detector import Detector
from partwise._model.poses import TURNS, ZOOMS
from partwise._model.rungs import cell_size

# The objects that a root keeps, those that a neighbourhood of roots has verified, and those of one
# class among them. More miss less, and take longer.
LEADERS, CONTENDERS, OF_A_CLASS = 32, 3, 2
# How firmly a parse keeps its variant's angle and scale, as a leaf's squared distance in cells.
INERTIA, PARSE = 4.0, 0.5
# The log odds of a perfect fit, and what each kind of disagreement takes off.
PERFECT, UNFOUND, STRAY, BENT = 8.0, 25.0, 10.0, 2.0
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
    """A tile's proposals. Poses are in the image's pixels, and turn those of the examples."""

    number: NDArray[np.int64]  # of each one's object
    parsed: Poses
    fitted: Poses
    odds: NDArray[np.float64]  # that the outline gives
    forest: Forest


def search_poses(
    detector: Detector, filters: Filters, least_odds: float, pyramid: Pyramid, tile: Tile
) -> Found:
    assert isinstance(tile.search, PosedSearch)
    posed, rightings = propose_poses(detector, filters, pyramid, tile), tile.search.rightings
    label, objects = detector.objects.label[posed.number], detector.objects
    sides = objects.sides[posed.number] / 2 ** (objects.zoom[posed.number, None] / ZOOMS)
    outlined = _by_outline(detector, posed, sides)
    pieces = [outlined.only(np.flatnonzero(~np.isin(label, list(rightings))))]
    pairs = zip(posed.fitted, posed.parsed, strict=True)
    poses = [np.where(posed.odds > FITS, *pair) for pair in pairs]
    for trained in sorted(set(label.tolist()) & set(rightings)):
        own, righting = label == trained, rightings[trained]
        some, sizes = Poses._make(each[own] for each in poses), np.sqrt(sides[own].prod(axis=1))
        pieces.append(righted(detector, filters, least_odds, pyramid, righting, some, sizes))
    found = joined(pieces)
    found.odds[:] -= TURNING * (np.abs(found.angle) / 180 + found.mirrored / 2)
    inside = fits_image(enclosing(corners_of(found.xyxy, found.angle)), pyramid.shape)
    return found.only(np.flatnonzero(inside & (found.odds >= least_odds)))


def _by_outline(detector: Detector, posed: Posed, sides: NDArray[np.float64]) -> Found:
    """`sides` are those of each proposal's example."""
    (centre, turn, mirrored), ranges = posed.fitted, detector.ranges
    label, angle = detector.objects.label[posed.number], degrees_of(turn)
    sides = sides * np.abs(turn)[:, None]
    shapes = [detector.classes[each] for each in label.tolist()]
    ends = np.reshape([(each.smallest, each.largest) for each in shapes], (-1, 2)) * ranges.scales
    size = np.log(sides.prod(axis=1)) / 2
    beyond = np.abs(size - size.clip(*np.log(ends).T)), np.radians(np.abs(angle) - ranges.rotate)
    odds = posed.odds - ((np.array(beyond) / LEEWAY - 1).clip(0) ** 2).sum(axis=0)
    roots = [(posed.forest, root) for root in range(len(label))]
    angle = angle if ranges.rotate else np.zeros(len(label))
    return Found(boxes_about(centre, sides), label, odds, angle, mirrored, roots)


def propose_poses(detector: Detector, filters: Filters, pyramid: Pyramid, tile: Tile) -> Posed:
    search = tile.search
    assert isinstance(search, PosedSearch)
    plan, (top, bottom, left, right) = search.plan, tile.core
    cells, leaves = cells_and_leaves(filters, pyramid, tile.window)
    lower, upper = lower_levels(plan, planes(leaves))
    most = CONTENDERS + min(len(search.rightings), CONTENDERS)
    around = top - 1, bottom + 1, left - 1, right + 1
    best = leaders(search.index, upper, around, LEADERS, search.exact)
    labels = detector.objects.label[plan.parts[-1]]
    plane, place, shift = shortlist(search.weights, cells, best, labels, tile.core, (most, OF_A_CLASS))
    levels = sparse_top_down(plan, lower, upper, plane, place)

    parsed = _poses_of(detector, tile, levels, shift)
    fitted, agreement = _fitted(search, pyramid, search.outline[plane], parsed, detector.signed)
    forest = Forest(plan.parts, frame_of(tile.window), pyramid.shape, levels)
    return Posed(plan.parts[-1][plane], parsed, fitted, log_odds(agreement), forest)


def log_odds(agreement: Agreement) -> NDArray[np.float64]:
    found, stray, bent, contrast = np.array(agreement, float)
    faint = PERFECT * (2 - 2 * contrast / FAINT).clip(0)
    return PERFECT - UNFOUND * (1 - found) - STRAY * stray - BENT * bent - faint


def _poses_of(detector: Detector, tile: Tile, levels: list[Nodes], shift) -> Poses:
    """The similarity that best takes each variant's leaves from rest to where they were found."""
    search, objects, leaves = tile.search, detector.objects, levels[0]
    assert isinstance(search, PosedSearch)
    number = search.plan.parts[-1][levels[-1].plane]
    root, rest = resting_places(search.plan, levels)
    rest = (rest - objects.centre[number][root]) @ (1j, 1)
    found = (leaves.place + 0.5) @ (1j, 1) + complex(tile.window.left, tile.window.top)
    # Blank paper has no place of its own.
    weight = (leaves.visible * (leaves.evidence - search.blank[leaves.plane])).clip(1e-3)

    def mean(values: NDArray[np.complex128]) -> NDArray[np.complex128]:
        starts = np.searchsorted(root, np.arange(len(number)))
        return np.add.reduceat(weight * values, starts) / np.add.reduceat(weight, starts)

    middle, seen = mean(rest), mean(found)
    rest, found = rest - middle[root], found - seen[root]
    turn = (mean(rest.conj() * found) + INERTIA) / (mean(rest.conj() * rest) + INERTIA)
    cell = cell_size(search.rung)
    steps = 2 ** (objects.zoom[number] / ZOOMS) * np.exp(-2j * np.pi * objects.turn[number] / TURNS)
    rigid = (levels[-1].place * STEP + shift + 0.5 + objects.centre[number]) @ (1j, 1) + complex(tile.window.left, tile.window.top)
    return Poses(cell * (rigid + PARSE * (seen - turn * middle - rigid)), cell * turn * steps, objects.mirrored[number])


def _fitted(
    search: PosedSearch, pyramid: Pyramid, which: NDArray[np.int64], poses: Poses, signed: bool
) -> tuple[Poses, Agreement]:
    unit = search.outlines.unit[which]
    centre, turn = poses.centre.copy(), poses.turn * unit
    step, figures = np.abs(turn), np.empty((4, len(which)), np.float32)
    octaves = np.minimum(octave_for(step), len(pyramid.octaves) - 1)
    for octave in np.unique(octaves).tolist():
        rows, factor = np.flatnonzero(octaves == octave), 2**octave
        some = Poses(centre[rows] / factor, turn[rows] / factor, poses.mirrored[rows])
        reach = cell_size(search.rung) / step[rows]
        image = pyramid.octaves[octave]
        figures[:, rows] = fit(image, search.outlines, which[rows], some, reach, signed)
        centre[rows], turn[rows] = factor * some.centre, factor * some.turn
    return Poses(centre, turn / unit, poses.mirrored), Agreement(*figures)
