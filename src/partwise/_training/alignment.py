"""Standing a deformable class's examples alike, by congealing (Learned-Miller, 2006).

Each example is drawn at each angle, in the tight box that its upright box then implies. One angle
is chosen for each, so that all look most like each other and their boxes are most likely. The
class's proportions and its roundness are then fitted to those angles, and it all is done again.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from partwise._features.pyramid import Pyramid
from partwise._features.whitening import Grids, Whitening, drawn_cells
from partwise._geometry.boxes import extents
from partwise._geometry.pose import turn_of
from partwise._model.poses import HALF_TURN, QUARTER_TURN, TURNS, Ranges
from partwise._training.data.examples import Example, exemplar_of, resolution_of, stood_upright

Reals = NDArray[np.float64]

# The cells that a box is compared on. More tell a shape's ends apart, and tolerate less.
CELLS = 64
# The deviations of the log of a box's side as people draw it, and of a shape's proportions.
BOX_ERROR = 0.07
VARIATION = 0.35
# The logs of height over width that are tried for a class, and for an example about its class's.
ASPECTS = np.linspace(-2.4, 2.4, 33)
STRETCHES = np.linspace(-1.2, 1.2, 49)
ROUNDNESSES = np.array([0, 0.15, 0.3, 0.4, 0.5, 0.6])
# What a class's roundness is taken for until its boxes show otherwise, and the deviation of that.
USUAL_ROUNDNESS = 0.3
ROUNDNESS_ERROR = 0.2
# The nats that one deviation of likeness is worth, against the boxes' and these.
LIKENESS = 4.0
# The nats for standing at a quarter turn, for a drawing and for a photograph,
SQUARE = 4.0, 0.5
# likewise for having all its edges along the axes of its box, which makes that box tight,
PARALLEL = 4.0, 12.0
# beyond this share of them, which a round shape has by chance,
GRAINLESS = 0.12
# and for not being turned or mirrored at all, which settles a symmetric shape.
UNTURNED = 1.0
# The degrees by which a class's frame may be turned, to fit its boxes and its edges.
FRAMES = np.arange(0, 90, 5.0)
# An example within this many degrees of a quarter turn stands at it.
ASKEW = 4.0
# So many examples are aligned to each other, and any others to those.
JOINTLY = 16
ROUNDS = 2
SWEEPS = 4


class Hull(NamedTuple):
    """What a class's shape is like, as far as boxes show."""

    aspect: float  # the log of its height over its width
    roundness: float


class _Poses(NamedTuple):
    """Those that each example is tried at."""

    angle: Reals
    mirrored: NDArray[np.bool_]

    def nearest(self, angle: Reals, mirrored: NDArray[np.bool_]) -> NDArray[np.intp]:
        apart = np.abs(np.angle(turn_of(angle[:, None] - self.angle)))
        return (apart + 4 * (mirrored[:, None] != self.mirrored)).argmin(axis=1)


