"""Light lines on a transparent page, which would vanish when it is laid on white."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._model.examples import WHITE, Picture, negative_of

# A colour from this grey up hardly shows on white.
LIGHT = 224
# A pixel that is less opaque than this is a fringe or a shadow.
FAINT = 32
# A light pixel is part of a line if its block with this side has some transparency, and no dark
# ink is in it or beside it. Other light pixels are paper, fills and halos.
BLOCK = 8


def with_light_lines_dark(picture: Picture) -> Picture:
    grey, opacity = picture.grey, picture.opacity
    if opacity is None:
        return picture
    painted = opacity >= FAINT
    if not 0 < np.count_nonzero(painted) <= grey.size / 2:
        return picture
    light = grey >= WHITE - opacity // (WHITE // (WHITE - LIGHT))
    dark, light = painted & ~light, painted & light
    if not dark.any():
        return replace(picture, grey=negative_of(picture), is_negative=True)
    from scipy import ndimage

    counts = _in_blocks(light)
    near_ink = ndimage.maximum_filter(_in_blocks(dark), 3) > 0
    in_lines = counts[~near_ink & (counts < BLOCK**2)].sum()
    if 2 * in_lines <= counts.sum():
        return picture
    return replace(picture, grey=np.where(light, negative_of(picture), grey))


def _in_blocks(mask: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """How many are set in each."""
    mask = np.pad(mask, [(0, -side % BLOCK) for side in mask.shape], "edge")
    return mask.reshape(len(mask) // BLOCK, BLOCK, -1, BLOCK).sum(axis=(1, 3), dtype=np.uint8)
