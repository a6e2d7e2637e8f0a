"""Shared dictionaries: the few parts that serve many places in many objects.

A *demand* is a place where an object needs a part. It has a slot for each child, and a *profile*
that says how well each part of the level below would fill each slot. A part's fit to a demand is
the sum over its children, so the best part for a group of demands has, in each slot, the best
child for their summed profiles. Those fits are in turn the profiles of the level above.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ROUNDS = 3
ABSENT = -1


class Dictionary(NamedTuple):
    children: NDArray[np.intp]  # (parts, slots), or ABSENT
    fits: NDArray[np.float32]  # (demands, parts); -inf where a part has other slots


def share(profiles: NDArray[np.float32], filled: NDArray[np.bool_], loss: float) -> Dictionary:
    """Add parts until no demand loses more than `loss` against a part of its own.

    `profiles` is (demands, slots, children) and `filled` is (demands, slots).
    """
    profiles = np.where(filled[:, :, None], profiles, np.float32(0))
    by_child = np.ascontiguousarray(profiles.transpose(1, 2, 0))
    pattern = filled @ (1 << np.arange(filled.shape[1]))
    slots, ideal = np.arange(filled.shape[1]), profiles.max(axis=2).sum(axis=1)

    def fit(children: NDArray[np.intp], like: int) -> NDArray[np.float32]:
        total = by_child[slots, children].sum(axis=0)
        return np.where(pattern == pattern[like], total, np.float32(-np.inf))

    shortfall = np.full(len(profiles), np.inf, np.float32)
    owner = np.zeros(len(profiles), np.intp)
    while shortfall.max() > loss:
        worst = int(shortfall.argmax())
        lost = ideal - fit(profiles[worst].argmax(axis=1), worst)
        lost[worst] = 0
        owner[lost < shortfall] = worst
        shortfall = np.minimum(shortfall, lost)
    for _ in range(ROUNDS):
        groups = [np.flatnonzero(owner == each) for each in np.unique(owner)]
        parts = np.array([profiles[group].sum(axis=0).argmax(axis=1) for group in groups])
        likes = [int(group[0]) for group in groups]
        fits = np.column_stack([fit(part, like) for part, like in zip(parts, likes, strict=True)])
        owner = fits.argmax(axis=1)
    used = np.unique(owner)
    return Dictionary(np.where(filled[likes], parts, ABSENT)[used], fits[:, used])
