"""Template matching on whitened cells: everywhere by FFT at half resolution, and then locally.

The *similarity* is the cosine between the template and the cells under it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from partwise._discovery.whitening import CELL_NORM, Whitened
from partwise._simd import kernel, summing_kernel
from partwise._simd.arrays import empty
from partwise._threads import in_parallel

Template = NDArray[np.float32]  # (rows, columns, ORIENTATIONS)
Places = NDArray[np.intp]  # (n, 2) the cells (y, x) under a template's top left

# Added in quadrature to a window's norm, in CELL_NORMs. Higher ignores specks, and faint shapes.
SOFTENING = 2.0
# The side of an FFT tile at half resolution. Larger allows larger templates, in more memory.
TILE = 96
# The templates that share the tiles' spectra. More save transforms, and take more memory.
TEMPLATE_BATCH = 48
# The tiles in one matrix product. More are faster, and take more memory.
TILE_BATCH = 12
# The similarity of a candidate at half resolution. Lower misses fewer, and sorts more peaks.
MIN_COARSE_SIMILARITY = 0.15


class Matcher:
    def __init__(self, features: Whitened) -> None:
        self.features = features
        strips = range(0, len(features), 256)
        halves = [_downsampled(features[max(0, y - 2) : y + 258])[bool(y) :][:128] for y in strips]
        self._half = np.concatenate([np.rint(each).astype(np.int8) for each in halves])

    def candidates(self, templates: Sequence[Template], top_k: int) -> list[Places]:
        """For each template, up to `top_k` peaks of its similarity, to within a cell."""
        order = np.argsort([max(each.shape[:2]) for each in templates], kind="stable")
        batches = [order[i : i + TEMPLATE_BATCH] for i in range(0, len(order), TEMPLATE_BATCH)]
        found = in_parallel(
            lambda batch: self._peaks([templates[i] for i in batch], top_k), batches
        )
        flat = [each for batch in found for each in batch]
        return [flat[i] for i in np.argsort(order)]

    def aligned(
        self, template: Template, places: Places, reach: int = 1
    ) -> tuple[Places, NDArray[np.float32]]:
        """The best place within `reach` cells of each, and its similarity."""
        unit = (template / (np.linalg.norm(template) + 1e-9)).reshape(len(template), -1)
        flat = self.features.reshape(len(self.features), -1)
        return _aligned(flat, unit, self.features.shape[2], np.ascontiguousarray(places), reach)

    def crops(self, places: Places, sides: NDArray[np.intp]) -> NDArray[np.int8]:
        y, x = (
            (places[:, axis, None] + np.arange(sides[axis])).clip(0, self.features.shape[axis] - 1)
            for axis in (0, 1)
        )
        return self.features[y[:, :, None], x[:, None]]

    def _peaks(self, templates: list[Template], top_k: int) -> list[Places]:
        small = [_downsampled(each) for each in templates]
        sides = np.array([each.shape[:2] for each in small])
        units = (each / (np.linalg.norm(each) + 1e-9) for each in small)
        spectra = np.stack([fft.rfft2(each, (TILE, TILE), (0, 1)).conj() for each in units], 2)
        step = TILE - 1 - sides.max(axis=0)
        corners = [
            (y, x)
            for y in range(0, len(self._half), step[0])
            for x in range(0, self._half.shape[1], step[1])
            if self._half[y : y + TILE, x : x + TILE].any()
        ]
        found = [np.empty((0, 3), np.float32) for _ in small]
        thresholds = np.full(len(small), MIN_COARSE_SIMILARITY, np.float32)
        for start in range(0, len(corners), TILE_BATCH):
            some = np.array(corners[start : start + TILE_BATCH])
            tiles = np.zeros((len(some), TILE, TILE, self._half.shape[2]), np.float32)
            for tile, (y, x) in zip(tiles, some, strict=True):
                window = self._half[y : y + TILE, x : x + TILE]
                tile[: len(window), : window.shape[1]] = window
            squares = np.einsum("tyxo,tyxo->tyx", tiles, tiles, dtype=float)
            sums = np.pad(squares, ((0, 0), (1, 0), (1, 0))).cumsum(1).cumsum(2)
            tile_spectra = np.ascontiguousarray(fft.rfft2(tiles, axes=(1, 2)).transpose(1, 2, 3, 0))
            products = (spectra @ tile_spectra).transpose(2, 3, 0, 1)
            for n, product in enumerate(products):
                peaks = _local_peaks(fft.irfft2(product), sums, sides[n], step, some, thresholds[n])
                found[n] = np.concatenate([found[n], peaks])
                if len(found[n]) > 2 * top_k:
                    found[n] = _best(found[n], top_k)
                    thresholds[n] = found[n][-1, 2]
        return [2 * _best(each, top_k)[:, :2].astype(np.intp) for each in found]


def _best(peaks: NDArray[np.float32], top_k: int) -> NDArray[np.float32]:
    return peaks[np.argsort(-peaks[:, 2], kind="stable")[:top_k]]


def _downsampled(grid: NDArray[np.number]) -> NDArray[np.float32]:
    weights = np.array([1, 3, 3, 1]) / 8
    rows = ndimage.correlate1d(grid, weights, 0, np.float32, "constant", origin=-1)[::2]
    return ndimage.correlate1d(rows, weights, 1, np.float32, "constant", origin=-1)[:, ::2]


@kernel
def _local_peaks(
    products: NDArray[np.float32],
    sums: NDArray[np.float64],
    sides: NDArray[np.intp],
    step: NDArray[np.intp],
    corners: NDArray[np.intp],
    threshold: float,
) -> NDArray[np.float32]:
    """Rows of y, x and similarity, at places 1 to `step` of each tile.

    `products` has each tile's correlation with the template, and `sums` the integral image of its
    squares.
    """
    out, count = empty((len(corners) * step[0] * step[1], 3), np.float32), 0
    cosine, (h, w) = empty((step[0] + 2, step[1] + 2), np.float32), sides
    soft = np.float32((SOFTENING * CELL_NORM / 4) ** 2)
    for t in range(len(corners)):
        for y in range(step[0] + 2):
            above, below, row = sums[t, y], sums[t, y + h], products[t, y]
            after, beyond = above[w:], below[w:]
            for x in range(step[1] + 2):
                squares = np.float32(beyond[x] - below[x] - after[x] + above[x])
                cosine[y, x] = row[x] / np.sqrt(squares + soft)
        for y in range(1, step[0] + 1):
            for x in range(1, step[1] + 1):
                here = cosine[y, x]
                if (
                    here > threshold
                    and here > max(cosine[y, x - 1], cosine[y - 1, x - 1], cosine[y - 1, x])
                    and here > cosine[y - 1, x + 1]
                    and here >= max(cosine[y, x + 1], cosine[y + 1, x + 1], cosine[y + 1, x])
                    and here >= cosine[y + 1, x - 1]
                ):
                    out[count, 0], out[count, 1] = corners[t, 0] + y, corners[t, 1] + x
                    out[count, 2] = here
                    count += 1
    return out[:count].copy()


@summing_kernel
def _aligned(
    features: NDArray[np.int8], unit: NDArray[np.float32], depth: int, places: Places, reach: int
) -> tuple[Places, NDArray[np.float32]]:
    rows, run = unit.shape
    best, similarity = places.copy(), np.full(len(places), -1, np.float32)
    wanted, window = unit.reshape(-1), empty(rows * run, np.int8)
    for n in range(len(places)):
        for y in range(places[n, 0] - reach, places[n, 0] + reach + 1):
            for x in range(places[n, 1] - reach, places[n, 1] + reach + 1):
                first, last = max(0, -x * depth), min(run, features.shape[1] - x * depth)
                if first or last < run or y < 0 or y + rows > len(features):
                    window[:] = 0
                for row in range(max(0, -y), min(rows, len(features) - y)):
                    source, target = (
                        features[y + row, x * depth + first :],
                        window[row * run + first :],
                    )
                    for i in range(last - first):
                        target[i] = source[i]
                product, squares = np.float32(0), np.float32((SOFTENING * CELL_NORM) ** 2)
                for i in range(len(window)):
                    value = np.float32(window[i])
                    product += value * wanted[i]
                    squares += value * value
                if product / np.sqrt(squares) > similarity[n]:
                    similarity[n], best[n, 0], best[n, 1] = product / np.sqrt(squares), y, x
    return best, similarity
