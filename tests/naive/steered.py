"""Matched filters, one place and one filter at a time."""

import numpy as np


def scores(weights, bias, grid, y, x):
    """Of each filter, laid on the cells about (y, x)."""
    reach = weights.shape[1] // 2
    cells = grid[y - reach : y + reach + 1, x - reach : x + reach + 1].astype(float)
    return np.array([(each * cells).sum() for each in weights]) + bias
