"""Changing which classes a detector has, and what they are called. Nothing is learned again."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

import numpy as np

from partwise._model.detector import Detector, Templates


def renamed(detector: Detector, names: Mapping[str, str]) -> Detector:
    """Classes that end with one name are reported as one."""
    classes = (replace(each, label=names.get(each.label, each.label)) for each in detector.classes)
    return replace(detector, classes=tuple(classes))


def with_classes(detector: Detector, numbers: Sequence[int]) -> Detector:
    """Those classes alone, in that order. The dictionaries stay whole."""
    templates, hierarchy = detector.templates, detector.hierarchy
    own = [np.flatnonzero(templates.label == each) for each in numbers]
    rows = np.concatenate(own)
    names = (field.name for field in fields(Templates) if field.name != "patterns")
    columns = {name: getattr(templates, name)[rows] for name in names}
    columns["label"] = np.repeat(np.arange(len(own), dtype=np.int32), list(map(len, own)))
    levels = (*hierarchy.levels[:-1], hierarchy.levels[-1].only(rows))
    kept = replace(
        detector,
        hierarchy=replace(hierarchy, levels=levels),
        templates=Templates(**columns, patterns=templates.patterns.only(rows)),
        classes=tuple(detector.classes[each] for each in numbers),
    )
    return with_used_cnns(kept)


def with_used_cnns(detector: Detector) -> Detector:
    used = sorted({each.head.cnn for each in detector.classes if each.head})
    classes = (
        replace(each, head=replace(each.head, cnn=used.index(each.head.cnn))) if each.head else each
        for each in detector.classes
    )
    cnns = tuple(detector.cnns[each] for each in used)
    return replace(detector, classes=tuple(classes), cnns=cnns)