def aligned_examples(
    examples: list[Example], settled: int, ranges: Ranges, signed: bool
) -> tuple[list[Example], float]:
    """All standing alike, in tight boxes; and their roundness. The first `settled` do already."""
    boxes, turns = np.array([each.sides for each in examples]), len(ranges.turns)
    angles = np.tile(np.array(ranges.turns) * 360 / TURNS, 1 + ranges.mirror)
    poses, photographic = (
        _Poses(angles, np.arange(len(angles)) >= turns),
        resolution_of(examples)[1],
    )
    grain = PARALLEL[photographic] * np.array(list(map(_grain, examples)))
    square = angles % QUARTER_TURN == 0
    prior = SQUARE[photographic] * square + UNTURNED * (angles == 0) - UNTURNED * poses.mirrored
    prior = np.tile(prior, (len(examples), 1))
    prior[np.ix_([each.is_tight for each in examples], ~square)] = -np.inf
    prior[:settled, (angles != 0) | poses.mirrored] = -np.inf

    def congealed(
        sides: Reals, aspect: float, prior: Reals, start: NDArray[np.intp] | None
    ) -> tuple[Reals, NDArray[np.bool_]]:
        chosen, gains = _congealed(_likeness(examples, poses, sides, aspect, signed), prior, start)
        beyond = _between(gains, chosen, turns) * bool(ranges.rotate)
        beyond[square[chosen] & (np.abs(beyond) < ASKEW)] = 0
        return angles[chosen] + beyond, poses.mirrored[chosen]

    # While its angle is unknown, a shape's length lies between its box's length and diagonal.
    lengths = (boxes.max(axis=1) * np.hypot(*boxes.T)) ** 0.5 / 2**0.25
    angle, mirrored = congealed(np.tile(lengths[:, None, None], (len(angles), 2)), 0, prior, None)
    free = ranges.widest_angle == HALF_TURN and not settled
    if free and ranges.rotate and not any(each.is_tight for each in examples):

        def cost(angle: Reals) -> float:
            gains = (grain * turn_of(-4 * angle)).real + SQUARE[photographic] * (angle % 90 == 0)
            return _fitted_hull(boxes, angle)[1] - gains[:JOINTLY].sum()

        angle = min((angle + np.where(mirrored, -each, each) for each in FRAMES), key=cost)
    for _ in range(ROUNDS):
        hull = _fitted_hull(boxes, angle)[0]
        sides, costs = _tight(boxes[:, None], angles, hull)
        likely = prior - costs + np.outer(grain, turn_of(-4 * angles)).real
        angle, mirrored = congealed(sides, hull.aspect, likely, poses.nearest(angle, mirrored))
    hull = _fitted_hull(boxes, angle)[0]
    sides = _tight(boxes, angle, hull)[0]
    if free:  # angles are counted from the first example, as near as a quarter turn allows
        quarters, mirrored = round(angle[0] / QUARTER_TURN), mirrored != mirrored[0]
        angle -= QUARTER_TURN * quarters * np.where(mirrored, -1, 1)
        sides = sides[:, :: (-1) ** (quarters % 2)]
    stood = zip(examples, turn_of(angle).tolist(), mirrored.tolist(), sides, strict=True)
    return [stood_upright(*each) for each in stood], hull.roundness


def _grain(example: Example) -> complex:
    """The mean of the fourth powers of its edges' directions: 1 if all lie along the axes."""
    down, across = np.gradient(ndimage.gaussian_filter(exemplar_of(example).crop() / 1.0, 1))
    slopes = across + 1j * down
    mean = (np.exp(4j * np.angle(slopes)) * np.abs(slopes)).sum() / (np.abs(slopes).sum() + 1e-9)
    return complex(mean * max(0, 1 - GRAINLESS / (abs(mean) + 1e-9)))


def _tight(boxes: Reals, angle: Reals, hull: Hull) -> tuple[Reals, Reals]:
    """The likeliest own sides of shapes at these angles in these boxes, and the cost in nats."""
    shapes = np.exp(np.outer(hull.aspect + STRETCHES, (0.5, -0.5)))
    errors = np.log(boxes[..., None, :] / extents(shapes, angle[..., None], hull.roundness))
    costs = errors.var(axis=-1) / BOX_ERROR**2 + (STRETCHES / VARIATION) ** 2 / 2
    best = costs.argmin(axis=-1)
    size = np.take_along_axis(errors.mean(axis=-1), best[..., None], -1)
    # Along an axis, the box is the shape's own.
    own = np.where((angle % HALF_TURN == 0)[..., None], boxes, boxes[..., ::-1])
    sides = np.where((angle % QUARTER_TURN == 0)[..., None], own, shapes[best] * np.exp(size))
    return sides, costs.min(axis=-1)


def _fitted_hull(boxes: Reals, angle: Reals) -> tuple[Hull, float]:
    """With its cost in nats."""

    def cost(hull: Hull) -> float:
        odd = ((hull.roundness - USUAL_ROUNDNESS) / ROUNDNESS_ERROR) ** 2 / 2
        return (
            odd
            + hull.aspect**2 / 2
            + float(_tight(boxes[:JOINTLY], angle[:JOINTLY], hull)[1].sum())
        )

    hull = min((Hull(each, USUAL_ROUNDNESS) for each in ASPECTS.tolist()), key=cost)
    hull = min((hull._replace(roundness=each) for each in ROUNDNESSES.tolist()), key=cost)
    return hull, cost(hull)


