"""The ink scorer: a rigid class's examples are laid on the image, and their ink is accounted for.

    score = log(exp(odds of a copy) + exp(the outline's odds - freehand)) - counter-examples

It also gives a match its exact pose, and its footprint.
"""

import math
import threading
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.exemplars import Exemplar
from partwise._model.ink import InkFit
from partwise._model.poses import HALF_TURN, TURNS, Ranges
from partwise._model.scorers import Score
from partwise._scoring.ink_styles import AS_LIKELY, Matches, Style
from partwise._scoring.neighbours import Correlator
from partwise._scoring.priors import LEEWAY
from partwise._scoring.scorer import FeaturePyramid, groups_of
from partwise._search.candidates import Candidates
from partwise._search.config import DetectConfig

# A pose of a symmetric shape is as good as the best if it is at most this many times as unlike,
# but for a negligible amount.
AS_GOOD = 1.25
NEGLIGIBLE = 4e-3
# A neighbour is not tried within this share of its size from a match of its class.
TRIED = 0.08
# The log odds of its outline, which is not fitted: it counts only as a copy.
UNFITTED = -10.0
# A match is a copy unless it is this many nats likelier to be another drawing of the shape.
REDRAWN = 2.0
# Log odds this far below even are tempered markedly. Lower lists more near misses to be marked.
TAIL = 2.2


def tempered(odds: NDArray[np.float64]) -> NDArray[np.float64]:
    """With a long tail below even odds. Flaws add up as if each were a new piece of evidence, while
    one cause, such as a second drawing style, brings several.
    """
    return odds.clip(0) - TAIL * np.log1p(-odds.clip(None, 0) / TAIL)


def untempered(odds: float) -> float:
    return odds if odds >= 0 else -TAIL * math.expm1(min(-odds / TAIL, 50))


def style_of(
    shape: ClassModel, exemplar: Exemplar, fit: InkFit, ranges: Ranges, signed: bool
) -> Style:
    """With the class's sizes and its wrong marks."""
    sizes = shape.smallest * ranges.scales[0], shape.largest * ranges.scales[1]
    wrong = [each.exemplar for each in shape.marks if not each.right]
    return Style(exemplar, fit, ranges, signed, sizes, wrong)


