"""A hand-built model at work. Its decisions are those of the likelihood ratio alone."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._generation.built import sample_built
from partwise._generation.placing import Scene
from partwise._generation.trees import TreeSampler
from partwise._kinds.protocol import Query
from partwise._model.built import HandBuilt
from partwise._model.examples import Grey, Picture
from partwise._model.hierarchy import CARRIER, UNITS_PER_NAT
from partwise._model.pixel_templates import PixelTemplates
from partwise._results import Classification, Detections, detections
from partwise._search.backend import Backend
from partwise._search.fields import Field, built_field
from partwise._search.maps import evidence_map
from partwise._search.parses import Parse
from partwise._search.parts import SearchSpec, find_parts, names_up_to, select_model
from partwise._search.plan import Plan, make_plan
from partwise._search.ratio import configuration_ratio, log_uniform


class Built:
    sees_color = False

    def __init__(self, data: HandBuilt) -> None:
        self.data, self.names, self.labels = data, data.names, data.names[-1]
        self.sizes = [sum(name != CARRIER for name in level) for level in data.names]
        self._plans: dict[int, Plan] = {}

    def detect(self, picture: Picture, query: Query) -> Detections:
        image = picture.grey
        unused = {"scales": query.scales, "rotate": query.rotate, "mirror": query.mirror}
        unused["quarter turns"] = query.quarter_turns
        if given := [name for name, value in unused.items() if value]:
            raise PartwiseError(f"a hand-built model cannot be searched with {given[0]}")
        height = len(self.names) - 1 if query.level is None else query.level
        field = built_field(self.data.leaves, image)
        found = find_parts(query.backend, self._spec(height, field), field)
        scale = np.ones(len(found.odds))
        return detections(found, self.names[height], scale, image.shape, query.threshold)

    def classify(self, images: Sequence[Grey], backend: Backend) -> list[Classification]:
        results = []
        for image in images:
            field = built_field(self.data.leaves, image)
            nats, forest = select_model(backend, self._spec(len(self.names) - 1, field), field)
            label = forest.names[-1][forest.levels[-1].plane[0]]
            confidence = float(1 / np.exp(nats - nats.max()).sum()) * bool(np.ptp(image))
            results.append(Classification(label, confidence, partial(copy, forest)))
        return results

    def evidence(self, image: Grey, height: int, number: int) -> NDArray[np.float32]:
        plan = make_plan(self.data.hierarchy.up_to(height), [number])
        return evidence_map(plan, built_field(self.data.leaves, image), np.zeros((1, 2), np.intp))

    def ratio(self, image: Grey, parse: Parse) -> float:
        field = built_field(self.data.leaves, image)
        return configuration_ratio(self.data.hierarchy, self.names, field, parse)

    def sample(
        self, labels: Sequence[int], shape: tuple[int, int] | None, rng: np.random.Generator
    ) -> Scene:
        return sample_built(self.data, self._sampler, labels, shape, rng)

    def passes(self, shape: tuple[int, int]) -> list[tuple[Plan, float]]:
        leaves = self.data.leaves
        down, across = leaves.cell if isinstance(leaves, PixelTemplates) else (1, 1)
        return [(self._plan(len(self.names) - 1), (shape[0] // down) * (shape[1] // across))]

    @cached_property
    def _sampler(self) -> TreeSampler:
        return TreeSampler(self.data.hierarchy, hiding=True)

    def _spec(self, height: int, field: Field) -> SearchSpec:
        plan, threshold = self._plan(height), np.zeros(len(self.names[height]), np.float32)
        even = threshold - np.float32(UNITS_PER_NAT * log_uniform(field, plan.steps[-1]))
        # An anchored part need not lie amid its children, and so may be outside when they are not.
        names = names_up_to(self.names, height)
        return SearchSpec(plan, names, threshold, even, self.data.least_visible, plan.margin, True)

    def _plan(self, height: int) -> Plan:
        if height not in self._plans:
            named = np.flatnonzero([name != CARRIER for name in self.names[height]])
            self._plans[height] = make_plan(self.data.hierarchy.up_to(height), named)
        return self._plans[height]
