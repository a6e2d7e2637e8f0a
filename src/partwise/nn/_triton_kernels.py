"""Separable convolution on a GPU's matrix units.

A 1-D correlation is a product with a banded matrix. With the image cut into 16 x 16 blocks X, and
a term's 16 taps laid out in two blocks for each direction (V0, V1 and H0, H1):

    Z[r, c]    = gain * (V0 @ X[r, c] + V1 @ X[r + 1, c])
    out[r, c] += Z[r, c] @ H0 + Z[r, c + 1] @ H1

Each term reads X at its own offset, so the time hardly depends on the size of the window. Reading
takes longer than the products, so X stays in registers while successive terms share an offset.
Operands are float16, which has the 11 significant bits of TF32 in half the bytes, and sums are
float32. Triton cannot slice a tensor, so a tile is a tuple of blocks.
"""

# Triton reads annotations as its own types, and its tuples grow as the loops unroll.
# mypy: disable-error-code="no-untyped-def, assignment"

import triton
import triton.language as tl

BLOCK = tl.constexpr(16)
AREA = tl.constexpr(16 * 16)
# Staged planes are stored as strips of this many columns, and a term starts at a strip's edge.
# Eight make a 16-byte load; wider strips would split more components into two terms.
STRIP = tl.constexpr(8)


@triton.jit
def _headroom(peaks, image, channels, CHANNELS_UP: tl.constexpr):
    """The factor that takes an image's largest magnitude to the top of float16's range.

    CHANNELS_UP is `channels`, rounded up to a power of two.
    """
    channel = tl.arange(0, CHANNELS_UP)
    peak = tl.load(peaks + image * channels + channel, channel < channels, 0.0).to(tl.float32)
    return 32768.0 / tl.maximum(tl.max(peak), 1e-30)


@triton.jit
def stage(
    input,
    peaks,
    planes,
    input_strides,
    input_size,
    zeros,
    plane_size,
    channels,
    CHANNELS_UP: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """Copy an input of any layout into float16 planes, with `zeros` above it and to its left.

    `peaks` has the largest magnitude of each input plane, or is None if the input is float16.
    """
    rows, columns = plane_size
    down, across = tl.cdiv(rows, ROWS), tl.cdiv(columns, COLUMNS)
    program = tl.program_id(0)
    plane = (program // (down * across)).to(tl.int64)
    image = plane // channels
    y = program // across % down * ROWS + tl.arange(0, ROWS)[:, None]
    x = program % across * COLUMNS + tl.arange(0, COLUMNS)[None, :]

    from_y, from_x = (y - zeros[0]).to(tl.int64), (x - zeros[1]).to(tl.int64)
    inside = (from_y >= 0) & (from_y < input_size[0]) & (from_x >= 0) & (from_x < input_size[1])
    input += image * input_strides[0] + plane % channels * input_strides[1]
    values = tl.load(input + from_y * input_strides[2] + from_x * input_strides[3], inside, 0.0)
    if peaks is not None:
        values = values.to(tl.float32) * _headroom(peaks, image, channels, CHANNELS_UP)
    offsets = (x // STRIP * rows + y) * STRIP + x % STRIP
    tl.store(planes + plane * rows * columns + offsets, values, (y < rows) & (x < columns))


@triton.jit
def sum_terms(
    planes,
    peaks,
    output,
    table,
    offsets,
    plane_size,
    output_size,
    channels,
    CHANNELS_UP: tl.constexpr,
    DOWN: tl.constexpr,
    ACROSS: tl.constexpr,
):
    """Sum one output channel's terms over a tile of DOWN x ACROSS blocks, in one warp.

    `offsets` has each term's first element in an image's planes, over STRIP.
    """
    first_terms, bands, gains, scales, biases = table
    rows, columns = plane_size
    out_channels, height, width = output_size
    down, across = tl.cdiv(height, DOWN * BLOCK), tl.cdiv(width, ACROSS * BLOCK)
    target, tile = tl.program_id(0) % out_channels, tl.program_id(0) // out_channels
    image = (tile // (down * across)).to(tl.int64)
    top, left = tile // across % down * (DOWN * BLOCK), tile % across * (ACROSS * BLOCK)

    i, j = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
    planes += image * channels * rows * columns + left * rows + top * STRIP
    block = (j // STRIP * rows + i) * STRIP + j % STRIP
    sums = ()
    for _ in tl.static_range(DOWN * ACROSS):
        sums += (tl.zeros((BLOCK, BLOCK), tl.float32),)

    held = 0
    patch = _load_patch(planes + block, rows, DOWN, ACROSS)
    for term in range(tl.load(first_terms + target), tl.load(first_terms + target + 1)):
        band = bands + term * (4 * AREA) + i * BLOCK + j
        vertical = tl.load(band), tl.load(band + AREA)
        horizontal = tl.load(band + 2 * AREA), tl.load(band + 3 * AREA)
        gain, offset = tl.load(gains + term), tl.load(offsets + term)
        if offset != held:
            patch = _load_patch(planes + offset * STRIP + block, rows, DOWN, ACROSS)
            held = offset
        sums = _add_term(sums, patch, vertical, horizontal, gain, DOWN, ACROSS)

    scale, bias = tl.load(scales + target), tl.load(biases + target)
    if peaks is not None:
        scale /= _headroom(peaks, image, channels, CHANNELS_UP)
    output += (image * out_channels + target) * height * width
    for r in tl.static_range(DOWN):
        for c in tl.static_range(ACROSS):
            y, x = top + r * BLOCK + i, left + c * BLOCK + j
            result = sums[r * ACROSS + c] * scale + bias
            tl.store(output + y * width + x, result, (y < height) & (x < width))


@triton.jit
def _load_patch(corner, rows, DOWN: tl.constexpr, ACROSS: tl.constexpr):
    """A tile's blocks and one more row and column of them, row by row."""
    patch = ()
    for r in tl.static_range(DOWN + 1):
        for c in tl.static_range(ACROSS + 1):
            patch += (tl.load(corner + (r * STRIP + c * rows) * BLOCK),)
    return patch


@triton.jit
def _add_term(sums, patch, v, h, gain, DOWN: tl.constexpr, ACROSS: tl.constexpr):
    added = ()
    for r in tl.static_range(DOWN):
        z = ()
        for c in tl.static_range(ACROSS + 1):
            upper, lower = patch[r * (ACROSS + 1) + c], patch[(r + 1) * (ACROSS + 1) + c]
            z += ((gain * tl.dot(v[1], lower, tl.dot(v[0], upper))).to(tl.float16),)
        for c in tl.static_range(ACROSS):
            added += (tl.dot(z[c + 1], h[1], tl.dot(z[c], h[0], sums[r * ACROSS + c])),)
    return added
