"""All that the kinds of model ask of a GPU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray

from partwise._cuda.detect import detect
from partwise._cuda.fields import built_field, learned_field
from partwise._cuda.leaves import prepare
from partwise._cuda.parts import Passes
from partwise._cuda.pyramid import Pyramid
from partwise._cuda.resident import resident
from partwise._cuda.tensors import upload
from partwise._errors import PartwiseError
from partwise._features.pyramid import Grey
from partwise._model.built import HandBuilt
from partwise._model.detector import Detector
from partwise._model.edges import Edges
from partwise._model.leaves import Leaves
from partwise._results import Classification
from partwise._search import parts
from partwise._search.candidates import Found
from partwise._search.parses import Forest
from partwise._search.parts import SearchSpec
from partwise._search.tiles import Search

if TYPE_CHECKING:
    from partwise._cuda.recogniser import Examples
    from partwise._recognition.recogniser import Recogniser

_examples: "WeakKeyDictionary[Recogniser, dict[torch.device, Examples]]" = WeakKeyDictionary()


@contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise PartwiseError(
            f"{torch.cuda.get_device_name()} has too little free memory for this model and image"
        ) from None


class Gpu:
    def __init__(self, device: torch.device) -> None:
        self.device = device

    @_within_memory()
    def detect(
        self, detector: Detector, searches: list[Search], images: Sequence[Grey], least_odds: float
    ) -> list[Found]:
        return detect(detector, self.device, searches, images, least_odds)

    @_within_memory()
    def classify(
        self, detector: Detector, recogniser: "Recogniser", images: Sequence[Grey]
    ) -> list[Classification]:
        from partwise._cuda.recogniser import Examples

        by_device = _examples.setdefault(recogniser, {})
        if self.device not in by_device:
            filters = resident(detector, self.device).filters
            by_device[self.device] = Examples(recogniser, filters, self.device)
        return recogniser.classify(images, by_device[self.device].likenesses)

    @_within_memory()
    def learned_parts(
        self,
        leaves: Leaves | Edges,
        spec: SearchSpec,
        image: Grey,
        pyramid_levels: Sequence[int],
        wide: bool = False,
    ) -> list[Found]:
        """`find_parts` at each pyramid level; if `wide`, with sums of 32 bits."""
        filters = prepare(leaves, self.device)
        pyramid = Pyramid(
            upload(image[None], np.uint8, self.device), max(pyramid_levels, default=0)
        )
        fields = (
            learned_field(filters, pyramid, pyramid_level, wide) for pyramid_level in pyramid_levels
        )
        return [parts.find_parts(spec, field, Passes()) for field in fields]

    @_within_memory()
    def built_parts(self, model: HandBuilt, spec: SearchSpec, image: Grey) -> Found:
        return parts.find_parts(spec, built_field(model.leaves, image, self.device), Passes())

    @_within_memory()
    def select_model(
        self, model: HandBuilt, spec: SearchSpec, image: Grey
    ) -> tuple[NDArray[np.float64], Forest]:
        return parts.select_model(spec, built_field(model.leaves, image, self.device), Passes())
