"""Joint training of the parts and the leaves, by gradient descent on

    loss = mean over samples of  ranking loss - generative_weight * log likelihood ratio a leaf

`ranking_loss` has the first term, and `gradients` the second. Each step parses a new mosaic. A
parse's *strength* is (evidence - threshold) * gain, so it is proposed where that is positive.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from partwise._model.edges import Edges
from partwise._model.hierarchy import UNITS_PER_NAT, Hierarchy
from partwise._model.leaves import UNIT_LENGTH, Leaves
from partwise._model.templates import Templates
from partwise._progress import tracked
from partwise._search.bottom_up import Evidence, bottom_up
from partwise._search.dense import components_of, select
from partwise._search.plan import Plan, make_plan
from partwise._search.tiles import whole_margin
from partwise._search.top_down import top_down
from partwise._threads import in_parallel
from partwise._training.data.scenes import Kind
from partwise._training.data.training_set import TrainingSet
from partwise._training.templates import mosaics
from partwise._training.templates.components import in_components
from partwise._training.templates.config import JointConfig
from partwise._training.templates.gradients import Reals, through_parses
from partwise._training.templates.latent_weights import LatentWeights, Model, Values
from partwise._training.templates.mosaics import Encoder, Mosaic, Tile
from partwise._training.templates.ranking_loss import MINING_MARGIN, parses_of, ranking_loss


class Parts(NamedTuple):
    leaves: Leaves | Edges
    hierarchy: Hierarchy
    templates: Templates


@dataclass(frozen=True, eq=False)
class TileSampler:
    """The encoded tiles that batches are drawn from."""

    config: JointConfig
    encoder: Encoder
    samples: list[list[Tile]]  # of each class
    backgrounds: list[Tile]

    def batches(self, epochs: int, rng: np.random.Generator) -> Iterator[list[Tile]]:
        """The tiles of each mosaic. In an epoch every class is in one mosaic."""
        config = self.config
        for _ in range(epochs):
            order = rng.permutation(len(self.samples))
            for group in np.array_split(order, math.ceil(len(order) / config.classes_per_mosaic)):
                pools = [(self.samples[label], config.samples_per_class) for label in group]
                pools.append((self.backgrounds, config.backgrounds_per_mosaic))
                yield [pool[i] for pool, count in pools for i in rng.permutation(len(pool))[:count]]


class Strengths(NamedTuple):
    """Of one class, in descending order. A single zero stands for none."""

    samples: Reals  # of the best well placed parse of each
    peaks: Reals  # anywhere on the mosaics


def trained_jointly(training_set: TrainingSet, start: Parts) -> Parts:
    """Leaves and parts that were given in the options stay as they are."""
    options, config = training_set.options, training_set.options.config.templates.joint
    groups = math.ceil(len(training_set.classes) / config.classes_per_mosaic)
    counts = [sum(not one.mirrored for one in each) for each in training_set.classes]
    steps = config.steps_per_example * sum(max(0, n - config.uncounted_examples) for n in counts)
    epochs = int(min(steps / groups, config.max_steps / math.sqrt(groups)))
    if not epochs:
        return start
    if frozen_leaves := options.leaves is not None:
        config = replace(config, filter_rate=0)

    rng = np.random.default_rng([options.seed, 5])
    sampler = sampler_for(training_set, start.leaves, epochs, rng)
    first = Model(sampler.encoder.filters, start.hierarchy, start.templates)
    batches = list(sampler.batches(min(config.calibration_mosaics, 2 + epochs // 8), rng))
    before = _measure(first, sampler, batches)
    pivots = np.array([np.median(each.samples) for each in before])
    weights = LatentWeights(first, pivots, [len(each) for each in options.parts], config)
    last = _descend(weights, sampler, before, epochs, rng)
    last = Model(last.filters, *in_components(last.hierarchy, last.templates, config))
    after = _measure(last, sampler, batches)
    templates = _recalibrated(training_set, last, sampler.encoder, before, after)
    leaves = start.leaves
    if not frozen_leaves and isinstance(leaves, Leaves):
        leaves = replace(leaves, filters=np.rint(last.filters * UNIT_LENGTH).astype(np.int16))
    return Parts(leaves, last.hierarchy, templates)


def sampler_for(
    training_set: TrainingSet, leaves: Leaves | Edges, epochs: int, rng: np.random.Generator
) -> TileSampler:
    config = training_set.options.config.templates.joint
    encoder, labels = mosaics.encoder_for(leaves), range(len(training_set.classes))
    count = max(2 * config.samples_per_class, epochs * config.samples_per_class // config.reuse)
    rngs = rng.spawn(len(labels))
    made = in_parallel(
        lambda n: mosaics.sample_tiles(training_set, encoder, n, count, rngs[n]), labels
    )
    samples = list(tracked(made, len(labels), "Warping examples"))
    wanted = 1 + epochs * config.backgrounds_per_mosaic // config.reuse // 4
    drawn = [each for each in training_set.scenes if each.kind == Kind.CLUTTER]
    real = [each for each in training_set.scenes if each.is_real]
    pools = [(real, wanted), (drawn, 1 + wanted // 3)] if real else [(drawn, wanted)]
    scenes = [pool[i] for pool, n in pools for i in np.resize(rng.permutation(len(pool)), n)]
    tasks = zip(scenes, rng.spawn(len(scenes)), strict=True)
    cuts = in_parallel(lambda task: mosaics.background_tiles(training_set, encoder, *task), tasks)
    return TileSampler(config, encoder, samples, [tile for each in cuts for tile in each])


def _descend(
    weights: LatentWeights,
    sampler: TileSampler,
    before: list[Strengths],
    epochs: int,
    rng: np.random.Generator,
) -> Model:
    config, batches = sampler.config, list(sampler.batches(epochs, rng))
    temperatures = [config.temperature * max(each.samples.std(), 0.2) for each in before]
    recent = [rng.permutation(each.samples) for each in before]
    remembered = config.calibration_mosaics * config.samples_per_class
    for step, tiles in enumerate(tracked(batches, len(batches), "Training parts")):
        ceilings = [float(np.quantile(each, config.unlabelled_quantile)) for each in recent]
        _, gradients, seen = loss_and_gradients(weights, sampler, tiles, temperatures, ceilings)
        for label, strengths in seen.items():
            recent[label] = np.append(recent[label], strengths)[-remembered:]
        weights.step(gradients, min(1, 2 * (1 - step / len(batches))))
    return weights.model()


def loss_and_gradients(
    weights: LatentWeights,
    sampler: TileSampler,
    tiles: list[Tile],
    temperatures: list[float],
    ceilings: list[float],
) -> tuple[float, Values, dict[int, Reals]]:
    """The ranking loss, the gradients of the whole loss, and the samples' strengths by class."""
    _, hierarchy, templates = model = weights.model()
    config, plan = sampler.config, _plan_for(model, tiles)
    mosaic, maps = _forward(model, plan, sampler.encoder, tiles)
    leaves = hierarchy.leaf_counts[-1]
    total, seen, rows = 0.0, {}, []
    for label in np.unique(templates.label[plan.parts[-1]]).tolist():
        parses = parses_of(templates, plan, maps, mosaic, label, config)
        loss, slope = ranking_loss(parses, temperatures[label], ceilings[label], config)
        best = np.isin(np.arange(len(slope)), parses.best)
        used = best | (np.abs(slope) * temperatures[label] > 1e-3)
        total, seen[label] = total + loss, parses.strength[best]
        rows.append([each[used] for each in (*parses[:3], slope, best)])
    plane, place, strength, slope, best = map(np.concatenate, zip(*rows, strict=True))
    found = plan.parts[-1][plane]
    forest = top_down(plan, maps, plane, place)
    of_evidence = slope * templates.gain[found]
    of_likelihood = best * (-config.generative_weight / UNITS_PER_NAT / leaves[found])
    gradient = through_parses(hierarchy, plan, forest, mosaic.codes, of_evidence, of_likelihood)
    from_pivot = strength - (weights.pivot + weights.values["biases", 0])[found]
    gradients: Values = {
        ("filters", 0): gradient.filters,
        ("biases", 0): np.bincount(found, slope, len(templates)),
        ("gains", 0): np.bincount(found, slope * from_pivot, len(templates)),
    }
    for height, counts in enumerate(weights.leaf_counts):
        gradients["spreads", height] = gradient.spreads[height]
        gradients["offsets", height] = gradient.offsets[height]
        gradients["misses", height] = gradient.misses[height] * counts
    return total, gradients, seen


