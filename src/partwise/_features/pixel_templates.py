"""The evidence for pixel templates: log P(I(x) | leaf) / P(I(x) | background), of equation 6."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._model.examples import WHITE, Grey
from partwise._model.pixel_templates import PixelTemplates


def pixel_template_ratios(pixel_templates: PixelTemplates, image: Grey) -> NDArray[np.float64]:
    """Nats, as (leaves, rows, columns). The image's sides are whole cells."""
    height, width = pixel_templates.cell
    means, which = np.unique(pixel_templates.greys, return_inverse=True)
    table = _log_probabilities(means, pixel_templates.deviation)
    which = which.reshape(-1, height, width)
    total = np.zeros((len(which), len(image) // height, image.shape[1] // width))
    for y, x in np.ndindex(height, width):
        total += table[which[:, y, x]][:, image[y::height, x::width]]
    background = special.logsumexp(total, axis=0, b=pixel_templates.background[:, None, None])
    return total[:-1] - background


def _log_probabilities(means: NDArray[np.float64], deviation: float) -> NDArray[np.float64]:
    """log P(grey | mean), as (means, greys), for Gaussian noise that is rounded and clipped."""
    bounds = (np.array([-np.inf, *np.arange(WHITE) + 0.5, np.inf]) - means[:, None]) / deviation
    # Mirrored into the lower tail, where the logarithm of the integral keeps its precision.
    above = bounds[:, :-1] > 0
    low = special.log_ndtr(np.where(above, -bounds[:, 1:], bounds[:, :-1]))
    high = special.log_ndtr(np.where(above, -bounds[:, :-1], bounds[:, 1:]))
    return high + np.log1p(-np.exp(low - high))
