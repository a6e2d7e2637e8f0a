"""Copies that stand beside a match at the same pose.

The search proposes few poses for each root, and closely packed instances share their roots. So a
coarse template is correlated with the image around each match.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Points, Pose
from partwise._geometry.warp import Floats, warp
from partwise._scoring.ink_accounts import NEAR
from partwise._scoring.ink_comparison import Frames
from partwise._scoring.ink_templates import InkTemplate
from partwise._simd import summing_kernel
from partwise._simd.arrays import zeros

# The samples along the template's longer side. More tell closer copies apart, and are slower.
SAMPLES = 32
# Those that are correlated: the strongest of each sign.
TAPS = 96
# How far copies are sought, in the template's lengths. Further ones have roots of their own.
REACH = 0.75
# A copy has this share of the example's own response. Lower tries more places.
LEAST = 0.6
# The most that are tried around one match.
MOST = 6


class Correlator:
    def __init__(self, template: InkTemplate) -> None:
        near = template.zones & NEAR > 0
        length = int(np.ptp(np.argwhere(near), axis=0).max()) + 1
        self._step = step = max(1.0, length / SAMPLES)
        half = np.ceil(np.divide(near.shape, 2 * step)).astype(int)
        grid = np.mgrid[-half[0] : half[0] + 1, -half[1] : half[1] + 1]
        places = step * grid + np.divide(near.shape, 2)[:, None, None] - 0.5
        ink = ndimage.map_coordinates(
            ndimage.gaussian_filter(template.ink, step / 2), places, order=1
        )
        # High-pass, so that it answers to strokes and edges, and not to the amount of ink.
        taps = ink - ndimage.gaussian_filter(ink, 1.5, mode="constant")
        taps *= ndimage.map_coordinates(near, places, order=0)
        order = np.argsort(taps, axis=None, kind="stable")
        chosen = np.union1d(order[: TAPS // 2], order[-TAPS // 2 :])
        weights = taps.ravel()[chosen] - taps.ravel()[chosen].mean()
        own = weights @ ink.ravel()[chosen] * template.contrast
        self._weights = (weights / (own if abs(own) > 1e-6 else np.inf)).astype(np.float32)
        offsets = grid.reshape(2, -1)[:, chosen].T
        extent, self._reach = np.abs(offsets).max(axis=0), round(REACH * length / step)
        self._offsets = offsets + extent
        self._shape = tuple((2 * (extent + self._reach) + 1).tolist())

    def shifts(
        self, image: Pyramid, frames: Frames, signed: bool
    ) -> tuple[NDArray[np.intp], Points]:
        """For each possible copy, the frame that it is near, and the shift from that in pixels."""
        origin, right, down = frames.T
        poses = Pose(origin, -1j * down * self._step, (right.conj() * down).imag < 0)
        rows, shifts = [], []
        for n in range(len(poses)):
            window = warp(image.octaves, poses[n : n + 1], self._shape)[0]
            peaks = _peaks(window, self._offsets, self._weights, 2 * self._reach + 1, signed)
            best = [complex(x, y) for _, x, y in sorted(peaks)[:MOST] if max(abs(x), abs(y)) > 1]
            rows += [n] * len(best)
            shifts += best
        poses = poses[np.array(rows, np.intp)]
        return np.array(rows, np.intp), poses.to_image(np.array(shifts, complex)) - poses.centre


@summing_kernel
def _peaks(
    window: Floats, offsets: NDArray[np.intp], weights: Floats, side: int, signed: bool
) -> list[tuple[float, int, int]]:
    """The local maxima of the response: minus each, and its x and y from the middle."""
    response = zeros((side, side), np.float32)
    for y in range(side):
        out = response[y]
        for k in range(len(weights)):
            row, weight = window[y + offsets[k, 0], offsets[k, 1] :], weights[k]
            for x in range(side):
                out[x] += weight * row[x]
        for x in range(side):
            out[x] = out[x] if signed else abs(out[x])
    found = []
    for y in range(1, side - 1):
        for x in range(1, side - 1):
            if response[y, x] > LEAST:
                most = response[y, x]
                for n in range(9):
                    most = max(most, response[y - 1 + n // 3, x - 1 + n % 3])
                if response[y, x] == most:
                    found.append((-float(response[y, x]), x - side // 2, y - side // 2))
    return found
