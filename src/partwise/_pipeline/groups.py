"""Searching a page for classes that differ in their ranges, or in their examples' resolution.

Classes that agree in both are a *group*, which one pipeline seeks on the page at that resolution.
The groups' matches then yield to each other, in the page's pixels.

Any file may state a false resolution. So a group that has no clear match at the stated one is also
sought pixel for pixel, and the clearer result stands.
"""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from partwise._geometry.pose import Pose
from partwise._model.detector import Detector
from partwise._model.dpi import zoom_between
from partwise._model.editing import with_classes
from partwise._model.examples import Picture
from partwise._model.poses import Ranges
from partwise._model.templates import LaterTemplates, TemplateSet
from partwise._options import Box
from partwise._pipeline.detect import Pipeline
from partwise._pipeline.pictures import zoomed
from partwise._pipeline.suppression import across_classes
from partwise._scoring.ink import tempered
from partwise._search.backend import CPU, Backend
from partwise._search.candidates import Candidates
from partwise._search.config import DEFAULT, DetectConfig

# The pipelines of this many different ranges are kept, for each group.
REMEMBERED = 4
# The log odds of a clear match, which settles the resolution. Look-alikes of other sizes reach 6,
# and exact print 10. Higher searches more pages twice.
CLEAR = 8.0
# Pixel for pixel, the best match must be this many nats better than even, and than the other best.
# Lower finds worse scans of a mislabelled crop, and more look-alikes on pages that lack the shape.
CLEARER = 3.0
# The log odds that it needs for a class that was boxed on pages, which are seldom mislabelled.
SURE = 6.0
# A region grows by this many of the longest class's lengths, to hold its rivals from other groups.
RIVALS = 2.0


class Request(NamedTuple):
    least_odds: float
    ranges: Callable[[Ranges], Ranges] = lambda own: own  # those to search, from a class's own
    config: DetectConfig = DEFAULT
    backend: Backend = CPU
    region: Box | None = None  # matches outside it may be missing or wrong
    # Otherwise nothing outside the region is searched, and every stated resolution is believed.
    chained: bool = True


class _Group(NamedTuple):
    ranges: Ranges
    zoom: float
    is_sure: bool  # as its classes' `dpi_is_sure`, where there is a zoom


class Finder:
    """`completed` adds the posed templates that a detector's ranges need. Threads may share it."""

    def __init__(self, detector: Detector, completed: Callable[[Detector], Detector]) -> None:
        self._detector, self._completed = detector, completed
        self._alike: dict[tuple[Ranges, float | None, bool], list[int]] = {}
        for number, each in enumerate(detector.classes):
            key = each.ranges or detector.ranges, each.dpi, each.dpi_is_sure
            self._alike.setdefault(key, []).append(number)
        self._median = np.array([each.median for each in detector.classes])
        self._tempered = np.array([each.is_tempered for each in detector.classes])
        self._pipelines: dict[tuple[Ranges, DetectConfig, tuple[int, ...]], Pipeline] = {}
        self._lock = threading.Lock()

    def detect(self, picture: Picture, request: Request) -> tuple[Candidates, np.ndarray]:
        """Those that reach `least_odds`, best first, and each one's size over its class's usual."""
        groups: dict[_Group, list[int]] = {}
        for (ranges, dpi, sure), numbers in self._alike.items():
            zoom = zoom_between(picture.dpi, dpi)
            group = _Group(request.ranges(ranges), zoom, sure and zoom != 1)
            groups.setdefault(group, []).extend(numbers)
        if request.region and request.chained and len(groups) > 1:
            reach = RIVALS * max(self._longest(*each) for each in groups.items())
            left, top, right, bottom = request.region
            request = request._replace(
                region=(left - reach, top - reach, right + reach, bottom + reach)
            )
        pieces, zooms = [], np.ones(len(self._median))
        for group, numbers in groups.items():
            numbers.sort()
            pipeline = self.pipeline(group.ranges, request.config, tuple(numbers))
            rigid = any(self._detector.classes[n].rigid for n in numbers)
            own, zooms[numbers] = _searched(pipeline, picture, group, rigid, request)
            pieces.append(replace(own, label=np.array(numbers, np.int32)[own.label]))
        found = Candidates.concatenate(pieces)
        found = found[np.argsort(-found.odds, kind="stable")]
        odds = across_classes(found, request.config.suppression)
        odds = np.where(self._tempered[found.label], tempered(odds), odds)
        order = np.argsort(-odds, kind="stable")[: np.count_nonzero(odds >= request.least_odds)]
        found = replace(found, odds=odds)[order]
        return found, found.size * zooms[found.label] / self._median[found.label]

    def pipeline(
        self,
        ranges: Ranges | None = None,
        config: DetectConfig = DEFAULT,
        numbers: tuple[int, ...] = (),
    ) -> Pipeline:
        """By default for the detector's ranges, and for all its classes."""
        ranges = ranges or self._detector.ranges
        key = ranges, config, numbers if len(numbers) < len(self._median) else ()
        with self._lock:
            if key not in self._pipelines:
                some = with_classes(self._detector, numbers) if key[2] else self._detector
                later = LaterTemplates(
                    partial(_all_templates, self._completed, replace(some, ranges=ranges))
                )
                pipeline = Pipeline(replace(some, template_set=later, ranges=ranges), config)
                if len(self._pipelines) == REMEMBERED * len(self._alike):
                    del self._pipelines[next(iter(self._pipelines))]
                self._pipelines[key] = pipeline
            return self._pipelines[key]

    def _longest(self, group: _Group, numbers: list[int]) -> float:
        """In the page's pixels."""
        classes = (self._detector.classes[n] for n in numbers)
        longest = max(each.length * each.largest / each.median for each in classes)
        return longest * group.ranges.scales[1] / min(group.zoom, 1)


