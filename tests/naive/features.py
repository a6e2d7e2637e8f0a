"""The evidence for feature leaves, a patch at a time."""

import numpy as np

from partwise._evidence.features import CHANCE
from partwise._model.leaves import FULL_EVIDENCE


def feature_evidence(features, pyramid, window):
    """(height, width, leaves), not rounded."""
    rim, side = 20, features.basis.shape[1]
    samples = pyramid.samples(window.grown(rim)).astype(float)
    cosines = np.full((window.height, window.width, len(features)), -np.inf)
    for y, x, dy, dx in np.ndindex(window.height, window.width, 3, 3):
        top, left = 2 * (rim + y) + dy - side // 2, 2 * (rim + x) + dx - side // 2
        seen = (features.basis * samples[top : top + side, left : left + side]).sum(axis=(1, 2))
        products = np.full(len(features), features.softening)
        products[: len(features.filters)] = features.filters @ seen
        products = products if features.signed else np.abs(products)
        length = np.hypot(np.linalg.norm(seen), features.softening)
        cosines[y, x] = np.maximum(cosines[y, x], products / length)
    return FULL_EVIDENCE * cosines - CHANCE
