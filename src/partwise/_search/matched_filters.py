"""Matched filters: a class's mean cells at each pose, whitened. They say where to parse it.

They are made from the exemplars alone, so any class can be sought at any angle.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._features.pyramid import Pyramid
from partwise._features.whitening import Grids, Whitening, drawn_cells
from partwise._geometry.pose import Pose, turn_of
from partwise._model.exemplars import Exemplar
from partwise._model.poses import QUARTER_TURN, TURNS, Ranges
from partwise._table import Table

# A shape's size spans this many cells, and its length at most that many. More propose it more
# surely, and the time grows with their fourth power.
CELLS = 6.0
LONGEST = 10.0
# A pyramid level has filters of these sizes, to reach halfway to the next.
ZOOMS = 2**-0.125, 2**0.125
# A filter sees this many cells around its box.
CONTEXT = 0.8
# Clutter is taken to have this share of the shape's gradient: on a drawing, and in a photograph.
# Less proposes whatever is busy.
CLUTTER = 0.5, 0.7
# Two filters with this cosine are one: the shape is symmetric, or two forms are alike.
SAME = 0.8
# A shape may be mistaken for itself at another quarter turn if their filters have this cosine.
ALIKE = 0.4
# The exemplars that are averaged.
AVERAGED = 24
# The most forms that a class is split into. Each adds to the time as a class does.
FORMS = 3
# A form's exemplars have a cosine with each other that is this much more than with the others:
# for drawings, and for photographs, whose grounds are alike by chance.
APART = 0.25, 0.4


@dataclass(frozen=True, eq=False)
class MatchedFilters(Table):
    """Each scores about 0 on clutter, and 1 on the mean exemplar at its pose."""

    weights: Grids  # (n, side, side, ORIENTATIONS), about the middle cell
    bias: NDArray[np.float64]
    turn: NDArray[np.complex128]
    mirrored: NDArray[np.bool_]
    zoom: NDArray[np.float64]  # of ZOOMS
    sides: NDArray[np.float64]  # (n, 2) of the box in cells, before it is turned
    ink: NDArray[np.float64]  # the least `varied_ink` that an exemplar has, at any pose
    alike: NDArray[np.intp]  # a number that those share which may be mistaken for each other
    form: NDArray[np.intp]
    ninth: NDArray[np.int8]  # (n, side, side) of the turned box that each cell is nearest; or -1
    shares: NDArray[np.float32]  # (n, 9) of the mean exemplar's score
    level: NDArray[np.float32]  # of clutter's cells
    length: NDArray[np.float32]  # of the mean exemplar's cells, less that

    @property
    def pose(self) -> Pose:
        return Pose.of(np.zeros(len(self)), self.turn, self.mirrored)


def usual_cells(exemplars: Sequence[Exemplar]) -> float:
    """The cells that a shape's size spans, at a zoom of 1."""
    stretch = math.exp(abs(np.median([np.log(e.sides[0] / e.sides[1]) for e in exemplars])) / 2)
    return min(CELLS, LONGEST / stretch)


