"""Data augmentation: randomly warped and degraded copies of examples, on new backgrounds."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from partwise._features.pyramid import Pyramid, Window, octave_of
from partwise._geometry.warp import as_grey, remap
from partwise._model.examples import WHITE, Grey
from partwise._model.resolution import Resolution, cell_size, nearest_pyramid_level
from partwise._training.data.config import AugmentConfig
from partwise._training.data.examples import Example

Levels = NDArray[np.float32]  # grey levels, not yet rounded


class Sample(NamedTuple):
    """An example in the middle of an image of its own, which `window` covers."""

    image: Grey
    window: Window
    box: NDArray[np.float64]  # centre and sides, in cells

    def pyramid(self) -> Pyramid:
        return Pyramid(self.image, self.window.pyramid_level)


class Warp(NamedTuple):
    matrix: NDArray[np.float64]  # (2, 2) from the example's pixels to the sample's
    bend: NDArray[np.float64]  # (2, knots, knots) in the example's pixels

    def sides(self, example: Example) -> NDArray[np.float64]:
        return np.hypot(*(self.matrix * example.sides).T)


@dataclass(frozen=True, eq=False)
class Augmenter:
    """Makes augmented samples, on backgrounds cut from these images."""

    drawings: list[Grey]  # clutter, black on white
    photographs: list[Grey]  # may be empty
    config: AugmentConfig = field(default_factory=AugmentConfig)

    def sample(
        self,
        example: Example,
        resolution: Resolution,
        rng: np.random.Generator,
        turn: float = 0,
        amount: float = 1,
    ) -> Sample:
        """A random sample, turned by `turn` radians, at the level where a search would find it."""
        warp = self.random_warp(example, rng, amount)
        warp = warp._replace(matrix=_rotation(turn) @ warp.matrix)
        sides = warp.sides(example)
        size = math.sqrt(sides.prod()) * 2 ** rng.uniform(-0.2, 0.2)
        pyramid_level = int(resolution.pyramid_level(size))
        sides = sides / cell_size(pyramid_level)
        height, width = np.ceil(2 * sides + 6).astype(int).tolist()
        window, octave = _window(example, pyramid_level, (height, width))
        image = self.render(example, warp, _pixels(window), octave, rng)
        if resolution.photographic and rng.random() < self.config.covered_share:
            self._cover(image, sides * cell_size(window.pyramid_level), rng)
        return Sample(image, window, np.array([height / 2, width / 2, *sides]))

    def random_warp(self, example: Example, rng: np.random.Generator, amount: float = 1.0) -> Warp:
        """An affine and elastic warp, with `amount` times the configured deviations."""
        config = self.config
        deviations = np.array([config.rotation, config.shear, config.aspect, config.scale]) * amount
        turn, shear, aspect, scale = rng.normal(size=4).clip(-2.5, 2.5) * deviations
        stretch = np.diag(np.exp([scale + aspect, scale - aspect]))
        matrix = _rotation(turn) @ np.array([[1, 0], [shear, 1]]) @ stretch
        # A long, thin shape that turned as far as a round one would leave its box.
        matrix *= np.minimum(1, 3 * example.sides[:, None] / example.sides)
        reach = config.bend * amount * min(example.size, 2 * example.sides.min())
        return Warp(matrix, rng.normal(0, reach, (2, 6, 6)))

    def _cover(self, image: Grey, sides: NDArray[np.float64], rng: np.random.Generator) -> None:
        """Put a piece of background over some of the box in the middle of `image`."""
        across = rng.uniform(0.5, 1.3)
        shares = np.array([rng.uniform(*self.config.covered_area) / min(across, 1), across])
        extent = np.maximum(sides * (shares if sides[0] > sides[1] else shares[::-1]), 1)
        corner = (image.shape - sides) / 2 + rng.random(2) * (sides - extent)
        (top, left), (bottom, right) = np.rint([corner, corner + extent]).astype(int).clip(0)
        patch = image[top:bottom, left:right]
        images, size = self.photographs or self.drawings, math.sqrt(sides.prod())
        patch[:] = WHITE - _random_crop(images, patch.shape, size, rng)

    def render(
        self,
        example: Example,
        warp: Warp,
        shape: tuple[int, int],
        octave: int,
        rng: np.random.Generator,
    ) -> Grey:
        """The warped example, reduced by 2**octave, on a random background of `shape` pixels."""
        levels, transparency = _resampled(example, warp, shape, octave)
        sides = warp.sides(example) / 2**octave
        size, (paper, ink, plain) = math.sqrt(sides.prod()), example.tones
        if transparency is not None and plain:
            if example.cut_out:
                paper += (ink - paper) * rng.uniform(0, 0.6)
            crowd = _random_crop(self.drawings, shape, size, rng)
            crowd *= rng.random() < self.config.crowded_share
            levels += transparency * (paper - WHITE + (ink - paper) * crowd / WHITE)
            if rng.random() < self.config.crossed_share:
                levels += (ink - levels) * _line(shape, sides, rng)
        elif transparency is not None:
            levels -= transparency * _random_crop(
                self.photographs or self.drawings, shape, size, rng
            )
        if plain and rng.random() < self.config.stroke_width_share:
            levels = _varied_stroke_width(levels, size, paper > ink, rng)
        if plain and transparency is not None and rng.random() < self.config.binarised_share:
            darkness = (levels - paper) / (ink - paper)
            levels = np.where(darkness > rng.uniform(0.35, 0.55), ink, paper)
        return (
            degraded(levels, rng) if rng.random() < self.config.degraded_share else as_grey(levels)
        )


def _random_crop(
    images: list[Grey], shape: tuple[int, ...], size: float, rng: np.random.Generator
) -> Levels:
    """The darkness of a random crop of one of `images`, enlarged for an example over 50 px."""
    image, step = images[rng.integers(len(images))], min(1.0, 50 / size)
    rows, columns = (
        (rng.integers(length) + np.arange(count) * step).astype(int) % length
        for length, count in zip(image.shape, shape, strict=True)
    )
    return WHITE - image[np.ix_(rows, columns)].astype(np.float32)


def fitted_sample(
    example: Example, sides: NDArray[np.float64], shape: tuple[int, int], warp: Warp | None = None
) -> Sample:
    """The example on bare paper, stretched to `sides` cells, in the middle of `shape` cells."""
    pyramid_level = int(nearest_pyramid_level(example.size / math.sqrt(sides.prod())))
    warp = warp or Warp(np.eye(2), np.zeros((2, 2, 2)))
    stretch = np.diag(sides * cell_size(pyramid_level) / warp.sides(example))
    window, octave = _window(example, pyramid_level, shape)
    image = on_paper(example, Warp(stretch @ warp.matrix, warp.bend), _pixels(window), octave)
    return Sample(image, window, np.array([shape[0] / 2, shape[1] / 2, *sides]))


def on_paper(example: Example, warp: Warp, shape: tuple[int, int], octave: int) -> Grey:
    levels, transparency = _resampled(example, warp, shape, octave)
    paper, ink, plain = example.tones
    if transparency is not None:
        levels += transparency * ((paper if plain else (paper + ink) / 2) - WHITE)
    return as_grey(levels)


def degraded(levels: NDArray[np.number], rng: np.random.Generator) -> Grey:
    """As a camera might see it: blurred, with less contrast, and grainy."""
    blurred = ndimage.gaussian_filter(levels.astype(np.float32), rng.uniform(0, 1.2))
    faded = 160 + (blurred - 160) * rng.uniform(0.25, 0.8)
    return as_grey(faded + rng.uniform(0, 8) * rng.standard_normal(levels.shape, np.float32))


def _rotation(radians: float) -> NDArray[np.float64]:
    cosine, sine = math.cos(radians), math.sin(radians)
    return np.array([[cosine, -sine], [sine, cosine]])


def _window(example: Example, pyramid_level: int, shape: tuple[int, int]) -> tuple[Window, int]:
    """The sample's window, and how often a large example is halved before it is rendered."""
    octave = min(octave_of(pyramid_level), len(example.grey.octaves) - 1)
    return Window(pyramid_level - 2 * octave, 0, 0, *shape), octave


