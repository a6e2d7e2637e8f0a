"""Merging sets of templates, each of which was built on the parts of those before it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._model.hierarchy import Hierarchy, chained
from partwise._model.templates import Templates


class TemplateSet(NamedTuple):
    hierarchy: Hierarchy
    templates: Templates

    def only(self, rows: NDArray[np.intp]) -> "TemplateSet":
        *parts, top = self.hierarchy.levels
        hierarchy = replace(self.hierarchy, levels=(*parts, top.only(rows)))
        return TemplateSet(hierarchy, self.templates.only(rows))


def merged(template_sets: Sequence[TemplateSet]) -> TemplateSet:
    """All the templates, in the order of their classes, over the last set's parts."""
    last, top = (
        template_sets[-1].hierarchy,
        chained([e.hierarchy.levels[-1] for e in template_sets]),
    )
    templates = Templates.concatenate([each.templates for each in template_sets])
    every = TemplateSet(replace(last, levels=(*last.levels[:-1], top)), templates)
    return every.only(np.argsort(templates.label, kind="stable"))