def _likeness(
    examples: list[Example], poses: _Poses, sides: Reals, aspect: float, signed: bool
) -> NDArray[np.float32]:
    """In deviations, of each example at each pose with each of the first at each pose."""
    angles, mirrored = poses
    rows = min(max(round(math.sqrt(CELLS * math.exp(aspect))), 4), CELLS // 4)
    inner = rows, round(CELLS / rows)
    shape = inner[0] + 2, inner[1] + 2

    def drawn(example: Example, sides: Reals) -> Grids:
        exemplar = exemplar_of(example, margin=1)
        grey, centre = exemplar.framed()
        image = Pyramid.for_step(grey, max(grey.shape) / CELLS)
        down, right = (sides / 2**exemplar.octave / inner).T * turn_of(angles)
        steps = np.where(mirrored, -right, right), 1j * down
        return drawn_cells(image, np.full(len(angles), centre), *steps, shape, signed)

    grids = np.concatenate(list(map(drawn, examples, sides)))
    whitening = Whitening(grids[: JOINTLY * len(angles) : 3])
    y, x = ((np.arange(n) - (n - 1) / 2) / (n / 2) for n in shape)
    window = (1 - y[:, None] ** 4 - x**4).clip(0).astype(np.float32)[..., None]
    # What all poses of all examples have in common cannot align them.
    vectors = (whitening.applied(grids - grids.mean(axis=0), -0.5) * window).reshape(len(grids), -1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6
    cosines = vectors @ vectors[: JOINTLY * len(angles)].T
    cosines = cosines.reshape(len(examples), len(angles), -1, len(angles))
    for n in range(cosines.shape[2]):
        cosines[n, :, n] = 0
    return cosines / (cosines.std() + 1e-6)


def _congealed(
    likeness: NDArray[np.float32], prior: Reals, start: NDArray[np.intp] | None
) -> tuple[NDArray[np.intp], Reals]:
    """Each example's pose, and what each of its poses would gain, in nats.

    Without a `start`, it is the best of the optima that are reached from each example as a pattern.
    """
    count = likeness.shape[2]
    first = np.arange(count)

    def gains(n: int, chosen: NDArray[np.intp]) -> Reals:
        # A class may have several forms, so the least like third of the others does not count.
        others = np.sort(likeness[n][:, first, chosen], axis=1)[:, count // 3 :]
        return LIKENESS * others.mean(axis=1) + prior[n]

    best, most = prior[:count].argmax(axis=1), -np.inf
    starts = [(best if start is None else start[:count]).copy()]
    for n in first.tolist() if start is None else ():
        for pose in np.argsort(-prior[n], kind="stable")[:2].tolist():
            starts.append((LIKENESS * likeness[:count, :, n, pose] + prior[:count]).argmax(axis=1))
            starts[-1][n] = pose if np.isfinite(prior[n, pose]) else best[n]
    for chosen in starts:
        for _ in range(SWEEPS):
            before = chosen.copy()
            for n in first.tolist():
                chosen[n] = gains(n, chosen).argmax()
            if (before == chosen).all():
                break
        if (total := sum(gains(n, chosen)[chosen[n]] for n in first.tolist())) > most:
            best, most = chosen, total
    every = np.array([gains(n, best) for n in range(len(prior))])
    return np.append(best, every[count:].argmax(axis=1)), every


def _between(gains: Reals, chosen: NDArray[np.intp], turns: int) -> Reals:
    """The degrees from each chosen pose to the top of a parabola through its neighbours."""
    rows, start = np.arange(len(chosen)), chosen // turns * turns
    before, at, after = (gains[rows, start + (chosen + n) % turns].clip(-1e9) for n in (-1, 0, 1))
    inside = (turns == TURNS) | ((chosen > start) & (chosen < start + turns - 1))
    steps = (after - before) / np.maximum(2 * (2 * at - before - after), 1e-6)
    return steps.clip(-0.5, 0.5) * inside * 360 / TURNS