def _plan_for(model: Model, tiles: list[Tile]) -> Plan:
    labels = [tile.labels[0] for tile in tiles if tile.is_sample]
    return make_plan(model.hierarchy, np.flatnonzero(np.isin(model.templates.label, labels)))


def _forward(
    model: Model, plan: Plan, encoder: Encoder, tiles: list[Tile]
) -> tuple[Mosaic, Evidence]:
    """A mosaic of the tiles, and its bottom-up maps, which the next pass overwrites."""
    mosaic = mosaics.mosaic_of(tiles, encoder.blank, plan.steps[-1], whole_margin(plan))
    return mosaic, bottom_up(plan, mosaics.decoded(mosaic.codes, model.filters, encoder.chance))


def _measure(model: Model, sampler: TileSampler, batches: list[list[Tile]]) -> list[Strengths]:
    templates, margin = model.templates, np.float32(MINING_MARGIN)
    samples: list[list[Reals]] = [[] for _ in sampler.samples]
    peaks: list[list[Reals]] = [[] for _ in sampler.samples]
    for tiles in batches:
        plan = _plan_for(model, tiles)
        mosaic, maps = _forward(model, plan, sampler.encoder, tiles)
        chosen = plan.parts[-1]
        labels, gain = templates.label[chosen], templates.gain[chosen]
        lowered = templates.threshold[chosen] - margin / gain
        components = components_of(templates, chosen)
        plane, _, strength = select(maps.roots, components, lowered, gain, mosaic.core)
        for label in np.unique(labels).tolist():
            parses = parses_of(templates, plan, maps, mosaic, label, sampler.config)
            samples[label].append(parses.strength[parses.best])
            peaks[label].append(strength[labels[plane] == label] - margin)

    def descending(arrays: list[Reals]) -> Reals:
        every = np.concatenate(arrays)
        return -np.sort(-every) if len(every) else np.zeros(1)

    return [Strengths(*map(descending, pair)) for pair in zip(samples, peaks, strict=True)]


