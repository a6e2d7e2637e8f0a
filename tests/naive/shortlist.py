"""Direct evidence a shift at a time, and the shortlist by sorting each neighbourhood."""

from itertools import product

import numpy as np

from partwise._model.patterns import PITCH, STEP
from partwise._search.index import NOBODY
from partwise._search.shortlist import MIN_CELL, UNIT


def direct(patterns, number, cells, root):
    """The evidence and its shift, or None if there is too little."""
    own = slice(*patterns.first[number : number + 2])
    pattern = np.where(patterns.cells[own] < MIN_CELL, 0.0, patterns.cells[own])
    length = np.linalg.norm(pattern - pattern.mean()) + 1
    weights = (np.rint(pattern * UNIT / length) - np.rint(pattern.mean() * UNIT / length)) / UNIT
    sites, shifts = (
        PITCH * patterns.site[own] + STEP * np.array(root),
        product(range(STEP), repeat=2),
    )
    best = max(((weights * cells[*(sites + d).T]).sum(), d) for d in shifts)
    return best if best[0] >= length / 4 else None


def shortlist(patterns, cells, top_k, label, core, most):
    """{(template, y, x): (evidence, shift)}"""
    scored = {
        (int(number), y, x): found
        for (y, x, _), number in np.ndenumerate(top_k)
        if number != NOBODY and (found := direct(patterns, number, cells, (y, x)))
    }
    chosen = {}
    for y, x in product(range(*core[:2]), range(*core[2:])):
        near, taken = [k for k in scored if max(abs(k[1] - y), abs(k[2] - x)) <= 1], []
        for key in sorted(near, key=scored.get, reverse=True):
            kin = [each for each in taken if label[each] == label[key[0]]]
            if len(taken) < most[0] and len(kin) < most[1] and key[0] not in taken:
                taken.append(key[0])
                chosen |= {key: scored[key]} if key[1:] == (y, x) else {}
    return chosen
