"""A learned model at work. What only some calls need is imported and built when first asked for."""

import math
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from partwise._cuda.devices import gpu_for
from partwise._errors import PartwiseError
from partwise._features.fields import learned_field
from partwise._features.leaves import prepare
from partwise._features.pyramid import Pyramid
from partwise._generation.placing import Scene
from partwise._generation.trees import TreeSampler
from partwise._geometry.boxes import areas
from partwise._kinds.protocol import Query
from partwise._model.detector import Detector
from partwise._model.examples import Grey
from partwise._model.hierarchy import UNITS_PER_NAT
from partwise._model.poses import Ranges
from partwise._model.resolution import cell_size
from partwise._pipeline.detect import detect
from partwise._pipeline.suppression import one_for_each_object
from partwise._results import Classification, Detections, detections
from partwise._search.candidates import Found, joined
from partwise._search.dense import LEAST_VISIBLE
from partwise._search.indexed import PosedSearch
from partwise._search.maps import blank_evidence, evidence_map
from partwise._search.parts import SearchSpec, find_parts, names_up_to
from partwise._search.plan import Plan, make_plan
from partwise._search.planner import all_searches
from partwise._search.posed_templates import has_variants
from partwise._search.tiles import Search

if TYPE_CHECKING:
    from partwise._recognition.recogniser import Recogniser

# Nats a leaf, beyond what a blank page gives: a part with the first is listed, and one with the
# second has even odds. A patch that matches perfectly has 4.5.
PART_FLOOR, PART_EVEN = 0.5, 1.5
# The searches are kept for this many ranges.
REMEMBERED = 4


