"""What stands on a page: its examples, its marks, and the matches that neither of those covers."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from partwise._studio.work import Example, Mark, Match, Place, Region, Search, Work

# Two boxes are on one object if their centres' offset, in shares of the first's width plus shares
# of its height, is under this. More joins neighbours that touch; less counts a loose box twice.
SAME_PLACE = 0.4
# And if their sizes are within this factor: for one class, and for two. A small symbol may stand
# in the middle of a large one.
SAME_SIZE = 2.5
RIVAL_SIZE = 1.6

Verdict = Literal["unchecked", "right", "wrong", "example"]


class Entry(Struct, frozen=True):
    class_id: int
    match: Match
    verdict: Verdict

    def is_counted(self, threshold: float) -> bool:
        if self.verdict == "unchecked":
            return self.match.confidence >= threshold
        return self.verdict != "wrong"


class Pair(NamedTuple):
    first: int
    second: int
    offset: float  # as for SAME_PLACE
    ratio: float  # of the larger size to the smaller


def entries_of(work: Work, place: Place, searches: Mapping[int, Search]) -> list[Entry]:
    """One for each object, and one more for each class that it is marked as not being.

    No threshold changes them. Regions leave out examples and matches, but never marks.
    """
    placed = work.placed.get(place, [])
    marks = [
        Entry(each.class_id, each.match, "right" if each.right else "wrong")
        for each in reversed(placed)
        if isinstance(each, Mark)
    ]
    examples = [Entry(e.class_id, e.match, "example") for e in placed if isinstance(e, Example)]
    found = [
        Entry(class_id, match, "unchecked")
        for class_id, search in searches.items()
        if class_id in work.classes
        for match in search.matches
    ]
    found.sort(key=lambda each: -each.match.confidence)
    entries = [*marks, *examples, *found]
    kept, pairs = np.ones(len(entries), bool), same_objects([each.match for each in entries])
    # A mark or an example stands for the nearest match alone, since copies may crowd each other.
    taken = set()
    for first, second, *_ in sorted(pairs, key=lambda each: each.offset):
        a, b = entries[first], entries[second]
        covers = first < len(entries) - len(found) and second >= len(marks)
        if covers and a.class_id == b.class_id and (first, b.verdict) not in taken:
            taken.add((first, b.verdict))
            kept[second] = False
    # Each yields to those before it, which are settled by the time that its turn comes.
    for first, second, _, ratio in pairs:
        a, b = entries[first], entries[second]
        rivals = a.class_id != b.class_id and ratio < RIVAL_SIZE
        if rivals and kept[first] and a.verdict != "wrong" and b.verdict == "unchecked":
            kept[second] = False
    kept[len(marks) :] &= _is_within(work.regions_of(place), entries[len(marks) :])
    return [each for each, stays in zip(entries, kept.tolist(), strict=True) if stays]


def same_objects(matches: Sequence[Match]) -> list[Pair]:
    """Each pair that may be on one object, in order."""
    if len(matches) < 2:
        return []
    from scipy.spatial import KDTree

    corners = np.array([each.corners for each in matches]) @ (1, 1j)
    centres = corners.mean(axis=1)
    sides = corners[:, [1, 3]] - corners[:, :1]
    lengths = np.abs(sides).clip(1e-6)
    points = np.stack([centres.real, centres.imag], axis=1)
    near = KDTree(points).query_ball_point(
        points, SAME_PLACE * lengths.max(axis=1), return_sorted=True
    )
    first = np.repeat(np.arange(len(near)), list(map(len, near)))
    second = np.concatenate(near).astype(np.intp)
    first, second = first[first < second], second[first < second]
    along = ((centres[second] - centres[first])[:, None] * sides[first].conj()).real
    offset = (np.abs(along) / lengths[first] ** 2).sum(axis=1)
    log_sizes = np.log(lengths).mean(axis=1)
    ratio = np.exp(np.abs(log_sizes[first] - log_sizes[second]))
    same = (offset < SAME_PLACE) & (ratio < SAME_SIZE)
    return list(map(Pair, *(each[same].tolist() for each in (first, second, offset, ratio))))


def _is_within(regions: list[Region], entries: list[Entry]) -> NDArray[np.bool_]:
    """Whether each one's centre is where things are counted."""
    if not regions:
        return np.ones(len(entries), bool)
    centres = np.reshape([each.match.centre for each in entries], (-1, 1, 2))
    boxes, included = np.array([e.box for e in regions]), np.array([e.included for e in regions])
    inside = np.logical_and.reduce((boxes[:, :2] <= centres) & (centres < boxes[:, 2:]), axis=2)
    return (inside[:, included].any(axis=1) | ~included.any()) & ~inside[:, ~included].any(axis=1)
