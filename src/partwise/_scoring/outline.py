"""One tile of a search among variants: its proposals are verified by outline, or set upright."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import Filters
from partwise._features.pyramid import Grey, Pyramid
from partwise._features.warps import degrees_of, octave_for
from partwise._geometry.boxes import boxes_about, corners_of, enclosing
from partwise._model.detector import Detector
from partwise._model.resolution import cell_size
from partwise._pipeline.suppression import DOUBTFUL
from partwise._scoring.icp import Agreement, Poses, fit
from partwise._search.candidates import Found, fits_image, joined
from partwise._search.indexed import Posed, PosedSearch, propose_poses
from partwise._search.parses import Forest
from partwise._search.righting import MosaicSearch, righted, search_mosaic
from partwise._search.tiles import Tile
from partwise._search.top_down import Whole
from partwise._simd import kernel

# The log odds of a perfect fit, and what each kind of disagreement takes off. A higher start finds
# more of another hand, and more look-alikes.
PERFECT, UNFOUND, STRAY, BENT = 7.0, 20.0, 10.0, 1.0
# An outline with less contrast than this, in grey levels, may be the paper's grain.
FAINT = 12.0
# A likely fit explains away the proposals with less than this share of its direct evidence, within
# its box grown by this share of its length.
CLOSE, REACH = 0.75, 0.08
# A trained class is set upright by its outline's pose from these log odds, and else by its parse's.
FITS = -2.0
# Its linear head is calibrated for one angle, and pays this many nats for each factor of e in theirs.
MORE_ANGLES = 0.5
# A pose may leave its range by this much, in the logarithm of its scale and in radians. Beyond
# that each costs these nats times the square of how many times as much.
LEEWAY, BEYOND = 0.1, np.array([4.0, 2.0])
# The nats that half a turn costs, and half that a mirror image.
TURNING = 0.5
# A shape that fits within this many nats as well unturned, as a circle does, is reported so.
AS_WELL = 0.5


Fitter = Callable[[Posed], tuple[Posed, NDArray[np.float64]]]


class Means(NamedTuple):
    """What verification asks of a device."""

    fit: Fitter  # for proposals as they came
    refit: Fitter  # for any poses
    search_mosaic: MosaicSearch
    parses: Callable[[Whole], Forest]  # of some roots, in rising order


def search_poses(
    detector: Detector, filters: Filters, least_odds: float, pyramid: Pyramid, tile: Tile
) -> Found:
    search = tile.search
    assert isinstance(search, PosedSearch)
    posed, forest = propose_poses(filters, detector.templates, pyramid, tile)

    def on_cpu(image: Grey, *rest: Any) -> Agreement:
        return fit(image, search.outlines, *rest)

    fitter = partial(fitted, on_cpu, search, pyramid, detector.signed)
    upright = partial(search_mosaic, detector, filters, least_odds, pyramid)
    means = Means(fitter, fitter, upright, forest.only)
    return verify_poses(detector, least_odds, pyramid.shape, search, posed, means)


def verify_poses(
    detector: Detector,
    least_odds: float,
    shape: tuple[int, ...],
    search: PosedSearch,
    posed: Posed,
    means: Means,
) -> Found:
    """The candidates among one tile's proposals, in an image of `shape`."""
    trained = np.isin(posed.label, list(search.rightings))
    outlined, odds = _in_turn(means.fit, posed.only(~trained))
    if detector.ranges.rotate:
        _unturn_symmetric(means.refit, outlined, odds)
    # The other parses go, or they would fill the memory on a large image.
    likely = odds >= least_odds
    pieces = [_as_found(detector, outlined.only(likely), odds[likely], means.parses)]
    for label in np.unique(posed.label[trained]).tolist():
        parsed = posed.only(posed.label == label)
        moved, odds = means.fit(parsed)
        both = zip(moved.poses, parsed.poses, strict=True)
        poses = Poses._make(np.where(odds > FITS, *each) for each in both)
        righting, sizes = search.rightings[label], np.sqrt(parsed.sides.prod(axis=1))
        pieces.append(righted(means.search_mosaic, shape, righting, poses, sizes))
        pieces[-1].odds[:] -= MORE_ANGLES * math.log(len(detector.ranges.turns))
    found = joined(pieces)
    found.odds[:] -= TURNING * (np.abs(found.angle) / 180 + found.mirrored / 2)
    inside = fits_image(enclosing(corners_of(found.xyxy, found.angle)), shape)
    return found.only(np.flatnonzero(inside & (found.odds >= least_odds)))


