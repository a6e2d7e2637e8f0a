"""What is on a drawing's paper but was not drawn: uneven light, and specks."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from partwise._features.cells import GRAIN
from partwise._model.examples import Grey

Deviation = NDArray[np.float32]  # how much lighter than its paper a pixel is; negative if darker

# The paper's grey is taken at this many points along a side. More follow a shadow closer.
PAPER_POINTS = 48
# Each is the median of a square of this many points. Fewer take filled shapes for shadows.
PAPER_WINDOW = 11
# The factor by which light may change the paper's grey. Higher takes black areas for shadows.
MAX_SHADING = 5.0
# A speck's rim is where it falls to this share of the contrast. Lower joins specks to each other,
# and higher breaks faint strokes into specks.
SPECK_RIM = 0.15

NEIGHBOURS = np.ones((3, 3), bool)


def paper_range(grey: Grey, min_step: int) -> tuple[Grey, Grey]:
    """The darkest and the lightest that the paper is near points at least `min_step` pixels apart.

    A median keeps the edge of a shadow, though not exactly in its place. So near one, every grey
    from the shaded paper's to the lit paper's counts as paper.
    """
    step = max(min_step, math.sqrt(grey.size) / PAPER_POINTS)
    size = tuple(math.ceil(side / step) for side in grey.shape[::-1])
    paper = ndimage.median_filter(_stretched(grey, size), PAPER_WINDOW, mode="nearest")
    usual = np.quantile(grey[::2, ::2], 0.5, method="lower")
    shading = (paper + GRAIN) / (usual + GRAIN)
    paper[np.maximum(shading, 1 / shading) > MAX_SHADING] = usual
    return ndimage.minimum_filter(paper, 3), ndimage.maximum_filter(paper, 3)


def beyond(grey: Grey, paper: tuple[Grey, Grey]) -> Deviation:
    """From the nearest grey in a `paper_range`, which may be of the same image at another size."""
    low, high = (_stretched(each, grey.shape[::-1]) for each in paper)
    return np.subtract(grey, grey.clip(low, high), dtype=np.float32)


def despeckled(deviation: Deviation, max_area: int) -> Deviation:
    """Without the blots of up to `max_area` pixels that touch nothing."""
    strength = np.abs(deviation)
    blots, _ = ndimage.label(strength > SPECK_RIM * strength.max(), NEIGHBOURS)
    specks = (np.bincount(blots.ravel()) <= max_area)[blots] & (blots > 0)
    rims = ndimage.maximum_filter(specks, 3) & (blots == 0)
    return deviation * ~(specks | rims)


def _stretched(grey: Grey, size: tuple[int, ...]) -> Grey:
    width, height = size
    return np.asarray(Image.fromarray(grey).resize((width, height), Image.Resampling.NEAREST))
