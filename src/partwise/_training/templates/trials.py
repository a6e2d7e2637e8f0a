"""Templates matched to samples and to background, to learn spreads and proposal thresholds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._features.leaves import Filters, leaf_evidence
from partwise._features.patches import planes
from partwise._features.pyramid import Pyramid, Window
from partwise._model.hierarchy import Hierarchy, Level
from partwise._model.templates import Templates
from partwise._progress import tracked
from partwise._search.bottom_up import bottom_up
from partwise._search.plan import Plan, make_plan
from partwise._search.planner import dense_search
from partwise._search.tiles import framed
from partwise._search.top_down import Nodes, top_down
from partwise._threads import in_parallel
from partwise._training.data.augmentation import fitted_sample
from partwise._training.data.training_set import TrainingSet
from partwise._training.templates.config import TemplateConfig
from partwise._training.templates.profiles import Profile


class Trial(NamedTuple):
    """A template's best parse of one augmented sample of its class."""

    evidence: float
    # For each level, rows of (child, y, x), where y and x index `Level.displacements`.
    displacements: list[NDArray[np.int64]]


def run_trials(
    filters: Filters,
    hierarchy: Hierarchy,
    profiles: list[Profile],
    training_set: TrainingSet,
    title: str,
) -> list[list[Trial]]:
    options = training_set.options

    def run(index: int) -> list[Trial]:
        profile, rng = profiles[index], np.random.default_rng([options.seed, index])
        plan = make_plan(hierarchy, [index])
        step, trials = plan.steps[-1], []
        margin = -(-plan.margin // step) * step
        for i in rng.integers(len(profile.peers), size=options.config.templates.trials):
            height, width = (np.ceil(profile.sides) + 6 + rng.integers(2 * step)).astype(int)
            warp = training_set.augmenter.random_warp(profile.peers[i], rng)
            sample = fitted_sample(profile.peers[i], profile.sides, (height, width), warp)
            window, core = framed(sample.window, step, margin)
            maps = bottom_up(plan, planes(leaf_evidence(filters, sample.pyramid(), window)))
            scores = maps.roots[0, core[0] : core[1], core[2] : core[3]]
            best = np.add(np.unravel_index(scores.argmax(), scores.shape), core[::2])
            forest = top_down(plan, maps, np.zeros(1, np.int64), best[None])
            trials.append(Trial(float(scores.max()), _displacements(plan, forest)))
        return trials

    return list(tracked(in_parallel(run, range(len(profiles))), len(profiles), title))


def _displacements(plan: Plan, forest: list[Nodes]) -> list[NDArray[np.int64]]:
    found = []
    for height, stage in enumerate(plan.stages):
        nodes, parents = forest[height], forest[height + 1]
        anchor = (parents.place[nodes.parent] + stage.shift[nodes.link]) * stage.stride
        child = plan.stages[height - 1].parts[nodes.plane] if height else nodes.plane
        moved = nodes.place - anchor - stage.start[stage.spread[nodes.link]]
        found.append(np.column_stack([child, moved])[nodes.visible])
    return found


def with_spreads(
    hierarchy: Hierarchy, trials: list[list[Trial]], config: TemplateConfig
) -> Hierarchy:
    """The likeliest spread of each part. All its parents use it, and so share its spread map."""
    levels = []
    for height, level in enumerate(hierarchy.levels):
        children = hierarchy.sizes[height]
        seen = np.concatenate([trial.displacements[height] for each in trials for trial in each])
        by_axis = [_likeliest(level, axis, seen, children, config) for axis in (0, 1)]
        spread = np.column_stack(by_axis)[level.child].astype(np.float32)
        levels.append(replace(level, spread=spread))
    return replace(hierarchy, levels=tuple(levels))


def _likeliest(
    level: Level, axis: int, seen: NDArray[np.int64], children: int, config: TemplateConfig
) -> NDArray[np.float64]:
    moves, spreads = level.displacements(axis), np.array(config.spreads)
    counts = np.zeros((children, len(moves)))
    np.add.at(counts, (seen[:, 0], seen[:, 1 + axis]), 1)
    counts += config.spread_prior * counts.sum(axis=0) / len(seen)
    log_likelihoods = special.log_softmax(-((moves[:, None] / spreads) ** 2) / 2, 0)
    return spreads[(counts @ log_likelihoods).argmax(1)]


def with_thresholds(
    filters: Filters,
    hierarchy: Hierarchy,
    templates: Templates,
    trials: list[list[Trial]],
    training_set: TrainingSet,
) -> Templates:
    """Proposal thresholds that pass a set share of the background, and nothing on a blank page."""
    config = training_set.options.config.templates
    search = dense_search(hierarchy, templates, 0, np.arange(len(templates)))

    def evidence(source: tuple[Pyramid, Window]) -> NDArray[np.int16]:
        window, core = framed(source[1], search.plan.steps[-1], search.margin)
        maps = bottom_up(search.plan, planes(leaf_evidence(filters, source[0], window)))
        return (
            maps.roots[:, core[0] : core[1], core[2] : core[3]].reshape(len(templates), -1).copy()
        )

    blank = evidence((Pyramid(np.zeros((1, 1), np.uint8), 0), Window(0, 0, 0, 1, 1)))[:, 0]
    background = np.hstack(list(in_parallel(evidence, training_set.background_windows)))
    share = config.proposed_photographs if training_set.photographic else config.proposed_drawings
    threshold, extreme = np.quantile(background, [1 - share, 1 - share / 10], axis=1)
    own = np.array([np.mean([trial.evidence for trial in each]) for each in trials])
    usual = np.maximum(blank, np.median(background, axis=1))
    span = np.maximum(own - usual, config.least_span * hierarchy.leaf_counts[-1])
    lowest, highest = (usual + each * span for each in (config.min_threshold, config.max_threshold))
    threshold = threshold.clip(lowest, highest)
    gain = 1 / np.maximum(extreme - threshold, (usual + span - threshold) / 4)
    return replace(templates, threshold=threshold.astype(np.float32), gain=gain.astype(np.float32))
