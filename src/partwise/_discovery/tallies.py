"""What a model keeps of each part's detections: their count, and thumbnails of the best."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from partwise._discovery.levels import DetectedLevel
from partwise._discovery.mosaic import CELL, PAPER, Mosaic
from partwise._model.discovery import Tally
from partwise._model.examples import WHITE

# The thumbnails of each part. More show its variety, and enlarge the model's file.
THUMBNAILS = 3
# Their resolution. Higher is sharper, and enlarges the file.
PIXELS_PER_CELL = 2
# Their greatest side, in pixels, with the same trade.
MAX_THUMBNAIL_SIDE = 32
# The cells that they show around a part's leaves. More give context, and shrink the part.
CONTEXT = 2.5


def tally(mosaic: Mosaic, level: DetectedLevel) -> Tally:
    lengths = [np.ptp(each, axis=0).max() + 2 * CONTEXT for each in level.sites]
    side = int(min(MAX_THUMBNAIL_SIDE, PIXELS_PER_CELL * max(lengths) + 4))
    best = np.full((len(lengths), THUMBNAILS, side, side), WHITE, np.uint8)
    for part, (sites, length) in enumerate(zip(level.sites, lengths, strict=True)):
        middle = (sites.min(axis=0) + sites.max(axis=0) + 1) / 2
        for rank, centre in enumerate(level.cells(part)[:THUMBNAILS] + middle):
            best[part, rank] = _thumbnail(mosaic, centre, length, side)
    return Tally(level.thresholds, level.detections.counts.astype(np.int32), best)


def _thumbnail(
    mosaic: Mosaic, centre: NDArray[np.float64], length: float, side: int
) -> NDArray[np.uint8]:
    """A square of `length` cells, with the mosaic's normalisation undone."""
    top, left = np.rint(CELL * (centre - length / 2)).astype(int)
    steps, (height, width) = np.arange(round(CELL * length)), mosaic.grey.shape
    crop = mosaic.grey[np.ix_((top + steps).clip(0, height - 1), (left + steps).clip(0, width - 1))]
    small = np.asarray(Image.fromarray(crop).resize((side, side), Image.Resampling.BICUBIC), float)
    piece = mosaic.pieces[mosaic.piece_at(centre.astype(np.intp)[None])[0]]
    return np.rint(piece.paper + (small - PAPER) / piece.gain).clip(0, WHITE).astype(np.uint8)
