from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise._features.pyramid import Pyramid
from partwise._model.hierarchy import Hierarchy
from partwise._search.plan import make_plan
from partwise._search.tiles import TILE, Search, tiles, whole_margin
from partwise._simd.emitting import LANES
from tests.naive.models import generators, lattices, level, random_hierarchy

sides = st.integers(1, 40) | st.integers(TILE - 2, 4 * TILE)


def search_of(hierarchy, pyramid_level, seen=0):
    plan = make_plan(hierarchy, [0])
    return Search(pyramid_level, plan, whole_margin(plan, seen))


def blank(height, width):
    return Pyramid(np.zeros((height, width), np.uint8), 3)


def roots_in(some_tiles, step):
    """How many cores hold each (y, x) of the frame's top lattice."""
    counts = Counter()
    for _, window, (top, bottom, left, right) in some_tiles:
        assert window.top % step[0] == window.left % step[1] == 0
        y, x = window.top // step[0], window.left // step[1]
        counts.update(product(range(y + top, y + bottom), range(x + left, x + right)))
    return counts


@given(generators, lattices(), sides, sides, st.integers(-1, 3))
def test_cores_hold_each_root_once_and_keep_the_margin(rng, shapes, height, width, pyramid_level):
    hierarchy = random_hierarchy(rng, shapes, children=(1, 3), parts=1)
    search, step = search_of(hierarchy, pyramid_level, seen=5.4), hierarchy.steps[-1]
    margin = np.maximum(search.plan.margin, 5.4)
    covered = np.zeros(
        np.ceil(np.divide((height, width), step * 2 ** (pyramid_level / 2))).astype(int)
    )

    for _, window, core in tiles(blank(height, width), search):
        corner, shape = np.array(window[1:3]), np.array(window[3:])
        first, last = np.array(core[::2]), np.array(core[1::2])
        assert not (corner % step).any() and not (shape % step).any()
        assert shape.prod() % LANES == 0
        # Selection also reads the neighbours of each root.
        assert ((first - 1) * step >= margin).all()
        assert ((last + 1) * step + margin <= shape).all()
        (top, left), (bottom, right) = corner // step + first, corner // step + last
        covered[top:bottom, left:right] += 1

    assert (covered == 1).all()


@pytest.mark.parametrize("turn", [0, 1, -3, 6, 12])
@given(rng=generators, mirrored=st.booleans(), pyramid_level=st.integers(0, 3), whole=st.booleans())
def test_each_root_whose_cell_is_in_a_region_is_in_one_core(
    turn, rng, mirrored, pyramid_level, whole
):
    step, (height, width) = rng.integers(1, 5, 2).tolist(), rng.integers(20, 200, 2).tolist()
    search = search_of(Hierarchy(1, (level([[(0, 0, 0)]], tuple(step)),)), pyramid_level)
    search = replace(search, turn=turn, mirrored=mirrored, share=0.1)  # for many tiles
    image, cell = blank(height, width), 2 ** (pyramid_level / 2)
    ends = np.sort(rng.uniform(0, (width, height), (2, 2)), axis=0)
    ends = np.array([(0, 0), (width, height)]) if whole else ends

    counts = roots_in(tiles(image, search, None if whole else ends.ravel()), step)

    # A frame's sides are rounded, so it may lack half a pixel at a corner of the image.
    points = rng.uniform(*ends, (500, 2)).clip(1, (width - 1, height - 1)) @ (1, 1j)
    own = search.view(image).frame.to_own(points) / cell
    assert all(counts[each.imag // step[0], each.real // step[1]] == 1 for each in own)
    assert set(counts.values()) == {1}


def test_a_small_region_takes_only_the_roots_near_it():
    search = search_of(Hierarchy(1, (level([[(0, 0, 0)]], (4, 4)),)), pyramid_level=2)
    # Roots are 8 px apart. The region has 3 x 2 of them, and one more is taken on each side.
    counts = roots_in(tiles(blank(2000, 2000), search, np.array([800, 400, 816, 424])), (4, 4))
    assert set(counts) == set(product(range(49, 54), range(99, 103)))


@pytest.mark.parametrize("region", [(-90, 10, -50, 40), (10, 200, 40, 250), (300, 300, 400, 400)])
def test_a_region_outside_the_image_has_no_tiles(region):
    search = search_of(Hierarchy(1, (level([[(0, 0, 0)]], (4, 4)),)), pyramid_level=2)
    assert list(tiles(blank(100, 100), search, np.array(region))) == []
