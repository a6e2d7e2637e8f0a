"""Choosing the example, and the pose of it, that explain a detection best."""

import math
import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._explanation.accounts import Account, as_a_copy, as_a_drawing, by_edges
from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose, turn_of
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.examples import Grey
from partwise._results import Detection
from partwise._scoring.ink import REDRAWN
from partwise._scoring.ink_styles import Style
from partwise._scoring.registration import Frame
from partwise._search.posed_templates import most_varied
from partwise._training.data.ground import without_ground
from partwise._training.ink_fits import LENIENT, PHOTOGRAPH

# The exemplars that are tried for a class without styles. More find a nearer one, and take longer.
TRIED = 10
# A fit that moves a corner of the box by this share of its length has slid onto something else.
STRAYED = 0.25
# The image is read this many of the box's diagonals from its centre, which holds any template.
REACH = 1.5
# That piece starts at a multiple of this, so that it is halved as the whole image is.
GRID = 16


class _Laid(NamedTuple):
    shape: ClassModel
    style: Style
    frames: list[Frame]
    odds: float  # of a copy


class Explainer:
    """Threads may share it."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._styles: dict[str, list[tuple[ClassModel, Style]]] = {}
        self._lock = threading.Lock()

    def account(self, grey: Grey, found: Detection) -> Account:
        """The one that leaves least missing and extra. The box must touch the image."""
        corners = np.array(found.corners) @ (1, 1j)
        centre, reach = corners.mean(), REACH * abs(corners[2] - corners[0]) + GRID
        left, top = (
            int(max(0, each - reach)) // GRID * GRID for each in (centre.real, centre.imag)
        )
        piece = grey[top : math.ceil(centre.imag + reach), left : math.ceil(centre.real + reach)]
        origin = complex(left, top)
        pose = Pose.of(centre - origin, turn_of(found.angle), found.mirrored)
        sides = np.abs(corners[[3, 1]] - corners[0])
        styles = self._styles_of(found.label)
        step = max(each.template.dot / each.exemplar.size for _, each in styles) * sides.max()
        image = Pyramid.for_step(np.ascontiguousarray(piece), 2 * step)
        laid = [_laid(*each, image, pose, sides) for each in styles]
        # The confidence of another drawing of the shape comes from its outline, and not its ink.
        doubt = np.clip(found.confidence, 1e-9, 0.5)
        redrawn = max(each.odds for each in laid) < math.log(doubt / (1 - doubt)) - REDRAWN
        accounts = (_account(each, frame, image, redrawn) for each in laid for frame in each.frames)
        best = min(accounts, key=lambda each: sum(each.shares[1:]))
        return best._replace(frame=best.frame + np.array([origin, 0, 0]))

    def _styles_of(self, label: str) -> list[tuple[ClassModel, Style]]:
        """Classes that were merged have one label."""
        with self._lock:
            if label not in self._styles:
                shapes = (each for each in self._detector.classes if each.label == label)
                self._styles[label] = [(s, style) for s in shapes for style in self._made(s)]
            return self._styles[label]

    def _made(self, shape: ClassModel) -> list[Style]:
        search = self._detector.ranges, self._detector.signed
        if shape.ink:
            # A detection may come from a search of any sizes.
            return [
                Style(shape.sought[n], shape.ink, *search, (1e-3, 1e9)) for n in shape.ink.styles
            ]
        chosen = most_varied(np.array([each.full_sides for each in shape.exemplars]), TRIED)
        fit = PHOTOGRAPH if shape.photographic else LENIENT
        return [Style(without_ground(shape.exemplars[n]), fit, *search) for n in chosen]


def _laid(
    shape: ClassModel, style: Style, image: Pyramid, pose: Pose, sides: NDArray[np.float64]
) -> _Laid:
    """Stretched over the box; and registered from there, unless that strays."""
    fitted = style.matches(image, pose, np.sqrt([sides.prod()]))
    corners = np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j]) / 2
    before, after = (
        each.to_image(corners.real * width + 1j * corners.imag * height)
        for each, (height, width) in ((pose, sides), (fitted.pose, fitted.sides[0]))
    )
    boxed = _frame(style, pose, sides)
    if not np.abs(after - before).max() < STRAYED * sides.max():
        return _Laid(shape, style, [boxed], -math.inf)
    return _Laid(shape, style, [_frame(style, fitted.pose, fitted.sides[0]), boxed], fitted.odds[0])


def _frame(style: Style, pose: Pose, sides: NDArray[np.float64]) -> Frame:
    """As `Style.frames`, for a box of other proportions too."""
    (tall, wide), centre = sides / style.exemplar.full_sides, style.template.centre
    _, right, down = style.frames(pose, np.array([style.exemplar.size]))[0] * (1, wide, tall)
    return np.array([pose.centre[0] - centre.real * right - centre.imag * down, right, down])


def _account(laid: _Laid, frame: Frame, image: Pyramid, redrawn: bool) -> Account:
    shape, template = laid.shape, laid.style.template
    if shape.photographic or not template.drawn:
        return by_edges(image, template, frame, shape.rigid)
    # An outline that costs more than a perfect one earns cannot make a match.
    if not shape.ink or (redrawn and shape.ink.freehand < shape.outline.perfect):
        return as_a_drawing(image, template, frame)
    return as_a_copy(image, template, frame)
