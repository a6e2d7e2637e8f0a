"""Descriptors and their alignment, in dense matrices."""

import numpy as np
from scipy import ndimage

from partwise._recognition.alignment import BENDING, COSINES, DIRECTIONS, FAINT, GRID
from partwise._recognition.glyphs import SIDE


def descriptor(tables, glyph, bend, step):
    """As (direction, y, x)."""
    moves = (np.kron(tables.fine, tables.fine) @ bend.reshape(2, -1).T).T.reshape(2, SIDE, SIDE)
    places = (np.indices(glyph.shape) + moves).clip(0, SIDE - 1.001)
    bent = np.pad(ndimage.map_coordinates(glyph.astype(float), places, order=1), 1, "edge")
    slope = bent[1:-1, 2:] - bent[1:-1, :-2] + 1j * (bent[2:, 1:-1] - bent[:-2, 1:-1])
    angle = np.angle(slope) * (1 if tables.signed else 2)
    apart = angle - 2 * np.pi / DIRECTIONS * np.arange(DIRECTIONS)[:, None, None]
    binned = np.abs(slope) * (np.cos(apart) - np.cos(2.4 * np.pi / DIRECTIONS)).clip(0)
    pooled = tables.pools[step] @ binned @ tables.pools[step].T
    energy = pooled.sum(axis=0)
    return np.sqrt(pooled * energy.sum() / (energy**2).sum() + FAINT) - FAINT**0.5


def distance(tables, glyph, other):
    bend, basis = np.zeros(2 * COSINES**2), np.kron(tables.coarse, tables.coarse)
    inner = np.pad(np.ones((GRID - 2, GRID - 2)), 1)
    for step in range(len(tables.pools)):
        mine, theirs = (
            descriptor(tables, glyph, bend, step),
            descriptor(tables, other, 0 * bend, step),
        )
        if step == len(tables.pools) - 1:
            break
        slopes = np.gradient((mine + theirs) / 2, SIDE / GRID, axis=(1, 2))
        by_axis = [(each * inner).reshape(DIRECTIONS, -1, 1) * basis for each in slopes]
        jacobian = np.concatenate(by_axis, axis=2).reshape(-1, len(bend)) / GRID
        pull = jacobian.T @ (theirs - mine).ravel() / GRID - tables.stiffness * bend
        bend += np.linalg.solve(jacobian.T @ jacobian + np.diag(tables.stiffness), pull)
    differing = ((mine - theirs) ** 2).sum() / (mine**2 + theirs**2).sum()
    return differing + BENDING * tables.stiffness @ bend**2
