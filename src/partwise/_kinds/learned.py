"""A learned model at work. What only some calls need is imported and built when first asked for."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._features.pyramid import Pyramid
from partwise._generation.placing import Scene
from partwise._generation.trees import TreeSampler
from partwise._kinds.protocol import Query
from partwise._model.detector import Detector
from partwise._model.dpi import zoom_between
from partwise._model.examples import Grey, Picture
from partwise._model.hierarchy import UNITS_PER_NAT, Names
from partwise._model.poses import Ranges
from partwise._model.resolution import cell_size
from partwise._pipeline.detect import pyramid_for
from partwise._pipeline.groups import Finder, Request, in_page
from partwise._pipeline.pictures import zoomed
from partwise._pipeline.suppression import best_of_each_object
from partwise._results import Classification, Detections, detections
from partwise._search.backend import CPU, Backend
from partwise._search.candidates import Candidates
from partwise._search.config import UNSCREENED
from partwise._search.dense import LEAST_VISIBLE
from partwise._search.fields import learned_field
from partwise._search.indexed import IndexedSearch
from partwise._search.maps import blank_evidence, evidence_map
from partwise._search.parts import SearchSpec, find_parts, names_up_to
from partwise._search.plan import Plan, make_plan
from partwise._search.planner import upright_searches
from partwise._search.posed_templates import has_posed_templates
from partwise._search.tiles import Search

if TYPE_CHECKING:
    from partwise._recognition.recogniser import Recogniser

# A part is listed from this many nats a leaf beyond what a blank page gives. A perfect one has 4.5.
PART_LISTED = 0.5
# With this many it has even odds.
PART_EVEN = 1.5


class Learned:
    def __init__(self, data: Detector) -> None:
        self.data, self.sees_color = data, data.sees_color
        # Classes that were merged have one name.
        labels = {label: n for n, label in enumerate(dict.fromkeys(c.label for c in data.classes))}
        self.labels = tuple(labels)
        self._name = np.array([labels[each.label] for each in data.classes], np.int32)
        self._finder = Finder(data, _completed)

    @property
    def sizes(self) -> list[int]:
        return self.data.hierarchy.sizes

    @cached_property
    def names(self) -> Names:
        below = (tuple(f"{h}:{n}" for n in range(size)) for h, size in enumerate(self.sizes[:-1]))
        return (*below, self.labels)

    def detect(self, picture: Picture, query: Query) -> Detections:
        def searched(own: Ranges) -> Ranges:
            return own.changed(query.scales, query.rotate, query.mirror, query.quarter_turns)

        if query.level is not None:
            return self._parts(picture, searched(self.data.ranges), query.level, query)
        threshold = query.threshold
        least = math.log(min(threshold / (1 - threshold + 1e-15), 1e12)) if threshold else -math.inf
        # A little lower, so that rounding cannot lose a confidence that equals the threshold.
        request = Request(least - 0.01, searched, query.config, query.backend, query.region)
        found, scale = self._finder.detect(picture, request)
        found = replace(found, label=self._name[found.label])
        if len(self.labels) < len(self._name):
            kept = best_of_each_object(found, query.config.suppression)[0]
            found, scale = found[kept], scale[kept]
        return detections(found, self.labels, scale, picture.grey.shape, threshold)

    def classify(self, images: Sequence[Grey], backend: Backend) -> list[Classification]:
        return self._recogniser.classify(images, backend)

    def evidence(self, image: Grey, height: int, number: int) -> NDArray[np.float32]:
        hierarchy, searches = self.data.hierarchy.up_to(height), self._upright(self.data.ranges)
        pyramid, best = pyramid_for(image, searches), np.full(image.shape, -np.inf, np.float32)
        for search in searches:
            parts = np.array([number])
            if height == len(self.sizes) - 1:
                parts = search.plan.parts[-1]
                parts = parts[self._name[self.data.templates.label[parts]] == number]
            if len(parts):
                field = learned_field(CPU, self.data.leaves, pyramid, search.pyramid_level)
                centres = np.rint(hierarchy.centres[parts]).astype(np.intp)
                best = np.maximum(best, evidence_map(make_plan(hierarchy, parts), field, centres))
        return best

    def sample(
        self, labels: Sequence[int], shape: tuple[int, int] | None, rng: np.random.Generator
    ) -> Scene:
        from partwise._generation.learned import sample_learned

        if len(self.labels) < len(self._name):
            labels = [int(rng.choice(np.flatnonzero(self._name == each))) for each in labels]
        return sample_learned(self.data, self._sampler, labels, shape, rng)

    def passes(self, shape: tuple[int, int]) -> list[tuple[Plan, float]]:
        searches, area = self._finder.pipeline(config=UNSCREENED).searches, math.prod(shape)
        return [(each.plan, area / cell_size(each.pyramid_level) ** 2) for each in searches]

    def _upright(self, ranges: Ranges) -> list[Search]:
        """The searches of the image as it stands."""
        pipeline = self._finder.pipeline(ranges, UNSCREENED)
        dense = [each for each in upright_searches(pipeline.detector) if not each.mirrored]
        return dense + [each for each in pipeline.searches if isinstance(each, IndexedSearch)]

    @cached_property
    def _recogniser(self) -> "Recogniser":
        from partwise._recognition.recogniser import Recogniser

        return Recogniser(self.data)

    @cached_property
    def _sampler(self) -> TreeSampler:
        return TreeSampler(self.data.hierarchy, hiding=False)

    def _parts(self, picture: Picture, ranges: Ranges, height: int, query: Query) -> Detections:
        """A level's parts, at each pyramid level at which classes are sought."""
        if query.mirror or query.rotate or query.quarter_turns:
            raise PartwiseError("the parts of a level are not sought mirrored or turned")
        searches, spec = self._upright(ranges), self._spec(height)
        levels = list(dict.fromkeys(each.pyramid_level for each in searches))
        zoom, shape = zoom_between(picture.dpi, self.data.dpi), picture.grey.shape
        backend, pyramid = query.backend, pyramid_for(zoomed(picture, zoom).grey, searches)
        fields = (learned_field(backend, self.data.leaves, pyramid, each) for each in levels)
        by_level = [find_parts(backend, spec, field) for field in fields]
        usual = max(self._upright(self.data.ranges), key=lambda each: len(each.plan.parts[-1]))
        scale = cell_size(np.repeat(levels, list(map(len, by_level))) - usual.pyramid_level)
        found = in_page(Candidates.concatenate([Candidates.empty(), *by_level]), zoom, shape)
        order, names = np.argsort(-found.odds, kind="stable"), self.names[height]
        return detections(found[order], names, scale[order], shape, query.threshold)

    def _spec(self, height: int) -> SearchSpec:
        hierarchy = self.data.hierarchy.up_to(height)
        plan = make_plan(hierarchy, range(self.sizes[height]))
        paper = learned_field(CPU, self.data.leaves, Pyramid(np.zeros((1, 1), np.uint8), 0), 0)
        blank, units = (
            blank_evidence(plan, paper).clip(0),
            UNITS_PER_NAT * hierarchy.leaf_counts[-1],
        )
        listed, even = (
            (blank + nats * units).astype(np.float32) for nats in (PART_LISTED, PART_EVEN)
        )
        names = names_up_to(self.names, height)
        return SearchSpec(plan, names, listed, even, LEAST_VISIBLE, np.zeros(2, np.intp), False)


def _completed(detector: Detector) -> Detector:
    """Most searches have their posed templates, and need not wait for training to be imported."""
    if has_posed_templates(detector):
        return detector
    from partwise._training.templates.posed import with_posed_templates

    return with_posed_templates(detector)
