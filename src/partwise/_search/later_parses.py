"""The parse of a match that was screened: both passes, on its own piece of the image."""

import math
from functools import lru_cache, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from partwise._features.contrast import Amplified, gain_of_page
from partwise._features.patches import planes
from partwise._features.pyramid import Pyramid, Window
from partwise._geometry.pose import Points, Pose, points_of
from partwise._geometry.warp import Grey, as_grey, octave_for, warp
from partwise._interrupts import interruptible
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.patterns import STEP
from partwise._model.poses import ZOOMS, Ranges
from partwise._model.resolution import cell_size
from partwise._search.backend import CPU
from partwise._search.bottom_up import Whole, bottom_up
from partwise._search.candidates import Candidates
from partwise._search.parses import Forest, LaterForest, frame_of
from partwise._search.plan import Plan, make_plan
from partwise._search.posed_templates import gain_of_class, wanted_templates
from partwise._search.tiles import framed, whole_margin
from partwise._search.top_down import top_down

# A piece is drawn at this pyramid level: 4 pixels to a cell, as posed templates are.
PYRAMID_LEVEL = 4
# It is cut so many cells beyond the match's corners, which its leaves may see.
RIM = 6
# The exemplars whose choice of template is remembered.
PARSERS = 64


class _Piece(NamedTuple):
    pixels: Grey  # of one halving of the image
    corner: complex  # where they lie in that
    octave: int
    gain: int  # that their page needs


class _Layout(NamedTuple):
    """How a template's matches are drawn and parsed."""

    plan: Plan
    window: Window
    root: Whole  # (1, 2)
    centre: Points  # of the match, in the window's pixels
    gain: int  # that its class needs


_layouts = WeakKeyDictionary[Detector, dict[tuple[int, ...], _Layout]]()


def later_parses(detector: Detector, image: Pyramid, found: Candidates) -> list[LaterForest]:
    """Each holds a copy of the pixels around its match, and does nothing until it is asked."""
    styles = list(zip(found.label.tolist(), found.exemplar.tolist(), strict=True))
    parsers = {
        (c, n): _parser(detector.classes[c], n, detector.ranges.scales) for c, n in set(styles)
    }
    cells = found.size / [parsers[each][1] for each in styles]
    poses = found.pose.scaled(cells / cell_size(PYRAMID_LEVEL))
    octaves = np.minimum(octave_for(np.abs(poses.turn)), len(image.octaves) - 1).tolist()
    reaches, gain = np.hypot(*found.sides.T) / 2 + RIM * cells, gain_of_page(image)
    forests = []
    for n, octave in enumerate(octaves):
        pixels, centre, reach = image.octaves[octave], complex(poses.centre[n]), float(reaches[n])
        (top, bottom), (left, right) = (
            _span(at / 2**octave, reach / 2**octave, length)
            for at, length in zip((centre.imag, centre.real), pixels.shape, strict=True)
        )
        piece = _Piece(pixels[top:bottom, left:right].copy(), complex(left, top), octave, gain)
        key = *styles[n], 0, 0, parsers[styles[n]][0]
        make = partial(_parsed, detector, piece, key, poses[n : n + 1], image.shape)
        forests.append(LaterForest(make))
    return forests


@lru_cache(maxsize=PARSERS)
def _parser(shape: ClassModel, number: int, scales: tuple[float, float]) -> tuple[int, float]:
    """The zoom of the template that parses an exemplar's matches, and its size in cells.

    One serves for any pose, so that the parts always have the same names.
    """
    keys = wanted_templates([shape], Ranges(scales)).key
    zooms = sorted(keys[keys[:, 1] == number, 4].tolist())
    zoom = zooms[len(zooms) // 2]
    return zoom, math.sqrt(shape.sought[number].full_sides.prod()) * 2 ** (zoom / ZOOMS)


def _span(at: float, reach: float, length: int) -> tuple[int, int]:
    first = min(max(0, math.floor(at - reach)), length - 1)
    return first, max(first + 1, math.ceil(at + reach))


def _layout(detector: Detector, key: tuple[int, ...]) -> _Layout:
    """A report parses thousands of matches with one template."""
    known = _layouts.setdefault(detector, {})
    if key not in known:
        [number] = detector.templates.numbers_of(np.array([key], np.int32))
        plan = make_plan(detector.hierarchy.confined, [number])
        one = Window(PYRAMID_LEVEL, 0, 0, STEP, STEP)
        window, core = framed(one, plan.steps[-1], whole_margin(plan))
        root = np.array([core[::2]])
        cells = STEP * root[0] + STEP // 2 + 0.5 + detector.templates.centre[number]
        centre, gain = (
            points_of(cell_size(PYRAMID_LEVEL) * cells),
            gain_of_class(detector.classes[key[0]]),
        )
        known[key] = _Layout(plan, window._replace(top=0, left=0), root, centre, gain)
    return known[key]


@interruptible
def _parsed(
    detector: Detector, piece: _Piece, key: tuple[int, ...], pose: Pose, shape: tuple[int, ...]
) -> Forest:
    """The match is stood upright, at the size of the template with that key."""
    plan, window, root, centre, least_gain = _layout(detector, key)
    (pixels, corner, octave, gain), cell = piece, cell_size(PYRAMID_LEVEL)
    back = Pose(pose.to_image(-centre), pose.turn, pose.mirrored)
    height, width = round(cell * window.height), round(cell * window.width)
    middle = back.to_image(complex(width, height) / 2) / 2**octave - corner
    drawn = warp([pixels], Pose(middle, pose.turn / 2**octave, pose.mirrored), (height, width))[0]
    view = Amplified(Pyramid(as_grey(drawn), PYRAMID_LEVEL), max(gain, least_gain))
    leaves = planes(CPU.cells_and_leaves(detector.leaves, view, window)[1])
    levels = top_down(plan, bottom_up(plan, leaves, roots=False), np.zeros(1, np.int64), root)
    return Forest(plan.parts, frame_of(window), view.shape, levels).posed(back, shape)
