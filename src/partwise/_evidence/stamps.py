"""The evidence for stamps: the ratio log P(I(x) | leaf) / P(I(x) | background) of equation 6."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._model.examples import WHITE, Grey
from partwise._model.stamps import Stamps


def stamp_ratios(stamps: Stamps, image: Grey) -> NDArray[np.float64]:
    """Nats, as (leaves, rows, columns). The image's sides are whole cells."""
    height, width = stamps.cell
    means, which = np.unique(stamps.greys, return_inverse=True)
    table, which = _log_probabilities(means, stamps.deviation), which.reshape(-1, height, width)
    total = np.zeros((len(which), len(image) // height, image.shape[1] // width))
    for y, x in np.ndindex(height, width):
        total += table[which[:, y, x]][:, image[y::height, x::width]]
    return total[:-1] - special.logsumexp(total, axis=0, b=stamps.background[:, None, None])


def _log_probabilities(means: NDArray[np.float64], deviation: float) -> NDArray[np.float64]:
    """Of each grey level, for noise that is rounded, and clipped at black and white."""
    bounds = (np.array([-np.inf, *np.arange(WHITE) + 0.5, np.inf]) - means[:, None]) / deviation
    # Mirrored into the lower tail, where the logarithm of the integral keeps its precision.
    above = bounds[:, :-1] > 0
    low = special.log_ndtr(np.where(above, -bounds[:, 1:], bounds[:, :-1]))
    high = special.log_ndtr(np.where(above, -bounds[:, :-1], bounds[:, 1:]))
    return high + np.log1p(-np.exp(low - high))
