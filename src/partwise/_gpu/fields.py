"""One image at one resolution, as the two passes see it. The maps are tensors."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from partwise._evidence import fields
from partwise._evidence.fields import Field
from partwise._evidence.pyramid import Grey, Window
from partwise._gpu import stamps
from partwise._gpu.edges import pixel_bins
from partwise._gpu.leaves import Filters, leaf_evidence
from partwise._gpu.pyramid import Pyramid
from partwise._gpu.tensors import upload
from partwise._model.built import MOST_EVIDENCE
from partwise._model.edges import DIRECTIONS, Edges
from partwise._model.hierarchy import UNITS_PER_NAT
from partwise._model.leaves import PATCH_CELLS
from partwise._model.rungs import cell_size
from partwise._model.stamps import Stamps


def learned_field(filters: Filters, pyramid: Pyramid, rung: int, wide: bool) -> Field:
    def maps(window: Window) -> Tensor:
        planes = leaf_evidence(filters, pyramid, window._replace(rung=rung))[1]
        return planes.int() if wide else planes

    cell = cell_size(rung)
    return Field(pyramid.shape, pyramid.extent(rung), (cell, cell), PATCH_CELLS // 2, maps)


def built_field(leaves: Stamps | Edges, image: Grey, device: torch.device) -> Field:
    field, pixels = fields.built_field(leaves, image), upload(image, np.uint8, device)
    if isinstance(leaves, Edges):
        pyramid, count = Pyramid(pixels[None], 0), DIRECTIONS
        table = upload(leaves.ratios().reshape(-1, DIRECTIONS).T, np.float64, device)

        def ratios(top: int, bottom: int, left: int, right: int) -> Tensor:
            return table[:, pixel_bins(pyramid, top, left, bottom - top, right - left)]
    else:
        prints, count, (down, across) = stamps.prepare(leaves, device), len(leaves), leaves.cell

        def ratios(top: int, bottom: int, left: int, right: int) -> Tensor:
            cut = pixels[top * down : bottom * down, left * across : right * across]
            return stamps.stamp_ratios(prints, cut)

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