def _pixels(window: Window) -> tuple[int, int]:
    cell = cell_size(window.pyramid_level)
    return round(window.height * cell), round(window.width * cell)


def _resampled(
    example: Example, warp: Warp, shape: tuple[int, int], octave: int
) -> tuple[Levels, Levels | None]:
    """The warped example on white, and its transparency (None if it has its page around it)."""
    y, x = ((np.arange(length) + 0.5 - length / 2) * 2**octave for length in shape)
    inverse, knots = np.linalg.inv(warp.matrix), warp.bend.shape[1]
    source = inverse[:, 0, None, None] * y[:, None] + inverse[:, 1, None, None] * x
    source += smooth_weights(len(y), knots) @ warp.bend @ smooth_weights(len(x), knots).T
    if example.mirrored:
        source[1] *= -1
    # Read from the octave nearest the sample's resolution, so that thin lines do not alias.
    shrinking = octave - math.log2(abs(np.linalg.det(warp.matrix))) / 2
    octave = min(max(0, math.floor(shrinking + 0.4)), len(example.grey.octaves) - 1)
    source = (source + example.centre[:, None, None]) / 2**octave
    if example.opacity is None:
        return remap(example.grey.octaves[octave], *source), None
    # A crop ends in a transparent border.
    levels, opacity = (
        remap(np.pad(each.octaves[octave], 1, constant_values=outside), *source + 1)
        for each, outside in ((example.grey, WHITE), (example.opacity, 0))
    )
    return levels, np.float32(1) - opacity / np.float32(WHITE)


def smooth_weights(length: int, knots: int) -> NDArray[np.float64]:
    """Weights that turn independent values at `knots` into a smooth field of the same variance."""
    distance = np.linspace(0, knots - 1, length)[:, None] - np.arange(knots)
    weights = np.exp(-(distance**2))
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def _line(shape: tuple[int, int], sides: NDArray[np.float64], rng: np.random.Generator) -> Levels:
    """The opacity of a thin line through the centred box. Two in three follow an axis."""
    angle = rng.choice([0, math.pi / 2, rng.uniform(0, math.pi)])
    through = np.array(shape) / 2 + sides * rng.uniform(-0.5, 0.5, 2)
    y, x = np.arange(shape[0])[:, None] - through[0], np.arange(shape[1]) - through[1]
    half_width = math.sqrt(sides.prod()) * rng.uniform(0.005, 0.03)
    distance = np.abs(y * math.cos(angle) + x * math.sin(angle))
    return (half_width + 0.5 - distance).clip(0, min(1, 2 * half_width)).astype(np.float32)


def _varied_stroke_width(
    levels: Levels, size: float, dark_ink: bool, rng: np.random.Generator
) -> Levels:
    """Strokes made thicker, or less often thinner, by a small share of the example's size."""
    thicker = rng.random() < 0.6
    grow = ndimage.minimum_filter if thicker == dark_ink else ndimage.maximum_filter
    pixels = size * rng.uniform(0, 0.04 if thicker else 0.02)
    if not thicker:
        pixels = min(pixels, 0.7)  # no stroke may vanish
    whole, part = divmod(pixels, 1)
    levels = grow(levels, 2 * int(whole) + 1)
    return levels + np.float32(part) * (grow(levels, 3) - levels)
