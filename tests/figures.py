"""Print, machine parts and screens, at poses that are exact to well under a pixel.

A region is a function from points, x + iy, to their signed distances from it. A figure is regions
with their tones, about the middle of its box. Nothing is resampled, so no copy is blurrier than
another, and a pose is known without the product's own warp.
"""

import io
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

BLACK, WHITE = 0, 255


def _from_path(z, points):
    def from_segment(a, b):
        return abs(z - a - ((z - a) / (b - a)).real.clip(0, 1) * (b - a))

    return np.min([from_segment(a, b) for a, b in pairwise(points)], axis=0)


def line(*points, width=2.0):
    return lambda z: _from_path(z, points) - width / 2


def loop(*points, width=2.0):
    return line(*points, points[0], width=width)


def polygon(*points):
    closed = (*points, points[0])

    def distance(z):
        winding = sum(np.angle((b - z) * np.conj(a - z)) for a, b in pairwise(closed))
        return np.where(abs(winding) > np.pi, -1, 1) * _from_path(z, closed)

    return distance


def disc(radius, centre=0):
    return lambda z: abs(z - centre) - radius


def ring(radius, centre=0, width=2.0):
    return lambda z: abs(abs(z - centre) - radius) - width / 2


def corners(width, height, centre=0):
    """Clockwise from the top left."""
    signs = (-1, -1), (1, -1), (1, 1), (-1, 1)
    return [centre + complex(x * width, y * height) / 2 for x, y in signs]


def block(width, height, centre=0):
    return polygon(*corners(width, height, centre))


def without(region, *holes):
    return lambda z: np.max([region(z), *(-hole(z) for hole in holes)], axis=0)


class Figure(NamedTuple):
    width: int
    height: int
    layers: tuple  # of (region, tone), from the bottom up; a tone may be a function of the point

    def plus(self, *regions, tone=BLACK):
        return self._replace(layers=(*self.layers, *((each, tone) for each in regions)))

    def toned(self, tone):
        return self._replace(layers=tuple((region, tone) for region, _ in self.layers))

    def crop(self, margin=0, paper=WHITE, scale=1, angle=0, mirrored=False):
        """In the least upright box that holds its own, and a margin around that."""
        turned = np.multiply(corners(self.width, self.height), scale * _turn(angle))
        width, height = (round(np.ptp(each) + 2 * margin) for each in (turned.real, turned.imag))
        page = Page(width, height, paper)
        return page.put(self, complex(width, height) / 2, angle, scale, mirrored).pixels


def figure(width, height, *regions, tone=BLACK):
    return Figure(width, height, ()).plus(*regions, tone=tone)


def _turn(angle):
    return np.exp(-1j * np.radians(angle))


class Placed(NamedTuple):
    label: str
    xyxy: tuple
    centre: complex
    angle: float
    mirrored: bool


