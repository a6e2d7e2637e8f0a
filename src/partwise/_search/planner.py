"""Every search that a detector's ranges call for."""

from dataclasses import replace

import numpy as np

from partwise._features.leaves import Filters, on_blank_paper
from partwise._model.detector import Detector
from partwise._scoring.outlines import outlines_of
from partwise._search.index import make_index
from partwise._search.indexed import PosedSearch
from partwise._search.plan import make_plan
from partwise._search.posed_templates import wanted_variants
from partwise._search.righting import make_righting
from partwise._search.shortlist import make_weights
from partwise._search.tiles import Search, searches_for, whole_margin

# The objects that a root keeps: this many, times the fourth root of the count sought. More miss
# less, and take longer.
TOP_K = 14
# The objects that a neighbourhood of roots has verified, and those of one class among them. One
# example says less about where a trained class is, and in a photograph little.
CONTENDERS, IF_TRAINED, IN_PHOTOGRAPHS = (5, 2), (12, 4), (16, 16)
# Of the usual tile's side, since variants have many more parts of level 1 to hold.
TILE_SHARE = 0.6


def all_searches(detector: Detector, filters: Filters) -> list[Search]:
    """The detector must have the variants that its ranges need."""
    searches = [] if detector.ranges.rotate else _upright(detector)
    return searches + _posed(detector, filters)


def _upright(detector: Detector) -> list[Search]:
    templates, searches = detector.templates, searches_for(detector)
    if detector.ranges.mirror:
        both_ways = np.isin(templates.label, templates.label[templates.mirrored & ~templates.posed])
        one_way = searches_for(detector, among=~both_ways)
        searches += [replace(each, flipped=True) for each in one_way]
    return searches


def _posed(detector: Detector, filters: Filters) -> list[PosedSearch]:
    templates, classes = detector.templates, detector.classes
    keys, pyramid_levels = wanted_variants(classes, detector.ranges)
    if not len(keys):
        return []
    numbers = templates.numbers_of(keys)
    examples, outline = np.unique(keys[:, :2], axis=0, return_inverse=True)
    outlines = outlines_of([classes[label].exemplars[n] for label, n in examples.tolist()])
    outline_of = np.zeros(len(templates), np.int64)
    outline_of[numbers] = outline.ravel()
    rightings = {
        label: make_righting(detector, label)
        for label in np.unique(keys[:, 0]).tolist()
        if not classes[label].is_outlined(detector.ranges)
    }
    searches = []
    for pyramid_level in np.unique(pyramid_levels).tolist():
        chosen = np.unique(numbers[pyramid_levels == pyramid_level])
        plan, labels = (
            make_plan(detector.hierarchy.confined, chosen),
            set(templates.label[chosen].tolist()),
        )
        own = {label: each for label, each in rightings.items() if label in labels}
        photographic = any(classes[label].photographic for label in own)
        search = PosedSearch(
            pyramid_level,
            plan,
            whole_margin(plan),
            share=TILE_SHARE,
            index=make_index(plan, templates.threshold[chosen], templates.baseline[chosen]),
            top_k=round(TOP_K * len(chosen) ** 0.25),
            contenders=IN_PHOTOGRAPHS if photographic else IF_TRAINED if own else CONTENDERS,
            weights=make_weights(templates.patterns.only(chosen)),
            outlines=outlines,
            outline=outline_of[chosen],
            blank=on_blank_paper(filters),
            rightings=own,
        )
        searches.append(search)
    return searches