def matched_filters(
    exemplars: Sequence[Exemplar], ranges: Ranges, signed: bool, photographic: bool
) -> MatchedFilters:
    exemplars = exemplars[:: -(-len(exemplars) // AVERAGED)]
    angles = sorted(
        np.array(ranges.turns) * 360 / TURNS, key=lambda a: (a % QUARTER_TURN > 0, abs(a))
    )
    poses = [(a, m, z) for z in ZOOMS for m in range(1 + ranges.mirror) for a in angles]
    angle, flipped, zoom = np.array(poses).T
    turn, mirrored, cells = turn_of(angle), flipped > 0, usual_cells(exemplars)

    means, boxes, inks = [], [], []
    forms = forms_of(exemplars, signed, photographic)
    shapes = [_usual_sides([exemplars[n] for n in each], cells) for each in forms]
    side = 2 * math.ceil(max(np.hypot(*each) for each in shapes) * max(ZOOMS) / 2 + 0.3) + 1
    for members, shape in zip(forms, shapes, strict=True):
        boxes.append(zoom[:, None] * shape)
        drawn = [_drawn(exemplars[n], turn, mirrored, boxes[-1], side, signed) for n in members]
        means.append(np.mean(drawn, axis=0))
        inks += drawn
    sides, mean = np.concatenate(boxes), np.concatenate(means)
    turn, mirrored, zoom = (np.tile(each, len(forms)) for each in (turn, mirrored, zoom))
    seen = _support(turn, sides, side)[..., None]

    whitening = Whitening(np.concatenate([each[::5] for each in inks]))
    level = CLUTTER[photographic] * float((mean * seen).sum() / seen.sum() / mean.shape[-1])
    centred = (mean - level) * seen
    matched = whitening.applied(centred, -1) * seen
    cosines = _cosines(matched, centred) * (zoom == zoom[:, None])
    kept, matched = _distinct(matched, cosines > SAME)
    form, apart = kept // len(angle), np.subtract.outer(*[np.tile(angle, len(forms))[kept]] * 2)
    square = (form == form[:, None]) & (apart % QUARTER_TURN == 0)
    alike = _firsts(square & (cosines[np.ix_(kept, kept)] > ALIKE))
    gain = 1 / ((matched * centred[kept]).sum(axis=(1, 2, 3)) + 1e-9)
    weights = matched * gain[:, None, None, None].astype(np.float32)
    bias = -level * weights.sum(axis=(1, 2, 3), dtype=float)
    ink = min(varied_ink(each * seen[: len(each)]).min() for each in inks)
    posed = turn[kept], mirrored[kept], zoom[kept], sides[kept]
    ninth = np.where(weights.any(axis=3), _ninths(turn[kept], sides[kept], side), -1).astype(
        np.int8
    )
    products = (weights * centred[kept]).sum(axis=3)
    return MatchedFilters(
        weights,
        bias,
        *posed,
        ink=np.full(len(kept), ink),
        alike=alike,
        form=form,
        ninth=ninth,
        shares=np.column_stack([(products * (ninth == n)).sum(axis=(1, 2)) for n in range(9)]),
        level=np.full(len(kept), level, np.float32),
        length=np.sqrt(np.square(centred[kept]).sum(axis=(1, 2, 3))),
    )


def varied_ink(grids: Grids) -> NDArray[np.float32]:
    """The sum of each one's cells, but for its two chief orientations, which a ruled line has."""
    return np.sort(grids.sum(axis=(1, 2)))[:, :-2].sum(axis=1)


def forms_of(exemplars: Sequence[Exemplar], signed: bool, photographic: bool) -> list[list[int]]:
    """The numbers of those that are drawn or seen alike, the commonest form first."""
    forms = [list(range(len(exemplars)))]
    if len(exemplars) < 4:
        return forms
    from scipy.cluster import hierarchy

    box, one = _usual_sides(exemplars, CELLS)[None], np.ones(1, complex)
    side = math.ceil(box.max()) + 1
    grids = np.concatenate([_drawn(e, one, one.real < 0, box, side, signed) for e in exemplars])
    whitening = Whitening(np.concatenate([grids, grids.swapaxes(1, 2)[..., ::-1]]))
    seen = _support(one, box, side, 0)[..., None]
    vectors = (whitening.applied(grids - whitening.mean, -0.5) * seen).reshape(len(grids), -1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6
    cosines = vectors @ vectors.T
    np.fill_diagonal(cosines, np.nan)
    tree = hierarchy.linkage(vectors.astype(float), "ward")
    for count in range(2, FORMS + 1):
        number = hierarchy.fcluster(tree, count, "maxclust")
        split = [np.flatnonzero(number == each) for each in np.unique(number)]
        if len(split) > 1 and all(
            len(own) > 1
            and np.delete(cosines[own], own, axis=1).mean() + APART[photographic]
            < np.nanmean(cosines[np.ix_(own, own)])
            for own in sorted(split, key=len)[:-1]
        ):
            forms = sorted((each.tolist() for each in split), key=len, reverse=True)
    return forms


def _usual_sides(exemplars: Sequence[Exemplar], size: float) -> NDArray[np.float64]:
    aspect = np.median([np.log(each.sides[0] / each.sides[1]) for each in exemplars])
    sides = size * np.exp(aspect * np.array([0.5, -0.5]))
    return sides * min(1, 1.25 * LONGEST / sides.max())


def _drawn(
    exemplar: Exemplar,
    turn: NDArray[np.complex128],
    mirrored: NDArray[np.bool_],
    sides: NDArray[np.float64],
    side: int,
    signed: bool,
) -> Grids:
    """At each pose, stretched so that its box has those `sides` in cells."""
    grey, centre = exemplar.framed()
    image, cell = Pyramid.for_step(grey, max(grey.shape) / 16), exemplar.sides / sides
    # A step to the right and a step down in the picture, in the exemplar's own pixels.
    right, down = (
        (np.where(mirrored, -1, 1) * each.real * cell[:, 1])
        + np.complex128(1j) * each.imag * cell[:, 0]
        for each in (1 / turn, 1j / turn)
    )
    return drawn_cells(image, np.full(len(turn), centre), right, down, (side, side), signed)


def _support(
    turn: NDArray[np.complex128], sides: NDArray[np.float64], side: int, context: float = CONTEXT
) -> NDArray[np.float32]:
    """As (poses, side, side): 1 in each turned box and around it, but for its corners."""
    places = np.arange(side) - (side - 1) / 2
    own = (places + 1j * places[:, None]) / turn[:, None, None]
    half = np.maximum(sides / 2 + context, 1)[:, :, None, None]
    return ((own.imag / half[:, 0]) ** 4 + (own.real / half[:, 1]) ** 4 <= 1).astype(np.float32)


def _ninths(
    turn: NDArray[np.complex128], sides: NDArray[np.float64], side: int
) -> NDArray[np.intp]:
    """As (poses, side, side), in reading order. The middle one has two fifths of each side."""
    places = np.arange(side) - (side - 1) / 2
    own = (places + 1j * places[:, None]) / turn[:, None, None]
    row, column = np.digitize([own.imag, own.real] / sides.T[..., None, None], (-0.2, 0.2))
    return 3 * row + column


def _cosines(matched: Grids, centred: Grids) -> NDArray[np.float32]:
    products = matched.reshape(len(matched), -1) @ centred.reshape(len(centred), -1).T
    lengths = np.sqrt(np.diag(products).clip(1e-9))
    return products / np.outer(lengths, lengths)


def _distinct(matched: Grids, same: NDArray[np.bool_]) -> tuple[NDArray[np.intp], Grids]:
    """The first of each set of filters that are the same, and the mean of each set."""
    owner = _firsts(same)
    kept = np.unique(owner)
    return kept, np.array([matched[owner == each].mean(axis=0) for each in kept])


def _firsts(joined: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each, the first that it is joined to and that is joined to no earlier one."""
    owner = np.full(len(joined), -1)
    for n in range(len(joined)):
        if owner[n] < 0:
            owner[joined[n] & (owner < 0)] = owner[n] = n
    return owner
