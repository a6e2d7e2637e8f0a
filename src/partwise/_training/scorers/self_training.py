"""The one self-training loop, for new classes, for further examples and for marks alike.

    augmented samples -> mine the scenes -> cross-validate -> look-alikes -> pseudo-labels
        -> linear head -> calibration -> CNN -> backbone -> threshold -> obey the marks

Every scorer starts from where it stands. The data that it was first trained on is gone, so its old
weights are the prior.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from partwise._features.leaves import prepare
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._progress import tracked
from partwise._scoring.roi_pooling import Features
from partwise._threads import in_parallel
from partwise._training.data.examples import Example, from_exemplar, with_mirror_images
from partwise._training.data.training_set import TrainingSet
from partwise._training.scorers.angles import as_examples_stand
from partwise._training.scorers.backbone import with_backbones
from partwise._training.scorers.calibration import calibrated
from partwise._training.scorers.cnn import with_cnns
from partwise._training.scorers.cross_validation import HeldOut, cross_validated
from partwise._training.scorers.linear_head import (
    RoiBatch,
    Sampler,
    blank_head,
    changed,
    is_blank,
    with_score,
)
from partwise._training.scorers.lookalikes import without_lookalikes
from partwise._training.scorers.marks import obeying, odds_on, with_candidates
from partwise._training.scorers.mining import Mined, Status, mine
from partwise._training.scorers.pseudo_labels import pseudo_labelled
from partwise._training.scorers.suspects import suspects
from partwise._training.scorers.thresholds import scores_of, seen_on_pages, validated


class _Start(NamedTuple):
    shape: ClassModel  # with a linear head, which may not score yet
    batch: RoiBatch  # of its examples and right marks
    marked: Features  # of its wrong marks
    anew: bool  # whether it has no calibration yet


def self_trained(detector: Detector, data: TrainingSet) -> Detector:
    """With all its classes' scorers trained on `data`, which has the same classes."""
    config, labels = data.options.config.scorers, range(len(detector.classes))
    started = in_parallel(lambda label: _start(detector, data, label), labels)
    starts = list(tracked(started, len(labels), "Learning boxes"))
    mined = mine(replace(detector, classes=tuple(each.shape for each in starts)), data)
    least = [
        _least_sure(each, detector.ranges.scales, config.self_training.sure) for each in starts
    ]
    priors = [_prior(each, own, data) for each, own in zip(starts, mined, strict=True)]

    def validate(label: int) -> HeldOut:
        (_, batch, marked, anew), own = starts[label], mined[label]
        found = (own.status == Status.UNLABELLED) & (own.candidates.odds > 0) & (not anew)
        detected = len(own.best_of_each(own.candidates.odds, found))
        return cross_validated(priors[label], batch, own, marked, detected, config)

    held = list(tracked(in_parallel(validate, labels), len(labels), "Cross-validating"))
    before, mined = mined, without_lookalikes(priors, data, mined, held)
    held = list(in_parallel(lambda n: held[n] if mined[n] is before[n] else validate(n), labels))
    more = pseudo_labelled(data, mined, held, least)

    def finish(label: int) -> ClassModel:
        (_, batch, marked, anew), shape = starts[label], priors[label]
        if count := config.head.samples_per_pseudo_label * len(more[label]):
            sampler = _sampler(detector, data, 3, label)
            extra = sampler.batch(shape, sampler.samples(shape, more[label], count))
            batch = RoiBatch.concatenate([batch, extra])
        wrong = mined[label].features[held[label].wrong]
        head = with_score(shape.head, batch, wrong, marked, config.head)
        return calibrated(replace(shape, linear_head=head), data, mined[label], held[label], anew)

    finished = tuple(tracked(in_parallel(finish, labels), len(labels), "Learning scores"))
    trained = with_candidates(replace(detector, classes=finished))
    trained = with_cnns(trained, data, mined, held)
    new = [
        n for n, each in enumerate(detector.classes) if not each.linear_head or is_blank(each.head)
    ]
    trained = _finally(trained, new, data, mined, held)
    classes = (
        obeying(trained, shape, batch.features[batch.match], config.calibration.mark_margin)
        for shape, (_, batch, _, _) in zip(trained.classes, starts, strict=True)
    )
    return replace(trained, classes=tuple(classes))


