"""Making leaves of a network's first filters."""

import numpy as np
from numpy.typing import NDArray

from partwise._model.features import Features
from partwise._model.leaves import LEAF_BLOCK

# The directions in which the filters vary least are dropped, up to this share of their energy.
# The cost of the evidence is proportional to the rest.
DROPPED = 0.02
# A patch of this length, in grey levels, is as like the plain leaf as like its own filter. Lower
# finds fainter ink, and more noise.
SOFTENING = 24.0


def feature_leaves(kernels: NDArray[np.float64], signed: bool) -> Features:
    """From (features, side, side) filters of zero sum and unit length.

    The network may have seen the other polarity, so signed leaves also have their negatives.
    """
    flat = kernels.reshape(len(kernels), -1)
    _, lengths, axes = np.linalg.svd(flat, full_matrices=False)
    depth = np.searchsorted(np.cumsum(lengths**2), (1 - DROPPED) * len(flat)) + 1
    basis = axes[: min(int(depth), LEAF_BLOCK - 1)]
    filters = flat @ basis.T
    lengths = np.linalg.norm(filters, axis=1, keepdims=True)
    filters = (filters / np.maximum(lengths, 1e-9))[lengths[:, 0] > lengths.max() / 2]
    if signed:
        filters = np.vstack([filters, -filters])
    return Features(
        signed,
        basis.reshape(-1, *kernels.shape[1:]).astype(np.float32, order="C"),
        _most_distinct(filters, signed).astype(np.float32, order="C"),
        SOFTENING,
    )


def _most_distinct(filters: NDArray[np.float64], signed: bool) -> NDArray[np.float64]:
    """As many as a block of leaves has room for, each the furthest from those before it."""
    cosines = filters @ filters.T if signed else np.abs(filters @ filters.T)
    chosen, nearest = [0], cosines[0]
    while len(chosen) < LEAF_BLOCK - 1 and nearest.min() < 1 - 1e-6:
        chosen.append(int(nearest.argmin()))
        nearest = np.maximum(nearest, cosines[chosen[-1]])
    return filters[sorted(chosen)]
