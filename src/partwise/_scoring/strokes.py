"""What the strokes of a drawn example are like: how fine, where their hull is, which are stubs."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from partwise._geometry.warp import Grey

Mask = NDArray[np.bool_]

# A place is inked from this share of the example's contrast.
INKED = 0.3
# A shape without fine detail is compared at this length, in dots. More is stricter, and slower.
PLAIN_LENGTH = 56
# A small one is enlarged to this, so that smoothing leaves it its detail.
LEAST_LENGTH = 28
# No shape is compared at more than this.
GREATEST_LENGTH = 512
# A coarser resolution must keep this share of the example's total variation. Strokes that merge
# or fade lose theirs.
DETAIL = 0.9
# Strokes with more than this share of the ink are the shape itself, and no stubs.
MOST_STUBS = 0.35
# The directions whose half-planes bound a hull.
FACETS = 24


def detail_step(crop: Grey, sides: NDArray[np.floating]) -> float:
    """The widest spacing of samples, in pixels, that still shows a figure's strokes."""
    step = max(1.0, sides.max() / GREATEST_LENGTH)
    widest = sides.max() / PLAIN_LENGTH
    if widest <= step:
        return float(min(step, sides.max() / LEAST_LENGTH))

    def variation(spacing: float) -> float:
        blurred = ndimage.gaussian_filter(crop.astype(np.float32), 0.7 * spacing)
        return float(np.abs(np.diff(blurred, axis=0)).sum() + np.abs(np.diff(blurred)).sum())

    least = DETAIL * variation(step)
    while step < widest and variation(wider := min(step * 2**0.5, widest)) >= least:
        step = wider
    return float(step)


def hull_of(inked: Mask) -> Mask:
    """The convex hull."""
    if not inked.any():
        return inked
    angles = np.arange(FACETS) * 2 * np.pi / FACETS
    normals = np.column_stack([np.sin(angles), np.cos(angles)])
    reach = (np.argwhere(inked) @ normals.T).max(axis=0) + 0.25
    # Each facet bounds each row on one side.
    room = reach - np.arange(len(inked))[:, None] * normals[:, 0]
    across = np.where(np.abs(normals[:, 1]) < 1e-6, 1e-6, normals[:, 1])
    bounds, x = room / across, np.arange(inked.shape[1])
    left, right = bounds[:, across < 0].max(axis=1), bounds[:, across > 0].min(axis=1)
    return (left[:, None] <= x) & (x <= right[:, None])


def stubs_of(inked: Mask, box: Mask) -> Mask:
    """Wires: thin strokes that come in squarely from a side of the box, up to where more begins."""
    stubs, (rows, columns) = np.zeros_like(inked), (np.flatnonzero(box.any(axis=a)) for a in (1, 0))
    inside = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    cut = [np.rot90(inked[inside], turns)[0] for turns in range(4)]
    # Ink at every side may have been trimmed to, and not cut through.
    for turns, first in enumerate([] if all(each.any() for each in cut) else cut):
        seen, marked = np.rot90(inked[inside], turns), np.rot90(stubs[inside], turns)
        span = np.flatnonzero(seen.any(axis=0))
        # A stroke at the very side of the shape, as the stem of an F, is its own.
        if not 0 < first.sum() <= len(span) / 4 or first[span[[1, -2]]].any():
            continue
        beside = ~ndimage.binary_dilation(first)
        length = int(np.argmax(seen[:, beside].any(axis=1)))
        marked[:length] = seen[:length]
    return stubs & (stubs.sum() <= MOST_STUBS * inked.sum())
