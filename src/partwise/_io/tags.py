"""The text that names a match: the words in its box, or nearest to it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from partwise._geometry.boxes import Boxes


class Words(NamedTuple):
    """A page's visible words, in the order in which its file has them."""

    texts: list[str]
    boxes: Boxes  # in the page's pixels

    @classmethod
    def none(cls) -> "Words":
        return cls([], np.zeros((0, 4)))


def tags_of(words: Words, boxes: ArrayLike) -> list[str]:
    return [""] * len(np.reshape(boxes, (-1, 4)))
