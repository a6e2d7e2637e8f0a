"""The cause of each false match and each miss, at the default threshold."""

from collections.abc import Sequence
from typing import NamedTuple

from partwise._evaluation import MATCHING, BoxMatch, Grouped, overlapping
from partwise._io.boxes import Annotation
from partwise._options import DEFAULT_THRESHOLD

# From this IoU, a nearby box is taken to explain an error. Below it, a false match is background.
NEAR = 0.1

FALSE_CAUSES = BACKGROUND, ON_ANOTHER, MISPLACED, TWICE = (
    "on background",
    "on another class",
    "badly placed",
    "found twice",
)
MISS_CAUSES = TAKEN, _, UNDER, NEVER = (
    "taken for another class",
    MISPLACED,
    "under the threshold",
    "never found",
)


class Diagnosis(NamedTuple):
    error: BoxMatch
    cause: str
    other: BoxMatch | None  # the true box nearest a false match, or the false match nearest a miss


def diagnosed(
    matches: Sequence[BoxMatch], truth: Sequence[Sequence[Annotation]]
) -> tuple[list[Diagnosis], list[Diagnosis]]:
    """The false matches, the most confident first, and the misses, the least confident first."""
    false = [each for each in matches if each.score >= DEFAULT_THRESHOLD and not each.truth]
    missed = [each for each in reversed(matches) if each.score < DEFAULT_THRESHOLD and each.truth]
    # A class that the model lacks explains a false match as well as any.
    true = [
        BoxMatch(image, each.label, each.xywh, 0.0, each.xywh)
        for image, boxes in enumerate(truth)
        for each in boxes
        if not each.crowd
    ]
    return (
        [_of_false(*each) for each in _nearest(false, true)],
        [_of_miss(*each) for each in _nearest(missed, false)],
    )


def _nearest(
    errors: Sequence[BoxMatch], others: Sequence[BoxMatch]
) -> list[tuple[BoxMatch, BoxMatch | None, float]]:
    """Each error, the other box in its image that it overlaps most, and their IoU."""
    first, second = (
        Grouped.of((each.image, each.truth or each.xywh) for each in some)
        for some in (errors, others)
    )
    best: dict[int, tuple[BoxMatch | None, float]] = {}
    for error, other, iou in overlapping(first, second, NEAR):
        best.setdefault(error, (others[other], iou))
    return [(each, *best.get(number, (None, 0.0))) for number, each in enumerate(errors)]


def _of_false(error: BoxMatch, other: BoxMatch | None, iou: float) -> Diagnosis:
    if other is None:
        return Diagnosis(error, BACKGROUND, None)
    if other.label != error.label:
        return Diagnosis(error, ON_ANOTHER, other)
    return Diagnosis(error, TWICE if iou >= MATCHING else MISPLACED, other)


def _of_miss(error: BoxMatch, other: BoxMatch | None, iou: float) -> Diagnosis:
    if other and other.label != error.label and iou >= MATCHING:
        return Diagnosis(error, TAKEN, other)
    if other and other.label == error.label:
        return Diagnosis(error, MISPLACED, other)
    return Diagnosis(error, UNDER if error.score else NEVER, None)
