"""Training a CNN on real pages. As it learns, it helps to say which cases are matches."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._model.cnn import Head
from partwise._model.detector import Detector
from partwise._progress import tracked
from partwise._training.data.training_set import TrainingSet
from partwise._training.scorers.cnn_augmentation import Style
from partwise._training.scorers.cnn_data import Cases, Roles, cases_of
from partwise._training.scorers.cross_validation import Survey
from partwise._training.scorers.mining import Candidates
from partwise._training.scorers.network import Network

# A CNN needs this many matches, of drawings and of photographs, and this many mistakes on
# real pages. Drawn clutter alone would teach it to tell drawn from real.
FEWEST_MATCHES, FEWEST_MISTAKES = (30, 5), 100
# Steps for each case, and the fewest and the most. A step is taken on two shares of this size.
STEPS_A_CASE, STEPS, SHARE = 0.4, (600, 2400), 32
RATE = 7e-3
# The channels of each layer. From this many examples the network is wide, and takes this many steps
# for each, up to the most. With fewer, that only learns them by heart.
NARROW, WIDE = (32, 64, 96), (32, 96, 192)
PLENTY, STEPS_AN_EXAMPLE, MOST_STEPS = 400, 6, 8000
# The shares of the unlabelled instances that are adopted, round by round. More brings in
# look-alikes, which then bring in others.
ADOPTED = (0.35, 0.45, 0.5, 0.55)
# The share of the looks that are at matches; the weight of an adopted one beside an example; and
# the power of its count that a class's weight is divided by.
OF_MATCHES, OF_ADOPTED, EVENING = 0.45, 0.3, 0.7
# The least weight of a mistake, beside 1 for one that is taken for a match.
EASY = 0.02
# The share of the looks at mistakes that go to those which a user marked.
OF_MARKED = 0.2
# The CNN has half the say in a class with this many matches, of drawings and of photographs,
# and from these shares to this. It and the linear head together are this much surer than either.
HALF_SAY, LEAST_SAY, MOST_SAY, ACCORD = (25, 60), (0.0, 0.35), 0.7, 1.4
# Crops of photographs, whose linear head has seen no real surroundings, count as this many matches.
AS_CROPS = 60
# The examples of each class that a head keeps, for corrections to rehearse.
REHEARSED = 10


class Course(NamedTuple):
    style: Style
    adopted: tuple[float, ...]  # in each round
    steps: int
    rate: float


def with_cnn(
    detector: Detector,
    training_set: TrainingSet,
    candidates: list[Candidates],
    surveys: list[Survey],
) -> Detector:
    """The detector as it is, if the pages teach too little."""
    real = np.flatnonzero([scene.is_real for scene in training_set.scenes])
    if sum(np.isin(each.scene, real).sum() for each in candidates) < FEWEST_MISTAKES:
        return detector
    cases = cases_of(training_set, candidates, surveys)
    roles = cases.roles(cases.odds, ADOPTED[0])
    matches, mistakes = roles.match.sum(), np.isin(cases.scene[roles.mistake], real).sum()
    if matches < FEWEST_MATCHES[training_set.photographic] or mistakes < FEWEST_MISTAKES:
        return detector

    rng = np.random.default_rng([training_set.options.seed, 6])
    widths, steps = NARROW, int(np.clip(STEPS_A_CASE * len(cases), *STEPS))
    if (labelled := int(cases.example.sum())) >= PLENTY:
        widths, steps = WIDE, min(STEPS_AN_EXAMPLE * labelled, MOST_STEPS)
    network = Network.fresh(
        widths, len(detector.classes), training_set.signed and detector.signed, rng
    )
    cropped = any(each.is_cropped_photograph for own in training_set.classes for each in own)
    style = Style(
        training_set.photographic, cropped, training_set.on_dark, training_set.options.ranges.mirror
    )
    roles = teach(network, cases, Course(style, ADOPTED, steps, RATE), rng, fresh=True)

    classes = list(detector.classes)
    for label in np.unique(cases.label[cases.example]).tolist():
        own = cases.label == label
        examples = np.flatnonzero(own & cases.example)
        head = Head(
            len(detector.cnns),
            *network.head(label),
            *_shares(max(roles.match[own].sum(), AS_CROPS * cropped), training_set.photographic),
            examples=cases.foveated_crops[examples[:: -(-len(examples) // REHEARSED)]],
        )
        classes[label] = replace(classes[label], head=head)
    cnns = (*detector.cnns, network.cnn)
    return replace(detector, classes=tuple(classes), cnns=cnns)


def _shares(matches: float, photographic: bool) -> tuple[float, float]:
    """A head's trust and its deference."""
    say = min(max(matches / (matches + HALF_SAY[photographic]), LEAST_SAY[photographic]), MOST_SAY)
    return ACCORD * say, ACCORD * (1 - say)


def with_experience(head: Head, matches: int, photographic: bool) -> Head:
    """With the say that it has after so many more matches."""
    earlier = HALF_SAY[photographic] * head.trust / head.deference
    trust, deference = _shares(earlier + matches, photographic)
    return replace(head, trust=trust, deference=deference)


def teach(
    network: Network, cases: Cases, course: Course, rng: np.random.Generator, fresh: bool
) -> Roles:
    """Before each round, a network that is no longer `fresh` looks at every case."""
    each = course.steps // len(course.adopted)
    steps, own = each * len(course.adopted), cases.odds / 2 - 3
    for step in tracked(range(steps), steps, "Training the inspector"):
        if step % each == 0:
            if step or not fresh:
                own = network.odds(cases.foveated_crops, cases.label)
            roles = cases.roles(own + 0.8 * cases.odds, course.adopted[step // each])
            chances = _chances(cases, roles, own + cases.odds / 2)
            batches = iter(rng.choice(len(cases), (each, 2, SHARE), p=chances))
        done = (step + 1) / steps
        rate = course.rate * min(done / 0.05, 1, (1.01 - done) / 0.6)
        network.step(cases, roles, next(batches), course.style, rate, rng)
    return roles


def _chances(cases: Cases, roles: Roles, odds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of each case being drawn. Rare classes, and mistakes with high `odds`, get more."""
    matches = np.where(cases.example, 1, OF_ADOPTED) * roles.match
    matches /= np.bincount(cases.label, matches).clip(OF_ADOPTED)[cases.label] ** EVENING
    groups = matches, roles.mistake * (special.expit(odds) + EASY), np.isneginf(cases.odds)
    shares = OF_MATCHES, 1 - OF_MATCHES, OF_MARKED * (1 - OF_MATCHES)
    chances = np.sum([s * g / (g.sum() or 1) for s, g in zip(shares, groups, strict=True)], axis=0)
    return chances / chances.sum()