class Learned:
    def __init__(self, data: Detector) -> None:
        self.data, self.sizes = data, data.hierarchy.sizes
        below = (tuple(f"{h}:{n}" for n in range(size)) for h, size in enumerate(self.sizes[:-1]))
        # Classes that were merged have one name.
        labels = {label: n for n, label in enumerate(dict.fromkeys(c.label for c in data.classes))}
        self.names = (*below, tuple(labels))
        self._name = np.array([labels[each.label] for each in data.classes], np.int32)
        self._filters, self._lock = prepare(data.leaves), threading.Lock()
        self._prepared: dict[Ranges, tuple[Detector, list[Search]]] = {}

    def detect(self, image: Grey, query: Query) -> Detections:
        return self.detect_all([image], query)[0]

    def detect_all(self, images: Sequence[Grey], query: Query) -> list[Detections]:
        threshold = query.threshold
        ranges = self.data.ranges.changed(query.scales, query.rotate, query.mirror)
        if query.level is not None:
            return [self._parts(image, ranges, query.level, query) for image in images]
        detector, searches = self._searches_within(ranges)
        if query.exact:
            searches = [
                replace(s, exact=True) if isinstance(s, PosedSearch) else s for s in searches
            ]
        # A little lower, so that rounding cannot lose a confidence that equals the threshold.
        least = math.log(min(threshold / (1 - threshold + 1e-15), 1e12)) if threshold else -math.inf
        if gpu := gpu_for(query.device):
            found = gpu.detect(detector, searches, images, least - 0.01)
        else:
            found = [detect(detector, self._filters, searches, i, least - 0.01) for i in images]
        return [self._detections(*each, threshold) for each in zip(found, images, strict=True)]

    def _detections(self, found: Found, image: Grey, threshold: float) -> Detections:
        medians = np.array([self.data.classes[label].median for label in found.label.tolist()])
        scale = np.sqrt(areas(found.xyxy)) / medians
        found = found._replace(label=self._name[found.label])
        if len(self.names[-1]) < len(self._name):
            kept = one_for_each_object(found.xyxy, found.label, found.odds, found.angle)[0]
            found, scale = found.only(kept), scale[kept]
        return detections(found, self.names[-1], scale, image.shape, threshold)

    def classify(self, images: Sequence[Grey], device: str) -> list[Classification]:
        if gpu := gpu_for(device):
            return gpu.classify(self.data, self._recogniser, images)
        return self._recogniser.classify(images)

    def evidence(self, image: Grey, height: int, number: int) -> NDArray[np.float32]:
        hierarchy = self.data.hierarchy.up_to(height)
        pyramid, best = (
            self._pyramid(image, self._searches),
            np.full(image.shape, -np.inf, np.float32),
        )
        for search in (each for each in self._searches if not each.flipped):
            parts = np.array([number])
            if height == len(self.sizes) - 1:
                parts = search.plan.parts[-1]
                parts = parts[self._name[self.data.templates.label[parts]] == number]
            if len(parts):
                field = learned_field(self._filters, pyramid, search.pyramid_level)
                centres = np.rint(hierarchy.centres[parts]).astype(np.intp)
                best = np.maximum(best, evidence_map(make_plan(hierarchy, parts), field, centres))
        return best

    def sample(
        self, labels: Sequence[int], shape: tuple[int, int] | None, rng: np.random.Generator
    ) -> Scene:
        from partwise._generation.learned import sample_learned

        if len(self.names[-1]) < len(self._name):
            labels = [int(rng.choice(np.flatnonzero(self._name == each))) for each in labels]
        return sample_learned(self.data, self._sampler, labels, shape, rng)

    def passes(self, shape: tuple[int, int]) -> list[tuple[Plan, float]]:
        return [
            (each.plan, math.prod(shape) / cell_size(each.pyramid_level) ** 2)
            for each in self._searches
        ]

    @property
    def _searches(self) -> list[Search]:
        return self._searches_within(self.data.ranges)[1]

    def _searches_within(self, ranges: Ranges) -> tuple[Detector, list[Search]]:
        """The detector with these ranges, and with any variants that they add."""
        with self._lock:
            if ranges not in self._prepared:
                detector = replace(self.data, ranges=ranges)
                if not has_variants(detector):
                    from partwise._training.templates.posed import with_posed_templates

                    detector = with_posed_templates(detector)
                if len(self._prepared) == REMEMBERED:
                    del self._prepared[next(iter(self._prepared))]
                self._prepared[ranges] = detector, all_searches(detector, self._filters)
            return self._prepared[ranges]

    @cached_property
    def _recogniser(self) -> "Recogniser":
        from partwise._recognition.recogniser import Recogniser

        return Recogniser(self.data, self._filters)

    @cached_property
    def _sampler(self) -> TreeSampler:
        return TreeSampler(self.data.hierarchy, hiding=False)

    def _parts(self, image: Grey, ranges: Ranges, height: int, query: Query) -> Detections:
        """A level's parts, at each resolution at which classes are sought."""
        if query.mirror or query.rotate:
            raise PartwiseError("the parts of a level are not sought mirrored or turned")
        searches = list(
            {each.pyramid_level: each for each in self._searches_within(ranges)[1]}.values()
        )
        hierarchy = self.data.hierarchy.up_to(height)
        plan = make_plan(hierarchy, range(self.sizes[height]))
        nothing = learned_field(self._filters, Pyramid(np.zeros((1, 1), np.uint8), 0), 0)
        blank = blank_evidence(plan, nothing).clip(0)
        leaves = UNITS_PER_NAT * hierarchy.leaf_counts[-1]
        threshold, even = (
            (blank + each * leaves).astype(np.float32) for each in (PART_FLOOR, PART_EVEN)
        )
        spec = SearchSpec(
            plan,
            names_up_to(self.names, height),
            threshold,
            even,
            LEAST_VISIBLE,
            np.zeros(2, np.intp),
            False,
        )
        if gpu := gpu_for(query.device):
            by_pyramid_level = gpu.learned_parts(
                self.data.leaves, spec, image, [s.pyramid_level for s in searches]
            )
        else:
            pyramid = self._pyramid(image, searches)
            by_pyramid_level = [
                find_parts(spec, learned_field(self._filters, pyramid, s.pyramid_level))
                for s in searches
            ]
        usual = max(self._searches, key=lambda each: len(each.plan.parts[-1])).pyramid_level
        pyramid_levels = np.repeat(
            [each.pyramid_level for each in searches], [len(each.odds) for each in by_pyramid_level]
        )
        found = joined(by_pyramid_level)
        order = np.argsort(-found.odds, kind="stable")
        scale = cell_size(pyramid_levels[order] - usual)
        return detections(
            found.only(order), self.names[height], scale, image.shape, query.threshold
        )

    @staticmethod
    def _pyramid(image: Grey, searches: list[Search]) -> Pyramid:
        return Pyramid(image, max((each.pyramid_level for each in searches), default=0))
