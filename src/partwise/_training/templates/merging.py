"""Merging sets of templates, each of which was built on the parts of those before it."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from partwise._model.detector import Templates
from partwise._model.hierarchy import Hierarchy, chained
from partwise._model.patterns import in_a_row


class TemplateSet(NamedTuple):
    hierarchy: Hierarchy
    templates: Templates


def merged(
    template_sets: Sequence[TemplateSet], sort_by: Sequence[str] = ("label",)
) -> TemplateSet:
    """All the templates, stably sorted by the fields `sort_by`, over the last set's parts."""
    columns = {
        field.name: np.concatenate([getattr(each.templates, field.name) for each in template_sets])
        for field in fields(Templates)
        if field.name != "patterns"
    }
    order, last = np.lexsort([columns[name] for name in sort_by[::-1]]), template_sets[-1].hierarchy
    top = chained([each.hierarchy.levels[-1] for each in template_sets]).only(order)
    patterns = in_a_row([each.templates.patterns for each in template_sets]).only(order)
    templates = Templates(**{key: each[order] for key, each in columns.items()}, patterns=patterns)
    return TemplateSet(replace(last, levels=(*last.levels[:-1], top)), templates)
