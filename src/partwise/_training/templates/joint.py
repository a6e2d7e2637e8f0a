"""Joint training: the parts and the leaves, by gradient on a generative and a discriminative loss.

    loss = mean over views of  discriminative loss - GENERATIVE * log likelihood ratio a leaf

`contests` has the first term, and `gradients` the second. Each step parses a new board.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from partwise._model.detector import Templates
from partwise._model.edges import Edges
from partwise._model.hierarchy import UNITS_PER_NAT, Hierarchy
from partwise._model.leaves import UNIT_LENGTH, Leaves
from partwise._progress import tracked
from partwise._search.bottom_up import Maps, bottom_up
from partwise._search.dense import bands_of, select
from partwise._search.plan import Plan, make_plan
from partwise._search.tiles import whole_margin
from partwise._search.top_down import top_down
from partwise._threads import in_parallel
from partwise._training.data.scenes import Kind
from partwise._training.data.training_set import TrainingSet
from partwise._training.templates import ranking_loss as contests
from partwise._training.templates.components import in_bands
from partwise._training.templates.gradients import Reals, through_parses
from partwise._training.templates.latent_weights import LatentWeights, Model, Values
from partwise._training.templates.mosaics import (
    Board,
    Coder,
    Piece,
    coder_for,
    cut_from,
    decoded,
    laid_out,
    views_of,
)
from partwise._training.templates.trials import LOWEST_FLOOR

# Steps for each example beyond a class's first FEW, and the most for up to CLASSES classes; that
# grows with the root of their count. With no steps the stage is left out.
STEPS, MOST_STEPS = 2.0, 110
# Views of so few examples are little but their own warps.
FEW = 3
# A board has this many views of each of up to so many classes, and these pieces of background.
SHOWN, CLASSES, GROUNDS = 8, 8, 5
# A view is parsed about this often, and a piece of background.
REPEATS = 6
# The weight of a nat a leaf. More keeps the parts nearer to the examples.
GENERATIVE = 0.3
# As a share of the deviation of a class's strength on its views.
TEMPERATURE = 0.4
# The boards on which a class's strength is measured, before training and after.
SURVEYED = 6
# The quantile of a class's views that stays as far above its floors as it was.
WEAK = 0.1


class Parts(NamedTuple):
    leaves: Leaves | Edges
    hierarchy: Hierarchy
    templates: Templates


@dataclass(frozen=True, eq=False)
class Course:
    coder: Coder
    views: list[list[Piece]]  # of each class
    grounds: list[Piece]

    def drawn(self, count: int, rng: np.random.Generator) -> Iterator[list[Piece]]:
        """The pieces of `count` boards for each group of classes."""
        for _ in range(count):
            order = rng.permutation(len(self.views))
            for group in np.array_split(order, math.ceil(len(order) / CLASSES)):
                piles = [*((self.views[n], SHOWN) for n in group), (self.grounds, GROUNDS)]
                yield [pile[i] for pile, some in piles for i in rng.permutation(len(pile))[:some]]


class Standing(NamedTuple):
    """Strengths of one class, falling. A single zero stands for none."""

    views: Reals
    peaks: Reals


def trained_jointly(training_set: TrainingSet, start: Parts) -> Parts:
    """Given leaves and given parts stay as they are."""
    groups = math.ceil(len(training_set.classes) / CLASSES)
    counts = [sum(not one.mirrored for one in each) for each in training_set.classes]
    examples = sum(max(0, count - FEW) for count in counts)
    rounds = int(min(STEPS * examples / groups, MOST_STEPS / math.sqrt(groups)))
    if not rounds:
        return start
    rng = np.random.default_rng([training_set.options.seed, 5])
    course = course_for(training_set, start.leaves, rounds, rng)
    first = Model(course.coder.filters, start.hierarchy, start.templates)
    surveyed = list(course.drawn(min(SURVEYED, 2 + rounds // 8), rng))
    before = survey(first, course, surveyed)
    given = [len(each) for each in training_set.options.parts]
    # The views are upright, and would pull the leaves away from what turned shapes need.
    free = training_set.options.leaves is None and not training_set.options.ranges.rotate
    latent_weights = LatentWeights(
        first, np.array([np.median(each.views) for each in before]), given, free
    )
    last = descend(latent_weights, course, before, rounds, rng)
    last = Model(last.filters, *in_bands(last.hierarchy, last.templates))
    templates = _with_floors(
        training_set, last, course.coder, before, survey(last, course, surveyed)
    )
    leaves = start.leaves
    if free and isinstance(leaves, Leaves):
        leaves = replace(leaves, filters=np.rint(last.filters * UNIT_LENGTH).astype(np.int16))
    return Parts(leaves, last.hierarchy, templates)


def course_for(
    training_set: TrainingSet, leaves: Leaves | Edges, rounds: int, rng: np.random.Generator
) -> Course:
    coder, labels = coder_for(leaves), range(len(training_set.classes))
    count, rngs = max(2 * SHOWN, rounds * SHOWN // REPEATS), rng.spawn(len(labels))
    views = in_parallel(lambda n: views_of(training_set, coder, n, count, rngs[n]), labels)
    shown = list(tracked(views, len(labels), "Warping examples"))
    wanted = 1 + rounds * GROUNDS // REPEATS // 4
    drawn = [each for each in training_set.scenes if each.kind == Kind.CLUTTER]
    real = [each for each in training_set.scenes if each.is_real]
    shares = [(real, wanted), (drawn, 1 + wanted // 3)] if real else [(drawn, wanted)]
    scenes = [pile[i] for pile, n in shares for i in np.resize(rng.permutation(len(pile)), n)]
    cuts = in_parallel(
        lambda task: cut_from(training_set, coder, *task),
        zip(scenes, rng.spawn(len(scenes)), strict=True),
    )
    return Course(coder, shown, [piece for each in cuts for piece in each])


def descend(
    latent_weights: LatentWeights,
    course: Course,
    before: list[Standing],
    rounds: int,
    rng: np.random.Generator,
) -> Model:
    boards = list(course.drawn(rounds, rng))
    temperatures = [TEMPERATURE * max(each.views.std(), 0.2) for each in before]
    recent = [rng.permutation(each.views) for each in before]
    for step, pieces in enumerate(tracked(boards, len(boards), "Training parts")):
        doubted = [float(np.quantile(each, contests.SPARED)) for each in recent]
        _, slopes, seen = loss_and_slopes(
            latent_weights, course.coder, pieces, temperatures, doubted
        )
        for label, strengths in seen.items():
            recent[label] = np.append(recent[label], strengths)[-SURVEYED * SHOWN :]
        latent_weights.step(slopes, min(1, 2 * (1 - step / len(boards))))
    return latent_weights.model()


def loss_and_slopes(
    latent_weights: LatentWeights,
    coder: Coder,
    pieces: list[Piece],
    temperatures: list[float],
    doubted: list[float],
) -> tuple[float, Values, dict[int, Reals]]:
    """The discriminative loss, the slopes of the whole loss, and each class's views' strengths."""
    _, hierarchy, templates = model = latent_weights.model()
    plan = _plan_for(model, pieces)
    board, maps = _passed(model, plan, coder, pieces)
    leaves = hierarchy.leaf_counts[-1]
    total, seen, rows = 0.0, {}, []
    for label in np.unique(templates.label[plan.parts[-1]]).tolist():
        contest = contests.contest(templates, plan, maps, board, label)
        loss, slope = contests.discriminative_loss(contest, temperatures[label], doubted[label])
        best = np.isin(np.arange(len(slope)), contest.best)
        used = best | (np.abs(slope) * temperatures[label] > 1e-3)
        total, seen[label] = total + loss, contest.strength[best]
        rows.append([each[used] for each in (*contest[:3], slope, best)])
    plane, place, strength, slope, best = map(np.concatenate, zip(*rows, strict=True))
    found = plan.parts[-1][plane]
    gradient = through_parses(
        hierarchy,
        plan,
        top_down(plan, maps, plane, place),
        board.codes,
        slope * templates.gain[found],
        best * (-GENERATIVE / UNITS_PER_NAT / leaves[found]),
    )
    lever = strength - (latent_weights.pivot + latent_weights.values["biases", 0])[found]
    slopes: Values = {
        ("filters", 0): gradient.filters,
        ("biases", 0): np.bincount(found, slope, len(templates)),
        ("gains", 0): np.bincount(found, slope * lever, len(templates)),
    }
    for height, counts in enumerate(latent_weights.leaf_counts):
        slopes["spreads", height] = gradient.spreads[height]
        slopes["offsets", height] = gradient.offsets[height]
        slopes["misses", height] = gradient.misses[height] * counts
    return total, slopes, seen


def _plan_for(model: Model, pieces: list[Piece]) -> Plan:
    labels = [piece.labels[0] for piece in pieces if piece.view]
    return make_plan(model.hierarchy, np.flatnonzero(np.isin(model.templates.label, labels)))


def _passed(
    model: Model, plan: Plan, coder: Coder, pieces: list[Piece]
) -> tuple[Board, list[Maps]]:
    """A board of the pieces, and the bottom-up pass over it, whose maps are scratch."""
    board = laid_out(pieces, coder.blank, plan.steps[-1], whole_margin(plan))
    return board, bottom_up(plan, decoded(board.codes, model.filters, coder.chance))


def survey(model: Model, course: Course, boards: list[list[Piece]]) -> list[Standing]:
    templates = model.templates
    views: list[list[Reals]] = [[] for _ in course.views]
    peaks: list[list[Reals]] = [[] for _ in course.views]
    for pieces in boards:
        plan = _plan_for(model, pieces)
        board, maps = _passed(model, plan, course.coder, pieces)
        label, threshold, gain = (
            each[plan.parts[-1]] for each in (templates.label, templates.threshold, templates.gain)
        )
        depth, bands = np.float32(contests.DEPTH), bands_of(templates, plan.parts[-1])
        plane, _, strength = select(maps[-1], bands, threshold - depth / gain, gain, board.core)
        for each in np.unique(label).tolist():
            contest = contests.contest(templates, plan, maps, board, each)
            views[each].append(contest.strength[contest.best])
            peaks[each].append(strength[label[plane] == each] - depth)

    def falling(pile: list[Reals]) -> Reals:
        every = np.concatenate(pile)
        return -np.sort(-every) if len(every) else np.zeros(1)

    return [Standing(falling(own), falling(all_)) for own, all_ in zip(views, peaks, strict=True)]


def _with_floors(
    training_set: TrainingSet,
    model: Model,
    coder: Coder,
    before: list[Standing],
    after: list[Standing],
) -> Templates:
    """Each class proposes as much as it did, unless its weaker views would come nearer the floor.

    A photograph has that allowance for each of its bands.
    """
    templates, rises = model.templates, []
    for label, (old, new) in enumerate(zip(before, after, strict=True)):
        bands = len(set(templates.zoom[templates.label == label]))
        allowed = int(np.sum(old.peaks > 0)) * (
            bands if training_set.resolution(label).photographic else 1
        )
        gained = np.quantile(new.views, WEAK) - np.quantile(old.views, WEAK)
        rises.append(min(new.peaks[min(allowed, len(new.peaks) - 1)], gained))
    threshold = templates.threshold + np.array(rises)[templates.label] / templates.gain

    plan = make_plan(model.hierarchy, np.arange(len(templates)))
    paper = Piece(coder.blank[None, None], np.empty((0, 4)), np.empty(0, np.intp), False, True)
    board, maps = _passed(model, plan, coder, [paper])
    blank = maps[-1][:, board.core[0], board.core[2]]
    usual = np.array([np.median(each.views) for each in after])[templates.label]
    span = np.maximum(templates.threshold + usual / templates.gain - blank, 10)
    return replace(
        templates, threshold=threshold.clip(blank + LOWEST_FLOOR * span).astype(np.float32)
    )
