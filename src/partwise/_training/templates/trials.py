"""Objects tried on examples and on background, to learn their spreads and their floors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._features.leaves import Filters, leaf_evidence
from partwise._features.patches import planes
from partwise._features.pyramid import Pyramid, Window
from partwise._model.detector import Templates
from partwise._model.hierarchy import Hierarchy, Level
from partwise._progress import tracked
from partwise._search.bottom_up import bottom_up
from partwise._search.plan import Plan, make_plan
from partwise._search.tiles import framed, make_search
from partwise._search.top_down import Nodes, top_down
from partwise._threads import in_parallel
from partwise._training.data.augmentation import fitted_view, random_warp
from partwise._training.templates.profiles import Sketch

# Each object is tried on this many warped examples of its class.
TRIALS = 3
# The spreads that a part may have, in steps of its lattice. Trials overstate them, since a parse
# also moves parts to fit noise; wider ones let clutter match.
SPREADS = np.array([0.35, 0.5, 0.7])
# A part's own displacements are pooled with this many that are typical of its level.
PRIOR_COUNT = 30
# The share of background positions that an object proposes. More finds more, and takes longer.
# A photograph has no blank paper to make up most of its positions.
PROPOSED, PROPOSED_IN_PHOTOGRAPHS = 0.012, 0.05
# Whatever the background, evidence this far from a blank page's to an example's is proposed.
HIGHEST_FLOOR = 0.6
LOWEST_FLOOR = 0.15


class Trial(NamedTuple):
    evidence: float
    # For each level above the leaves: the child, and (y, x) of its displacement among the costs.
    displacements: list[NDArray[np.int64]]


def try_objects(
    filters: Filters, hierarchy: Hierarchy, sketches: list[Sketch], seed: int, title: str
) -> list[list[Trial]]:
    def run(index: int) -> list[Trial]:
        sketch, rng = sketches[index], np.random.default_rng([seed, index])
        plan = make_plan(hierarchy, [index])
        step = plan.steps[-1]
        margin = -(-plan.margin // step) * step
        trials = []
        for example in (sketch.kin[i] for i in rng.integers(len(sketch.kin), size=TRIALS)):
            height, width = (np.ceil(sketch.sides) + 6 + rng.integers(2 * step)).astype(int)
            view = fitted_view(example, sketch.sides, (height, width), random_warp(example, rng))
            window, core = framed(view.window, step, margin)
            maps = bottom_up(plan, planes(leaf_evidence(filters, view.pyramid(), window)))
            scores = maps[-1][0, core[0] : core[1], core[2] : core[3]]
            best = np.add(np.unravel_index(scores.argmax(), scores.shape), core[::2])
            forest = top_down(plan, maps, np.zeros(1, np.int64), best[None])
            trials.append(Trial(float(scores.max()), _displacements(plan, forest)))
        return trials

    return list(tracked(in_parallel(run, range(len(sketches))), len(sketches), title))


def _displacements(plan: Plan, forest: list[Nodes]) -> list[NDArray[np.int64]]:
    found = []
    for height, stage in enumerate(plan.stages):
        nodes, parents = forest[height], forest[height + 1]
        anchor = (parents.place[nodes.parent] + stage.shift[nodes.link]) * stage.stride
        child = plan.stages[height - 1].parts[nodes.plane] if height else nodes.plane
        moved = nodes.place - anchor - stage.start[stage.spread[nodes.link]]
        found.append(np.column_stack([child, moved])[nodes.visible])
    return found


def with_spreads(hierarchy: Hierarchy, trials: list[list[Trial]]) -> Hierarchy:
    """The likeliest spread of each part. All its parents use it, and so share its spread map."""
    levels = []
    for height, level in enumerate(hierarchy.levels):
        seen = np.concatenate([trial.displacements[height] for each in trials for trial in each])
        by_axis = [_likeliest(level, axis, seen, hierarchy.sizes[height]) for axis in (0, 1)]
        spread = np.column_stack(by_axis)[level.child].astype(np.float32)
        levels.append(replace(level, spread=spread))
    return replace(hierarchy, levels=tuple(levels))


def _likeliest(
    level: Level, axis: int, seen: NDArray[np.int64], children: int
) -> NDArray[np.float64]:
    moves = level.displacements(axis)
    counts = np.zeros((children, len(moves)))
    np.add.at(counts, (seen[:, 0], seen[:, 1 + axis]), 1)
    counts += PRIOR_COUNT * counts.sum(axis=0) / len(seen)
    return SPREADS[
        (counts @ special.log_softmax(-((moves[:, None] / SPREADS) ** 2) / 2, 0)).argmax(1)
    ]


def with_floors(
    filters: Filters,
    hierarchy: Hierarchy,
    templates: Templates,
    trials: list[list[Trial]],
    samples: list[tuple[Pyramid, Window]],
    photographic: bool,
) -> Templates:
    """Objects that propose the top of their evidence on `samples`, and nothing on a blank page."""
    search = make_search(hierarchy, templates, 0, np.arange(len(templates)))

    def evidence(sample: tuple[Pyramid, Window]) -> NDArray[np.int16]:
        window, core = framed(sample[1], search.plan.steps[-1], search.margin)
        maps = bottom_up(search.plan, planes(leaf_evidence(filters, sample[0], window)))
        return maps[-1][:, core[0] : core[1], core[2] : core[3]].reshape(len(templates), -1).copy()

    blank = evidence((Pyramid(np.zeros((1, 1), np.uint8), 0), Window(0, 0, 0, 1, 1)))[:, 0]
    background = np.hstack(list(in_parallel(evidence, samples)))
    share = PROPOSED_IN_PHOTOGRAPHS if photographic else PROPOSED
    threshold, baseline = np.quantile(background, [1 - share, 1 - share / 10], axis=1)
    own = np.array([np.mean([trial.evidence for trial in each]) for each in trials])
    usual = np.maximum(blank, np.median(background, axis=1))
    span = np.maximum(own - usual, 10)
    threshold = threshold.clip(usual + LOWEST_FLOOR * span, usual + HIGHEST_FLOOR * span)
    gain = 1 / np.maximum(baseline - threshold, (usual + span - threshold) / 4)
    return replace(templates, threshold=threshold.astype(np.float32), gain=gain.astype(np.float32))
