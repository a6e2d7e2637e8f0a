"""The outline scorer: an exemplar's edges are fitted to the image, which also refines the pose."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose, turn_of
from partwise._geometry.warp import octave_for
from partwise._model.detector import Detector
from partwise._model.scorers import Score
from partwise._scoring.icp import Agreement, fit
from partwise._scoring.outlines import Outlines, outlines_of
from partwise._scoring.priors import LEEWAY
from partwise._scoring.scorer import FeaturePyramid, groups_of
from partwise._search.bottom_up import Whole
from partwise._search.candidates import Candidates
from partwise._search.config import DetectConfig
from partwise._search.posed_templates import posed_exemplars
from partwise._simd import kernel

# A likely fit explains away the proposals with less than this share of its strength,
CLOSE = 0.75
# within its box grown by this share of its length.
REACH = 0.08
# A shape that fits within this many nats as well unturned, as a circle does, is reported so.
AS_WELL = 0.5
# A unit of the bend's energy counts as this share of the outline missing.
BENT = 0.25
# A box that was regressed may be out by about this share of its size.
BOX_ERROR = 0.1
# The fits that a deformable class's angle is taken from, each starting where the last ended. On a
# round shape, one fit turns only about 5 degrees.
ANGLE_FITS = 2


def fit_outlines(
    image: Pyramid, outlines: Outlines, which: Whole, poses: Pose, error: ArrayLike, signed: bool
) -> tuple[Pose, Agreement]:
    """From poses of the exemplars' pixels, which may be out by about `error` of the image's."""
    unit = outlines.unit[which]
    centre, turn = poses.centre.copy(), poses.turn * unit
    reach, figures = error / np.abs(turn), np.empty((4, len(which)), np.float32)
    for octave, rows in groups_of(np.minimum(octave_for(np.abs(turn)), len(image.octaves) - 1)):
        some = centre[rows] / 2**octave, turn[rows] / 2**octave, poses.mirrored[rows]
        pixels = image.octaves[octave]
        figures[:, rows] = fit(pixels, outlines, which[rows], some, reach[rows], signed)
        centre[rows], turn[rows] = 2**octave * some[0], 2**octave * some[1]
    return Pose(centre, turn / unit, poses.mirrored), Agreement(*figures)


def log_odds(weights: NDArray[np.float64], agreement: Agreement) -> NDArray[np.float64]:
    """`weights` has the fields of an `OutlineFit` along its last axis."""
    perfect, missing, stray, bending, faint = weights.T
    lost = missing * (1 - agreement.found) + stray * agreement.stray + bending * agreement.bent
    return perfect * (1 - (2 - 2 * agreement.contrast / faint).clip(0)) - lost


class OutlineScorer:
    """It places and scores the rigid classes, and gives the deformable ones their angle."""

    def __init__(self, detector: Detector, config: DetectConfig) -> None:
        classes = detector.classes
        self._config, self._signed, self._rotate = config, detector.signed, detector.ranges.rotate
        self._rigid = detector.rigid
        self._turning = bool(detector.ranges.widest_angle)
        self._weights = np.array([list(vars(each.outline).values()) for each in classes])
        # Where ink decides, an outline is not enough to explain anything away.
        self._explaining = config.explaining + np.array(
            [max(c.ink.freehand, 0) if c.ink else 0 for c in classes]
        )
        self._explains = self._explaining < [each.outline.perfect for each in classes]
        # Handwriting that had to be bent is no copy. Clutter may bend the outline of print.
        self._inked = np.array(
            [
                (1, BENT * (c.ink.freehand < config.ink.printed)) if c.ink else (0, 0)
                for c in classes
            ]
        )
        keys = [(n, e) for n, c in enumerate(classes) if c.rigid for e in posed_exemplars(c)]
        if self._turning and not self._rigid.all():
            both = np.column_stack([detector.templates.label, detector.templates.exemplar])
            keys += np.unique(both[~self._rigid[both[:, 0]]], axis=0).tolist()
        self._outlines = outlines_of([classes[label].sought[n] for label, n in keys])
        # The outline of a class's exemplar is `_outline[_first[label] + exemplar]`.
        self._first = np.cumsum([0, *(len(each.sought) for each in classes)])
        self._outline = np.zeros(self._first[-1], np.int64)
        self._outline[[self._first[label] + n for label, n in keys]] = range(len(keys))

    def __call__(self, image: FeaturePyramid, candidates: Candidates) -> Candidates:
        if not (rigid := self._rigid[candidates.label]).any():
            return candidates
        fitted = self._strongest_first(image, candidates[rigid])
        fitted = self._unturned_if_symmetric(image, fitted) if self._turning else fitted
        return Candidates.concatenate([candidates[~rigid], fitted])

    def refine_angles(self, image: FeaturePyramid, candidates: Candidates) -> Candidates:
        """Of the deformable classes' likely candidates. Their boxes stay the linear head's."""
        likely = ~self._rigid[candidates.label] & (candidates.odds >= self._config.cnn_gate)
        if not (self._rotate and likely.any()):
            return candidates
        fitted, turn = candidates[likely], candidates.pose.turn.copy()
        for _ in range(ANGLE_FITS):
            fitted = self._fitted(image, fitted)
        good = fitted.scores[:, Score.OUTLINE] > self._config.angle_gate
        angle = fitted.pose.angle[good].clip(-self._rotate, self._rotate)
        turn[np.flatnonzero(likely)[good]] = turn_of(angle)
        return replace(candidates, pose=replace(candidates.pose, turn=turn))

    def _fitted(self, image: FeaturePyramid, candidates: Candidates) -> Candidates:
        which = self._outline[self._first[candidates.label] + candidates.exemplar]
        size = candidates.size
        sides = self._outlines.sides[which] * self._outlines.unit[which, None]
        start = candidates.pose.scaled(size / np.sqrt(sides.prod(axis=1)))
        error = image.cell or BOX_ERROR * size
        pose, agreement = fit_outlines(
            image.pixels, self._outlines, which, start, error, self._signed
        )
        scale = np.abs(pose.turn)
        placed = replace(candidates, pose=pose.scaled(1 / scale), sides=sides * scale[:, None])
        # Until its ink is compared, the share of its outline that was found stands for that score.
        inked, bending = self._inked[candidates.label].T
        placed = placed.scored(Score.INK, inked * agreement.found - bending * agreement.bent)
        return placed.scored(Score.OUTLINE, log_odds(self._weights[candidates.label], agreement))

    def _strongest_first(self, image: FeaturePyramid, proposals: Candidates) -> Candidates:
        """Fitted in rounds, without those that a likely fit of an earlier round explains away."""
        if not self._explains[proposals.label].any():
            return self._fitted(image, proposals)
        pose, strength = proposals.pose, proposals.scores[:, Score.PROPOSAL].copy()
        better, worse = _explaining(pose.centre, pose.turn, proposals.sides, strength)
        waiting, likely, rounds = np.ones(len(pose), bool), np.zeros(len(pose), bool), []
        while waiting.any():
            now = waiting.copy()
            now[worse[waiting[better]]] = False
            rounds.append(self._fitted(image, proposals[np.flatnonzero(now)]))
            likely[now] = (
                rounds[-1].scores[:, Score.OUTLINE] > self._explaining[proposals.label[now]]
            )
            waiting[now] = waiting[worse[likely[better]]] = False
        return Candidates.concatenate(rounds)

    def _unturned_if_symmetric(self, image: FeaturePyramid, fitted: Candidates) -> Candidates:
        odds, angle = fitted.scores[:, Score.OUTLINE], np.abs(np.angle(fitted.pose.turn))
        tried = np.flatnonzero((odds > 0) & (angle > LEEWAY))
        some = fitted[tried]
        level = self._fitted(image, replace(some, pose=some.pose.scaled(1 / some.pose.turn)))
        # One that only found its way back towards the first fit shows no symmetry.
        stayed = np.abs(np.angle(level.pose.turn)) < np.minimum(LEEWAY, angle[tried] / 2)
        good = stayed & (level.scores[:, Score.OUTLINE] > odds[tried] - AS_WELL)
        rows = np.arange(len(fitted))
        rows[tried[good]] = len(fitted) + np.flatnonzero(good)
        return Candidates.concatenate([fitted, replace(level, scores=some.scores)])[rows]


@kernel
def _explaining(
    centre: NDArray[np.complex128],
    turn: NDArray[np.complex128],
    sides: NDArray[np.float64],
    strength: NDArray[np.float64],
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
                & (strength[j] < CLOSE * strength[i])
            ):
                better.append(i)
                worse.append(j)
    return np.array(better, np.int64), np.array(worse, np.int64)
