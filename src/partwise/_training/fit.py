"""The one way to learn: classes from their examples, then leaves, templates and scorers.

A class gets the stages that it has data for, whatever the other classes and the ranges are.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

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
from partwise._training.classes import extended, held_out_fit, new_class, with_rigidity
from partwise._training.colors import twins_in, twins_of, with_color_weight
from partwise._training.data.examples import Example, exemplar_of, from_exemplar, resolution_of
from partwise._training.data.scenes import Kind
from partwise._training.data.training_set import (
    Options,
    TrainingSet,
    is_signed,
    prepare_training_set,
    read_examples,
    with_scorer_scenes,
)
from partwise._training.scorers.self_training import self_trained
from partwise._training.templates.leaves import learn_leaves
from partwise._training.templates.merging import TemplateSet, merged
from partwise._training.templates.posed import posed_templates
from partwise._training.templates.trained import learn_parts


def learn_detector(pages: list[Page], background: list[Page], options: Options) -> Detector:
    """The classes of `options.base`, and then the new ones. Only those on the pages change."""
    base, labels = options.base, sorted({label for page in pages for label in page.labels})
    classes, numbers, examples = _described(labels, read_examples(pages, labels, options), base)
    signed = is_signed(examples, options)
    rigid = [_is_rigid(classes[n], signed, options) for n in numbers]
    _check_ranges([classes[n] for n, each in zip(numbers, rigid, strict=True) if each], options)

    # A BLAS that shares a sum between threads would make the model depend on their number.
    with threadpool_limits(1):
        data = prepare_training_set(pages, background, options, labels, examples, rigid)
        leaves = options.leaves or learn_leaves(data, np.random.default_rng([options.seed, 1]))
        for n, each in zip(numbers, rigid, strict=True):
            classes[n] = with_rigidity(classes[n], each, len(leaves), options.config.scorers)
            classes[n] = replace(classes[n], color=classes[n].color or options.color)
        twins = twins_of(classes, options.ranges, signed)
        classes = list(map(with_color_weight, classes, map(bool, twins)))
        leaves, known = _trained_templates(data, numbers, leaves)
        posed = options.config.templates.posed
        templates = posed_templates(leaves, classes, options.ranges, known, posed, options.parts)
        inherited = (base.discovery, base.cnns) if base else (None, ())
        detector = Detector(leaves, *templates, tuple(classes), options.ranges, *inherited)
        learnable = [label for label, n in enumerate(numbers) if _has_data(classes[n], data)]
        for lot in _lots(learnable, options.config.lot):
            detector = fit_scorers(detector, [numbers[label] for label in lot], data.only(lot))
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
    photographic = [resolution_of(each).photographic for each in every]
    # A photograph's detail is worth one pyramid level more than a drawing's.
    lengths = np.array(list(map(length_of, exemplars))) / cell_size(np.array(photographic))
    levels = shared_pyramid_levels(lengths, (each.pyramid_level for each in classes)).tolist()
    for shape in map(new_class, labels, every, exemplars, levels):
        if (number := known.setdefault(shape.label, len(classes))) < len(classes):
            classes[number] = extended(classes[number], shape)
        else:
            classes.append(shape)
    return classes, [known[label] for label in labels], every


def _is_rigid(shape: ClassModel, signed: bool, options: Options) -> bool:
    if options.rigid is not None:
        return options.rigid
    # An outline does not describe a photograph, and a class that has been deformable stays so.
    if shape.photographic or not shape.rigid:
        return False
    return held_out_fit(shape, options.ranges, signed) >= options.config.rigid_odds


def _check_ranges(rigid: list[ClassModel], options: Options) -> None:
    """This also refuses ranges that are too wide, before any long work."""
    shapes = [replace(each, rigid=True) for each in rigid]
    sought = set(wanted_templates(shapes, options.ranges).key[:, 0].tolist())
    if lost := [each.label for n, each in enumerate(shapes) if n not in sought]:
        raise PartwiseError(f"these scales leave class {lost[0]!r} under {SHORTEST} px long")


def _trained_templates(
    data: TrainingSet, numbers: list[int], leaves: Leaves | Edges
) -> tuple[Leaves | Edges, TemplateSet | None]:
    """The base's templates, and the deformable classes' new ones. The first lot trains leaves."""
    options, base = data.options, data.options.base
    sets = [TemplateSet(base.hierarchy, base.templates)] if base else []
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
    return leaves, merged(sets) if sets else None


def _has_data(shape: ClassModel, data: TrainingSet) -> bool:
    """For learned scorers. Augmented samples and synthetic clutter cannot better an outline."""
    kinds = {each.kind for each in data.scenes}
    held_out = len(shape.exemplars) > 1 and Kind.PARTLY_LABELLED in kinds
    return not shape.rigid or bool(shape.marks) or Kind.COMPLETE in kinds or held_out


def _lots(labels: list[int], most: int) -> list[list[int]]:
    """As few as can be, of about equal size."""
    count = math.ceil(len(labels) / most)
    return [labels[len(labels) * n // count : len(labels) * (n + 1) // count] for n in range(count)]
