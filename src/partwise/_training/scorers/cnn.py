"""Training the CNN rescorer on real pages. As it learns, it helps to choose the pseudo-labels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._model.classes import ClassModel
from partwise._model.cnn import CnnHead
from partwise._model.detector import Detector
from partwise._model.scorers import Calibration
from partwise._progress import tracked
from partwise._scoring.scorer import groups_of
from partwise._training.data.scenes import Kind
from partwise._training.data.training_set import TrainingSet
from partwise._training.scorers.cnn_augmentation import Style
from partwise._training.scorers.cnn_data import Cases, Roles, cases_of
from partwise._training.scorers.config import CnnConfig
from partwise._training.scorers.cross_validation import HeldOut
from partwise._training.scorers.mining import Mined
from partwise._training.scorers.network import Network

# A step is taken on two batches of this size, which two threads can share.
BATCH = 32
# The share of the draws that go to matches.
OF_MATCHES = 0.45
# The weight of a pseudo-label among those, beside 1 for an example.
OF_PSEUDO_LABELS = 0.3
# A class's weight is divided by this power of its count. At 1, all classes are drawn alike.
EVENING = 0.7
# The least weight of a mistake, beside 1 for one that is taken for a match.
EASY = 0.02
# Wrong marks get this many draws more, as a share of the mistakes'.
OF_MARKED = 0.2


class Schedule(NamedTuple):
    pseudo_labelled: tuple[float, ...]  # the share in each round
    steps: int
    rate: float
    from_scratch: bool


def with_cnns(
    detector: Detector, data: TrainingSet, mined: list[Mined], held: list[HeldOut]
) -> Detector:
    """Classes that share a CNN fine-tune a copy of it. The rest get a new one, if they can."""
    classes, cnns = list(detector.classes), list(detector.cnns)
    numbers = np.array([each.cnn_head.cnn if each.cnn_head else -1 for each in classes])
    for _, rows in groups_of(numbers):
        labels, own = rows.tolist(), [classes[n] for n in rows]
        evidence = [mined[n] for n in labels], [held[n] for n in labels]
        if trained := _trained(detector, own, data.only(labels), *evidence):
            network, own = trained
            for label, shape in zip(labels, own, strict=True):
                head = shape.cnn_head and replace(shape.cnn_head, cnn=len(cnns))
                classes[label] = replace(shape, cnn_head=head)
            cnns.append(network.cnn)
    return replace(detector, classes=tuple(classes), cnns=tuple(cnns))


def _trained(
    detector: Detector,
    classes: list[ClassModel],
    data: TrainingSet,
    mined: list[Mined],
    held: list[HeldOut],
) -> tuple[Network, list[ClassModel]] | None:
    """None if the real pages teach too little."""
    config, heads = data.options.config.scorers.cnn, [c.cnn_head for c in classes if c.cnn_head]
    real = np.flatnonzero([scene.is_real for scene in data.scenes])
    seen = sum(np.isin(each.scene, real).sum() for each in mined)
    if not (seen if heads else config.from_scratch and seen >= config.min_mistakes):
        return None
    cases, instances = cases_of(data, classes, mined, held), np.array([e.instances for e in held])
    rng = np.random.default_rng([data.options.seed, 6])
    if heads:
        network = Network.copy_of(detector.cnns[heads[0].cnn], heads)
        steps = int(np.clip(config.tuning_steps_per_case * len(cases), *config.tuning_steps))
        schedule = Schedule(config.tuning_pseudo_labelled, steps, config.tuning_rate, False)
    else:
        roles = cases.roles(cases.candidates.odds, instances, config.pseudo_labelled[0])
        matches = config.min_photograph_matches if data.photographic else config.min_matches
        mistakes = np.isin(cases.scene[roles.mistake], real).sum()
        if roles.match.sum() < matches or mistakes < config.min_mistakes:
            return None
        channels, schedule = _first_schedule(cases, config)
        network = Network.fresh(channels, len(classes), data.signed and detector.signed, rng)
    cropped = any(each.is_cropped_photograph for own in data.classes for each in own)
    drawn = np.flatnonzero([scene.kind == Kind.CLUTTER for scene in data.scenes])
    clutter, mirror = (
        cases.crops[np.isin(cases.scene, drawn)],
        bool(detector.trained_mirrored.any()),
    )
    style = Style(
        data.photographic, cropped, data.on_dark, mirror, clutter if len(clutter) else None
    )
    roles = _descend(network, cases, instances, style, schedule, rng)

    classes, bold = list(classes), config.tuning_boldness * schedule.steps / config.tuning_steps[1]
    for label in np.unique(cases.label[cases.example]).tolist():
        shape, own = classes[label], cases.label == label
        examples = np.flatnonzero(own & cases.example)
        kept = cases.crops[examples[:: -(-len(examples) // config.rehearsed)]]
        weights, bias = network.head(label)
        bias[0] -= bold * (not schedule.from_scratch)
        head = CnnHead(0, weights, bias, shape.cnn_head.examples if shape.cnn_head else kept)
        calibration = _weighted(shape.calibration, int(roles.match[own].sum()), style, config)
        classes[label] = replace(shape, cnn_head=head, calibration=calibration)
    return network, classes


def _first_schedule(cases: Cases, config: CnnConfig) -> tuple[tuple[int, ...], Schedule]:
    channels, steps = (
        config.channels,
        int(np.clip(config.steps_per_case * len(cases), *config.steps)),
    )
    if (examples := int(cases.example.sum())) >= config.many_examples:
        channels = config.wide_channels
        steps = min(config.steps_per_example * examples, config.max_wide_steps)
    return channels, Schedule(config.pseudo_labelled, steps, config.rate, True)


def _weighted(old: Calibration, matches: int, style: Style, config: CnnConfig) -> Calibration:
    """The CNN's share of the weight grows with the matches that it has seen, and never falls."""
    half = config.photograph_half_share if style.photographic else config.half_share
    least = (
        config.min_photograph_share * style.photographic,
        config.min_cropped_share * style.cropped,
    )
    total = config.total_weight
    share = min(max(matches / (matches + half), old.cnn / total, *least), config.max_share)
    return replace(old, cnn=total * share, before_cnn=total * (1 - share))


