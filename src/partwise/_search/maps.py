"""The local evidence of equation 8, as a picture that lies over the image."""

import numpy as np
from numpy.typing import NDArray

from partwise._model.hierarchy import UNITS_PER_NAT
from partwise._search.bottom_up import bottom_up
from partwise._search.fields import Field
from partwise._search.plan import Plan
from partwise._search.tiles import whole_margin, windows


def evidence_map(plan: Plan, field: Field, centres: NDArray[np.intp]) -> NDArray[np.float32]:
    """At each pixel, the most nats that one of the plan's objects has when centred there.

    `centres` are in cells from each object's root.
    """
    step, extent = plan.steps[-1], np.maximum(field.extent, 1)
    lattice = np.empty((len(centres), *-(-extent // step)), np.float32)
    for window, (top, bottom, left, right) in windows(tuple(extent), 0, step, whole_margin(plan)):
        maps = bottom_up(plan, field.maps(window)).roots[:, top:bottom, left:right]
        y, x = np.array([window.top, window.left]) // step + (top, left)
        lattice[:, y : y + bottom - top, x : x + right - left] = maps / UNITS_PER_NAT
    best = np.full(extent, -np.inf, np.float32)
    for plane, centre in zip(lattice, centres, strict=True):
        cells = (
            (np.arange(n) - c).clip(0, n - 1) // s
            for n, c, s in zip(extent, centre, step, strict=True)
        )
        np.maximum(best, plane[np.ix_(*cells)], out=best)
    pixels = zip(field.shape, field.cell, extent, strict=True)
    return best[
        np.ix_(*(np.minimum((np.arange(n) + 0.5) // c, e - 1).astype(int) for n, c, e in pixels))
    ]


def blank_evidence(plan: Plan, blank: Field) -> NDArray[np.integer]:
    """That of each of the plan's objects, in a field that is the same everywhere."""
    window, core = next(windows((1, 1), 0, plan.steps[-1], whole_margin(plan)))
    return bottom_up(plan, blank.maps(window)).roots[:, core[0], core[2]].copy()
