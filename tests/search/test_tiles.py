import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from partwise._features.pyramid import Pyramid
from partwise._search.tiles import TILE, make_search, tiles
from partwise._simd.emitting import LANES
from tests.naive.models import generators, lattices, random_hierarchy, templates_of

sides = st.integers(1, 40) | st.integers(TILE - 2, 4 * TILE)


@given(generators, lattices(), sides, sides, st.integers(-1, 3))
def test_cores_hold_each_root_once_and_keep_the_margin(rng, shapes, height, width, pyramid_level):
    hierarchy = random_hierarchy(rng, shapes, children=(1, 3), parts=1)
    templates = templates_of([0], 1, 1, sides=(6, 6))
    search = make_search(hierarchy, templates, pyramid_level, np.arange(1))
    step = hierarchy.steps[-1]
    covered = np.zeros(
        np.ceil(np.divide((height, width), step * 2 ** (pyramid_level / 2))).astype(int)
    )

    for _, window, core in tiles(
        Pyramid(np.zeros((height, width), np.uint8), pyramid_level), search
    ):
        corner, shape = np.array(window[1:3]), np.array(window[3:])
        first, last = np.array(core[::2]), np.array(core[1::2])
        assert not (corner % step).any() and not (shape % step).any()
        assert shape.prod() % LANES == 0
        # Selection also reads the neighbours of each root.
        assert ((first - 1) * step >= search.plan.margin).all()
        assert ((last + 1) * step + search.plan.margin <= shape).all()
        (top, left), (bottom, right) = corner // step + first, corner // step + last
        covered[top:bottom, left:right] += 1

    assert (covered == 1).all()