def _all_templates(completed: Callable[[Detector], Detector], detector: Detector) -> TemplateSet:
    return completed(detector).template_set.made


def _searched(
    pipeline: Pipeline, picture: Picture, group: _Group, rigid: bool, request: Request
) -> tuple[Candidates, float]:
    """A group's matches in the page's pixels, and the zoom at which they were found."""
    doubted = group.zoom != 1 and request.chained
    # A threshold only cuts the list, so it may not hide the matches that decide.
    least_odds = min(request.least_odds, 0) if doubted else request.least_odds

    def at(zoom: float, region: Box | None) -> Candidates:
        if region:
            left, top, right, bottom = (zoom * each for each in region)
            region = left, top, right, bottom
        found = pipeline.search(
            zoomed(picture, zoom), least_odds, request.backend, region, request.chained
        )
        return in_page(found, zoom, picture.grey.shape)

    region = request.region
    stated = at(group.zoom, region)
    if not doubted or _best(stated, region) >= CLEAR:
        return stated, group.zoom
    # The whole page decides, so that a region only cuts the list.
    stated = at(group.zoom, None) if region else stated
    if _best(stated) < CLEAR and _is_clearer(plain := at(1, None), stated, group.is_sure, rigid):
        return plain, 1
    return stated, group.zoom


def _is_clearer(plain: Candidates, stated: Candidates, is_sure: bool, rigid: bool) -> bool:
    """Its best match is much better, and its matches are better in sum."""
    ours, theirs = (float(each.odds.clip(0).sum()) for each in (plain, stated))
    if not rigid:  # no one match of a deformable class is clear, so their sum must be
        return ours > 2 * theirs + CLEARER and _best(plain) > _best(stated)
    return ours > theirs and _best(plain) > max(_best(stated) + CLEARER, SURE * is_sure)


def _best(found: Candidates, region: Box | None = None) -> float:
    """The best log odds there, or 0."""
    x, y = found.pose.centre.real, found.pose.centre.imag
    left, top, right, bottom = region or (-np.inf, -np.inf, np.inf, np.inf)
    return found.odds[(left <= x) & (x < right) & (top <= y) & (y < bottom)].max(initial=0)


def in_page(found: Candidates, zoom: float, shape: tuple[int, ...]) -> Candidates:
    """From the pixels of a zoomed page to its own, with their parses."""
    if zoom == 1:
        return found
    forests = {each: each.posed(Pose.of(0, 1 / zoom), shape) for each in set(found.forest)}
    moved = found.moved(found.pose.centre / zoom, found.sides / zoom)
    return replace(moved, forest=np.fromiter(map(forests.get, found.forest), object, len(found)))