def _descend(
    network: Network,
    cases: Cases,
    instances: NDArray[np.float64],
    style: Style,
    schedule: Schedule,
    rng: np.random.Generator,
) -> Roles:
    """Before each round, a network that has been trained at all scores every case."""
    each, others = schedule.steps // len(schedule.pseudo_labelled), cases.candidates.odds
    steps, own = each * len(schedule.pseudo_labelled), others / 2 - 3
    for step in tracked(range(steps), steps, "Training the CNN"):
        if step % each == 0:
            if step or not schedule.from_scratch:
                own = network.odds(cases.crops, cases.label)
            roles = cases.roles(
                own + 0.8 * others, instances, schedule.pseudo_labelled[step // each]
            )
            chances = _chances(cases, roles, own + others / 2)
            batches = iter(rng.choice(len(cases), (each, 2, BATCH), p=chances))
        done = (step + 1) / steps
        rate = schedule.rate * min(done / 0.05, 1, (1.01 - done) / 0.6)
        network.step(cases, roles, next(batches), style, rate, rng)
    return roles


def _chances(cases: Cases, roles: Roles, odds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of each case being drawn. Rare classes, and mistakes with high `odds`, get more."""
    matches = np.where(cases.example, 1, OF_PSEUDO_LABELS) * roles.match
    matches /= np.bincount(cases.label, matches).clip(OF_PSEUDO_LABELS)[cases.label] ** EVENING
    groups = matches, roles.mistake * (special.expit(odds) + EASY), cases.rejected
    shares = OF_MATCHES, 1 - OF_MATCHES, OF_MARKED * (1 - OF_MATCHES)
    chances = np.sum([s * g / (g.sum() or 1) for s, g in zip(shares, groups, strict=True)], axis=0)
    return chances / chances.sum()
