"""A discovered model at work: its classes as any learned model's, and its deeper dictionaries."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from partwise._errors import PartwiseError
from partwise._features.pyramid import Pyramid
from partwise._generation.placing import Scene
from partwise._kinds.learned import Learned
from partwise._kinds.protocol import Query
from partwise._model.discovery import BLOCK_LEVELS, Discovery
from partwise._model.dpi import zoom_between
from partwise._model.examples import Grey, Picture
from partwise._pipeline.groups import in_page
from partwise._pipeline.pictures import zoomed
from partwise._results import Classification, Detections, detections
from partwise._search.backend import CPU, Backend
from partwise._search.candidates import Candidates
from partwise._search.dense import LEAST_VISIBLE
from partwise._search.fields import Field, learned_field, widened
from partwise._search.maps import evidence_map
from partwise._search.parts import SearchSpec, find_parts, names_up_to
from partwise._search.plan import Plan, make_plan

# A part is listed from this share of the evidence at which discovery saw it, and has even odds.
LISTED = 0.7


class Discovered:
    """Either argument is None if discovery did not get that far."""

    def __init__(self, discovery: Discovery | None, classes: Learned | None) -> None:
        self._discovery, self._learned = discovery, classes
        self.sees_color = bool(classes and classes.sees_color)
        below = discovery.hierarchy.sizes if discovery else []
        if classes:
            below[: BLOCK_LEVELS + 1] = classes.sizes[:-1]
        self.sizes = [*below, classes.sizes[-1] if classes else 0]
        parts = (tuple(f"{h}:{n}" for n in range(size)) for h, size in enumerate(below))
        self.labels = classes.labels if classes else ()
        self.names = (*parts, self.labels)

    def detect(self, picture: Picture, query: Query) -> Detections:
        if self._learned and (query.level is None or query.level <= BLOCK_LEVELS):
            return self._learned.detect(picture, query)
        image, found = picture.grey, Candidates.empty()
        if self._discovery and query.level is not None:
            if query.scales or query.mirror or query.rotate or query.quarter_turns:
                raise PartwiseError(
                    f"the discovered parts of level {query.level} are sought only as they were "
                    "seen: not at other scales, mirrored or turned"
                )
            spec = self._spec(self._discovery, query.level)
            zoom = zoom_between(picture.dpi, self._learned.data.dpi if self._learned else None)
            field = self._field(query.backend, zoomed(picture, zoom).grey)
            found = in_page(find_parts(query.backend, spec, field), zoom, image.shape)
        names = self.names[-1 if query.level is None else query.level]
        return detections(found, names, np.ones(len(found)), image.shape, query.threshold)

    def classify(self, images: Sequence[Grey], backend: Backend) -> list[Classification]:
        return self._classes.classify(images, backend)

    def evidence(self, image: Grey, height: int, number: int) -> NDArray[np.float32]:
        if self._learned and not BLOCK_LEVELS < height < len(self.names) - 1:
            return self._learned.evidence(image, min(height, BLOCK_LEVELS + 1), number)
        assert self._discovery
        hierarchy = self._discovery.hierarchy.up_to(height)
        centres = np.rint(hierarchy.centres[[number]]).astype(np.intp)
        return evidence_map(make_plan(hierarchy, [number]), self._field(CPU, image), centres)

    def sample(
        self, labels: Sequence[int], shape: tuple[int, int] | None, rng: np.random.Generator
    ) -> Scene:
        return self._classes.sample(labels, shape, rng)

    def passes(self, shape: tuple[int, int]) -> list[tuple[Plan, float]]:
        return self._learned.passes(shape) if self._learned else []

    @property
    def _classes(self) -> Learned:
        if not self._learned:
            raise PartwiseError("the model has no classes: discovery found no shape that repeats")
        return self._learned

    def _field(self, backend: Backend, image: Grey) -> Field:
        assert self._discovery
        leaves, level = self._discovery.leaves, self._discovery.pyramid_level
        return widened(learned_field(backend, leaves, Pyramid(image, level), level))

    def _spec(self, discovery: Discovery, height: int) -> SearchSpec:
        even = discovery.tallies[height].threshold
        plan = make_plan(discovery.hierarchy.up_to(height), range(len(even)))
        names, threshold = names_up_to(self.names, height), np.float32(LISTED) * even
        return SearchSpec(plan, names, threshold, even, LEAST_VISIBLE, np.zeros(2, np.intp), False)
