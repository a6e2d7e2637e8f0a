"""One image at one resolution, as the two passes see it. The maps are tensors."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from partwise._cuda import pixel_templates
from partwise._cuda.edges import pixel_bins
from partwise._cuda.leaves import Filters, leaf_evidence
from partwise._cuda.pyramid import Pyramid
from partwise._cuda.tensors import upload
from partwise._features import fields
from partwise._features.fields import Field
from partwise._features.pyramid import Grey, Window
from partwise._model.built import MOST_EVIDENCE
from partwise._model.edges import DIRECTIONS, Edges
from partwise._model.hierarchy import UNITS_PER_NAT
from partwise._model.leaves import PATCH_CELLS
from partwise._model.pixel_templates import PixelTemplates
from partwise._model.resolution import cell_size


def learned_field(filters: Filters, pyramid: Pyramid, pyramid_level: int, wide: bool) -> Field:
    def maps(window: Window) -> Tensor:
        planes = leaf_evidence(filters, pyramid, window._replace(pyramid_level=pyramid_level))[1]
        return planes.int() if wide else planes

    cell = cell_size(pyramid_level)
    return Field(pyramid.shape, pyramid.extent(pyramid_level), (cell, cell), PATCH_CELLS // 2, maps)


def built_field(leaves: PixelTemplates | Edges, image: Grey, device: torch.device) -> Field:
    field, pixels = fields.built_field(leaves, image), upload(image, np.uint8, device)
    if isinstance(leaves, Edges):
        pyramid, count = Pyramid(pixels[None], 0), DIRECTIONS
        table = upload(leaves.ratios().reshape(-1, DIRECTIONS).T, np.float64, device)

        def ratios(top: int, bottom: int, left: int, right: int) -> Tensor:
            return table[:, pixel_bins(pyramid, top, left, bottom - top, right - left)]
    else:
        prints, count, (down, across) = (
            pixel_templates.prepare(leaves, device),
            len(leaves),
            leaves.cell,
        )

        def ratios(top: int, bottom: int, left: int, right: int) -> Tensor:
            cut = pixels[top * down : bottom * down, left * across : right * across]
            return pixel_templates.pixel_template_ratios(prints, cut)

    def maps(window: Window) -> Tensor:
        (_, y, x, height, width), (rows, columns) = window, field.extent
        out = pixels.new_full((count, height, width), -MOST_EVIDENCE, dtype=torch.int32)
        top, bottom = max(y, 0), min(y + height, rows)
        left, right = max(x, 0), min(x + width, columns)
        if top < bottom and left < right:
            units = (ratios(top, bottom, left, right) * UNITS_PER_NAT).round()
            inside = out[:, top - y : bottom - y, left - x : right - x]
            inside.copy_(units.clamp(-MOST_EVIDENCE, MOST_EVIDENCE))
        return out

    return replace(field, maps=maps)
