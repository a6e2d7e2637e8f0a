"""Light lines on a transparent page, which would vanish when it is laid on white."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._model.examples import WHITE, Grey, Picture

# A colour from this grey up hardly shows on white.
LIGHT = 224
# A page with nothing darker than this, which is about silver, was drawn for a dark ground too.
PALE = 188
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
    if _reaches(grey, opacity, PALE)[painted].all():
        return replace(picture, grey=_negative(grey, opacity), as_painted=grey)
    light = _reaches(grey, opacity, LIGHT)
    dark, light = painted & ~light, painted & light
    from scipy import ndimage

    counts = _in_blocks(light)
    near_ink = ndimage.maximum_filter(_in_blocks(dark), 3) > 0
    in_lines = counts[~near_ink & (counts < BLOCK**2)].sum()
    if 2 * in_lines <= counts.sum():
        return picture
    return replace(picture, grey=np.where(light, _negative(grey, opacity), grey), as_painted=grey)


def _reaches(grey: Grey, opacity: Grey, level: int) -> NDArray[np.bool_]:
    """Where its colour is that light. A fringe may fade to black as it fades out, and still is."""
    share = np.linspace(0, 1, WHITE + 1)
    on_white = (WHITE * (1 - share) + level * share**2).astype(np.uint8)
    return grey >= on_white[opacity]


def _negative(grey: Grey, opacity: Grey) -> Grey:
    """With what is painted inverted."""
    return WHITE - opacity + np.minimum(WHITE - grey, opacity)


def _in_blocks(mask: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """How many are set in each."""
    mask = np.pad(mask, [(0, -side % BLOCK) for side in mask.shape], "edge")
    return mask.reshape(len(mask) // BLOCK, BLOCK, -1, BLOCK).sum(axis=(1, 3), dtype=np.uint8)