def _as_good(found: Matches, groups: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Whether each fits as well as any of its group, which are poses of one object."""
    odds = found.odds - found.against
    unlike = np.where(odds > _greatest(odds, groups) - AS_LIKELY, found.unlike, np.inf)
    return unlike <= AS_GOOD * -_greatest(-unlike, groups) + NEGLIGIBLE


def nearest_upright(found: Matches, groups: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each group, the least turned of those that fit as well as any."""
    good = _as_good(found, groups)
    # Of two opposite angles, the positive one.
    turned = np.abs(found.pose.angle - 1) + 2 * HALF_TURN * found.pose.mirrored
    order = np.lexsort((turned, ~good, groups))
    return order[np.unique(groups[order], return_index=True)[1]]


class InkScorer:
    def __init__(self, detector: Detector, config: DetectConfig) -> None:
        self._detector, self._config, self._whole = detector, config.ink, config.screening.whole
        self._used = np.array([each.ink is not None for each in detector.classes])
        self._freehand = np.array(
            [each.ink.freehand if each.ink else 0 for each in detector.classes]
        )
        self._printed = self._freehand >= self._config.printed
        # An outline says little of a photograph, and the ink little of handwriting.
        gates = np.where(self._printed, *self._config.gates)
        self._gate = gates * [not each.photographic for each in detector.classes]
        self._marked = self._used & [bool(each.marks) for each in detector.classes]
        self._styles: dict[int, dict[int, Style]] = {}
        self._correlators: dict[Style, Correlator] = {}
        self._lock = threading.Lock()

    @property
    def is_used(self) -> bool:
        return bool(self._used.any())

    def __call__(self, image: FeaturePyramid, candidates: Candidates) -> Candidates:
        used, outline = self._used[candidates.label], candidates.scores[:, Score.OUTLINE]
        if not used.any():
            return candidates
        examined = used & (candidates.scores[:, Score.INK] >= self._gate[candidates.label])
        redrawn = outline - self._freehand[candidates.label]
        drawn = used & (redrawn > self._config.redrawn)
        examined &= ~(_explained(candidates, drawn) | (drawn & (outline < self._config.copied)))
        examined |= self._marked[candidates.label] & (redrawn > self._config.placing)
        candidates = candidates.scored(Score.INK, used * redrawn)
        return Candidates.concatenate(
            [candidates[~examined], self._examined(image.pixels, candidates[examined])]
        )

    def styles(self, label: int) -> dict[int, Style]:
        """They are made when first needed, since a large library has few classes on one page."""
        with self._lock:
            if label not in self._styles:
                shape, search = (
                    self._detector.classes[label],
                    (self._detector.ranges, self._detector.signed),
                )
                fit = shape.ink
                assert fit
                self._styles[label] = {
                    n: style_of(shape, shape.sought[n], fit, *search) for n in fit.styles
                }
            return self._styles[label]

    def is_promising(self, candidates: Candidates) -> NDArray[np.bool_]:
        """Whether each is worth trying at other poses nearby."""
        ink, outline = candidates.scores[:, [Score.INK, Score.OUTLINE]].T
        # Its odds as a copy have added something to those of its outline.
        least = np.maximum(
            outline - self._freehand[candidates.label] + 0.01, self._config.promising
        )
        # A good outline of print may lie on a nearly symmetric shape at the wrong angle.
        fitting = self._printed[candidates.label] & (outline > self._config.turned)
        whole = candidates.unparsed & (candidates.scores[:, Score.PROPOSAL] >= self._whole)
        return self._used[candidates.label] & ((ink > least) | fitting | whole)

    def is_seed(self, candidates: Candidates) -> NDArray[np.bool_]:
        """Whether copies may stand beside each."""
        strength, ink, outline = candidates.scores[:, [Score.PROPOSAL, Score.INK, Score.OUTLINE]].T
        crowded = self._printed[candidates.label] & (outline > self._config.crowded)
        disturbed = (strength < self._whole) & (ink > self._config.placing)
        return np.where(candidates.unparsed, disturbed, self.is_promising(candidates) | crowded)

    def best_turned(self, image: Pyramid, seeds: Candidates) -> Candidates:
        """Each at the best of the poses that its shape's symmetries make alike.

        Of those that are as good, it takes the one nearest to upright.
        """
        pieces, ranges = [seeds[:0]], self._detector.ranges
        for style, own in self._by_style(seeds):
            if not (count := len(style.symmetries)):
                pieces.append(own)
                continue
            rows, poses = np.repeat(np.arange(len(own)), count), style.turned(own.pose, own.size)
            allowed = (np.radians(ranges.beyond(poses.angle)) < LEEWAY) & (
                ranges.mirror | ~poses.mirrored
            )
            rows = np.concatenate([np.arange(len(own)), rows[allowed]])
            poses = Pose.concatenate([own.pose, poses[allowed]])
            found = style.matches(image, poses, own.size[rows])
            odds = _greatest(found.odds - found.against, rows) + found.against
            # A ring fits as well at most angles, and has none of its own.
            turns = np.bincount(rows, _as_good(found, rows) & ~found.pose.mirrored)
            found = replace(found, odds=odds)[nearest_upright(found, rows)]
            level = replace(
                found.pose, turn=np.where((turns > TURNS / 2) & style.is_round, 1, found.pose.turn)
            )
            found = replace(found, pose=level)
            pieces.append(self._scored(own, found, np.full(len(own), style)))
        return Candidates.concatenate(pieces)

    def neighbours(self, image: Pyramid, known: Candidates, seeds: Candidates) -> Candidates:
        """Possible copies beside `seeds`, where none is `known`. Each takes its seed's parse."""
        pieces = [seeds[:0]]
        for style, own in self._by_style(seeds):
            if style not in self._correlators:
                self._correlators[style] = Correlator(style.template)
            # A copy's pose is exact. Any other is likelier to stand as print does.
            near, pose, size = style.snapped(own.pose, own.size)
            near &= ~own.footprint.astype(bool)
            own = replace(
                own,
                pose=replace(pose, turn=np.where(near, pose.turn, own.pose.turn)),
                sides=own.sides * np.where(near, size / own.size, 1)[:, None],
            )
            frames = style.frames(own.pose, own.size)
            rows, shifts = self._correlators[style].shifts(image, frames, self._detector.signed)
            tried = known.pose.centre[known.label == own.label[0]]
            new = _apart(own.pose.centre[rows] + shifts, tried, TRIED * own.size[rows])
            pieces.append(own[rows[new]].shifted(shifts[new]))
        found = Candidates.concatenate(pieces)
        found = self._examined(
            image,
            replace(found, footprint=np.full(len(found), None)).scored(Score.OUTLINE, UNFITTED),
        )
        return found[self.is_promising(found)]

    def _by_style(self, candidates: Candidates) -> list[tuple[Style, Candidates]]:
        """By the one that each is a copy of, or else by the one that proposed it."""
        groups, exemplar = [], candidates.exemplar.copy()
        for label, rows in groups_of(candidates.label):
            styles = self.styles(label)
            for number, style in styles.items() if len(styles) > 1 else ():
                exemplar[rows[candidates.footprint[rows] == style.footprint]] = number
            groups += [(styles[n], candidates[rows[own]]) for n, own in groups_of(exemplar[rows])]
        return groups

    def _examined(self, image: Pyramid, candidates: Candidates) -> Candidates:
        """With the style that proposed each; and if that leaves a doubt, with the others."""
        pieces, (hopeless, sure) = [candidates[:0]], self._config.doubtful
        for style, own in self._by_style(candidates):
            best, styles = style.matches(image, own.pose, own.size), np.full(len(own), style)
            for other in self.styles(own.label[0]).values():
                odds = best.odds - best.against
                rows = np.flatnonzero((best.odds > hopeless) & (odds < sure) & (other is not style))
                if len(rows):
                    found = other.matches(
                        image, best.pose[rows], np.sqrt(best.sides[rows].prod(axis=1))
                    )
                    better, chosen = found.odds - found.against > odds[rows], np.arange(len(own))
                    chosen[rows[better]], styles[rows[better]] = (
                        len(own) + np.flatnonzero(better),
                        other,
                    )
                    best = Matches.concatenate([best, found])[chosen]
            pieces.append(self._scored(own, best, styles))
        return Candidates.concatenate(pieces)

    def _scored(self, own: Candidates, found: Matches, styles: NDArray[np.object_]) -> Candidates:
        freehand = own.scores[:, Score.OUTLINE] - self._freehand[own.label]
        # The outline's pose is the better one for another drawing of the shape.
        copy = found.odds > freehand - REDRAWN
        footprint = np.full(len(own), None)
        for n in np.flatnonzero(copy & (found.odds > self._config.placing)):
            footprint[n] = styles[n].footprint
        # A neighbour's parse is borrowed, and belongs wherever the neighbour comes to lie.
        borrowed = own.scores[:, Score.OUTLINE] == UNFITTED
        placed = own.shifted(np.where(borrowed, found.pose.centre - own.pose.centre, 0))
        placed = replace(placed, pose=found.pose, sides=found.sides, footprint=footprint)
        both = Candidates.concatenate([own, placed])[np.arange(len(own)) + len(own) * copy]
        return both.scored(Score.INK, np.logaddexp(found.odds, freehand) - found.against)


def _explained(candidates: Candidates, drawn: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether each lies on one that is surely `drawn` by hand, and fits far better."""
    centre, outline = candidates.pose.centre, candidates.scores[:, Score.OUTLINE]
    near = np.abs(centre[:, None] - centre[drawn]) < candidates.size[drawn] / 2
    return np.count_nonzero(near & (outline[:, None] < outline[drawn] - REDRAWN), axis=1) > 0


def _greatest(values: NDArray[np.floating], groups: NDArray[np.intp]) -> NDArray[np.float64]:
    """For each value, the greatest of its group."""
    greatest = np.full(groups.max(initial=0) + 1, -np.inf)
    np.maximum.at(greatest, groups, values)
    return greatest[groups]


def _apart(
    points: NDArray[np.complex128], taken: NDArray[np.complex128], reach: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Whether each point is beyond its `reach` of those `taken`, and of the points before it."""
    every = np.concatenate([taken, points])
    order = np.argsort(every.real, kind="stable")
    first = np.searchsorted(every.real[order], points.real - reach)
    counts = np.searchsorted(every.real[order], points.real + reach, "right") - first
    own = np.repeat(np.arange(len(points)), counts)
    other = order[np.arange(len(own)) + (first + counts - counts.cumsum())[own]]
    near = (np.abs(every[other] - points[own]) <= reach[own]) & (other < len(taken) + own)
    return np.bincount(own[near], minlength=len(points)) == 0
