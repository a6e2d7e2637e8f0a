"""Aspect-ratio components: groups of a class's templates of like shape, with their own peaks."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._model.hierarchy import Hierarchy
from partwise._model.templates import Templates, TemplateSet
from partwise._training.templates.config import JointConfig


def in_components(hierarchy: Hierarchy, templates: Templates, config: JointConfig) -> TemplateSet:
    """The same templates, each with its component, and sorted by that within its class."""
    component = np.zeros(len(templates), np.int32)
    for label in np.unique(templates.label):
        own = templates.label == label
        component[own] = _split(np.log(templates.sides[own].astype(float)), config)
    split = TemplateSet(hierarchy, replace(templates, component=component))
    return split.only(np.lexsort((component, templates.label)))


def _split(points: NDArray[np.float64], config: JointConfig) -> NDArray[np.int32]:
    """Divisive clustering: the group with most scatter is cut across its principal axis."""
    component = np.zeros(len(points), np.int32)
    varied = points.var(axis=0).sum() > config.component_variance
    for new in range(1, config.max_components if varied else 1):
        members = [np.flatnonzero(component == each) for each in range(new)]
        rows = max(members, key=lambda each: len(each) * points[each].var(axis=0).sum())
        centred = points[rows] - points[rows].mean(axis=0)
        axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        component[rows[centred @ axis > 1e-9]] = new
    return component
