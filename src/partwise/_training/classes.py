"""What follows from a class's exemplars alone: its sizes, its priors, and whether it is rigid."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose, turn_of
from partwise._model.classes import ClassModel
from partwise._model.exemplars import Exemplar
from partwise._model.ink import InkFit
from partwise._model.poses import TURNS, Ranges
from partwise._model.scorers import BoxPrior, Calibration, OutlineFit, PosePrior, Score
from partwise._scoring.outline import BOX_ERROR, fit_outlines, log_odds
from partwise._scoring.outlines import LENGTH, outlines_of
from partwise._scoring.priors import size_and_aspect
from partwise._search.posed_templates import MOST_POSED, most_varied
from partwise._training.data.examples import Example, resolution_of
from partwise._training.scorers.config import ScorerConfig
from partwise._training.scorers.linear_head import blank_head

# A higher `perfect` finds more drawings by another hand, and more look-alikes.
OUTLINE = OutlineFit(perfect=7.0, missing=20.0, stray=10.0, bending=1.0, faint=12.0)
# An outline fits at any pose, so only this keeps a rigid class within its ranges.
RIGID_POSES = PosePrior(half_turn=0.5, mirrored=0.25, turned=0, beyond_angles=2.0, beyond_sizes=4.0)
# A linear head is calibrated upright, and each further angle is a further chance to err. At 1, an
# instance is as likely to stand as the examples do as at all other angles together.
DEFORMABLE_POSES = PosePrior(half_turn=0.5, mirrored=0, turned=1.0, beyond_angles=0, beyond_sizes=0)
# Nats for lying outside the image, where a linear head also excuses a cover. With both for
# nothing, a scrap at the border would pass.
TRUNCATED = 15.0
# Added in quadrature to the deviation of the examples' boxes, over the root of their count.
UNKNOWN_BOXES = 0.2
# The exemplars of a class that are held out to see whether it is rigid.
HELD_OUT = 10


def new_class(label: str, examples: list[Example], exemplars: tuple[Exemplar, ...]) -> ClassModel:
    """A rigid class that is scored by its outline alone, and has no pyramid level yet."""
    sizes, (median, photographic) = [each.size for each in examples], resolution_of(examples)
    return ClassModel(
        label=label,
        rigid=True,
        photographic=photographic,
        smallest=min(sizes),
        median=median,
        largest=max(sizes),
        pyramid_level=0,
        exemplars=exemplars,
        outline=OUTLINE,
        box_prior=box_prior_of(exemplars),
        pose_prior=RIGID_POSES,
        calibration=Calibration(outline=1.0),
    )


def extended(old: ClassModel, new: ClassModel) -> ClassModel:
    """With the exemplars of `new`, which start with its own."""
    return replace(
        old,
        smallest=min(old.smallest, new.smallest),
        median=new.median,
        largest=max(old.largest, new.largest),
        exemplars=new.exemplars,
        ink=None,
        box_prior=box_prior_of([*new.exemplars, *(m.exemplar for m in old.marks if m.right)]),
    )


def with_rigidity(shape: ClassModel, rigid: bool, leaves: int, config: ScorerConfig) -> ClassModel:
    """If that is a change, its scorers start afresh. It keeps its marks."""
    if rigid == shape.rigid:
        return shape
    # The strengths of the two kinds of template have different units.
    kept = np.arange(len(Score)) != Score.PROPOSAL
    marks = tuple(replace(each, scores=each.scores * kept) for each in shape.marks)
    head, weights = blank_head(shape, leaves, config.head), config.calibration
    shape = replace(shape, rigid=rigid, linear_head=head, cnn_head=None, marks=marks, ink=None)
    shape = replace(
        shape, backbone_head=None, validation=None, roundness=shape.roundness * (not rigid)
    )
    if rigid:
        return replace(shape, pose_prior=RIGID_POSES, calibration=Calibration(outline=1.0))
    truncation = TRUNCATED * head.occlusion_compensation
    calibration = Calibration(
        proposal=weights.proposal, box_prior=weights.box_prior, truncation=truncation
    )
    return replace(shape, pose_prior=DEFORMABLE_POSES, calibration=calibration)


def scored_by_ink(shape: ClassModel, fit: InkFit | None) -> ClassModel:
    """The ink scorer takes in the outline's odds, and so takes their place."""
    calibration = replace(shape.calibration, outline=0.0, ink=1.0)
    return replace(shape, ink=fit, calibration=calibration)


def box_prior_of(exemplars: Sequence[Exemplar]) -> BoxPrior:
    seen = size_and_aspect(np.array([each.full_sides for each in exemplars], float))
    deviation = np.sqrt(seen.var(axis=0) + BOX_ERROR**2 + UNKNOWN_BOXES**2 / len(seen))
    return BoxPrior(seen.mean(axis=0).astype(np.float32), deviation.astype(np.float32))


def held_out_fit(shape: ClassModel, ranges: Ranges, signed: bool) -> float:
    """The median log odds with which the other exemplars' outlines fit one; infinite for none."""
    exemplars = shape.exemplars
    posed = most_varied(np.array([each.full_sides for each in exemplars]), MOST_POSED)
    if len(exemplars) == 1:
        return np.inf
    best = []
    for number in range(0, len(exemplars), -(-len(exemplars) // HELD_OUT)):
        others = [exemplars[n] for n in posed if n != number]
        best.append(outline_fits(others, exemplars[number], ranges, signed)[1].max())
    return float(np.median(best))


def outline_fits(
    outlined: Sequence[Exemplar],
    target: Exemplar,
    ranges: Ranges,
    signed: bool,
    size: float | None = None,
) -> tuple[Pose, NDArray[np.float64]]:
    """The pose in `target.framed` and the log odds of each outline, from each angle searched.

    They start at `size`, in the examples' pixels, or else at the target's.
    """
    tried = product(range(len(outlined)), ranges.turns, range(1 + ranges.mirror))
    which, turns, mirrored = np.array(list(tried)).T.copy()
    (grey, centre), size = target.framed(), (size or target.size) / 2**target.octave
    image = Pyramid.for_step(grey, target.sides.max() / LENGTH)
    turn = turn_of(turns * 360 / TURNS) * size / np.take([each.size for each in outlined], which)
    poses, outlines = Pose.of(np.full(len(which), centre), turn, mirrored), outlines_of(outlined)
    poses, agreement = fit_outlines(image, outlines, which, poses, BOX_ERROR * size, signed)
    return poses, log_odds(np.array(list(vars(OUTLINE).values())), agreement)
