import numpy as np
import pytest

from partwise._evidence.pyramid import Pyramid
from partwise._gpu import tiles
from partwise._inference.tiles import searches_for
from tests.gpu.samples import small_detector


@pytest.mark.parametrize("budget", [1, 10**6, 10**9])
@pytest.mark.parametrize("shape", [(1, 1), (5, 3001), (2999, 7), (701, 903)])
def test_cores_cover_each_root_once(monkeypatch, shape, budget):
    monkeypatch.setattr(tiles, "BATCH_BYTES", budget)
    search, pyramid = searches_for(small_detector())[0], Pyramid(np.zeros(shape, np.uint8), 0)
    step = search.plan.steps[-1]
    covered = np.zeros(-(-np.array(pyramid.extent(search.rung)) // step), int)
    cut = list(tiles.tiles(pyramid, search, 64))
    for _, window, (top, bottom, left, right) in cut:
        y, x = (window.top, window.left) // step
        covered[y + top : y + bottom, x + left : x + right] += 1
    assert (covered == 1).all()
    assert budget < 10**9 or len(cut) == 1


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
