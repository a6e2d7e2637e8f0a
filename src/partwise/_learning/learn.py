"""Learning from examples: leaves, then trained objects and verifiers, then variants."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from partwise._errors import PartwiseError
from partwise._inference.variants import SHORTEST, wanted_variants
from partwise._learning.examples import Example, gauge_of, portrait_of
from partwise._learning.growth import Stock, merged
from partwise._learning.leaves import learn_leaves
from partwise._learning.lesson import Options, prepare_lesson, read_examples, with_trials
from partwise._learning.proportions import proportions_of
from partwise._learning.training import train
from partwise._learning.variants import variants_for
from partwise._model.detector import Detector, ShapeClass, length_of
from partwise._model.examples import Page
from partwise._model.rungs import cell_size, shared_rungs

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
        lesson = prepare_lesson(pages, background, options, labels, examples)
        rng = np.random.default_rng([options.seed, 1])
        leaves = options.leaves or learn_leaves(lesson, rng)
        stocks = [Stock(base.hierarchy, base.objects)] if base else []
        inspectors = base.inspectors if base else ()
        if _worth_training(new, len(old), options):
            trained = train(with_trials(lesson), leaves, new)
            leaves = trained.leaves
            inspectors = trained.inspectors
            objects = replace(trained.objects, label=trained.objects.label + len(old))
            new, stocks = trained.classes, [*stocks, Stock(trained.hierarchy, objects)]
        classes = (*old, *new)
        known = merged(stocks) if stocks else None
        stock = variants_for(leaves, classes, options.ranges, known, options.parts)
    discovery = base.discovery if base else None
    return Detector(leaves, *stock, classes, options.ranges, discovery, inspectors)


def _worth_training(new: tuple[ShapeClass, ...], old: int, options: Options) -> bool:
    if all(each.is_lone_drawing for each in new):
        return not options.ranges.rotate and len(new) + old <= MOST_TRAINED_ALONE
    return len(new) <= MOST_TRAINED


def _untrained(
    labels: list[str], classes: list[list[Example]], old: tuple[ShapeClass, ...]
) -> tuple[ShapeClass, ...]:
    portraits = [tuple(portrait_of(one) for one in each if not one.mirrored) for each in classes]
    gauges = list(map(gauge_of, classes))
    # A photograph's detail is worth one rung more than a drawing's.
    lengths = [
        length_of(own) / cell_size(g.textured) for own, g in zip(portraits, gauges, strict=True)
    ]
    rungs = shared_rungs(np.array(lengths), (each.rung for each in old)).tolist()
    shapes = []
    for n, (examples, gauge) in enumerate(zip(classes, gauges, strict=True)):
        sizes = [each.size for each in examples]
        shape = ShapeClass(
            label=labels[n],
            smallest=min(sizes),
            median=gauge.median,
            largest=max(sizes),
            textured=gauge.textured,
            proportions=proportions_of(examples),
            verifier=None,
            portraits=portraits[n],
            rung=rungs[n],
        )
        shapes.append(shape)
    return tuple(shapes)
