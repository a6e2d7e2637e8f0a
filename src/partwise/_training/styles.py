"""The ink scorer of a rigid class: which of its examples and right marks are sought, and how."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose, turn_of
from partwise._geometry.warp import as_grey, warp
from partwise._model.classes import ClassModel
from partwise._model.examples import WHITE, Grey
from partwise._model.exemplars import Exemplar
from partwise._model.ink import Flaw, InkFit
from partwise._model.marks import StoredMark
from partwise._model.poses import QUARTER_TURN, Ranges
from partwise._scoring.ink import nearest_upright, style_of
from partwise._scoring.ink_styles import Style
from partwise._scoring.ink_templates import ink_template
from partwise._search.posed_templates import MOST_POSED
from partwise._training.classes import outline_fits
from partwise._training.ink_fits import BY_HAND, EXACT, LENIENT, PHOTOGRAPH
from partwise._training.regularity import printedness

# The first so many exemplars of a class are compared with one another, and may be sought.
COMPARED = 12
# One that a style explains with these log odds is a copy of it, and is not sought as well.
COPY = 3.0
# One within this many nats of perfect is an exact copy; for a few photographs, within twice that.
# Among more, plain things of one kind would come that close by chance.
CLOSE = 2.0
# The most nats that a class gains for the differences between its examples.
ALLOWANCE = 2.0
# A photograph with this many degrees of freedom has the usual cost of unlikeness, and a plainer one
# up to STRICTEST times that.
DETAILED = 60
STRICTEST = 4.0
# With this many examples or more, of which most are no copies, a class's instances vary.
SEVERAL = 5
# The most styles that a class may have, with its marks. Each adds to the search as a class does.
MOST_STYLES = 24
# An example is stood as the first stands if it then has these log odds, as a near copy,
ALIGNED = -4.0
# and if that turns it by more than this many degrees.
ASKEW = 5.0
# The best fits of the outline from which that is tried.
STARTS = 8
# So many classes of one drawing are a library, and are all handwriting if this share is.
LIBRARY = 100
HANDWRITTEN = 0.85


def with_ink(shape: ClassModel, ranges: Ranges, signed: bool) -> tuple[ClassModel, bool]:
    """With an ink fit for its exemplars and marks; and whether they show it to be rigid.

    They do if most are copies of one another, or if they are a few styles that all look printed.
    """
    fit = _for_photograph(shape.exemplars[0]) if shape.photographic else EXACT
    exemplars, styles, exact = shape.exemplars[:COMPARED], dict[int, Style](), set[int]()
    shortfalls = list[float]()
    close = CLOSE * (1 + (shape.photographic and len(exemplars) < SEVERAL))
    for n, exemplar in enumerate(exemplars):
        odds, like = max(
            ((odds_on(each, exemplar), k) for k, each in styles.items()), default=(0, 0)
        )
        exact |= {n, like} if odds >= fit.perfect - close else set()
        shortfalls += [fit.perfect - odds] * (odds > 0)
        if odds < COPY and len(styles) < MOST_POSED:
            styles[n] = style_of(shape, exemplar, fit, ranges, signed)
    rigid = len(exact) > len(exemplars) / 2
    # Handwriting does not repeat itself.
    if not (shape.photographic or rigid):
        printed = [printedness(each.exemplar, each.template) for each in styles.values()]
        rigid = len(exemplars) < SEVERAL and min(printed) == 1
        varied = len(exemplars) >= SEVERAL and len(styles) >= MOST_POSED - 1
        strictness = 0.0 if varied else np.median(printed)
        fit = replace(fit, freehand=float(np.interp(strictness, (0, 1), (BY_HAND, fit.freehand))))
    # Instances may differ from the examples as much as those do from one another.
    fit = replace(fit, perfect=fit.perfect + min(float(np.median(shortfalls or [0])), ALLOWANCE))
    shape = replace(shape, ink=replace(fit, styles=tuple(styles)))
    return with_marked_styles(shape, ranges, signed), rigid


def judged_together(
    shapes: Sequence[ClassModel], inks: Sequence[InkFit | None]
) -> list[InkFit | None]:
    """In a library of handwriting, a lone drawing that looks printed does so by chance."""
    lone = [
        ink is not None and not shape.photographic and len(shape.exemplars) == 1
        for shape, ink in zip(shapes, inks, strict=True)
    ]
    hands = [ink.freehand == BY_HAND for ink, one in zip(inks, lone, strict=True) if ink and one]
    by_hand = len(hands) >= LIBRARY and np.mean(hands) >= HANDWRITTEN
    return [
        replace(ink, freehand=BY_HAND) if ink and one and by_hand else ink
        for ink, one in zip(inks, lone, strict=True)
    ]


def _for_photograph(exemplar: Exemplar) -> InkFit:
    """A plain edge or blob correlates well with much else, so it must correlate better."""
    ink = ink_template(exemplar).ink[1:-1, 1:-1]
    slopes = np.square(np.diff(ink, axis=0)).sum() + np.square(np.diff(ink)).sum()
    freedom = slopes / (2 * np.pi * ink.var() + 1e-6)  # about how many of its dots are independent
    costs = PHOTOGRAPH.costs.copy()
    costs[Flaw.UNLIKE] *= np.clip(np.sqrt(DETAILED / (freedom + 1e-6)), 1, STRICTEST)
    return replace(PHOTOGRAPH, costs=costs)


def marked_styles(shape: ClassModel) -> list[StoredMark]:
    """The marks that are sought."""
    first = len(shape.exemplars)
    return [shape.marks[n - first] for n in (shape.ink.styles if shape.ink else ()) if n >= first]


def without_marked_styles(shape: ClassModel) -> ClassModel:
    if not shape.ink:
        return shape
    own = tuple(n for n in shape.ink.styles if n < len(shape.exemplars))
    return replace(shape, ink=replace(shape.ink, styles=own))


def with_marked_styles(
    shape: ClassModel, ranges: Ranges, signed: bool, wanted: Collection[StoredMark] = ()
) -> ClassModel:
    """Seeking its exemplars' styles, the marks `wanted`, and right marks that those all miss."""
    fit = without_marked_styles(shape).ink
    assert fit
    numbers = list(fit.styles)
    right = [(n, m) for n, m in enumerate(shape.marks, len(shape.exemplars)) if m.right]
    styles = [style_of(shape, shape.sought[n], fit, ranges, signed) for n in numbers if right]
    for n, mark in sorted(right, key=lambda each: each[1] not in wanted):
        missed = mark in wanted or all(odds_on(each, mark.exemplar) < COPY for each in styles)
        if missed and len(numbers) < MOST_STYLES:
            numbers.append(n)
            styles.append(style_of(shape, mark.exemplar, fit, ranges, signed))
    return replace(shape, ink=replace(fit, styles=tuple(numbers)))


