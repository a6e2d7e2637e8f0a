"""What a model keeps of the sightings: how many there were, and pictures of the best."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from partwise._discovery.levels import Storey
from partwise._discovery.mosaic import CELL, PAPER, Mosaic
from partwise._model.discovery import Tally
from partwise._model.examples import WHITE

# The matches that are pictured, in pixels to a cell, and at most this many pixels across.
PICTURED, PIXELS, WIDEST = 3, 2, 32
# A picture shows this many cells around a part's leaves.
AROUND = 2.5


def tally(mosaic: Mosaic, storey: Storey) -> Tally:
    lengths = [np.ptp(each, axis=0).max() + 2 * AROUND for each in storey.sites]
    side = int(min(WIDEST, PIXELS * max(lengths) + 4))
    best = np.full((len(lengths), PICTURED, side, side), WHITE, np.uint8)
    for part, (sites, length) in enumerate(zip(storey.sites, lengths, strict=True)):
        middle = (sites.min(axis=0) + sites.max(axis=0) + 1) / 2
        for rank, centre in enumerate(storey.cells(part)[:PICTURED] + middle):
            best[part, rank] = _picture(mosaic, centre, length, side)
    return Tally(storey.thresholds, storey.seen.counts.astype(np.int32), best)


def _picture(
    mosaic: Mosaic, centre: NDArray[np.float64], length: float, side: int
) -> NDArray[np.uint8]:
    """In the greys of its own page."""
    top, left = np.rint(CELL * (centre - length / 2)).astype(int)
    steps, (height, width) = np.arange(round(CELL * length)), mosaic.grey.shape
    crop = mosaic.grey[np.ix_((top + steps).clip(0, height - 1), (left + steps).clip(0, width - 1))]
    small = np.asarray(Image.fromarray(crop).resize((side, side), Image.Resampling.BICUBIC), float)
    piece = mosaic.pieces[mosaic.owner_at(centre.astype(np.intp)[None])[0]]
    return np.rint(piece.paper + (small - PAPER) / piece.gain).clip(0, WHITE).astype(np.uint8)
