"""The one way to learn: classes from their examples, then leaves, templates and scorers.

A class gets the stages that it has data for, whatever the other classes and the ranges are.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from partwise._errors import PartwiseError
from partwise._model.classes import ClassModel, length_of
from partwise._model.detector import Detector
from partwise._model.edges import Edges
from partwise._model.editing import with_classes, with_replaced
from partwise._model.examples import Page
from partwise._model.leaves import Leaves
from partwise._model.resolution import cell_size, shared_pyramid_levels
from partwise._search.posed_templates import SHORTEST, wanted_templates
from partwise._training.classes import (
    extended,
    held_out_fit,
    new_class,
    scored_by_ink,
    with_rigidity,
)
from partwise._training.colors import twins_in, twins_of, with_color_weight
from partwise._training.data.examples import DETAILED_SIZE, Example, exemplar_of, from_exemplar
from partwise._training.data.ground import without_ground
from partwise._training.data.training_set import (
    Options,
    TrainingSet,
    is_on_dark,
    is_signed,
    prepare_training_set,
    read_examples,
    with_scorer_scenes,
)
from partwise._training.scorers.self_training import self_trained
from partwise._training.styles import COMPARED, SEVERAL, aligned, with_ink
from partwise._training.templates.leaves import learn_leaves, stock_leaves
from partwise._training.templates.merging import TemplateSet, merged
from partwise._training.templates.posed import posed_templates, without_marked
from partwise._training.templates.trained import learn_parts
from partwise._training.variation import as_the_pages_show


def learn_detector(pages: list[Page], background: list[Page], options: Options) -> Detector:
    """The classes of `options.base`, and then the new ones. Only those on the pages change."""
    base, labels = options.base, sorted({label for page in pages for label in page.labels})
    # A BLAS that shares a sum between threads would make the model depend on their number.
    with threadpool_limits(1):
        classes, numbers, examples = _described(labels, read_examples(pages, labels, options), base)
        signed = is_signed(examples, options, [True] * len(labels))
        inked = [
            _if_rigid(classes[n], each, signed, options)
            for n, each in zip(numbers, examples, strict=True)
        ]
        rigid = [each is not None for each in inked]
        signed = is_signed(examples, options, rigid)
        for label, (n, shape) in enumerate(zip(numbers, inked, strict=True)):
            if shape:
                classes[n] = replace(shape, rigid=classes[n].rigid, ink=None)
                examples[label] = _as_aligned(examples[label], shape)
        classes = _with_levels(classes, len(base.classes) if base else 0)
        _check_ranges([classes[n] for n, each in zip(numbers, rigid, strict=True) if each], options)

        @cache
        def data() -> TrainingSet:
            return prepare_training_set(pages, background, options, labels, examples, rigid)

        leaves = options.leaves or _leaves(data, examples, rigid, signed, options)
        for n, shape in zip(numbers, inked, strict=True):
            classes[n] = with_rigidity(classes[n], bool(shape), len(leaves), options.config.scorers)
            classes[n] = replace(classes[n], color=classes[n].color or options.color)
            if shape:
                classes[n] = scored_by_ink(classes[n], shape.ink)
        twins = twins_of(classes, options.ranges, signed)
        classes = list(map(with_color_weight, classes, map(bool, twins)))
        known = without_marked(base, numbers) if base else None
        if not all(rigid):
            leaves, known = _trained_templates(data(), numbers, leaves, known)
        posed = options.config.templates.posed
        templates = posed_templates(leaves, classes, options.ranges, known, posed, options.parts)
        inherited = (base.discovery, base.cnns) if base else (None, ())
        detector = Detector(leaves, *templates, tuple(classes), options.ranges, *inherited)
        detector = as_the_pages_show(detector, numbers, examples, pages)
        learnable = [
            label
            for label, n in enumerate(numbers)
            if _has_data(classes[n], pages, background, options)
        ]
        for lot in _lots(learnable, options.config.lot):
            detector = fit_scorers(detector, [numbers[label] for label in lot], data().only(lot))
    return detector


def fit_scorers(detector: Detector, numbers: Sequence[int], data: TrainingSet) -> Detector:
    """Train the scorers of some classes, which are those of `data`, from where they stand."""
    twins = twins_in(detector)
    alike = set(numbers).union(*(twins[n] for n in numbers))
    others = [each for n, each in enumerate(detector.classes) if n not in alike]
    trained = self_trained(with_classes(detector, numbers), with_scorer_scenes(data, others))
    return with_replaced(detector, numbers, trained)


def _described(
    labels: list[str], examples: list[list[Example]], base: Detector | None
) -> tuple[list[ClassModel], list[int], list[list[Example]]]:
    """All the classes; and for each label its class's number and its examples, old ones first."""
    classes = list(base.classes) if base else []
    # Of classes that were merged, the first takes the examples.
    known = {each.label: n for n, each in reversed(list(enumerate(classes)))}
    exemplars, every = [], []
    for label, new in enumerate(examples):
        old = classes[known[labels[label]]].exemplars if labels[label] in known else ()
        exemplars.append((*old, *map(exemplar_of, new)))
        new = [replace(each, number=len(old) + each.number) for each in new]
        every.append([*(from_exemplar(label, *each) for each in enumerate(old)), *new])
    for shape in map(new_class, labels, every, exemplars):
        if (number := known.setdefault(shape.label, len(classes))) < len(classes):
            classes[number] = extended(classes[number], shape)
        else:
            classes.append(shape)
    return classes, [known[label] for label in labels], every


