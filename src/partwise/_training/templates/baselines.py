"""Each posed template's evidence on clutter, so that unselective ones do not crowd out others."""

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import Filters, cells_and_leaves
from partwise._features.patches import planes
from partwise._features.pyramid import Pyramid, Window
from partwise._model.examples import WHITE
from partwise._model.hierarchy import Hierarchy
from partwise._search.bottom_up import bottom_up
from partwise._search.index import bounds, make_index
from partwise._search.plan import make_plan
from partwise._search.tiles import framed, whole_margin
from partwise._training.data import clutter


def baselines(
    filters: Filters, hierarchy: Hierarchy, on_dark: bool, share: float
) -> NDArray[np.float32]:
    """The mean of each template's upper bound over the top `share` of a clutter sheet."""
    sheet, count = clutter.reference_sheet(), hierarchy.sizes[-1]
    pyramid = Pyramid(WHITE - sheet if on_dark else sheet, clutter.PYRAMID_LEVEL)
    plan = make_plan(hierarchy.confined, range(count))
    whole = Window(clutter.PYRAMID_LEVEL, 0, 0, *pyramid.extent(clutter.PYRAMID_LEVEL))
    window, (top, bottom, left, right) = framed(whole, plan.steps[-1], whole_margin(plan))
    leaves = planes(cells_and_leaves(filters, pyramid, window)[1])
    evidence = bottom_up(plan, leaves, roots=False)
    index = make_index(plan, *np.zeros((2, count), np.float32))
    seen = bounds(index, evidence, np.mgrid[top:bottom, left:right].reshape(2, -1).T)
    most = round(share * len(seen))
    return np.partition(seen.T, -most)[:, -most:].mean(axis=1, dtype=np.float32)