def _recalibrated(
    training_set: TrainingSet,
    model: Model,
    encoder: Encoder,
    before: list[Strengths],
    after: list[Strengths],
) -> Templates:
    """Thresholds at which each class makes as many proposals as before training.

    A class of photographs may make that many for each aspect-ratio component. A threshold rises no
    further than the class's weak samples did, and stays above blank paper's evidence.
    """
    config, templates, rises = training_set.options.config.templates, model.templates, []
    weak = config.joint.weak_quantile
    for label, (old, new) in enumerate(zip(before, after, strict=True)):
        allowed = int(np.sum(old.peaks > 0))
        if training_set.resolution(label).photographic:
            allowed *= len(set(templates.component[templates.label == label]))
        gained = np.quantile(new.samples, weak) - np.quantile(old.samples, weak)
        rises.append(min(new.peaks[min(allowed, len(new.peaks) - 1)], gained))
    threshold = templates.threshold + np.array(rises)[templates.label] / templates.gain

    plan = make_plan(model.hierarchy, np.arange(len(templates)))
    paper = Tile(encoder.blank[None, None], np.empty((0, 4)), np.empty(0, np.intp), False, True)
    mosaic, maps = _forward(model, plan, encoder, [paper])
    blank = maps.roots[:, mosaic.core[0], mosaic.core[2]]
    usual = np.array([np.median(each.samples) for each in after])[templates.label]
    span = np.maximum(templates.threshold + usual / templates.gain - blank, 10)
    threshold = threshold.clip(blank + config.min_threshold * span)
    return replace(templates, threshold=threshold.astype(np.float32))