def _if_rigid(
    shape: ClassModel, examples: list[Example], signed: bool, options: Options
) -> ClassModel | None:
    """With detailed exemplars and an ink fit, if it is rigid."""
    # A class that has been deformable stays so.
    if not (shape.rigid if options.rigid is None else options.rigid):
        return None
    config, ranges, count = options.config, options.ranges, len(examples)
    surely = options.rigid or count == 1
    # An outline does not describe a photograph.
    surely = surely or (
        not shape.photographic and held_out_fit(shape, ranges, signed) >= config.rigid_odds
    )
    if not surely and count > COMPARED:
        return None
    old = [shape.exemplars[each.number] for each in examples if each.source is None]
    new = [
        without_ground(exemplar_of(each, DETAILED_SIZE)) for each in examples[len(old) : COMPARED]
    ]
    first, *others = (*old, *new, *shape.exemplars[len(old) + len(new) :])
    kept = others[: max(0, len(old) - 1)]
    exemplars = first, *kept, *aligned(first, others[len(kept) :], ranges, signed)
    if not old:  # the box of one that stood askew was larger than its shape's
        sizes = [each.size for each in exemplars]
        shape = replace(
            shape, smallest=min(sizes), median=float(np.median(sizes)), largest=max(sizes)
        )
    shape = replace(shape, rigid=True, exemplars=exemplars, ink=None)
    shape, rigid = with_ink(shape, ranges, signed)
    return shape if surely or rigid else None


def _as_aligned(examples: list[Example], shape: ClassModel) -> list[Example]:
    """A rigid class is trained on its exemplars, which stand alike and have no ground."""
    return [
        replace(from_exemplar(each.label, each.number, exemplar), source=each.source)
        for each, exemplar in zip(examples, shape.exemplars, strict=True)
    ]


def _with_levels(classes: list[ClassModel], old: int) -> list[ClassModel]:
    """The new classes get pyramid levels for their posed templates, shared where they can be."""
    # A photograph's detail is worth one pyramid level more than a drawing's.
    finer = np.array([each.photographic for each in classes[old:]])
    lengths = np.array([length_of(each.exemplars) for each in classes[old:]]) / cell_size(finer)
    levels = shared_pyramid_levels(lengths, (each.pyramid_level for each in classes[:old])).tolist()
    return [
        *classes[:old],
        *(replace(c, pyramid_level=n) for c, n in zip(classes[old:], levels, strict=True)),
    ]


def _leaves(
    data: Callable[[], TrainingSet],
    examples: list[list[Example]],
    rigid: list[bool],
    signed: bool,
    options: Options,
) -> Leaves:
    """Only trained templates, and a network's features, gain from leaves of their own."""
    if all(rigid) and options.features is None:
        return stock_leaves(signed, is_on_dark(examples), options.config.templates.leaves)
    return learn_leaves(data(), np.random.default_rng([options.seed, 1]))


def _check_ranges(rigid: list[ClassModel], options: Options) -> None:
    """This also refuses ranges that are too wide, before any long work."""
    shapes = [replace(each, rigid=True) for each in rigid]
    sought = set(wanted_templates(shapes, options.ranges).key[:, 0].tolist())
    if lost := [each.label for n, each in enumerate(shapes) if n not in sought]:
        raise PartwiseError(f"these scales leave class {lost[0]!r} under {SHORTEST} px long")


def _trained_templates(
    data: TrainingSet, numbers: list[int], leaves: Leaves | Edges, known: TemplateSet | None
) -> tuple[Leaves | Edges, TemplateSet]:
    """The `known` templates, and the deformable classes' new ones. The first lot trains leaves."""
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
    shape: ClassModel, pages: list[Page], background: list[Page], options: Options
) -> bool:
    """For learned scorers. Augmented samples and synthetic clutter cannot better the ink."""
    boxed = [each for each in pages if each.boxes is not None]
    complete = bool(background) or (options.complete and not all(each.crowded for each in boxed))
    held_out = len(shape.exemplars) >= SEVERAL and bool(boxed)
    return shape.is_trained or complete or held_out


def _lots(labels: list[int], most: int) -> list[list[int]]:
    """As few as can be, of about equal size."""
    count = math.ceil(len(labels) / most)
    return [labels[len(labels) * n // count : len(labels) * (n + 1) // count] for n in range(count)]
