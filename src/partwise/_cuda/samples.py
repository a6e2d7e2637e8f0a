"""A window's grey levels, two samples to a cell. Only the pixels under it are uploaded."""

# mypy: disable-error-code="no-untyped-def"

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from partwise._cuda.tensors import upload
from partwise._features.pyramid import TAPS, Taps

BLOCK = 1024


def resample(taps: Taps, device: torch.device) -> Tensor:
    """What `Pyramid.samples` gives for the window that the taps are of."""
    rows, columns = taps.rows - taps.rows[0, 0], taps.columns - taps.columns[0, 0]
    under = taps.source[taps.rows[0, 0] :, taps.columns[0, 0] :]
    source = upload(under[: rows[-1, -1] + 1, : columns[-1, -1] + 1], np.uint8, device)
    out = source.new_empty((len(rows), len(columns)), dtype=torch.float32)
    down = upload(rows.T, np.int32, device), upload(taps.row_weights.T, np.float32, device)
    across = upload(columns.T, np.int32, device), upload(taps.column_weights.T, np.float32, device)
    _resample[(triton.cdiv(out.numel(), BLOCK),)](
        *(source, *down, *across, out, source.shape[1], *out.shape, TAPS, BLOCK),
        enable_fp_fusion=False,
    )
    return out


@triton.jit(do_not_specialize=["pitch", "height", "width"])
def _resample(
    source,
    rows,
    row_weights,
    columns,
    column_weights,
    out,
    pitch,
    height,
    width,
    TAPS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    y, x = tl.minimum(i // width, height - 1), i % width
    total = tl.zeros((BLOCK,), tl.float32)
    for across in tl.static_range(TAPS):
        column = source + tl.load(columns + across * width + x)
        line = tl.zeros((BLOCK,), tl.float32)
        for down in tl.static_range(TAPS):
            pixel = tl.load(column + tl.load(rows + down * height + y).to(tl.int64) * pitch)
            line += tl.load(row_weights + down * height + y) * pixel.to(tl.float32)
        total += tl.load(column_weights + across * width + x) * line
    tl.store(out + i, total, i < height * width)
