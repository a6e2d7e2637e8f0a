"""Cells: gradients, soft-binned by orientation, pooled, locally normalised and square-rooted.

The rectified features of a network may take the place of the orientations.
"""

import math

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid, Window
from partwise._model.leaves import ORIENTATIONS
from partwise._model.resolution import cell_size
from partwise._scratch import scratch
from partwise._simd import kernel
from partwise._simd.arrays import empty, zeros

# Slopes of up to this many grey levels to a cell are paper grain. Higher makes more of a page
# blank, and so free, and loses faint ink.
GRAIN = 3.0
# A neighbourhood with this mean slope counts half. Lower finds fainter ink, and more noise.
FAINT = 4.0
# Contrast is normalised over this many cells to each side. Fewer adapt faster, and amplify noise.
NORMALISING_RADIUS = 2
# The integer for an orientation with all of a neighbourhood's mean gradient.
CELL_UNIT = 128.0


def cells(
    pyramid: Pyramid, window: Window, signed: bool, features: NDArray[np.float32] | None = None
) -> NDArray[np.int16]:
    """The window's cells, as (height, width, ORIENTATIONS). All is blank outside the image."""
    pooled = window.grown(NORMALISING_RADIUS)
    sampled = pooled.grown(1)
    step = cell_size(window.pyramid_level) / 2
    top, left = 2 * sampled.top, 2 * sampled.left
    bottom, right = (math.ceil(length / step) for length in pyramid.shape)
    inside = (-top, bottom - top, -left, right - left)

    histograms = scratch("histograms", (pooled.height, pooled.width * ORIENTATIONS), np.float32)
    energy = scratch("energy", (pooled.height, pooled.width), np.float32)
    if features is None:
        pool_gradients(pyramid.samples(sampled), inside, 1 if signed else 2, histograms, energy)
    else:
        reach = features.shape[1] // 2 - 1  # in samples, beyond a gradient's
        rim = math.ceil(reach / 2)
        samples, first = pyramid.samples(sampled.grown(rim)), 2 * rim - reach + 1
        _pool_features(samples, first, inside, features, signed, histograms, energy)
    out = scratch("cells", (window.height, window.width * ORIENTATIONS), np.int16)
    normalise(histograms, energy, out)
    return out.reshape(window.height, window.width, ORIENTATIONS)


@kernel
def hush(grid: NDArray[np.int16], least: int) -> None:
    """Blank the cells in which no orientation reaches `least`."""
    for y, x in np.ndindex(grid.shape[:2]):
        most = np.int16(0)
        for o in range(ORIENTATIONS):
            most = max(most, grid[y, x, o])
        for o in range(ORIENTATIONS):
            grid[y, x, o] *= most >= least


@kernel
def _gradients(
    samples: NDArray[np.float32],
    y: int,
    turns: int,
    strength: NDArray[np.float32],
    angle: NDArray[np.float32],
) -> None:
    """The gradient amid each 2 x 2 samples of rows y and y + 1, for columns 1 onward.

    A wider difference would blur the wheels of a car. Angles are in bins, up to `turns` circles.
    """
    row, below = samples[y], samples[y + 1]
    quarter = np.float32(ORIENTATIONS * turns / 4)
    zero, half, one, two = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)
    for x in range(len(strength)):
        falling, rising = below[x + 2] - row[x + 1], row[x + 2] - below[x + 1]
        dx, dy = falling + rising, falling - rising
        strength[x] = np.sqrt(dx * dx + dy * dy) - np.float32(GRAIN)
        # The arctangent in quarter turns, to within 0.3 degrees, in a form that vectorises.
        t = (abs(dy) - abs(dx)) / (abs(dy) + abs(dx) + np.float32(1e-6))
        folded = half + t * (half + np.float32(0.1738) * (one - abs(t)))
        folded = two - folded if dx < zero else folded
        angle[x] = quarter * (two + two - folded if dy < zero else folded)


