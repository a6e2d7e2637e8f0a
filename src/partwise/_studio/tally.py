"""What stands on a page: its examples, its marks, and the matches that neither of those covers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, product
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from partwise._studio.work import Example, Mark, Match, Place, Region, Search, Work

# Two boxes are on one object if their centres' offset, in shares of the first's width plus shares
# of its height, is under this. More joins neighbours that touch; less counts a loose box twice.
SAME_PLACE = 0.4
# And if their sizes are within this factor: for one class, and for two.
SAME_SIZE = 2.5
RIVAL_SIZE = 1.6
# A match is a piece of another class's if it has this share of its area in that one's box, which is
# too large to be its rival. As in `detect`, the whole then wins, unless its confidence is under the
# first of these and the piece's is over the second.
INSIDE = 0.75
DOUBTFUL, SURE = 0.82, 0.9975

Verdict = Literal["unchecked", "right", "wrong", "example"]


class Entry(Struct, frozen=True, omit_defaults=True):
    class_id: int
    match: Match
    verdict: Verdict
    # Those of other classes on its object that it yields to, by their indices on its page.
    rivals: tuple[int, ...] = ()


class Pair(NamedTuple):
    first: int
    second: int
    offset: float  # as for SAME_PLACE
    ratio: float  # of the larger size to the smaller


def entries_of(work: Work, place: Place, searches: Mapping[int, Search]) -> list[Entry]:
    """At most one for each object and class. No threshold changes them."""
    placed = work.placed.get(place, [])[::-1]
    found = [
        Entry(class_id, match, "unchecked")
        for class_id, search in searches.items()
        if class_id in work.classes
        for match in search.matches
    ]
    # Each yields to those before it: to a newer word of the user's, or to a surer match.
    entries = [*map(_entry_of, placed), *sorted(found, key=lambda each: -each.match.confidence)]
    pairs = same_objects([each.match for each in entries])
    kept = _is_within(work.regions_of(place), entries, placed)
    # A mark or an example stands for the nearest match alone, since copies may crowd each other.
    taken = set()
    for first, second, *_ in sorted(pairs, key=lambda each: each.offset):
        a, b = entries[first], entries[second]
        covers = first < len(placed) and b.verdict in ("unchecked", "example")
        if covers and a.class_id == b.class_id and (first, b.verdict) not in taken:
            taken.add((first, b.verdict))
            kept[second] = False
    numbers = np.cumsum(kept) - 1
    rivals = [(first, second) for first, second, _, ratio in pairs if ratio < RIVAL_SIZE]
    for winner, loser in (*rivals, *_nested(entries)):
        if kept[winner] and entries[winner].class_id != (entry := entries[loser]).class_id:
            entries[loser] = replace(entry, rivals=(*entry.rivals, int(numbers[winner])))
    return list(compress(entries, kept.tolist()))


def counted(entries: list[Entry], work: Work) -> list[bool]:
    """Of one page's entries: whether each claims its object, and no rival does. See store.js."""
    claims = [
        each.match.confidence >= work.classes[each.class_id].threshold
        if each.verdict == "unchecked"
        else each.verdict != "wrong"
        for each in entries
    ]
    return [claims[n] and not any(claims[k] for k in e.rivals) for n, e in enumerate(entries)]


def same_objects(matches: Sequence[Match]) -> list[Pair]:
    """Each pair that may be on one object, in order."""
    if len(matches) < 2:
        return []
    frames = _Frames(matches)
    first, second = frames.near(SAME_PLACE)
    first, second = first[first < second], second[first < second]
    offset = frames.offsets(first, frames.centres[second, None]).sum(axis=(1, 2))
    ratio = np.exp(np.abs(frames.log_sizes[first] - frames.log_sizes[second]))
    same = (offset < SAME_PLACE) & (ratio < SAME_SIZE)
    return list(map(Pair, *(each[same].tolist() for each in (first, second, offset, ratio))))


def _nested(entries: list[Entry]) -> Iterator[tuple[int, int]]:
    """Each whole, with an unchecked piece that yields to it."""
    if len({each.class_id for each in entries}) < 2:
        return
    frames = _Frames([each.match for each in entries])
    whole, piece = frames.near(math.sqrt(0.5))
    larger = frames.log_sizes[whole] - frames.log_sizes[piece] > math.log(RIVAL_SIZE)
    whole, piece = whole[larger], piece[larger]
    grid = np.array(list(product(np.linspace(-0.4, 0.4, 5), repeat=2)))
    points = frames.centres[piece, None] + frames.sides[piece] @ grid.T
    inside = (frames.offsets(whole, points).max(axis=2) <= 0.5).mean(axis=1) >= INSIDE
    for first, second in zip(whole[inside].tolist(), piece[inside].tolist(), strict=True):
        a, b = entries[first], entries[second]
        is_upset = a.match.confidence < DOUBTFUL and b.match.confidence > SURE
        if b.verdict == "unchecked" and not (is_upset and a.verdict == "unchecked"):
            yield first, second


class _Frames:
    """Rotated boxes, with places as x + iy."""

    def __init__(self, matches: Sequence[Match]) -> None:
        corners = np.array([each.corners for each in matches]) @ (1, 1j)
        self.centres, self.sides = corners.mean(axis=1), corners[:, [1, 3]] - corners[:, :1]
        self.lengths = np.abs(self.sides).clip(1e-6)
        self.log_sizes = np.log(self.lengths).mean(axis=1)

    def near(self, reach: float) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The pairs whose centres are within that share of the first's longer side, in order."""
        from scipy.spatial import KDTree

        points = np.stack([self.centres.real, self.centres.imag], axis=1)
        radii = reach * self.lengths.max(axis=1)
        near = KDTree(points).query_ball_point(points, radii, return_sorted=True)
        first = np.repeat(np.arange(len(near)), list(map(len, near)))
        return first, np.concatenate(near).astype(np.intp)

    def offsets(self, rows: NDArray[np.intp], points: NDArray[np.complex128]) -> Any:
        """How far each row's points are from its centre, in its width and in its height."""
        along = (points - self.centres[rows, None])[..., None] * self.sides[rows, None].conj()
        return np.abs(along.real) / self.lengths[rows, None] ** 2


def _entry_of(item: Example | Mark) -> Entry:
    verdict: Verdict = (
        "example" if isinstance(item, Example) else "right" if item.right else "wrong"
    )
    return Entry(item.class_id, item.match, verdict)


def _is_within(
    regions: list[Region], entries: list[Entry], placed: list[Example | Mark]
) -> NDArray[np.bool_]:
    """Whether the regions keep each. The first entries are those of `placed`."""
    if not regions:
        return np.ones(len(entries), bool)
    centres = np.reshape([each.match.centre for each in entries], (-1, 1, 2))
    boxes, included = np.array([e.box for e in regions]), np.array([e.included for e in regions])
    inside = np.logical_and.reduce((boxes[:, :2] <= centres) & (centres < boxes[:, 2:]), axis=2)

    def within(rows: Any, known: Any) -> Any:
        wanted, unwanted = included & known, ~included & known
        is_wanted = (inside[rows] & wanted).any(axis=1) | ~wanted.any(axis=-1)
        return is_wanted & ~(inside[rows] & unwanted).any(axis=1)

    kept = within(slice(None), True)
    # A mark made in spite of the regions of its time stays. A later region is a later word.
    marks = [n for n, each in enumerate(placed) if isinstance(each, Mark)]
    earlier = np.greater.outer([placed[n].id for n in marks], [each.id for each in regions])
    kept[marks] |= ~within(marks, earlier)
    return kept