def log_odds(agreement: Agreement) -> NDArray[np.float64]:
    found, stray, bent, contrast = np.array(agreement, float)
    faint = PERFECT * (2 - 2 * contrast / FAINT).clip(0)
    return PERFECT - UNFOUND * (1 - found) - STRAY * stray - BENT * bent - faint


def _in_turn(fitter: Fitter, posed: Posed) -> tuple[Posed, NDArray[np.float64]]:
    """Fit those that explain most first, and drop those that a likely fit explains away."""
    better, worse = _explaining(posed.centre, posed.turn, posed.sides, posed.direct)
    waiting, odds = np.ones(len(posed.root), bool), np.zeros(len(posed.root))
    lots: list[tuple[Posed, NDArray[np.float64]]] = []
    while waiting.any() or not lots:
        now = waiting.copy()
        now[worse[waiting[better]]] = False
        lots.append(fitter(posed.only(now)))
        odds[now], waiting[now] = lots[-1][1], False
        waiting[worse[now[better] & (odds[better] > DOUBTFUL)]] = False
    moved, scores = zip(*lots, strict=True)
    return Posed._make(map(np.concatenate, zip(*moved, strict=True))), np.concatenate(scores)


def _unturn_symmetric(fitter: Fitter, posed: Posed, odds: NDArray[np.float64]) -> None:
    tried = (odds > 0) & (np.abs(np.angle(posed.turn)) > LEEWAY)
    some = posed.only(tried)
    level, again = fitter(some._replace(turn=np.abs(some.turn).astype(complex)))
    # One that only found its way back towards the first fit shows no symmetry.
    stayed = np.abs(np.angle(level.turn)) < np.minimum(LEEWAY, np.abs(np.angle(some.turn)) / 2)
    good = stayed & (again > odds[tried] - AS_WELL)
    rows = np.flatnonzero(tried)[good]
    posed.centre[rows], posed.turn[rows] = level.centre[good], level.turn[good]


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


def fitted(
    fit: Callable[..., Agreement], search: PosedSearch, pyramid: Pyramid, signed: bool, posed: Posed
) -> tuple[Posed, NDArray[np.float64]]:
    """Poses and log odds, by a device's `fit` that has been given the outlines."""
    which, unit = posed.outline, search.outlines.unit[posed.outline]
    centre, turn = posed.centre.copy(), posed.turn * unit
    step, figures = np.abs(turn), np.empty((4, len(which)), np.float32)
    octaves = np.minimum(octave_for(step), len(pyramid.octaves) - 1)
    for octave in set(octaves.tolist()):
        rows, factor = np.flatnonzero(octaves == octave), 2**octave
        some = Poses(centre[rows] / factor, turn[rows] / factor, posed.mirrored[rows])
        reach = cell_size(search.pyramid_level) / step[rows]
        image = pyramid.octaves[octave]
        figures[:, rows] = fit(image, which[rows], some, reach, signed)
        centre[rows], turn[rows] = factor * some.centre, factor * some.turn
    odds = log_odds(Agreement(*figures))
    return posed._replace(centre=centre, turn=turn / unit), odds


def _as_found(
    detector: Detector, posed: Posed, odds: NDArray[np.float64], parses: Callable[[Whole], Forest]
) -> Found:
    ranges, angle = detector.ranges, degrees_of(posed.turn)
    sides = posed.sides * np.abs(posed.turn)[:, None]
    shapes = [detector.classes[each] for each in posed.label.tolist()]
    ends = np.reshape([(each.smallest, each.largest) for each in shapes], (-1, 2)) * ranges.scales
    size = np.log(sides.prod(axis=1)) / 2
    beyond = np.abs(size - size.clip(*np.log(ends).T)), np.radians(np.abs(angle) - ranges.rotate)
    odds = odds - BEYOND @ (np.array(beyond) / LEEWAY - 1).clip(0) ** 2
    kept, numbers = np.unique(posed.root, return_inverse=True)
    forest = parses(kept)
    roots = [(forest, root) for root in numbers.tolist()]
    angle = angle if ranges.rotate else np.zeros(len(odds))
    return Found(boxes_about(posed.centre, sides), posed.label, odds, angle, posed.mirrored, roots)
