"""The one way to learn: classes from their examples, then leaves, templates and scorers.

A class gets the stages that it has data for, whatever the other classes and the ranges are.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.edges import Edges
from partwise._model.editing import with_classes, with_replaced
from partwise._model.examples import LabelledImage
from partwise._model.leaves import Leaves
from partwise._model.templates import LaterTemplates, TemplateSet
from partwise._search.config import DEFAULT
from partwise._search.planner import are_screened
from partwise._training.colors import twins_in
from partwise._training.data.training_set import (
    Options,
    TrainingSet,
    is_on_dark,
    prepare_training_set,
    with_scorer_scenes,
)
from partwise._training.drafts import Draft, drafted, settled
from partwise._training.styles import SEVERAL
from partwise._training.templates.leaves import learn_leaves
from partwise._training.templates.merging import merged
from partwise._training.templates.posed import posed_templates, without_marked
from partwise._training.templates.stock import stock_leaves
from partwise._training.variation import as_the_pages_show


def learn_detector(
    pages: list[LabelledImage], background: list[LabelledImage], options: Options
) -> Detector:
    """The classes of `options.base`, and then the new ones. Only those on the pages change."""
    # A BLAS that shares a sum between threads would make the model depend on their number.
    with threadpool_limits(1):
        draft = drafted(pages, options)

        @cache
        def data() -> TrainingSet:
            """It is slow to prepare, and most rigid classes need none."""
            return prepare_training_set(
                pages, background, options, draft.labels, draft.examples, draft.rigid
            )

        detector = _with_templates(draft, data, options)
        for labels in _by_dpi(detector, draft, range(len(draft.labels))).values():
            numbers = [draft.numbers[label] for label in labels]
            examples = [draft.examples[label] for label in labels]
            detector = as_the_pages_show(detector, numbers, examples, pages)
        learnable = [
            label
            for label, n in enumerate(draft.numbers)
            if _has_data(detector.classes[n], pages, background, options)
        ]
        for dpi, labels in _by_dpi(detector, draft, learnable).items():
            pages_at_dpi = data().at(dpi)
            for lot in _lots(labels, options.config.lot):
                numbers = [draft.numbers[label] for label in lot]
                detector = fit_scorers(detector, numbers, pages_at_dpi.only(lot))
    return detector


def fit_scorers(detector: Detector, numbers: Sequence[int], data: TrainingSet) -> Detector:
    """Train the scorers of some classes, which are those of `data`, from where they stand."""
    # Imported late, like `learn_parts`, since most rigid classes need none of SciPy's optimisers.
    from partwise._training.scorers.self_training import self_trained

    twins = twins_in(detector)
    alike = set(numbers).union(*(twins[n] for n in numbers))
    others = [each for n, each in enumerate(detector.classes) if n not in alike]
    trained = self_trained(with_classes(detector, numbers), with_scorer_scenes(data, others))
    return with_replaced(detector, numbers, trained)


def _with_templates(draft: Draft, data: Callable[[], TrainingSet], options: Options) -> Detector:
    """A detector that proposes all the classes. No scorer is trained yet."""
    base, leaves = options.base, options.leaves or _leaves(draft, data, options)
    classes = settled(draft, len(leaves), options)
    known = without_marked(base, draft.numbers) if base else None
    if not all(draft.rigid):
        leaves, known = _trained_templates(data(), draft.numbers, leaves, known)
    posed = options.config.templates.posed
    make = partial(_posed_templates, leaves, classes, options.ranges, known, posed, options.parts)
    screened = are_screened(classes, options.ranges, DEFAULT)
    templates = LaterTemplates(make) if screened else make()
    inherited = (base.discovery, base.cnns) if base else (None, ())
    return Detector(leaves, templates, tuple(classes), options.ranges, *inherited)


def _posed_templates(*arguments: Any) -> TemplateSet:
    """With one thread in BLAS, as `learn_detector` has, whenever it is called."""
    with threadpool_limits(1):
        return posed_templates(*arguments)


def _leaves(draft: Draft, data: Callable[[], TrainingSet], options: Options) -> Leaves:
    """Only trained templates, and a network's features, gain from leaves of their own."""
    if all(draft.rigid) and options.features is None:
        return stock_leaves(draft.signed, is_on_dark(draft.examples))
    return learn_leaves(data(), np.random.default_rng([options.seed, 1]))


def _trained_templates(
    data: TrainingSet, numbers: list[int], leaves: Leaves | Edges, known: TemplateSet | None
) -> tuple[Leaves | Edges, TemplateSet]:
    """The `known` templates, and the deformable classes' new ones. The first lot trains leaves."""
    from partwise._training.templates.trained import learn_parts

    options, base = data.options, data.options.base
    sets = [known] if known else []
    # The exemplars of each class that were there when it last had templates trained.
    served = np.zeros(max(numbers) + 1, int)
    for n, shape in enumerate(base.classes[: len(served)] if base else ()):
        served[n] = 0 if shape.rigid else len(shape.exemplars)
    for lot in _lots([n for n, rigid in enumerate(data.rigid) if not rigid], options.config.lot):
        leaves, hierarchy, new = learn_parts(replace(data.only(lot), options=options), leaves)
        options = replace(options, leaves=leaves, parts=hierarchy.levels[:-1])
        new = replace(new, label=np.array(numbers, np.int32)[lot][new.label])
        if len(rows := np.flatnonzero(new.exemplar >= served[new.label])):
            sets.append(TemplateSet(hierarchy, new).only(rows))
    return leaves, merged(sets)


def _has_data(
    shape: ClassModel, pages: list[LabelledImage], background: list[LabelledImage], options: Options
) -> bool:
    """For learned scorers. Augmented samples and synthetic clutter cannot better the ink."""
    boxed = [each for each in pages if each.boxes is not None]
    complete = bool(background) or (options.complete and not all(each.crowded for each in boxed))
    held_out = len(shape.exemplars) >= SEVERAL and bool(boxed)
    return shape.is_trained or complete or held_out


def _by_dpi(
    detector: Detector, draft: Draft, labels: Iterable[int]
) -> dict[float | None, list[int]]:
    groups: dict[float | None, list[int]] = {}
    for label in labels:
        groups.setdefault(detector.classes[draft.numbers[label]].dpi, []).append(label)
    return groups


def _lots(labels: list[int], most: int) -> list[list[int]]:
    """As few as can be, of about equal size."""
    count = math.ceil(len(labels) / most)
    return [labels[len(labels) * n // count : len(labels) * (n + 1) // count] for n in range(count)]
