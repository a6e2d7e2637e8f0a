"""Learning from examples: leaves, then trained objects and linear heads, then variants."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from partwise._errors import PartwiseError
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.classes import length_of
from partwise._model.examples import Page
from partwise._model.resolution import cell_size, shared_pyramid_levels
from partwise._search.posed_templates import SHORTEST, wanted_variants
from partwise._training.data.examples import Example, exemplar_of, resolution_of
from partwise._training.data.training_set import (
    Options,
    prepare_training_set,
    read_examples,
    with_scorer_scenes,
)
from partwise._training.scorers.box_prior import proportions_of
from partwise._training.scorers.self_training import train
from partwise._training.templates.leaves import learn_leaves
from partwise._training.templates.merging import TemplateSet, merged
from partwise._training.templates.posed import posed_templates

# Training takes seconds for each class. It is left out for more classes than the first at once, and
# for lone drawings in a model of more than the second.
MOST_TRAINED, MOST_TRAINED_ALONE = 100, 16


def learn_detector(pages: list[Page], background: list[Page], options: Options) -> Detector:
    base, labels = options.base, sorted({label for page in pages for label in page.labels})
    old = base.classes if base else ()
    if taken := sorted(set(labels) & {each.label for each in old}):
        raise PartwiseError(f"the model already has a class {taken[0]!r}; give it another name")
    examples = read_examples(pages, labels, options)
    new = _untrained(labels, examples, old)
    # This also refuses ranges that are too wide, before any long work.
    sought = set(wanted_variants((*old, *new), options.ranges).key[:, 0].tolist())
    if lost := [each.label for n, each in enumerate(new, len(old)) if n not in sought]:
        raise PartwiseError(f"these scales leave class {lost[0]!r} under {SHORTEST} px long")

    # A BLAS that shares a sum between threads would make the model depend on their number.
    with threadpool_limits(1):
        training_set = prepare_training_set(pages, background, options, labels, examples)
        rng = np.random.default_rng([options.seed, 1])
        leaves = options.leaves or learn_leaves(training_set, rng)
        template_sets = [TemplateSet(base.hierarchy, base.templates)] if base else []
        cnns = base.cnns if base else ()
        if _worth_training(new, len(old), options):
            trained = train(with_scorer_scenes(training_set), leaves, new)
            leaves = trained.leaves
            cnns = trained.cnns
            templates = replace(trained.templates, label=trained.templates.label + len(old))
            new, template_sets = (
                trained.classes,
                [*template_sets, TemplateSet(trained.hierarchy, templates)],
            )
        classes = (*old, *new)
        known = merged(template_sets) if template_sets else None
        posed = options.config.templates.posed
        template_set = posed_templates(leaves, classes, options.ranges, known, posed, options.parts)
    discovery = base.discovery if base else None
    return Detector(leaves, *template_set, classes, options.ranges, discovery, cnns)


def _worth_training(new: tuple[ClassModel, ...], old: int, options: Options) -> bool:
    if all(each.is_lone_drawing for each in new):
        return not options.ranges.rotate and len(new) + old <= MOST_TRAINED_ALONE
    return len(new) <= MOST_TRAINED


def _untrained(
    labels: list[str], classes: list[list[Example]], old: tuple[ClassModel, ...]
) -> tuple[ClassModel, ...]:
    exemplars = [tuple(exemplar_of(one) for one in each if not one.mirrored) for each in classes]
    resolutions = list(map(resolution_of, classes))
    # A photograph's detail is worth one pyramid level more than a drawing's.
    lengths = [
        length_of(own) / cell_size(g.photographic)
        for own, g in zip(exemplars, resolutions, strict=True)
    ]
    pyramid_levels = shared_pyramid_levels(
        np.array(lengths), (each.pyramid_level for each in old)
    ).tolist()
    shapes = []
    for n, (examples, resolution) in enumerate(zip(classes, resolutions, strict=True)):
        sizes = [each.size for each in examples]
        shape = ClassModel(
            label=labels[n],
            smallest=min(sizes),
            median=resolution.median,
            largest=max(sizes),
            photographic=resolution.photographic,
            proportions=proportions_of(examples),
            linear_head=None,
            exemplars=exemplars[n],
            pyramid_level=pyramid_levels[n],
        )
        shapes.append(shape)
    return tuple(shapes)