@kernel
def pool_gradients(
    samples: NDArray[np.float32],
    inside: tuple[int, int, int, int],
    turns: int,
    histograms: NDArray[np.float32],
    energy: NDArray[np.float32],
) -> None:
    """Each cell gathers 4 x 4 gradients, weighted 1 3 3 1 along each axis."""
    height, width = energy.shape
    strength, angle = empty(2 * width + 2, np.float32), empty(2 * width + 2, np.float32)
    # One spare cell at each end takes the share of the outermost gradients.
    line, sums = empty((width + 2) * ORIENTATIONS, np.float32), empty(width + 2, np.float32)
    near, far = np.float32(3 / 8), np.float32(1 / 8)
    histograms[:] = 0
    energy[:] = 0
    for y in range(max(0, inside[0] - 1), min(2 * height + 2, inside[1] - 1)):
        _gradients(samples, y + 1, turns, strength, angle)
        line[:] = 0
        sums[:] = 0
        for x in range(max(0, inside[2] - 1), min(len(strength), inside[3] - 1)):
            total = strength[np.uint32(x)]
            if total > 0:
                position = angle[np.uint32(x)]
                whole = np.uint32(position)
                upper = total * (position - np.float32(whole))
                lower = total - upper
                first, second = whole % ORIENTATIONS, (whole + 1) % ORIENTATIONS
                main, side = (x + 1) // 2, x // 2 + 1 - x % 2
                for cell, share in ((main, near), (side, far)):
                    line[np.uint32(cell * ORIENTATIONS + first)] += share * lower
                    line[np.uint32(cell * ORIENTATIONS + second)] += share * upper
                    sums[np.uint32(cell)] += share * total
        for cell, share in (((y + 1) // 2 - 1, near), (y // 2 - y % 2, far)):
            if 0 <= cell < height:
                _add(histograms[cell], line[ORIENTATIONS:], share)
                _add(energy[cell], sums[1:], share)


@kernel
def _votes(
    samples: NDArray[np.float32],
    top: int,
    left: int,
    features: NDArray[np.float32],
    signed: bool,
    votes: NDArray[np.float32],
) -> None:
    """Along a row, the strongest response less GRAIN, split among the features by their responses.

    `votes` is (ORIENTATIONS, places). Sums run in a fixed order, so no result depends on tiling.
    """
    strongest, total = zeros(votes.shape[1], np.float32), zeros(votes.shape[1], np.float32)
    zero = np.float32(0)
    for o in range(ORIENTATIONS):
        row = votes[o]
        row[:] = 0
        for dy in range(features.shape[1]):
            for dx in range(features.shape[2]):
                _add(row, samples[top + dy, left + dx :], features[o, dy, dx])
        for x in range(len(row)):
            row[x] = max(row[x], zero) if signed else abs(row[x])
            strongest[x] = max(strongest[x], row[x])
            total[x] += row[x]
    for x in range(len(total)):
        strongest[x] = max(strongest[x] - np.float32(GRAIN), zero) / (total[x] + np.float32(1e-6))
    for o in range(ORIENTATIONS):
        row = votes[o]
        for x in range(len(row)):
            row[x] *= strongest[x]


@kernel
def _pool_features(
    samples: NDArray[np.float32],
    first: int,
    inside: tuple[int, int, int, int],
    features: NDArray[np.float32],
    signed: bool,
    histograms: NDArray[np.float32],
    energy: NDArray[np.float32],
) -> None:
    """As `pool_gradients`, with filters for gradients. Their windows start at sample `first`."""
    height, width = energy.shape
    votes = empty((ORIENTATIONS, 2 * width + 2), np.float32)
    line, sums = empty(width * ORIENTATIONS, np.float32), empty(width, np.float32)
    near, far = np.float32(3 / 8), np.float32(1 / 8)
    histograms[:] = 0
    energy[:] = 0
    for y in range(max(0, inside[0] - 1), min(2 * height + 2, inside[1] - 1)):
        _votes(samples, first + y, first, features, signed, votes)
        votes[:, : max(0, inside[2] - 1)] = 0
        votes[:, max(0, inside[3] - 1) :] = 0
        sums[:] = 0
        for o in range(ORIENTATIONS):
            row = votes[o]
            for x in range(width):
                vote = far * (row[2 * x] + row[2 * x + 3])
                vote += near * (row[2 * x + 1] + row[2 * x + 2])
                line[x * ORIENTATIONS + o] = vote
                sums[x] += vote
        for cell, share in (((y + 1) // 2 - 1, near), (y // 2 - y % 2, far)):
            if 0 <= cell < height:
                _add(histograms[cell], line, share)
                _add(energy[cell], sums, share)


@kernel
def _add(total: NDArray[np.float32], values: NDArray[np.float32], share: np.float32) -> None:
    for i in range(len(total)):
        total[i] += share * values[i]


@kernel
def normalise(
    histograms: NDArray[np.float32], energy: NDArray[np.float32], out: NDArray[np.int16]
) -> None:
    """out = CELL_UNIT * sqrt(histogram / (the neighbourhood's mean energy + FAINT))."""
    side = 2 * NORMALISING_RADIUS + 1
    width = energy.shape[1] - side + 1
    columns, means = empty(energy.shape[1], np.float32), empty(width, np.float32)
    gains = empty(out.shape[1], np.float32)
    for y in range(len(out)):
        columns[:] = 0
        means[:] = FAINT
        for d in range(side):
            _add(columns, energy[y + d], np.float32(1 / side))
        for d in range(side):
            _add(means, columns[d:], np.float32(1 / side))
        for x in range(width):
            gain = np.float32(CELL_UNIT**2) / means[x]
            for o in range(ORIENTATIONS):
                gains[x * ORIENTATIONS + o] = gain
        row = histograms[y + NORMALISING_RADIUS, NORMALISING_RADIUS * ORIENTATIONS :]
        target = out[y]
        for i in range(len(gains)):
            target[i] = np.int32(np.sqrt(row[i] * gains[i]) + np.float32(0.5))
