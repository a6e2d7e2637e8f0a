"""One detector from several that were learned apart. Nothing is trained again."""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
from threadpoolctl import threadpool_limits

from partwise._errors import PartwiseError
from partwise._model.classes import ClassModel
from partwise._model.cnn import Cnn
from partwise._model.detector import Detector
from partwise._model.editing import with_classes
from partwise._model.poses import union_of
from partwise._training.colors import twins_of, with_color_weight
from partwise._training.templates.config import PosedConfig
from partwise._training.templates.posed import posed_templates


def joined(detectors: Sequence[Detector]) -> Detector:
    """Their classes in order, each with its own ranges.

    One of them, the host, gives the leaves and the parts. The others' classes get new posed
    templates of those, which serve only a rigid class.
    """
    # Trained templates tie a class to its model's parts, and a linear head to its leaves.
    tied = [(not d.rigid.all(), any(c.is_trained for c in d.classes)) for d in detectors]
    order = sorted(range(len(detectors)), key=tied.__getitem__, reverse=True)
    host, classes, cnns = detectors[order[0]], list[ClassModel](), list[Cnn]()
    ranges = union_of([each.ranges for each in detectors])
    for place, detector in enumerate(detectors[n] for n in order):
        for shape in detector.classes:
            if place:
                _check_movable(shape, detector, host)
            head = shape.cnn_head and replace(shape.cnn_head, cnn=shape.cnn_head.cnn + len(cnns))
            own, census = shape.ranges or detector.ranges, None if place else shape.census
            classes.append(
                replace(shape, ranges=None if own == ranges else own, cnn_head=head, census=census)
            )
        cnns += detector.cnns
    # A BLAS that shares a sum between threads would make the model depend on their number.
    with threadpool_limits(1):
        twins = twins_of(classes, ranges, host.signed)
        classes = list(map(with_color_weight, classes, map(bool, twins)))
        known = host.template_set.made
        templates = posed_templates(host.leaves, classes, ranges, known, PosedConfig())
    whole = Detector(host.leaves, templates, tuple(classes), ranges, host.discovery, tuple(cnns))
    sources = np.repeat(order, [len(detectors[n].classes) for n in order])
    return with_classes(whole, np.argsort(sources, kind="stable").tolist())


def _check_movable(shape: ClassModel, source: Detector, host: Detector) -> None:
    if not shape.rigid:
        cause = "only one of the models may have deformable classes"
    elif source.signed != host.signed:
        cause = "some of the models are of either polarity, and some are not"
    elif shape.is_trained and not _same_leaves(source, host):
        cause = "its scorers were trained on other leaves"
    else:
        return
    raise PartwiseError(
        f"cannot join the class {shape.label!r}: {cause}; learn it with add_to instead"
    )


def _same_leaves(first: Detector, second: Detector) -> bool:
    return type(first.leaves) is type(second.leaves) and all(
        np.array_equal(getattr(first.leaves, each.name), getattr(second.leaves, each.name))
        for each in fields(first.leaves)
    )
