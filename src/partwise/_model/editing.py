"""Changing which classes a detector has, and what they are called. Nothing is learned again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from partwise._model.classes import ClassModel
from partwise._model.cnn import Cnn
from partwise._model.detector import Detector
from partwise._model.poses import Ranges, union_of


def renamed(detector: Detector, names: Mapping[str, str]) -> Detector:
    """Classes that end with one name are reported as one."""
    classes = (replace(each, label=names.get(each.label, each.label)) for each in detector.classes)
    return replace(detector, classes=tuple(classes))


def with_thresholds(detector: Detector, thresholds: Mapping[str, float]) -> Detector:
    classes = (replace(c, threshold=thresholds.get(c.label, c.threshold)) for c in detector.classes)
    return replace(detector, classes=tuple(classes))


def with_ranges(detector: Detector, changed: Callable[[Ranges], Ranges]) -> Detector:
    """With each class's ranges changed. It may then lack posed templates."""
    own = [changed(each.ranges or detector.ranges) for each in detector.classes]
    union = union_of(own)
    classes = (
        replace(shape, ranges=None if ranges == union else ranges)
        for shape, ranges in zip(detector.classes, own, strict=True)
    )
    return replace(detector, classes=tuple(classes), ranges=union)


def with_classes(detector: Detector, numbers: Sequence[int]) -> Detector:
    """Those classes alone, in that order. The dictionaries stay whole."""
    if list(numbers) == list(range(len(detector.classes))):
        return with_replaced(detector, [], detector)
    first = np.searchsorted(detector.templates.label, np.arange(len(detector.classes) + 1))
    own = [np.arange(first[each], first[each + 1]) for each in numbers]
    some = detector.template_set.made.only(np.concatenate(own))
    label = np.repeat(np.arange(len(own), dtype=np.int32), list(map(len, own)))
    kept = replace(
        detector,
        template_set=some._replace(templates=replace(some.templates, label=label)),
        classes=tuple(detector.classes[each] for each in numbers),
    )
    return with_replaced(kept, [], kept)


def with_replaced(detector: Detector, numbers: Sequence[int], source: Detector) -> Detector:
    """With `source`'s classes and their CNNs in the places `numbers`. Unused CNNs are dropped."""
    classes = [(each, detector.cnns) for each in detector.classes]
    for number, each in zip(numbers, source.classes, strict=False):
        classes[number] = each, source.cnns
    used: dict[Cnn, int] = {}

    def renumbered(shape: ClassModel, cnns: Sequence[Cnn]) -> ClassModel:
        if not (head := shape.cnn_head):
            return shape
        number = used.setdefault(cnns[head.cnn], len(used))
        return replace(shape, cnn_head=replace(head, cnn=number))

    renumbered_classes = tuple(renumbered(*each) for each in classes)
    return replace(detector, classes=renumbered_classes, cnns=tuple(used))
