"""The evidence for pixel templates: the ratio log P(I(x) | leaf) / P(I(x) | background) of equation 6."""

# mypy: disable-error-code="no-untyped-def"

from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from partwise._cuda.tensors import upload
from partwise._features.pixel_templates import _log_probabilities
from partwise._model.pixel_templates import PixelTemplates

BLOCK = 1024


class Prints(NamedTuple):
    """`PixelTemplates`, and last bare paper."""

    table: Tensor  # (means, grey levels) log probabilities
    which: Tensor  # (pixel templates + 1, height, width) each pixel's mean
    background: Tensor  # (pixel templates + 1,) log probabilities


def prepare(pixel_templates: PixelTemplates, device: torch.device) -> Prints:
    means, which = np.unique(pixel_templates.greys, return_inverse=True)
    return Prints(
        upload(_log_probabilities(means, pixel_templates.deviation), np.float64, device),
        upload(which.reshape(-1, *pixel_templates.cell), np.int32, device),
        upload(pixel_templates.background, np.float64, device).log(),
    )


def pixel_template_ratios(prints: Prints, image: Tensor) -> Tensor:
    """Nats, as (leaves, rows, columns). The image's sides are whole cells."""
    count, height, width = prints.which.shape
    rows, columns = len(image) // height, image.shape[1] // width
    total = prints.table.new_empty((count, rows, columns))
    _print[count, triton.cdiv(rows * columns, BLOCK)](
        *(image.contiguous(), prints.table, prints.which, total, rows * columns, columns),
        *(height, width, prints.table.shape[1], BLOCK),
    )
    return total[:-1] - (total + prints.background[:, None, None]).logsumexp(0)


@triton.jit(do_not_specialize=["area", "columns", "height", "width"])
def _print(
    image, table, which, out, area, columns, height, width, GREYS: tl.constexpr, BLOCK: tl.constexpr
):
    pixel_template = tl.program_id(0).to(tl.int64)
    i = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    pitch = columns.to(tl.int64) * width
    corner = image + i // columns * height * pitch + i % columns * width
    total = tl.zeros((BLOCK,), tl.float64)
    for y in range(height):
        for x in range(width):
            mean = tl.load(which + (pixel_template * height + y) * width + x)
            grey = tl.load(corner + y * pitch + x, i < area, 0).to(tl.int32)
            total += tl.load(table + mean * GREYS + grey)
    tl.store(out + pixel_template * area + i, total, i < area)
