"""Whether marks hold: a corrected model is run on them, as its user will run it."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import logit

from partwise._geometry.boxes import Boxes, ious, sides_of
from partwise._geometry.pose import Pose, turn_of
from partwise._model.detector import Detector
from partwise._model.marks import Mark, MarkedImage
from partwise._model.poses import HALF_TURN, Ranges
from partwise._options import Box, thresholds_of
from partwise._pipeline.groups import Finder, Request
from partwise._progress import tracked
from partwise._search.candidates import Candidates
from partwise._training.data.examples import check_sides
from partwise._training.scorers.mining import ON
from partwise._training.templates.posed import with_posed_templates

# What is searched around the marks, in their lengths. It holds whatever may suppress them.
SURROUNDINGS = 2.0


class Broken(NamedTuple):
    image: int  # among those that were given
    mark: Mark
    message: str


def box_of(mark: Mark) -> Candidates:
    left, top, right, bottom = mark.xyxy
    check_sides(f"the box of {mark.name}", bottom - top, right - left)
    pose = Pose.of(complex(left + right, top + bottom) / 2, turn_of(mark.angle), mark.mirrored)
    return Candidates.of(pose, np.array([[bottom - top, right - left]], float), 0)


def ranges_of(marks: Sequence[Mark], ranges: Ranges) -> Ranges:
    """The marks may come from a search of wider ranges than the model's."""
    beyond = ranges.beyond([(each.angle + HALF_TURN) % 360 - HALF_TURN for each in marks]).any()
    return ranges.changed(None, HALF_TURN if beyond else None, any(each.mirrored for each in marks))


def broken_marks(detector: Detector, images: Sequence[MarkedImage]) -> list[Broken]:
    """Those that the model's thresholds contradict. Of marks on one place, the last counts."""
    searched = partial(ranges_of, [mark for image in images for mark in image.marks])
    finder, broken = Finder(detector, with_posed_templates), []
    names, thresholds = np.array([each.label for each in detector.classes]), thresholds_of(detector)
    least = logit([thresholds[each] for each in names])
    request = Request(least.min(), searched, chained=False)
    for number, image in enumerate(tracked(images, len(images), "Checking the marks")):
        places = np.vstack([box_of(each).enclosing for each in image.marks])
        picture = image.read(color=detector.sees_color)
        found = Candidates.concatenate(
            [finder.detect(picture, request._replace(region=each))[0] for each in _around(places)]
        )
        found = found[found.odds >= least[found.label]]
        on, together = ious(places, found.enclosing) > ON, ious(places, places) > ON
        for n, mark in enumerate(image.marks):
            later = (m for k, m in enumerate(image.marks) if k > n and together[n, k])
            there = names[found.label[on[n]]].tolist()
            if (mark.label in there) != mark.right and all(m.label != mark.label for m in later):
                broken.append(
                    Broken(number, mark, f"{mark.name} does not hold: {_why(mark, there)}")
                )
    return broken


def _around(places: Boxes) -> Iterator[Box]:
    """The surroundings of each cluster of boxes."""
    grown = places + SURROUNDINGS * sides_of(places).max() * np.array([-1, -1, 1, 1])
    count, cluster = connected_components(ious(grown, grown) > 0, directed=False)
    for own in (grown[cluster == n] for n in range(count)):
        (left, top), (right, bottom) = own[:, :2].min(axis=0), own[:, 2:].max(axis=0)
        yield left, top, right, bottom


def _why(mark: Mark, there: list[str]) -> str:
    if not mark.right:
        return f"it looks too like an example or a right mark of {mark.label!r} to be told apart"
    if there:
        return f"it is found as {there[0]!r}; mark that detection wrong too"
    return (
        f"no {mark.label!r} is found in its box, which may be a poor fit to the shape, beyond the "
        "sizes that are searched, or too like a wrong mark"
    )
