"""Synthetic photographs with known boxes: shaded, grainy jugs among clutter."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

FINE = 4  # silhouettes are drawn this much larger, and averaged down
LABEL = "jug"
# A jug's width over its height, with its spout and its handle.
ASPECT = 1.2
# Pixels of background for each piece of clutter.
ROOM_FOR_CLUTTER = 500

# The body's half width at even steps from its lip to its foot, in the unit square.
_PROFILE = np.array([0.13, 0.10, 0.15, 0.25, 0.28, 0.26, 0.18])


class Photograph:
    """A cluttered scene that remembers the label and the xyxy box of each jug in it."""

    def __init__(self, width, height, seed=0):
        self._rng = np.random.default_rng(seed)
        self._light = self._clutter(width, height)
        self._noise = self._rng.normal(0, 3, (height, width))
        self.truth = []

    @property
    def pixels(self):
        blurred = ndimage.gaussian_filter(self._light, 0.6)
        return np.rint(blurred + self._noise).clip(0, 255).astype(np.uint8)

    def put(self, x, y, size=48):
        """Stand a jug about (x, y). `size` is the geometric mean of its box's sides."""
        aspect = ASPECT * self._rng.uniform(0.94, 1.06)
        sides = size * np.sqrt([aspect, 1 / aspect])
        corner = (x, y) - sides / 2
        cover = self._silhouette(corner, sides)
        rows, columns = np.indices(cover.shape) + 0.5
        glaze = self._glaze((columns - corner[0]) / sides[0], (rows - corner[1]) / sides[1])
        self._light += cover * (glaze - self._light)
        self.truth.append((LABEL, (*corner, *(corner + sides))))
        return self

    def _grain(self, shape, length):
        """Noise of deviation 1, in blotches about `length` pixels across."""
        noise = ndimage.gaussian_filter(self._rng.normal(size=shape), length)
        return noise / noise.std()

    def _clutter(self, width, height):
        rng, canvas = self._rng, Image.new("L", (width, height), 150)
        pen = ImageDraw.Draw(canvas)
        for _ in range(width * height // ROOM_FOR_CLUTTER):
            centre, reach = rng.uniform(0, (width, height)), rng.uniform(4, 28, 2)
            corners = [tuple(each) for each in centre + reach * rng.uniform(-1, 1, (4, 2))]
            box, grey = [*(centre - reach), *(centre + reach)], int(rng.integers(70, 230))
            match rng.integers(4):
                case 0:
                    pen.ellipse(box, grey)
                case 1:
                    pen.rectangle(box, grey)
                case 2:
                    pen.polygon(corners, grey)
                case 3:
                    pen.line(corners, grey, width=3)
        shape = height, width
        return np.array(canvas) + 14 * self._grain(shape, 12) + 8 * self._grain(shape, 1.2)

    def _silhouette(self, corner, sides):
        """The share of each pixel that a jug in this box covers."""
        height, width = self._light.shape
        canvas = Image.new("L", (width * FINE, height * FINE))
        pen = ImageDraw.Draw(canvas)

        def placed(xs, ys):
            return [tuple(each) for each in FINE * (corner + sides * np.column_stack([xs, ys]))]

        half = _PROFILE * self._rng.uniform(0.9, 1.1, len(_PROFILE))
        down, turn = np.linspace(0, 1, len(half)), np.linspace(-2.2, 2.2, 17)
        pen.polygon(placed(0.5 + np.r_[half, -half[::-1]], np.r_[down, down[::-1]]), 255)
        pen.polygon(placed([0.3, 0.09, 0, 0.25], [0.55, 0.2, 0.2, 0.78]), 255)
        handle = placed(0.77 + 0.19 * np.cos(turn), 0.48 + 0.27 * np.sin(turn))
        pen.line(handle, 255, width=round(0.08 * FINE * sides[0]), joint="curve")
        return np.array(canvas.reduce(FINE)) / 255

    def _glaze(self, across, down):
        """A jug's grey at each place, given in units of its box: dark, banded, lit from a side."""
        tone, lit, band = self._rng.uniform((25, 0.38, 0.6), (60, 0.55, 0.68))
        shine = 70 * np.exp(-(((across - lit) / 0.12) ** 2))
        stripe = 90 * np.exp(-(((down - band) / 0.05) ** 4)) * (abs(across - 0.5) < 0.25)
        return tone + shine + stripe + 8 * self._grain(across.shape, 1)


def crop(seed=0, size=48):
    """One jug that fills its image, but for the clutter around its outline."""
    scene = Photograph(3 * size, 3 * size, seed).put(1.5 * size, 1.5 * size, size)
    left, top, right, bottom = np.rint(scene.truth[0][1]).astype(int)
    return scene.pixels[top:bottom, left:right]


def background(seed=0, width=320, height=240):
    """Clutter without a jug."""
    return Photograph(width, height, seed).pixels


def shelf(count, size=48, columns=3, seed=100):
    """Jugs within a tenth of `size`, in rows, well apart and off any lattice."""
    pitch = round(2.3 * size)
    scene = Photograph(pitch * min(columns, count), pitch * -(-count // columns), seed)
    rng = np.random.default_rng([seed, 1])
    for i in range(count):
        place = np.add(divmod(i, columns)[::-1], rng.uniform(0.38, 0.62, 2))
        scene.put(*(pitch * place), size * rng.uniform(0.9, 1.1))
    return scene
