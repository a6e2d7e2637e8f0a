"""What indexing spares: every template's evidence at every root, and then the strongest."""

import numpy as np

from partwise._search.index import NOBODY


def top_k(evidence, threshold, baseline, roots, most):
    """From (templates, height, width), strongest first."""
    found = np.full((*evidence.shape[1:], most), NOBODY, np.int32)
    for y in range(*roots[:2]):
        for x in range(*roots[2:]):
            here = evidence[:, y, x].astype(int)
            above = sorted(
                np.flatnonzero(here > threshold), key=lambda o: (baseline[o] - here[o], o)
            )
            found[y, x, : min(most, len(above))] = above[:most]
    return found
