"""The evidence for each leaf, a patch at a time."""

import numpy as np

from partwise._model.leaves import FULL_EVIDENCE, PATCH_CELLS, UNIT_LENGTH, WHITENED_SHIFT


def leaf_evidence(leaves, cells):
    """(height, width, leaves) for each whole patch of `cells`, not rounded."""
    height, width = (length - PATCH_CELLS + 1 for length in cells.shape[:2])
    evidence = np.empty((height, width, len(leaves)))
    for y, x in np.ndindex(height, width):
        patch = cells[y : y + PATCH_CELLS, x : x + PATCH_CELLS].ravel().astype(float)
        whitened = np.floor((patch @ leaves.whitening - leaves.centre) / 2**WHITENED_SHIFT)
        length = np.hypot(np.linalg.norm(whitened), leaves.softening)
        cosines = whitened / length @ (leaves.filters / UNIT_LENGTH)
        evidence[y, x] = FULL_EVIDENCE * cosines - leaves.chance
    return evidence
