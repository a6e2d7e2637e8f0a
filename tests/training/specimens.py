"""Seeded classes of any size, proportions, angle and count, each example on a page of its own."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from partwise._model.examples import LabelledImage, Picture, in_memory
from partwise._training.config import TrainConfig
from partwise._training.data.config import DataConfig
from partwise._training.scorers.config import CnnConfig, HeadConfig, ScorerConfig
from partwise._training.templates.config import JointConfig, LeafConfig, TemplateConfig

# Every stage runs, on as little data as it can.
BRIEF = TrainConfig(
    data=DataConfig(
        drawn_sheets=1, scrambled_sheets=1, background_windows=4, validation_per_class=6
    ),
    templates=TemplateConfig(
        trials=1, leaves=LeafConfig(samples=40, iterations=3), joint=JointConfig(max_steps=2)
    ),
    scorers=ScorerConfig(
        head=HeadConfig(samples=40, photograph_samples=60), cnn=CnnConfig(from_scratch=False)
    ),
)


@dataclass(frozen=True)
class Specimens:
    """Lengths and aspects are spread evenly in their logarithm, from one end to the other."""

    lengths: tuple[float, float]  # of the longer side, in pixels
    aspects: tuple[float, float] = (1.3, 1.3)  # the longer side over the shorter
    count: int = 1
    photographic: bool = False
    angles: float = 0  # in degrees, each way
    bend: float = 0  # the deviation of each corner, as a share of the sides
    margin: float = 0.6  # of the page around the box, in lengths; at 0 the box fills the page
    loose: float = 0  # of the box around the shape, likewise
    label: str = "thing"
    seed: int = 0

    def pages(self):
        rng = np.random.default_rng(self.seed)
        lengths, aspects = (
            np.geomspace(*each, self.count) for each in (self.lengths, self.aspects)
        )
        pairs = zip(rng.permutation(lengths), rng.permutation(aspects), strict=True)
        outlines = _outlines(rng)
        return [self._page(outlines, length, length / aspect, rng) for length, aspect in pairs]

    def _page(self, outlines, length, width, rng):
        turn = np.exp(1j * np.radians(rng.uniform(-self.angles, self.angles)))
        body, window = (
            (each + rng.normal(0, self.bend, each.shape)) @ (length, 1j * width) * turn
            for each in outlines
        )
        pen, rim = max(1.0, width / 14), (self.margin + self.loose) * length
        origin = complex(body.real.min(), body.imag.min()) - (1 + 1j) * (rim + pen / 2)
        body, window = body - origin, window - origin
        box = np.array([rim, rim, body.real.max() + pen / 2, body.imag.max() + pen / 2])
        sides, fine = np.ceil(box[2:] + rim).astype(int), 4 if length < 300 else 1

        def cover(points, filled):
            canvas = Image.new("L", tuple((fine * sides).tolist()))
            path = [(z.real, z.imag) for z in fine * np.append(points, points[:2])]
            draw = ImageDraw.Draw(canvas)
            draw.polygon(path, 255 * filled)
            draw.line(path, 255, round(fine * pen), "curve")
            return np.asarray(canvas.reduce(fine)) / np.float32(255)

        if self.photographic:
            light = 150 + 25 * _blotches(sides, length / 5, rng)
            light += cover(body, True) * (rng.uniform(40, 60) - light)
            light += cover(window, True) * (220 - light)
            light = ndimage.gaussian_filter(light, 0.6) + 10 * _blotches(sides, 2, rng)
        else:
            light = 255 - 255 * np.maximum(cover(body, False), cover(window, False))
        box += self.loose * length * np.array([-1, -1, 1, 1])
        picture = Picture(np.rint(light).clip(0, 255).astype(np.uint8))
        return LabelledImage("a page", in_memory(picture), (self.label,), box[None])


def _outlines(rng):
    """A ragged body that spans the unit square, and a window in it, as (x, y)."""
    body, window = (
        rng.uniform(*radii, count) * np.exp(2j * np.pi * (np.arange(count) + rng.random()) / count)
        for radii, count in (((0.55, 1), 9), ((0.15, 0.4), 3))
    )
    body, window = (np.column_stack([each.real, each.imag]) for each in (body, window))
    return [(each - body.min(axis=0)) / np.ptp(body, axis=0) for each in (body, window)]


def _blotches(sides, length, rng):
    coarse = rng.standard_normal(np.ceil(sides[::-1] / max(length, 1)).astype(int) + 1, np.float32)
    return np.asarray(Image.fromarray(coarse).resize(tuple(sides.tolist()), Image.BICUBIC))
