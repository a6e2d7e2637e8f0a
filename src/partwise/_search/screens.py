"""Screens: the stencils that stand in for a style's posed templates, and what each proposes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.pose import Pose, turn_of
from partwise._model.detector import Detector
from partwise._model.poses import TURNS, ZOOMS
from partwise._model.resolution import cell_size
from partwise._search.candidates import Candidates
from partwise._search.stencils import Stencils, faint_slope, resolution_for, splits_for, stencils_of

# Most print stands at a quarter turn and at its example's size, so those poses score more.
USUAL = 1.03


class Sight(NamedTuple):
    """How the image's directions are taken."""

    octave: int
    blur: float
    faint: float


class Screen(NamedTuple):
    stencils: Stencils
    proposals: Candidates  # what each proposes, about the corner of its place
    contrast: float  # of its example, in grey levels


class Sought(NamedTuple):
    """One exemplar's posed templates at one pyramid level."""

    keys: NDArray[np.int32]  # as `Wanted` has them
    cell: float
    sight: Sight
    splits: int  # of each step of their angles and sizes


def sought_as(detector: Detector, keys: NDArray[np.int32], pyramid_level: int) -> Sought:
    exemplar, cell = detector.classes[keys[0, 0]].sought[keys[0, 1]], cell_size(pyramid_level)
    usual = cell * 2 ** (np.median(keys[:, 4]) / ZOOMS)
    octave, blur = resolution_for(exemplar, usual)
    faint = faint_slope(exemplar, usual / 2**octave, blur)
    splits = splits_for(exemplar, usual / 2**octave, blur, faint)
    return Sought(keys, cell, Sight(octave, blur, faint), splits)


def screen_of(detector: Detector, sought: Sought) -> Screen:
    keys, cell, (octave, blur, faint), splits = sought
    label, number = keys[0, :2].tolist()
    shape = detector.classes[label]
    exemplar = shape.sought[number]

    # Each template stands for the finer poses within half a step of its own.
    near = np.indices((splits // 2 * 2 + 1,) * 2).reshape(2, -1) - splits // 2
    (turns, zooms), keys = np.tile(near, len(keys)), keys.repeat(near.shape[1], axis=0)
    turn = (splits * keys[:, 3] + turns) % (splits * TURNS)
    zoom, mirrored = splits * keys[:, 4] + zooms, keys[:, 2] > 0
    angle, scale = turn * 360 / (splits * TURNS), cell * 2 ** (zoom / (splits * ZOOMS))
    ends = np.multiply((shape.smallest, shape.largest), detector.ranges.scales) / exemplar.size
    beyond = np.abs(np.log2(scale / scale.clip(*ends))) * splits * ZOOMS > 0.5
    rows = np.flatnonzero((zooms == 0) | ~beyond)
    rows = rows[np.unique(np.array([turn, zoom, mirrored])[:, rows], axis=1, return_index=True)[1]]
    # The example's own size and the quarter turns come first, and so stand for their equals.
    off, askew = np.abs(np.log(scale)).round(6), angle % 90 > 0
    rows = rows[np.lexsort([each[rows] for each in (180 - abs(180 - angle), mirrored, askew, off)])]
    poses = Pose.of(0 * rows, turn_of(angle[rows]), mirrored[rows])
    kept, stencils = stencils_of(exemplar, poses.scaled(scale[rows] / 2**octave), blur, faint)

    poses, rows = replace(poses[kept], centre=stencils.middle * 2**octave), rows[kept]
    favoured = np.where(askew[rows] | (off[rows] > 0), 1, USUAL)
    sides = scale[rows, None] * exemplar.full_sides
    return Screen(
        replace(stencils, own=stencils.own / favoured[:, None]),
        Candidates.of(poses, sides, label, exemplar=number),
        abs(exemplar.ink - exemplar.paper),
    )
