"""How well a part fits a demand, and the best that any part could do."""

from itertools import product

import numpy as np

from partwise._training.templates.sharing import ABSENT


def fit(profile, filled, children):
    if [child != ABSENT for child in children] != list(filled):
        return -np.inf
    return sum(profile[slot, child] for slot, child in enumerate(children) if child != ABSENT)


def best_fit(profile, filled):
    """Over every part that could be made."""
    options = [range(profile.shape[1]) if used else [ABSENT] for used in filled]
    return max(fit(profile, filled, children) for children in product(*options))