def _finally(
    detector: Detector, new: list[int], data: TrainingSet, mined: list[Mined], held: list[HeldOut]
) -> Detector:
    """With heads on the backbone, if there is one, and thresholds for the `new` classes."""
    backbone = data.options.backbone or any(each.backbone_head for each in detector.classes)
    if not (new or backbone):
        return detector
    seen = seen_on_pages(detector, data, mined, held)
    detector, odds = with_backbones(detector, data, seen)
    scores, odd = scores_of(seen, odds, data), suspects(detector, data, mined, held)
    classes, config = list(detector.classes), data.options.config.scorers.thresholds
    for n in new:
        # A discovered class is for the pile that it came from, which brings nothing new.
        discovered = classes[n].label in (*data.options.typical, *data.options.exhausted)
        own = replace(config, moves=(0, 0)) if discovered else config
        classes[n] = validated(classes[n], scores[n], held[n], odd[n], own)
    return replace(detector, classes=tuple(classes))


def _sampler(detector: Detector, data: TrainingSet, stage: int, label: int) -> Sampler:
    rng = np.random.default_rng([data.options.seed, stage, label])
    return Sampler(prepare(detector.leaves), data.augmenter, data.options.config.scorers.head, rng)


def _start(detector: Detector, data: TrainingSet, label: int) -> _Start:
    shape, sampler = detector.classes[label], _sampler(detector, data, 2, label)
    config, examples = sampler.config, [each for each in data.classes[label] if not each.mirrored]
    if not shape.linear_head:
        shape = replace(shape, linear_head=blank_head(shape, len(detector.leaves), config))
    right, wrong = (
        [
            from_exemplar(label, n, m.exemplar)
            for n, m in enumerate(shape.marks)
            if m.right == verdict
        ]
        for verdict in (True, False)
    )

    def as_seen(some: list[Example]) -> list[Example]:
        """A mirrored trained template shows the linear head a mirror image."""
        return with_mirror_images(some) if detector.trained_mirrored[label] else some

    examples, blank = as_seen([*examples, *right]), is_blank(shape.head)
    count = config.photograph_samples if shape.photographic else config.samples
    samples = sampler.samples(shape, examples, max(count, len(examples)))
    shape = sampler.started(shape, samples) if blank else shape
    batch = sampler.batch(shape, samples)
    marked = [
        batch.features[:0],
        *(each.features for each in shape.marks if not each.right and len(each.features)),
    ]
    if count := min(config.samples_per_wrong_mark * len(wrong), count):
        augmented = sampler.batch(shape, sampler.samples(shape, as_seen(wrong), count))
        marked.append(augmented.features[augmented.match])
    if blank and not shape.rigid:
        shape = replace(shape, pose_prior=as_examples_stand(shape.pose_prior, data.classes, label))
    return _Start(shape, batch, np.concatenate(marked), anew=blank and not shape.rigid)


def _least_sure(start: _Start, scales: tuple[float, float], sure: float) -> float:
    """The log odds that a pseudo-label needed when it was mined: over any wrong mark's."""
    wrong = (
        odds_on(start.shape, each, scales)
        for each in start.shape.marks
        if not each.right and len(each.features)
    )
    return -np.inf if start.anew else max([sure, *(each.max(initial=0) for each in wrong)])


def _prior(start: _Start, mined: Mined, data: TrainingSet) -> ClassModel:
    """The class with the usual weight on its linear head, and as much of its past as it keeps.

    What came from a few examples gives way to plenty of new negatives.
    """
    shape, old, config = start.shape, start.shape.calibration, data.options.config.scorers
    negatives = np.array([scene.is_real for scene in data.scenes])[mined.scene].sum()
    novelty = min(1, config.head.few_examples / len(shape.exemplars)) * (not start.anew)
    novelty *= min(1, negatives / config.head.plenty_of_negatives)
    usual, trusted = config.calibration, 1 - config.head.distrusted * novelty
    kept = (1 - config.head.forgotten * novelty) * old.linear / usual.linear
    calibration = replace(
        old,
        linear=usual.linear,
        proposal=min(old.proposal, trusted * usual.proposal),
        box_prior=min(old.box_prior, trusted * usual.box_prior),
    )
    return replace(shape, linear_head=changed(shape.head, kept=kept), calibration=calibration)
