"""One image at one resolution, as the two passes see it, whatever its leaves are."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise._features.edges import pixel_bins
from partwise._features.patches import planes
from partwise._features.pyramid import Pyramid, Window
from partwise._model.built import MOST_EVIDENCE
from partwise._model.edges import DIRECTIONS, Edges
from partwise._model.examples import Grey
from partwise._model.hierarchy import UNITS_PER_NAT, in_units
from partwise._model.leaves import PATCH_CELLS, Leaves
from partwise._model.pixel_templates import PixelTemplates
from partwise._model.resolution import cell_size
from partwise._search.backend import Backend

# A gradient draws on pixels this far from its own.
EDGE_RADIUS = 2


@dataclass(frozen=True, eq=False)
class Field:
    """Pairs are (y, x)."""

    shape: tuple[int, ...]  # of the image
    extent: tuple[int, int]  # the cells that cover it
    cell: tuple[float, float]  # in pixels
    radius: int  # a leaf sees this many cells beyond its own
    # As (leaves, height, width). The window's own pyramid level is not read.
    maps: Callable[[Window], NDArray[np.signedinteger[Any]]]


def learned_field(backend: Backend, leaves: Leaves | Edges, image: Pyramid, level: int) -> Field:
    def maps(window: Window) -> NDArray[np.int8]:
        return planes(backend.leaf_evidence(leaves, image, window._replace(pyramid_level=level)))

    cell = cell_size(level)
    return Field(image.shape, image.extent(level), (cell, cell), PATCH_CELLS // 2, maps)


def widened(field: Field) -> Field:
    """With leaves of 32 bits, for parts whose sums would overflow 16."""
    return replace(field, maps=lambda window: field.maps(window).astype(np.int32))


def built_field(leaves: PixelTemplates | Edges, image: Grey) -> Field:
    """Pixels beyond the last whole cell are not used."""
    ratios: Callable[[int, int, int, int], NDArray[np.float64]]
    if isinstance(leaves, Edges):
        (down, across), radius, count = (1, 1), EDGE_RADIUS, DIRECTIONS
        pyramid, table = Pyramid(image, 0), leaves.ratios().reshape(-1, DIRECTIONS).T

        def ratios(top: int, bottom: int, left: int, right: int) -> NDArray[np.float64]:
            return table[:, pixel_bins(pyramid, top, left, bottom - top, right - left)]
    else:
        from partwise._features.pixel_templates import (
            pixel_template_ratios,  # SciPy is slow to load
        )

        (down, across), radius, count, pixel_templates = leaves.cell, 0, len(leaves), leaves

        def ratios(top: int, bottom: int, left: int, right: int) -> NDArray[np.float64]:
            pixels = image[top * down : bottom * down, left * across : right * across]
            return pixel_template_ratios(pixel_templates, pixels)

    rows, columns = len(image) // down, image.shape[1] // across

    def maps(window: Window) -> NDArray[np.int32]:
        _, y, x, height, width = window
        out = np.full((count, height, width), -MOST_EVIDENCE, np.int32)
        top, bottom, left, right = (
            max(y, 0),
            min(y + height, rows),
            max(x, 0),
            min(x + width, columns),
        )
        if top < bottom and left < right:
            most = MOST_EVIDENCE / UNITS_PER_NAT
            nats = ratios(top, bottom, left, right).clip(-most, most)
            out[:, top - y : bottom - y, left - x : right - x] = in_units(nats)
        return out

    return Field(image.shape, (rows, columns), (down, across), radius, maps)
