"""Merging sets of templates, each of which was built on the parts of those before it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from partwise._model.hierarchy import chained
from partwise._model.templates import Templates, TemplateSet


def merged(template_sets: Sequence[TemplateSet]) -> TemplateSet:
    """All the templates, in the order of their classes, over the last set's parts."""
    last, top = (
        template_sets[-1].hierarchy,
        chained([e.hierarchy.levels[-1] for e in template_sets]),
    )
    templates = Templates.concatenate([each.templates for each in template_sets])
    every = TemplateSet(replace(last, levels=(*last.levels[:-1], top)), templates)
    return every.only(np.argsort(templates.label, kind="stable"))
