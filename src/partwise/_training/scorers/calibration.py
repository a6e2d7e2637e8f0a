"""Setting a class's `Calibration` from held-out scores, so that even odds are a good threshold."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._model.classes import ClassModel
from partwise._model.scorers import Calibration, Score
from partwise._training.data.training_set import Options, TrainingSet
from partwise._training.scorers.config import CalibrationConfig
from partwise._training.scorers.cross_validation import HeldOut
from partwise._training.scorers.mining import Mined, Status

# The weights that a rigid class's linear head may take: doublings of the usual one.
DOUBLINGS = np.arange(-3, 2.1, 0.5)
# Its log odds may fall by these shares of the room that its instances leave,
FALLS = np.linspace(0, 1, 9)
# but for this share of them, the weakest.
WEAKEST = 0.1


def calibrated(
    shape: ClassModel, data: TrainingSet, mined: Mined, held: HeldOut, anew: bool
) -> ClassModel:
    """`mined` has the log odds of its earlier calibration, unless it is calibrated `anew`."""
    config = data.options.config.scorers.calibration
    real = np.array([scene.is_real for scene in data.scenes])[mined.scene]
    if not anew:
        extended = data.options.base is not None
        return replace(shape, calibration=_recalibrated(shape, mined, held, real, extended, config))
    mistakes = mined.best_of_each(held.odds, held.wrong)
    unseen = config.real_mistakes / (config.real_mistakes + np.count_nonzero(real[mistakes]))
    bias = -_threshold(shape, data.options, held, mistakes, unseen)
    # The allowance for mistakes that were never seen covers some of those at other angles too.
    pose_prior = replace(shape.pose_prior, turned=shape.pose_prior.turned * (1 - unseen / 2))
    return replace(shape, calibration=replace(shape.calibration, bias=bias), pose_prior=pose_prior)


def _recalibrated(
    shape: ClassModel,
    mined: Mined,
    held: HeldOut,
    real: NDArray[np.bool_],
    extended: bool,
    config: CalibrationConfig,
) -> Calibration:
    """A typical instance keeps the log odds that it had. An `extended` class has new examples."""
    if not len(held.samples):
        return shape.calibration
    weight = shape.calibration.linear
    unchanged = [Score.TRUNCATION, Score.POSE_PRIOR]
    priors = mined.candidates.scores[:, unchanged] @ np.take(shape.calibration.weights, unchanged)
    before = mined.candidates.odds - priors
    others = held.odds - weight * held.linear
    # Samples of a new style were not detected before, and their low odds must not set the level.
    detected = held.samples[before[held.samples] > 0]
    familiar = detected if extended and len(detected) else held.samples
    level = float(np.median((before - others)[familiar]))
    typical = float(np.median(held.linear[familiar]))
    if shape.rigid:
        # Among exact copies a head can only learn what tells samples from real print. So the
        # instances on the pages, if there are enough, say what is typical and what it is worth.
        boxed = mined.best_of_each(others, mined.status == Status.BOXED)
        right, shares = held.samples, FALLS[:1]
        if len(boxed) >= config.fewest_boxed:
            right, shares, typical = boxed, FALLS, float(np.median(held.linear[boxed]))
        wrong = mined.best_of_each(held.odds, real & (mined.status == Status.WRONG))
        weight, fall = _blend(others + level, held.linear - typical, right, wrong, shares, config)
        level -= fall
    return replace(shape.calibration, linear=weight, bias=level - weight * typical)


def _blend(
    others: NDArray[np.float64],
    linear: NDArray[np.float64],
    right: NDArray[np.intp],
    wrong: NDArray[np.intp],
    shares: NDArray[np.floating],
    config: CalibrationConfig,
) -> tuple[float, float]:
    """The linear head's weight, and the fall in all log odds, that best explain held-out rows.

    They are shrunk towards the usual weight, and no fall. The odds fall where the pages show that
    a good copy is often no instance, by one of the `shares` of the room that `right` rows leave.
    """
    weights = config.linear * 2**DOUBLINGS
    matches, mistakes = (others[rows] + weights[:, None] * linear[rows] for rows in (right, wrong))
    room = (np.quantile(matches, WEAKEST, axis=1) - config.mark_margin).clip(0)
    falls = shares[:, None] * room
    loss = (
        np.logaddexp(0, falls[..., None] - matches).sum(axis=2)
        + np.logaddexp(0, mistakes - falls[..., None]).sum(axis=2)
        + config.shrinkage * DOUBLINGS**2
        + config.falling * falls
    )
    best = np.unravel_index(loss.argmin(), loss.shape)
    return float(weights[best[1]]), float(falls[best])


def _threshold(
    shape: ClassModel, options: Options, held: HeldOut, mistakes: NDArray[np.intp], unseen: float
) -> float:
    """Between where the held-out mistakes end and where the held-out samples begin."""
    config, samples = options.config.scorers.calibration, held.odds[held.samples]
    weak, usual = np.quantile(samples, [0.25, 0.5]) if len(samples) else (0.0, 0.0)
    threshold = (
        config.base
        + config.of_mistakes * (held.odds[mistakes[2]] if len(mistakes) > 2 else 0)
        + unseen * min(config.unseen + config.of_samples * max(weak, 0), max(usual, 0))
        - config.few_examples * (1 + unseen) / 2 / len(shape.exemplars) ** 2
        - config.typical * (shape.label in options.typical)
    )
    if shape.label in options.exhausted and len(samples):
        threshold += config.into_the_gap * max(0.0, weak - threshold)
    return float(threshold)
