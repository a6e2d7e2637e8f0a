"""Parts of a picture at any scale, each cut from a copy that is reduced about as far."""

import math
import threading

import numpy as np
from PIL import Image

from partwise._model.examples import Picture
from partwise._options import Box


class Reductions:
    """A picture at a half, a quarter and so on of its size, made as they are needed."""

    def __init__(self, picture: Picture) -> None:
        planes = [picture.grey, *(() if picture.chroma is None else picture.chroma)]
        # These share the picture's memory.
        self._levels = [[Image.fromarray(each) for each in planes]]
        self._lock = threading.Lock()

    def tile(self, box: Box, size: tuple[int, int]) -> Image.Image:
        """In RGB, and white where the box leaves the picture."""
        corners, whole = np.reshape(box, (2, 2)), self._levels[0][0].size
        zoom = size / (corners[1] - corners[0])
        inside = corners.clip(0, whole)
        start, end = np.rint((inside - corners[0]) * zoom).astype(int).tolist()
        tile = Image.new("RGB", size, "white")
        if min(shown := (end[0] - start[0], end[1] - start[1])) > 0:
            level = max(0, math.floor(-math.log2(zoom.max())))
            cut = tuple(inside.ravel() / 2**level)
            planes = [each.resize(shown, Image.Resampling.BICUBIC, cut) for each in self._at(level)]
            merged = Image.merge("L" if len(planes) == 1 else "YCbCr", planes)
            tile.paste(merged.convert("RGB"), tuple(start))
        return tile

    def _at(self, level: int) -> list[Image.Image]:
        with self._lock:
            while len(self._levels) <= level:
                self._levels.append([each.reduce(2) for each in self._levels[-1]])
            return self._levels[level]
