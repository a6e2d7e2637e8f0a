"""Shared dictionaries: the few parts that serve many places in many templates.

A *demand* is a place where a template needs a part. It has a slot for each child, and a *profile*
that says how well each part of the level below would fill each slot. A part's fit to a demand is
the sum over its children, so the best part for a group of demands has, in each slot, the best
child for their summed profiles. Those fits are in turn the profiles of the level above.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._simd import kernel
from partwise._simd.arrays import empty, zeros

ITERATIONS = 3  # of refitting parts and reassigning demands, as in k-means; more take longer
ABSENT = -1  # the child in an empty slot


class Dictionary(NamedTuple):
    children: NDArray[np.intp]  # (parts, slots), or ABSENT
    fits: NDArray[np.float32]  # (demands, parts); -inf where a part has other slots


def share(
    profiles: NDArray[np.float32],
    filled: NDArray[np.bool_],
    loss: float,
    given: NDArray[np.intp] | None = None,
) -> Dictionary:
    """Add parts to those `given` until no demand loses more than `loss` against one of its own.

    `profiles` is (demands, slots, children), `filled` is (demands, slots), and `given` is as the
    result's children, which start with it.
    """
    profiles = np.where(filled[:, :, None], profiles, np.float32(0))
    given = np.empty((0, filled.shape[1]), np.intp) if given is None else given
    old = Dictionary(given, fits_of(profiles, filled, given))
    owner = _seeded(profiles, filled, loss, old.fits.max(axis=1, initial=-np.inf))
    if owner.max() < 0:
        return old
    for _ in range(ITERATIONS):
        groups = [np.flatnonzero(owner == each) for each in np.unique(owner[owner >= 0])]
        parts = np.array([profiles[group].sum(axis=0).argmax(axis=1) for group in groups], np.intp)
        parts = parts.reshape(-1, filled.shape[1])
        parts[~filled[[group[0] for group in groups]]] = ABSENT
        children = np.vstack([given, parts])
        fits = np.hstack([old.fits, fits_of(profiles, filled, parts)])
        owner = fits.argmax(axis=1) - len(given)
    used = np.union1d(np.arange(len(given)), owner + len(given))
    return Dictionary(children[used], fits[:, used])


def _seeded(
    profiles: NDArray[np.float32],
    filled: NDArray[np.bool_],
    loss: float,
    served: NDArray[np.float32],
) -> NDArray[np.intp]:
    """Farthest-first seeding: for each demand, the one whose part it takes, or -1 if given."""
    ideal = profiles.max(axis=2).sum(axis=1)
    shortfall, owner = ideal - served, np.full(len(profiles), -1)
    if shortfall.max() <= loss:
        return owner
    by_child, slots = np.ascontiguousarray(profiles.transpose(1, 2, 0)), np.arange(filled.shape[1])
    pattern = filled @ (1 << slots)
    while shortfall.max() > loss:
        worst = int(shortfall.argmax())
        fit = by_child[slots, profiles[worst].argmax(axis=1)].sum(axis=0)
        lost = np.where(pattern == pattern[worst], ideal - fit, np.float32(np.inf))
        lost[worst] = 0
        owner[lost < shortfall] = worst
        shortfall = np.minimum(shortfall, lost)
    return owner


@kernel
def fits_of(
    profiles: NDArray[np.float32], filled: NDArray[np.bool_], parts: NDArray[np.intp]
) -> NDArray[np.float32]:
    fits = zeros((len(profiles), len(parts)), np.float32)
    row = empty(profiles.shape[2] + 1, np.float32)  # the last is for ABSENT
    for demand, slot in np.ndindex(filled.shape):
        for child in range(len(row) - 1):
            row[child] = profiles[demand, slot, child] if filled[demand, slot] else -np.inf
        row[ABSENT] = -np.inf if filled[demand, slot] else 0
        for part in range(len(parts)):
            fits[demand, part] += row[parts[part, slot]]
    return fits
