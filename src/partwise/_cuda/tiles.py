"""The GPU's tiles, which are whole pyramid levels where memory allows; batches; and stacks of images."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, product

from partwise._features.pyramid import Pyramid, Window
from partwise._model.resolution import cell_size
from partwise._search.indexed import PosedSearch
from partwise._search.plan import Plan
from partwise._search.tiles import Search, Tile, _spans, framed

# The maps of a batch take about this much memory. Less cuts large images into more tiles, each
# with its own margin and launches.
BATCH_BYTES = 2**31
MOST_STACKED = 256


def tiles(pyramid: Pyramid, search: Search, leaves: int) -> Iterator[Tile]:
    """Tiles whose cores cover the image, each root once."""
    step, margin = search.plan.steps[-1], search.margin
    (down, across), (above, beside) = step.tolist(), margin.tolist()
    height, width = pyramid.extent(search.pyramid_level)
    area = BATCH_BYTES // bytes_a_cell(search.plan, leaves)
    columns = _span(width, max(math.isqrt(area), area // (height + 2 * above)), across, beside)
    rows = _span(height, area // (columns + 2 * beside), down, above)
    tops, lefts = [*range(0, height, rows)], [*range(0, width, columns)]
    if isinstance(search, PosedSearch):
        fine_tops, fine_lefts = seams(pyramid, search)
        tops = fine_tops[:: max(1, len(fine_tops) // len(tops))]
        lefts = fine_lefts[:: max(1, len(fine_lefts) // len(lefts))]
    for (top, bottom), (left, right) in product(
        pairwise([*tops, height]), pairwise([*lefts, width])
    ):
        inner = Window(search.pyramid_level, top, left, bottom - top, right - left)
        yield Tile(search, *framed(inner, step, margin))


def seams(pyramid: Pyramid, search: Search) -> list[list[int]]:
    """The rows and the columns of cells at which the CPU's tiles begin.

    A variant's fit explains away others in its own tile only. So tiles here are made of those.
    """
    axes = zip(
        pyramid.extent(search.pyramid_level), search.plan.steps[-1], search.margin, strict=True
    )
    spans = (_spans(length, int(step), int(margin), search.share) for length, step, margin in axes)
    return [[start for start, _ in each] for each in spans]


def batches(all_tiles: Iterable[Tile], leaves: int, images: int = 1) -> Iterator[list[Tile]]:
    """Runs of tiles whose maps fit in memory together."""
    batch: list[Tile] = []
    used = 0
    for tile in all_tiles:
        cells = images * tile.window.height * tile.window.width
        size = cells * bytes_a_cell(tile.search.plan, leaves)
        if batch and used + size > BATCH_BYTES:
            yield batch
            batch, used = [], 0
        batch.append(tile)
        used += size
    if batch:
        yield batch


def stacks(
    shapes: Sequence[tuple[int, ...]], searches: list[Search], leaves: int
) -> Iterator[list[int]]:
    """The numbers of images of one shape, as many as fit in memory at any one pyramid level."""
    by_shape: dict[tuple[int, ...], list[int]] = {}
    for number, shape in enumerate(shapes):
        by_shape.setdefault(shape, []).append(number)
    for shape, numbers in by_shape.items():
        size = max((_bytes_an_image(shape, each, leaves) for each in searches), default=0)
        most = min(MOST_STACKED, max(1, BATCH_BYTES // max(size, math.prod(shape))))
        yield from (numbers[first : first + most] for first in range(0, len(numbers), most))


def bytes_a_cell(plan: Plan, leaves: int) -> int:
    """Of the leaves in both layouts, and of every level's parts."""
    stages, steps = plan.stages, plan.steps[1:].tolist()
    parts = sum(len(s.parts) / math.prod(step) for s, step in zip(stages, steps, strict=True))
    return math.ceil(2 * leaves + 2 * parts)


def _bytes_an_image(shape: tuple[int, ...], search: Search, leaves: int) -> int:
    height, width = (math.ceil(length / cell_size(search.pyramid_level)) for length in shape)
    whole = Window(search.pyramid_level, 0, 0, height, width)
    window, _ = framed(whole, search.plan.steps[-1], search.margin)
    return window.height * window.width * bytes_a_cell(search.plan, leaves)


def _span(length: int, most: int, step: int, margin: int) -> int:
    """A core's side, in whole steps, that cuts `length` evenly into tiles of about `most`."""
    count = math.ceil(length / max(most - 2 * margin, margin))
    return math.ceil(length / count / step) * step
