"""Joining objects that were learned one lot after another, each on the parts of those before."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from partwise._model.detector import Objects
from partwise._model.hierarchy import Hierarchy, chained
from partwise._model.patterns import in_a_row


class Stock(NamedTuple):
    hierarchy: Hierarchy
    objects: Objects


def merged(stocks: Sequence[Stock]) -> Stock:
    """All the objects, in the order of their classes, over the last one's dictionaries."""
    columns = {
        field.name: np.concatenate([getattr(each.objects, field.name) for each in stocks])
        for field in fields(Objects)
        if field.name != "patterns"
    }
    order, last = np.argsort(columns["label"], kind="stable"), stocks[-1].hierarchy
    top = chained([each.hierarchy.levels[-1] for each in stocks]).only(order)
    patterns = in_a_row([each.objects.patterns for each in stocks]).only(order)
    objects = Objects(**{name: each[order] for name, each in columns.items()}, patterns=patterns)
    return Stock(replace(last, levels=(*last.levels[:-1], top)), objects)
