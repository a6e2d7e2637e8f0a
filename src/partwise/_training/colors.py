"""Which classes colour counts for: those it was asked for, and those of one shape."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.exemplars import Exemplar
from partwise._model.poses import Ranges
from partwise._scoring.color import swatches_of
from partwise._search.posed_templates import posed_exemplars
from partwise._training.classes import outline_fits

# Two classes differ in colour if their mean hues are this far apart. Red is 1 from grey.
OTHER_COLOR = 0.4
# They have one shape if the outline of each fits the other with these log odds. Lower also ties
# classes to their colours that their shapes would have told apart.
SAME_SHAPE = 2.0
# The classes of other colours that each is fitted to, the likeliest first. More take longer.
COMPARED = 8
# The circles in `_edges_by_radius`.
RINGS = 8


def twins_of(classes: Sequence[ClassModel], ranges: Ranges, signed: bool) -> list[set[int]]:
    """For each class, the others that have its shape in another colour."""
    twins = [set[int]() for _ in classes]
    if len(classes) < 2 or all(e.chroma is None for each in classes for e in each.exemplars):
        return twins
    hues = [np.array([each.mean_hue for each in swatches_of(shape)]) for shape in classes]
    every, starts = np.concatenate(hues), np.cumsum([0, *map(len, hues[:-1])])
    profiles = np.array([_edges_by_radius(each.exemplars[0]) for each in classes])

    @cache
    def fits(outlined: int, other: int) -> bool:
        shape = classes[outlined]
        posed = [shape.sought[n] for n in posed_exemplars(shape)]
        odds = outline_fits(posed, classes[other].exemplars[0], ranges, signed)[1]
        return bool(odds.max() >= SAME_SHAPE)

    for n, own in enumerate(hues):
        apart = np.minimum.reduceat(np.abs(every - own[:, None]).min(axis=0), starts)
        alike = np.argsort(np.abs(profiles - profiles[n]).sum(axis=1), kind="stable")
        for other in alike[apart[alike] > OTHER_COLOR][:COMPARED].tolist():
            if classes[n].label != classes[other].label and fits(n, other) and fits(other, n):
                twins[n].add(other)
                twins[other].add(n)
    return twins


def twins_in(detector: Detector) -> list[set[int]]:
    """Likewise. Colour counts for every twin, so most detectors are seen at once to have none."""
    if not detector.sees_color:
        return [set() for _ in detector.classes]
    return twins_of(detector.classes, detector.ranges, detector.signed)


def with_color_weight(shape: ClassModel, has_twin: bool) -> ClassModel:
    if shape.color or has_twin:
        return replace(shape, calibration=replace(shape.calibration, color=1.0))
    return shape


def _edges_by_radius(exemplar: Exemplar) -> NDArray[np.float64]:
    """The share of its edges within each of some circles about its middle, at any angle."""
    crop = np.pad(exemplar.crop().astype(float), 1, "edge")
    down, across = (np.arange(n) - (n - 1) / 2 for n in crop.shape)
    radius = np.hypot(down[:, None], across)
    edges = np.histogram(radius, RINGS, (0, radius.max()), weights=np.hypot(*np.gradient(crop)))[0]
    return edges.cumsum() / max(edges.sum(), 1)
