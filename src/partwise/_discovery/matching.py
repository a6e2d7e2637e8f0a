"""Where whitened cells resemble a template: everywhere at half resolution, and then closely.

The likeness is the cosine between the template and the cells under it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from partwise._discovery.whitening import LENGTH, Whitened
from partwise._simd import kernel, summing_kernel
from partwise._threads import in_parallel

Template = NDArray[np.float32]  # (rows, columns, ORIENTATIONS)
Places = NDArray[np.intp]  # (n, 2) the cells (y, x) under a template's first

# Added in quadrature to the length of the cells, in inked cells, so that specks resemble nothing.
SOFTENING = 2.0
# The side of a Fourier tile at half resolution. A template may have as many cells on a side.
TILE = 96
# Templates and tiles that are multiplied together.
TEMPLATES, TILES = 48, 12
# A place that is less alike at half resolution is not looked at.
LEAST = 0.15


class Matcher:
    def __init__(self, field: Whitened) -> None:
        self.field = field
        strips = range(0, len(field), 256)
        halves = [_halved(field[max(0, y - 2) : y + 258])[bool(y) :][:128] for y in strips]
        self._half = np.concatenate([np.rint(each).astype(np.int8) for each in halves])

    def candidates(self, templates: Sequence[Template], most: int) -> list[Places]:
        """For each template, up to `most` peaks of its likeness, to within a cell."""
        order = np.argsort([max(each.shape[:2]) for each in templates], kind="stable")
        lots = [order[i : i + TEMPLATES] for i in range(0, len(order), TEMPLATES)]
        found = in_parallel(lambda lot: self._peaks([templates[i] for i in lot], most), lots)
        flat = [each for lot in found for each in lot]
        return [flat[i] for i in np.argsort(order)]

    def aligned(
        self, template: Template, places: Places, reach: int = 1
    ) -> tuple[Places, NDArray[np.float32]]:
        """The best place within `reach` cells of each, and its likeness."""
        unit = (template / (np.linalg.norm(template) + 1e-9)).reshape(len(template), -1)
        flat = self.field.reshape(len(self.field), -1)
        return _aligned(flat, unit, self.field.shape[2], np.ascontiguousarray(places), reach)

    def crops(self, places: Places, shape: Sequence[int]) -> NDArray[np.int8]:
        y, x = (
            (places[:, axis, None] + np.arange(shape[axis])).clip(0, self.field.shape[axis] - 1)
            for axis in (0, 1)
        )
        return self.field[y[:, :, None], x[:, None]]

    def _peaks(self, templates: list[Template], most: int) -> list[Places]:
        small = [_halved(each) for each in templates]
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
        floors = np.full(len(small), LEAST, np.float32)
        for start in range(0, len(corners), TILES):
            some = np.array(corners[start : start + TILES])
            tiles = np.zeros((len(some), TILE, TILE, self._half.shape[2]), np.float32)
            for tile, (y, x) in zip(tiles, some, strict=True):
                seen = self._half[y : y + TILE, x : x + TILE]
                tile[: len(seen), : seen.shape[1]] = seen
            squares = np.einsum("tyxo,tyxo->tyx", tiles, tiles, dtype=float)
            sums = np.pad(squares, ((0, 0), (1, 0), (1, 0))).cumsum(1).cumsum(2)
            waves = np.ascontiguousarray(fft.rfft2(tiles, axes=(1, 2)).transpose(1, 2, 3, 0))
            products = (spectra @ waves).transpose(2, 3, 0, 1)
            for n, product in enumerate(products):
                peaks = _local_peaks(fft.irfft2(product), sums, sides[n], step, some, floors[n])
                found[n] = np.concatenate([found[n], peaks])
                if len(found[n]) > 2 * most:
                    found[n] = _best(found[n], most)
                    floors[n] = found[n][-1, 2]
        return [2 * _best(each, most)[:, :2].astype(np.intp) for each in found]


def _best(peaks: NDArray[np.float32], most: int) -> NDArray[np.float32]:
    return peaks[np.argsort(-peaks[:, 2], kind="stable")[:most]]


def _halved(grid: NDArray[np.number]) -> NDArray[np.float32]:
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
    """Rows of y, x and likeness. Each tile answers for `step` places each way, from its second."""
    out, count = np.empty((len(corners) * step[0] * step[1], 3), np.float32), 0
    like, (h, w) = np.empty((step[0] + 2, step[1] + 2), np.float32), sides
    soft = np.float32((SOFTENING * LENGTH / 4) ** 2)
    for t in range(len(corners)):
        for y in range(step[0] + 2):
            above, below, row = sums[t, y], sums[t, y + h], products[t, y]
            after, beyond = above[w:], below[w:]
            for x in range(step[1] + 2):
                squares = np.float32(beyond[x] - below[x] - after[x] + above[x])
                like[y, x] = row[x] / np.sqrt(squares + soft)
        for y in range(1, step[0] + 1):
            for x in range(1, step[1] + 1):
                here = like[y, x]
                if (
                    here > threshold
                    and here > max(like[y, x - 1], like[y - 1, x - 1], like[y - 1, x])
                    and here > like[y - 1, x + 1]
                    and here >= max(like[y, x + 1], like[y + 1, x + 1], like[y + 1, x])
                    and here >= like[y + 1, x - 1]
                ):
                    out[count, 0], out[count, 1] = corners[t, 0] + y, corners[t, 1] + x
                    out[count, 2] = here
                    count += 1
    return out[:count].copy()


@summing_kernel
def _aligned(
    field: NDArray[np.int8], unit: NDArray[np.float32], depth: int, places: Places, reach: int
) -> tuple[Places, NDArray[np.float32]]:
    rows, run = unit.shape
    best, likeness = places.copy(), np.full(len(places), -1, np.float32)
    wanted, seen = unit.reshape(-1), np.empty(rows * run, np.int8)
    for n in range(len(places)):
        for y in range(places[n, 0] - reach, places[n, 0] + reach + 1):
            for x in range(places[n, 1] - reach, places[n, 1] + reach + 1):
                first, last = max(0, -x * depth), min(run, field.shape[1] - x * depth)
                if first or last < run or y < 0 or y + rows > len(field):
                    seen[:] = 0
                for row in range(max(0, -y), min(rows, len(field) - y)):
                    source, target = field[y + row, x * depth + first :], seen[row * run + first :]
                    for i in range(last - first):
                        target[i] = source[i]
                product, squares = np.float32(0), np.float32((SOFTENING * LENGTH) ** 2)
                for i in range(len(seen)):
                    value = np.float32(seen[i])
                    product += value * wanted[i]
                    squares += value * value
                if product / np.sqrt(squares) > likeness[n]:
                    likeness[n], best[n, 0], best[n, 1] = product / np.sqrt(squares), y, x
    return best, likeness
