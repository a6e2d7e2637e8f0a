"""The evidence for feature leaves: a network's first convolution and pooling, without PyTorch."""

import numpy as np
from numpy.typing import NDArray

from partwise._evidence.pyramid import Pyramid, Window
from partwise._model.features import Features
from partwise._model.leaves import FULL_EVIDENCE
from partwise._scratch import scratch
from partwise._vectors import kernel

# Taken off every leaf's evidence. Higher leaves the verifier only the closer matches.
CHANCE = 24


def feature_evidence(features: Features, pyramid: Pyramid, window: Window) -> NDArray[np.int8]:
    """As (height, width, leaves). A cell pools the 3 x 3 samples on its edges and in its middle."""
    radius = features.basis.shape[1] // 2
    rim = radius // 2 + 1
    samples = pyramid.samples(window.grown(rim))
    out = scratch("leaves", (window.height, window.width, len(features)), np.int8)
    # Copies have one array type, so that the kernel is compiled once.
    basis, filters = features.basis.copy(), features.filters.copy()
    softening = np.float32(features.softening)
    _match(samples, 2 * rim - radius, basis, filters, softening, features.signed, out)
    return out


@kernel
def _match(
    samples: NDArray[np.float32],
    first: int,
    basis: NDArray[np.float32],
    filters: NDArray[np.float32],
    softening: np.float32,
    signed: bool,
    out: NDArray[np.int8],
) -> None:
    """Every sum has one order, so a cell's evidence does not depend on its window."""
    height, width, leaves = out.shape
    count = len(filters)
    coordinates = np.empty((len(basis), 2 * width + 1), np.float32)
    cosines = np.empty((count + 1, 2 * width + 1), np.float32)
    best = np.empty_like(cosines)
    shift = np.float32(128.5 - CHANCE)
    for y in range(2 * height + 1):
        _project(samples, first + y, first, basis, coordinates)
        _cosines(coordinates, filters, softening, signed, cosines)
        if y:
            np.maximum(best, cosines, best)
        if y and y % 2 == 0:
            for x in range(width):
                for leaf in range(count + 1):
                    most = max(best[leaf, 2 * x], best[leaf, 2 * x + 1], best[leaf, 2 * x + 2])
                    # Shifted to be positive, where the conversion rounds down.
                    out[y // 2 - 1, x, leaf] = np.int32(FULL_EVIDENCE * most + shift) - 128
                for leaf in range(count + 1, leaves):
                    out[y // 2 - 1, x, leaf] = out[y // 2 - 1, x, count]
        if y % 2 == 0:
            best, cosines = cosines, best


@kernel
def _project(
    samples: NDArray[np.float32],
    top: int,
    left: int,
    basis: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    for axis in range(len(basis)):
        row = out[axis]
        row[:] = 0
        for dy in range(basis.shape[1]):
            for dx in range(basis.shape[2]):
                _add(row, samples[top + dy, left + dx :], basis[axis, dy, dx])


@kernel
def _cosines(
    coordinates: NDArray[np.float32],
    filters: NDArray[np.float32],
    softening: np.float32,
    signed: bool,
    out: NDArray[np.float32],
) -> None:
    """The last row is that of the plain leaf."""
    plain = out[len(filters)]
    plain[:] = softening * softening
    for axis in range(len(coordinates)):
        for x in range(len(plain)):
            plain[x] += coordinates[axis, x] * coordinates[axis, x]
    for x in range(len(plain)):
        plain[x] = softening / np.sqrt(plain[x])
    for leaf in range(len(filters)):
        row = out[leaf]
        row[:] = 0
        for axis in range(len(coordinates)):
            _add(row, coordinates[axis], filters[leaf, axis] / softening)
        for x in range(len(row)):
            row[x] = plain[x] * (row[x] if signed else abs(row[x]))


@kernel
def _add(total: NDArray[np.float32], values: NDArray[np.float32], share: np.float32) -> None:
    for i in range(len(total)):
        total[i] += share * values[i]
