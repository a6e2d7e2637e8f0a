"""What every scorer is: a stage that takes candidates, and gives them back with one more score."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid
from partwise._search.candidates import Candidates
from partwise._search.dense import LeafMaps


class FeaturePyramid(NamedTuple):
    """What the scorers look at."""

    pixels: Pyramid  # of the upright image
    cell: float | None = None  # the pixels in a cell of the search that proposed the candidates
    maps: LeafMaps | None = None  # that search's, if they are in the candidates' own frame


class Scorer(Protocol):
    def __call__(self, image: FeaturePyramid, candidates: Candidates) -> Candidates:
        """It may also move candidates, drop them, and change their order."""


def groups_of(keys: NDArray[np.integer]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each distinct key, and the rows that have it."""
    if len(keys) and (keys == keys[0]).all():  # as in most small jobs
        return iter([(keys[0].item(), np.arange(len(keys)))])
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)