class Page:
    """It remembers where each figure was put, unless that has no label."""

    def __init__(self, width, height, paper=WHITE):
        self.levels = np.full((height, width), paper, float)
        self.placed = []

    @property
    def pixels(self):
        return np.rint(self.levels).clip(0, 255).astype(np.uint8)

    @property
    def truth(self):
        return [(each.label, each.xyxy) for each in self.placed]

    def put(self, shape, centre, angle=0, scale=1, mirrored=False, label="example"):
        """Flipped, scaled, and then turned counter-clockwise."""
        turn = scale * _turn(angle)
        box = centre + turn * np.array(corners(shape.width, shape.height))
        xyxy = box.real.min(), box.imag.min(), box.real.max(), box.imag.max()
        # Strokes that were added to a figure may leave its box.
        levels, z = self._around(box, 2 + scale * min(shape.width, shape.height))
        own = (z - centre) / turn
        for region, tone in shape.layers:
            _paint(levels, -own.conj() if mirrored else own, region, tone, scale)
        if label:
            self.placed.append(Placed(label, tuple(map(float, xyxy)), centre, angle, mirrored))
        return self

    def row(self, shapes, y, pitch=100, start=60, **pose):
        """Each a fraction of a pixel further off the lattice than the last."""
        for n, shape in enumerate(shapes):
            self.put(shape, complex(start + pitch * n, y) + n * (0.3 + 0.2j), **pose)
        return self

    def rule(self, *points, width=2.0, tone=BLACK):
        _paint(*self._around(np.array(points), 2 + width), line(*points, width=width), tone)
        return self

    def hatch(self, angle, pitch=9, width=0.9, tone=BLACK):
        """All over."""

        def lines(z):
            return abs((z / _turn(angle)).imag % pitch - pitch / 2) - width / 2

        _paint(*self._around(np.array([0j]), max(self.levels.shape)), lines, tone)
        return self

    def box(self, number=0, margin=0):
        """Of a figure, in whole pixels, as a user would draw it."""
        grown = np.add(self.placed[number].xyxy, (-margin, -margin, margin, margin))
        return tuple(np.rint(grown).astype(int).tolist())

    def cut(self, number=0, margin=0):
        left, top, right, bottom = self.box(number, margin)
        return self.pixels[top:bottom, left:right]

    def _around(self, points, reach):
        rows, columns = (
            slice(max(int(each.min() - reach), 0), min(int(each.max() + reach) + 1, side))
            for each, side in zip((points.imag, points.real), self.levels.shape, strict=True)
        )
        y, x = np.ogrid[rows, columns]
        return self.levels[rows, columns], x + 0.5 + 1j * (y + 0.5)


def _paint(levels, z, region, tone, scale=1):
    cover = (0.5 - scale * region(z)).clip(0, 1)
    levels += cover * ((tone(z) if callable(tone) else tone) - levels)


def grain(shape, length, seed=0):
    """Noise of deviation 1, in blotches about `length` pixels across."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), length)
    return noise / noise.std()


def photographed(page, seed=0, falloff=0.35, noise=4.0):
    """A little out of focus and grainy, in light that falls by a share from left to right."""
    light = np.linspace(1, 1 - falloff, page.levels.shape[1])
    page.levels = ndimage.gaussian_filter(page.levels * light, 0.8)
    page.levels += noise * grain(page.levels.shape, 0, seed)
    return page


def compressed(page, quality=60):
    Image.fromarray(page.pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
    page.levels = np.array(Image.open(file), float)
    return page


# Symbols, as on a schematic.
AMPLIFIER = figure(44, 44, loop(-20 - 20j, 20, -20 + 20j), line(-15 - 8j, -8 - 8j))
METER = figure(44, 44, ring(20), line(-9 + 9j, 9 - 9j), line(2 - 9j, 9 - 9j, 9 - 2j))
TANK = figure(52, 36, loop(-24 - 16j, 10 - 16j, 24 - 2j, 24 + 16j, -24 + 16j))
EARTH = figure(
    36, 32, line(-14j, 0), *(line(-w + y, w + y) for w, y in ((16, 0), (10, 7j), (4, 14j)))
)
HOOK = figure(36, 48, line(-16 + 22j, -16 - 22j, 16 - 22j, 16 - 4j, -2 - 4j), disc(4, 6 + 12j))

# Flat parts, which are symmetric but for one feature.
NOTCHED_DISC = figure(84, 84, without(disc(40), block(12, 10, 38)), tone=60)
_TEETH = [
    r * _turn(30 * n + a) for n in range(12) for r, a in ((35, -9), (44, -5), (44, 5), (35, 9))
]
GEAR = figure(92, 92, without(polygon(*_TEETH), disc(12), block(12, 7, 13)), tone=60)
PLATE = figure(76, 76, without(block(72, 72), disc(5, 19 - 9j)), tone=60)
BRACKET = figure(
    84,
    60,
    without(
        polygon(-40 - 28j, 40 - 28j, 40 - 4j, -8 - 4j, -16 + 28j, -40 + 28j),
        disc(5, 28 - 16j),
        disc(5, -28 + 16j),
    ),
    tone=60,
)
