"""Every search that a detector's ranges call for."""

from dataclasses import replace

import numpy as np

from partwise._evidence.leaves import Filters, on_blank_paper
from partwise._inference.index import make_index
from partwise._inference.outlines import outlines_of
from partwise._inference.plan import make_plan
from partwise._inference.poses import PosedSearch
from partwise._inference.righting import make_righting
from partwise._inference.shortlist import make_weights
from partwise._inference.tiles import Search, searches_for, whole_margin
from partwise._inference.variants import wanted_variants
from partwise._model.detector import Detector

# The objects that a root keeps: this many, times the fourth root of the count sought. More miss
# less, and take longer.
LEADERS = 14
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
    objects, searches = detector.objects, searches_for(detector)
    if detector.ranges.mirror:
        both_ways = np.isin(objects.label, objects.label[objects.mirrored & ~objects.posed])
        one_way = searches_for(detector, among=~both_ways)
        searches += [replace(each, flipped=True) for each in one_way]
    return searches


def _posed(detector: Detector, filters: Filters) -> list[PosedSearch]:
    objects, classes = detector.objects, detector.classes
    keys, rungs = wanted_variants(classes, detector.ranges)
    if not len(keys):
        return []
    numbers = objects.numbers_of(keys)
    examples, outline = np.unique(keys[:, :2], axis=0, return_inverse=True)
    outlines = outlines_of([classes[label].portraits[n] for label, n in examples.tolist()])
    outline_of = np.zeros(len(objects), np.int64)
    outline_of[numbers] = outline.ravel()
    rightings = {
        label: make_righting(detector, label)
        for label in np.unique(keys[:, 0]).tolist()
        if not classes[label].is_outlined(detector.ranges)
    }
    searches = []
    for rung in np.unique(rungs).tolist():
        chosen = np.unique(numbers[rungs == rung])
        plan, labels = (
            make_plan(detector.hierarchy.confined, chosen),
            set(objects.label[chosen].tolist()),
        )
        own = {label: each for label, each in rightings.items() if label in labels}
        textured = any(classes[label].textured for label in own)
        search = PosedSearch(
            rung,
            plan,
            whole_margin(plan),
            share=TILE_SHARE,
            index=make_index(plan, objects.floor[chosen], objects.tail[chosen]),
            leaders=round(LEADERS * len(chosen) ** 0.25),
            contenders=IN_PHOTOGRAPHS if textured else IF_TRAINED if own else CONTENDERS,
            weights=make_weights(objects.patterns.only(chosen)),
            outlines=outlines,
            outline=outline_of[chosen],
            blank=on_blank_paper(filters),
            rightings=own,
        )
        searches.append(search)
    return searches