def odds_on(style: Style, other: Exemplar) -> float:
    found = style.on(other)
    return float((found.odds - found.against).max())


def aligned(
    first: Exemplar, others: Sequence[Exemplar], ranges: Ranges, signed: bool
) -> list[Exemplar]:
    """Each turned to stand as `first` does, if it is a copy at an angle that is searched."""
    if not (others and (ranges.widest_angle or ranges.mirror)):
        return list(others)
    lenient: InkFit = LENIENT if first.plain else PHOTOGRAPH
    style, stood = Style(first, lenient, ranges, signed), []
    for other in others:
        # Its box says its size, unless it is turned or cut more loosely.
        sizes = {other.size, first.size}
        fits = [outline_fits([first], other, ranges, signed, each) for each in sizes]
        poses, odds = Pose.concatenate([f[0] for f in fits]), np.concatenate([f[1] for f in fits])
        poses = poses[np.argsort(-odds, kind="stable")[:STARTS]]
        scale = np.abs(poses.turn)
        found = style.laid_on(other, poses.scaled(1 / scale), scale * first.size)
        best = found[nearest_upright(found, np.zeros(len(found), np.intp))]
        turned = abs(best.pose.angle[0]) > ASKEW or best.pose.mirrored[0]
        good = turned and found.odds.max() > ALIGNED
        stood.append(_upright(other, best.pose, best.sides[0]) if good else other)
    return stood


def _upright(exemplar: Exemplar, pose: Pose, sides: np.ndarray) -> Exemplar:
    """With the box that has that pose in its `framed`. Quarter turns move whole pixels."""
    quarter, shape = QUARTER_TURN * round(pose.angle[0] / QUARTER_TURN), exemplar.grey.shape
    turn = turn_of(quarter) if abs(pose.angle[0] - quarter) < 1 else pose.turn
    frame = Pose.of(complex(*shape[::-1]) / 2, turn, pose.mirrored)
    corners = frame.to_own(np.array([0, shape[1]]))
    height, width = (round(2 * np.abs(each).max()) for each in (corners.imag, corners.real))
    centre = frame.to_own(pose.centre - exemplar.framed()[1] + complex(*exemplar.centre[::-1]))[0]

    def stood(plane: Grey, outside: int | None) -> Grey:
        padded = (
            np.pad(plane, 1, "edge")
            if outside is None
            else np.pad(plane, 1, constant_values=outside)
        )
        moved = replace(frame, centre=frame.centre + (1 + 1j))
        return as_grey(warp(Pyramid(padded, 0).octaves, moved, (height, width))[0])

    cropped, chroma = exemplar.opacity is not None, exemplar.chroma
    return replace(
        exemplar,
        grey=stood(exemplar.grey, WHITE if cropped else None),
        opacity=None if exemplar.opacity is None else stood(exemplar.opacity, 0),
        centre=np.array([centre.imag + height / 2, centre.real + width / 2], np.float32),
        sides=sides.astype(np.float32),
        chroma=None if chroma is None else np.array([stood(each, None) for each in chroma]),
    )
