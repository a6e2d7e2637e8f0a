"""Amplifying faint ink, which the cells would otherwise take for the grain of paper."""

import math

import numpy as np

from partwise._features.pyramid import Pyramid, Taps, Window
from partwise._model.exemplars import Exemplar
from partwise._model.resolution import POSED_CELLS

# An example is amplified up to this many grey levels, as its cells see it. Higher finds instances
# that are fainter than their example, and makes less of a page blank, and so free.
CLEAR_EXAMPLE = 64
# Likewise a page, by its darkest and lightest pixels.
CLEAR_PAGE = 128
# Beyond this gain, the rounding of grey levels looks like ink.
MOST_GAIN = 16


def gain_of_example(exemplar: Exemplar) -> int:
    """A thin stroke in a large shape is faint too, once it is averaged over half a cell."""
    crop = exemplar.trimmed.crop()
    span = max(1, round(max(crop.shape) / POSED_CELLS / 2))
    height, width = (-(-length // span) for length in crop.shape)
    levels = np.full((height * span, width * span), exemplar.paper, np.float32)
    levels[: len(crop), : crop.shape[1]] = crop
    means = levels.reshape(height, span, width, span).mean(axis=(1, 3))
    return _gain(CLEAR_EXAMPLE, np.ptp(np.append(means, exemplar.paper)))


def gain_of_page(image: Pyramid) -> int:
    return _gain(CLEAR_PAGE, image.contrast)


def _gain(clear: float, contrast: float) -> int:
    """A power of two, so that classes share their searches."""
    return min(2 ** max(0, math.floor(math.log2(clear / max(contrast, 1)))), MOST_GAIN)


class Amplified(Pyramid):
    """Its samples are `gain` times another's. They are not clipped, so dark ink stays whole."""

    def __init__(self, plain: Pyramid, gain: int) -> None:
        self.shape, self.octaves, self.frame = plain.shape, plain.octaves, plain.frame
        self._plain, self._gain = plain, np.float32(gain)

    def taps(self, window: Window) -> Taps:
        taps = self._plain.taps(window)
        return taps._replace(row_weights=self._gain * taps.row_weights)
