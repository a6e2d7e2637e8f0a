"""Figures as the ink scorer sees them."""

from functools import cache

import numpy as np

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose, turn_of
from partwise._model.examples import Picture
from partwise._model.poses import Ranges
from partwise._scoring.ink_styles import Style
from partwise._training.data.examples import DETAILED_SIZE, exemplar_of, from_crop
from partwise._training.ink_fits import EXACT


def exemplar_from(pixels):
    return exemplar_of(from_crop(0, Picture(pixels)), DETAILED_SIZE)


@cache
def style_from(shape, margin=6):
    return Style(exemplar_from(shape.crop(margin)), EXACT, Ranges((0.8, 1.25)), True)


def pyramid_of(page):
    return Pyramid.for_step(page.pixels, 4)


def poses_on(page):
    _, _, centres, angles, mirrored = zip(*page.placed, strict=True)
    return Pose.of(centres, turn_of(np.array(angles)), mirrored)
