"""Many small pictures as cells, and their whitening (Hariharan, Malik and Ramanan, 2012).

Neighbouring cells repeat each other, along every edge. Their covariance depends only on their
offset, so in the Fourier domain it is one small matrix for each frequency.
"""

import numpy as np
from numpy.typing import NDArray

from partwise._features.cells import cells
from partwise._features.pyramid import Pyramid, Window
from partwise._geometry.pose import Points
from partwise._geometry.warp import as_grey, octave_for, warp_one
from partwise._model.leaves import ORIENTATIONS
from partwise._model.resolution import cell_size

Grids = NDArray[np.float32]  # (n, rows, columns, ORIENTATIONS)

# Pictures are drawn at this pyramid level: 4 pixels to a cell.
PYRAMID_LEVEL = 4
# Cells drawn around each picture, so that its own are normalised by their true neighbours.
RIM = 2
# Of the mean variance, added to each. Less tells more from clutter, and amplifies noise.
SHRINKAGE = 1.0


def drawn_cells(
    image: Pyramid,
    centres: Points,
    right: Points,
    down: Points,
    shape: tuple[int, int],
    signed: bool,
) -> Grids:
    """A grid of `shape` cells about each centre, with these steps in the image between cells."""
    pixels, (rows, columns) = round(cell_size(PYRAMID_LEVEL)), np.add(shape, 2 * RIM).tolist()
    steps = np.stack([centres, right / pixels, down / pixels], axis=1)
    octaves = np.minimum(octave_for(np.abs(steps[:, 1:]).max(axis=1)), len(image.octaves) - 1)
    pictures = np.empty((len(steps), rows * pixels, columns * pixels), np.float32)
    for n, octave in enumerate(octaves.tolist()):
        warp_one(image.octaves[octave], *(steps[n] / 2**octave).tolist(), pictures[n])
    column = Pyramid(as_grey(pictures).reshape(-1, columns * pixels), PYRAMID_LEVEL)
    grids = cells(column, Window(PYRAMID_LEVEL, 0, 0, len(steps) * rows, columns), signed)
    inner = grids.reshape(-1, rows, columns, ORIENTATIONS)[:, RIM:-RIM, RIM:-RIM]
    return inner.astype(np.float32)


class Whitening:
    """From grids that are typical of all that is seen, such as examples at every angle."""

    def __init__(self, typical: Grids) -> None:
        self.mean = typical.mean(axis=(0, 1, 2))
        # Padded, so that opposite sides do not count as neighbours.
        self._shape = typical.shape[1] + 4, typical.shape[2] + 4
        waves = self._waves(typical - self.mean).transpose(1, 2, 3, 0)
        power = waves @ waves.conj().swapaxes(2, 3) / typical[..., 0].size
        self._variances, self._axes = np.linalg.eigh(power)
        self._variances += SHRINKAGE * typical.var() + 1

    def applied(self, centred: Grids, power: float) -> Grids:
        """Times the covariance to that power: -0.5 whitens, and -1 makes a matched filter."""
        gains = self._variances[..., None, :] ** power
        matrices = (self._axes * gains) @ self._axes.conj().swapaxes(2, 3)
        waves = (matrices @ self._waves(centred).transpose(1, 2, 3, 0)).transpose(3, 0, 1, 2)
        _, rows, columns, _ = centred.shape
        return np.fft.irfft2(waves, self._shape, (1, 2))[:, :rows, :columns].astype(np.float32)

    def _waves(self, grids: Grids) -> NDArray[np.complex64]:
        return np.fft.rfft2(grids, self._shape, (1, 2)).astype(np.complex64, copy=False)
