"""Matched filters, one place and one filter at a time."""

import numpy as np


def scores(weights, bias, grid, y, x):
    """Of each filter, laid on the cells about (y, x)."""
    reach = weights.shape[1] // 2
    cells = grid[y - reach : y + reach + 1, x - reach : x + reach + 1].astype(float)
    return np.array([(each * cells).sum() for each in weights]) + bias


def wholeness(filters, n, grid, y, x):
    """Of filter `n`."""
    reach, ninth = filters.weights.shape[1] // 2, filters.ninth[n]
    cells = grid[y - reach : y + reach + 1, x - reach : x + reach + 1] - filters.level[n]
    products = (filters.weights[n] * cells).sum(axis=2)
    held = sum(min(products[ninth == k].sum(), filters.shares[n, k]) for k in range(9))
    return held * filters.length[n] / np.linalg.norm(cells[ninth >= 0])
