"""Pictures of the examples that a model keeps."""

import numpy as np
from PIL import Image

from partwise._model.exemplars import Exemplar


def picture_of(exemplar: Exemplar) -> Image.Image:
    """What its box holds, in RGBA and at its first size."""
    grey = exemplar.crop()
    (top, left), (height, width) = exemplar.corner, grey.shape
    box = np.s_[..., top : top + height, left : left + width]
    picture = Image.fromarray(grey)
    if exemplar.chroma is not None:
        picture = Image.merge("YCbCr", [picture, *map(Image.fromarray, exemplar.chroma[box])])
    picture = picture.convert("RGBA")
    if exemplar.opacity is not None:
        picture.putalpha(Image.fromarray(exemplar.opacity[box]))
    return picture.resize((width << exemplar.octave, height << exemplar.octave))
