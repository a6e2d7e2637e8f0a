"""Bands: the groups of a class's trained objects that are alike in shape."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._model.detector import Templates
from partwise._model.hierarchy import Hierarchy
from partwise._training.templates.merging import TemplateSet

# Each band has peaks of its own, so more find better boxes, and make more proposals.
MOST_BANDS = 3
# A class is split if the logs of its sides vary more than this. An example's own sizes do not.
WIDEST_BAND = 0.045


def in_bands(hierarchy: Hierarchy, templates: Templates) -> TemplateSet:
    """The same objects in the order of their bands, with each band's number as their `zoom`."""
    band = np.zeros(len(templates), np.int32)
    for label in np.unique(templates.label):
        own = templates.label == label
        band[own] = _split(np.log(templates.sides[own].astype(float)))
    order, templates = np.lexsort((band, templates.label)), replace(templates, zoom=band)
    columns = {name: each[order] for name, each in vars(templates).items() if name != "patterns"}
    levels = (*hierarchy.levels[:-1], hierarchy.levels[-1].only(order))
    return TemplateSet(replace(hierarchy, levels=levels), replace(templates, **columns))


def _split(points: NDArray[np.float64]) -> NDArray[np.int32]:
    """The band that scatters most is cut across its longest axis, again and again."""
    band = np.zeros(len(points), np.int32)
    for new in range(1, MOST_BANDS if points.var(axis=0).sum() > WIDEST_BAND else 1):
        members = [np.flatnonzero(band == each) for each in range(new)]
        rows = max(members, key=lambda each: len(each) * points[each].var(axis=0).sum())
        centred = points[rows] - points[rows].mean(axis=0)
        axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        band[rows[centred @ axis > 1e-9]] = new
    return band
