"""Changing which classes a detector has, and what they are called. Nothing is learned again."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

import numpy as np

from partwise._model.detector import Detector, Objects


def renamed(detector: Detector, names: Mapping[str, str]) -> Detector:
    """Classes that end with one name are reported as one."""
    classes = (replace(each, label=names.get(each.label, each.label)) for each in detector.classes)
    return replace(detector, classes=tuple(classes))


def with_classes(detector: Detector, numbers: Sequence[int]) -> Detector:
    """Those classes alone, in that order. The dictionaries stay whole."""
    objects, hierarchy = detector.objects, detector.hierarchy
    own = [np.flatnonzero(objects.label == each) for each in numbers]
    rows = np.concatenate(own)
    names = (field.name for field in fields(Objects) if field.name != "patterns")
    columns = {name: getattr(objects, name)[rows] for name in names}
    columns["label"] = np.repeat(np.arange(len(own), dtype=np.int32), list(map(len, own)))
    levels = (*hierarchy.levels[:-1], hierarchy.levels[-1].only(rows))
    kept = replace(
        detector,
        hierarchy=replace(hierarchy, levels=levels),
        objects=Objects(**columns, patterns=objects.patterns.only(rows)),
        classes=tuple(detector.classes[each] for each in numbers),
    )
    return with_used_inspectors(kept)


def with_used_inspectors(detector: Detector) -> Detector:
    used = sorted({each.head.inspector for each in detector.classes if each.head})
    classes = (
        replace(each, head=replace(each.head, inspector=used.index(each.head.inspector)))
        if each.head
        else each
        for each in detector.classes
    )
    inspectors = tuple(detector.inspectors[each] for each in used)
    return replace(detector, classes=tuple(classes), inspectors=inspectors)
