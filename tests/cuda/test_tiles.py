from itertools import product

import numpy as np
import pytest

from partwise import Model
from partwise._cuda import tiles
from partwise._features.pyramid import Pyramid
from partwise._search.tiles import searches_for
from partwise._search.tiles import tiles as cpu_tiles
from tests.cuda.samples import saved, small_detector


@pytest.mark.parametrize("budget", [1, 10**6, 10**9])
@pytest.mark.parametrize("shape", [(1, 1), (5, 3001), (2999, 7), (701, 903)])
def test_cores_cover_each_root_once(monkeypatch, shape, budget):
    monkeypatch.setattr(tiles, "BATCH_BYTES", budget)
    search, pyramid = searches_for(small_detector())[0], Pyramid(np.zeros(shape, np.uint8), 0)
    step = search.plan.steps[-1]
    covered = np.zeros(-(-np.array(pyramid.extent(search.pyramid_level)) // step), int)
    cut = list(tiles.tiles(pyramid, search, 64))
    for _, window, (top, bottom, left, right) in cut:
        y, x = (window.top, window.left) // step
        covered[y + top : y + bottom, x + left : x + right] += 1
    assert (covered == 1).all()
    assert budget < 10**9 or len(cut) == 1


@pytest.mark.parametrize("budget", [1, 10**8, 10**9])
def test_tiles_of_variants_are_made_of_the_cpus(monkeypatch, budget):
    def starts(cut):
        return {(window.top + 4 * core[0], window.left + 4 * core[2]) for _, window, core in cut}

    monkeypatch.setattr(tiles, "BATCH_BYTES", budget)
    (search,), pyramid = Model(saved("posed"))._kind._searches, Pyramid(np.zeros((3001, 3900)), 0)
    cut, finer = list(tiles.tiles(pyramid, search, 128)), list(cpu_tiles(pyramid, search))
    assert starts(cut) <= starts(finer) == set(product(*tiles.seams(pyramid, search)))
    areas = [sum((c[1] - c[0]) * (c[3] - c[2]) for *_, c in each) for each in (cut, finer)]
    assert areas[0] == areas[1]
    assert (len(cut) == 1, len(cut) == len(finer)) == (budget == 10**9, budget == 1)


def test_stacks_hold_images_of_one_shape_within_memory(monkeypatch):
    shapes, searches = [(40, 50), (900, 900), (40, 50), (900, 900)], searches_for(small_detector())
    assert list(tiles.stacks(shapes, searches, 64)) == [[0, 2], [1, 3]]
    monkeypatch.setattr(tiles, "BATCH_BYTES", 10**6)
    assert list(tiles.stacks(shapes, searches, 64)) == [[0, 2], [1], [3]]


def test_batches_keep_every_tile_and_stay_within_memory(monkeypatch):
    monkeypatch.setattr(tiles, "BATCH_BYTES", 3 * 10**6)
    pyramid = Pyramid(np.zeros((500, 300), np.uint8), 0)
    searches = searches_for(small_detector(), (0.5, 4))
    cut = [tile for search in searches for tile in tiles.tiles(pyramid, search, 64)]
    batches = list(tiles.batches(cut, 64))
    assert [tile for batch in batches for tile in batch] == cut
    assert 1 < len(batches) < len(cut)
    for batch in batches:
        cells = sum(tile.window.height * tile.window.width for tile in batch)
        assert len(batch) == 1 or cells * 2 * 64 <= tiles.BATCH_BYTES
