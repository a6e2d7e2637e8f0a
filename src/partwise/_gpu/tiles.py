"""The GPU's tiles, which are whole rungs where memory allows, and their batches."""

import math
from collections.abc import Iterable, Iterator

from partwise._evidence.pyramid import Pyramid, Window
from partwise._inference.tiles import Search, Tile, framed

# The maps of a batch take about this much memory. Less cuts large images into more tiles, each
# with its own margin and launches.
BATCH_BYTES = 2**31


def tiles(pyramid: Pyramid, search: Search, leaves: int) -> Iterator[Tile]:
    """Tiles whose cores cover the image, each root once."""
    step, margin = search.plan.steps[-1], search.margin
    (down, across), (above, beside) = step.tolist(), margin.tolist()
    height, width = pyramid.extent(search.rung)
    area = BATCH_BYTES // _bytes_a_cell(search, leaves)
    columns = _span(width, max(math.isqrt(area), area // (height + 2 * above)), across, beside)
    rows = _span(height, area // (columns + 2 * beside), down, above)
    for top in range(0, height, rows):
        for left in range(0, width, columns):
            sides = min(rows, height - top), min(columns, width - left)
            yield Tile(search, *framed(Window(search.rung, top, left, *sides), step, margin))


def batches(all_tiles: Iterable[Tile], leaves: int) -> Iterator[list[Tile]]:
    """Runs of tiles whose maps fit in memory together."""
    batch: list[Tile] = []
    used = 0
    for tile in all_tiles:
        size = tile.window.height * tile.window.width * _bytes_a_cell(tile.search, leaves)
        if batch and used + size > BATCH_BYTES:
            yield batch
            batch, used = [], 0
        batch.append(tile)
        used += size
    if batch:
        yield batch


def _span(length: int, most: int, step: int, margin: int) -> int:
    """A core's side, in whole steps, that cuts `length` evenly into tiles of about `most`."""
    count = math.ceil(length / max(most - 2 * margin, margin))
    return math.ceil(length / count / step) * step


def _bytes_a_cell(search: Search, leaves: int) -> int:
    """Of the leaves in both layouts, and of every level's parts."""
    stages, steps = search.plan.stages, search.plan.steps[1:].tolist()
    parts = sum(len(s.parts) / math.prod(step) for s, step in zip(stages, steps, strict=True))
    return math.ceil(2 * leaves + 2 * parts)
