"""A *style*: one exemplar of a rigid class, made ready to be compared with images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose, turn_of
from partwise._geometry.warp import Floats
from partwise._model.exemplars import Exemplar
from partwise._model.ink import Flaw, InkFit
from partwise._model.poses import QUARTER_TURN, TURNS, Ranges
from partwise._scoring.footprints import Footprint, footprint_of
from partwise._scoring.ink_accounts import KNOWN, NOISE
from partwise._scoring.ink_comparison import Comparisons, Frames, compared, ink_at
from partwise._scoring.ink_templates import ink_template
from partwise._table import Table

# A pose within this of a quarter turn, in radians, and of the example's size, in its log, is also
# tried at exactly those. Neighbours pull a free fit, and most print stands so.
SNAP = 0.35
# The free fit gives the pose if it leaves this share of the other's unlikeness, less EXACT.
BETTER = 0.8
EXACT = 1e-4
# A pose within this many nats of the likeliest may be reported, if it correlates better.
AS_LIKELY = 2.0
# Where no other ink pulls at it, it need only gain this over the count of dots.
CHANCE = 200
# The flaws of size and of angle reach 1 at these: in the log, and in radians.
OTHER_SIZE = 0.15
OTHER_ANGLE = 0.1
# A size may leave its range by this, in its log, for nothing.
SIZE_LEEWAY = 0.03
# A pose at which a template correlates with itself this well is a symmetry, or nearly one.
NEARLY_SYMMETRIC = 0.7
# In telling a counter-example from the example, a unit of the log of the size, of the proportions
# and of the tone is worth this much ink.
WORTH = np.array([20.0, 15.0, 3.0])
# Differences in those up to these come from resampling.
UNSURE = np.array([0.03, 0.03, 0.2])
# A counter-example that differs by less than this, as a sum of squares, cannot be told apart.
DISTINCT = 0.3
# A match's odds fall from where it is the first of these of the way to a counter-example,
TOWARDS = (0.35, 0.75)
# by as much as brings the counter-example to these log odds.
REJECTED = -5.0
# A patch is given up if the ink that it plainly lacks leaves it these log odds at best.
HOPELESS = -5.0
# The gap that is then expected, for each share of the ink.
GAPING = 3.5
# A wrong mark that the template scores under this needs no counter-example.
IRRELEVANT = -15.0


@dataclass(frozen=True, eq=False)
class Matches(Table):
    """Poses are those of the exemplar's box, as in `Candidates`."""

    pose: Pose
    sides: NDArray[np.float64]
    odds: NDArray[np.float64]  # the log odds of a copy
    unlike: Floats  # one less the correlation at that pose
    against: NDArray[np.float64]  # the nats that counter-examples take off
    flaws: Floats


@dataclass(frozen=True, eq=False)
class CounterExamples(Table):
    """How wrong marks differ from a template."""

    ink: Floats  # (n, dots)
    figures: NDArray[np.float64]  # (n, 3) as WORTH has them
    squares: NDArray[np.float64]  # each one's product with its own difference
    nats: NDArray[np.float64]  # what each must lose


class Style:
    """`sizes` are the least and the greatest that are searched, in pixels."""

    def __init__(
        self,
        exemplar: Exemplar,
        fit: InkFit,
        ranges: Ranges,
        signed: bool,
        sizes: tuple[float, float] | None = None,
        wrong: Sequence[Exemplar] = (),
    ) -> None:
        self.exemplar, self.template, self._fit = exemplar, ink_template(exemplar), fit
        self._ranges, self._signed = ranges, signed
        self._scales = np.log(np.divide(sizes, exemplar.size) if sizes else ranges.scales)
        # Ink that is plainly missing is also thin, and leaves a gap.
        cost = fit.costs[[Flaw.THIN, Flaw.GAP]] @ (1, GAPING)
        cost = cost if self.template.drawn else fit.costs[Flaw.UNLIKE]
        self._hopeless = float((fit.perfect - HOPELESS) / (cost + 1e-3))
        none = np.empty((0, self.template.ink.size), np.float32)
        self._counter = CounterExamples(none, np.empty((0, 3)), np.empty(0), np.empty(0))
        self._counter = CounterExamples.concatenate([self._counter, *map(self._countering, wrong)])

    def matches(self, image: Pyramid, pose: Pose, size: NDArray[np.float64]) -> Matches:
        """From boxes of `size` pixels that may be out by a dot or two."""
        return self._matches(image, pose, size)[0]

    def on(self, other: Exemplar, turns: Sequence[int] = (0,), mirror: bool = False) -> Matches:
        """With another exemplar, in the pixels of its `framed`, from each of some angles."""
        return self._matches(*self._starts(other, turns, mirror))[0]

    def laid_on(self, other: Exemplar, pose: Pose, size: NDArray[np.float64]) -> Matches:
        """Likewise from given boxes."""
        image = Pyramid.for_step(
            other.framed()[0], 2 * self.template.dot * size.max() / self.exemplar.size
        )
        return self._matches(image, pose, size, 2.0**other.octave)[0]

    def snapped(
        self, pose: Pose, size: NDArray[np.float64]
    ) -> tuple[NDArray[np.bool_], Pose, NDArray[np.float64]]:
        """Whether each is near a quarter turn and the example's size; and that pose and size."""
        quarter, own = (
            turn_of(QUARTER_TURN * np.rint(pose.angle / QUARTER_TURN)),
            self.exemplar.size,
        )
        near = np.maximum(abs(np.angle(pose.turn / quarter)), abs(np.log(size / own))) < SNAP
        return near, replace(pose, turn=quarter), np.full(len(pose), own)

    def frames(self, pose: Pose, size: NDArray[np.float64]) -> Frames:
        down = 1j * pose.turn * size / self.exemplar.size * self.template.dot
        right, centre = down * np.where(pose.mirrored, 1j, -1j), self.template.centre
        return np.column_stack(
            [pose.centre - centre.real * right - centre.imag * down, right, down]
        )

    @cached_property
    def footprint(self) -> Footprint:
        return footprint_of(self.template, self.exemplar.full_sides)

    @cached_property
    def is_round(self) -> bool:
        """Whether slight turns leave it as it is, as they do a ring and not a gear."""
        ink = self.template.ink
        turned = (ndimage.rotate(ink, angle, reshape=False, order=1) for angle in (3, 5, 8))
        return all(np.abs(each - ink).max() < 2 * NOISE for each in turned)

    @cached_property
    def symmetries(self) -> Pose:
        """The other poses at which it looks much the same, in units of its size, about its box."""
        if not (self._ranges.widest_angle or self._ranges.mirror):
            return Pose.of([])
        turns = range(0, TURNS, 1 if self._ranges.rotate else TURNS // 4)
        found = self.on(self.exemplar, turns, self._ranges.mirror)
        centre, size = self.exemplar.framed()[1], math.sqrt(self.exemplar.sides.prod())
        kept = [0]
        for n in np.argsort(found.unlike, kind="stable").tolist():
            apart = np.abs(np.angle(found.pose.turn[kept] / found.pose.turn[n])) > math.pi / TURNS
            new = (apart | (found.pose.mirrored[kept] != found.pose.mirrored[n])).all()
            same_size = abs(np.log(found.sides[n] / self.exemplar.sides)).max() < OTHER_SIZE
            kept += [n] * bool(new and same_size and found.unlike[n] < 1 - NEARLY_SYMMETRIC)
        pose = found.pose[kept[1:]]
        return replace(pose, centre=(pose.centre - centre) / size)

    def _starts(
        self, other: Exemplar, turns: Sequence[int], mirror: bool
    ) -> tuple[Pyramid, Pose, NDArray[np.float64], float]:
        """Its figure's middle on the other's, since their boxes may have other margins."""
        (grey, centre), own = other.framed(), self.exemplar
        turn, flip = np.array(list(product(turns, range(1 + mirror)))).T
        middle = centre + complex(*(other.figure[0] - other.centre)[::-1])
        pose = Pose.of(np.full(len(turn), middle), turn_of(turn * 360 / TURNS), flip)
        scale = np.hypot(*other.figure[1]) / np.hypot(*own.figure[1])
        offset = scale * complex(*(own.centre - own.figure[0])[::-1])
        starts = [(replace(pose, centre=pose.to_image(offset)), scale * own.size / 2**own.octave)]
        # The figure of one that was cut from a page may take in lines and neighbours.
        if other is not own:
            starts.append(
                (replace(pose, centre=0 * pose.centre + centre), other.size / 2**other.octave)
            )
        size = np.repeat([each for _, each in starts], len(turn))
        image = Pyramid.for_step(grey, 2 * self.template.dot * size.max() / own.size)
        return image, Pose.concatenate([each for each, _ in starts]), size, 2.0**other.octave

    def _matches(
        self, image: Pyramid, pose: Pose, size: NDArray[np.float64], pixel: float = 1.0
    ) -> tuple[Matches, Comparisons]:
        """Each of the image's pixels stands for `pixel` of the examples'."""
        (near, quarter, own), count = self.snapped(pose, size * pixel), len(pose)
        snapped = self.frames(quarter[near], own[near] / pixel)
        both = Comparisons.concatenate(
            [
                compared(
                    image,
                    self.template,
                    frames,
                    free,
                    self._signed,
                    self._counter.ink,
                    self._hopeless,
                )
                for frames, free in ((self.frames(pose, size), True), (snapped, False))
            ]
        )
        found, other = self._judged(both, pixel), np.arange(count)
        other[near] = count + np.arange(near.sum())
        likelier = np.where(found.odds[:count] > found.odds[other], np.arange(count), other)
        crossed = found.flaws[:count, Flaw.ATTACHED : Flaw.ON_LINES + 1].any(axis=1)
        better = np.where(crossed, BETTER, max(BETTER, 1 - CHANCE / self.template.ink.size))
        closer = found.unlike[:count] < better * found.unlike[other] - EXACT
        closer &= found.odds[:count] > found.odds[other] - AS_LIKELY
        placed = found[np.where(closer, np.arange(count), likelier)]
        return replace(
            found[likelier], pose=placed.pose, sides=placed.sides, unlike=placed.unlike
        ), both[likelier]

    def _judged(self, seen: Comparisons, pixel: float) -> Matches:
        (origin, right, down), flaws, template = seen.frames.T, seen.flaws, self.template
        centre = origin + template.centre.real * right + template.centre.imag * down
        pose = Pose(centre, -1j * down / np.abs(down), (right.conj() * down).imag < 0)
        scales = np.abs(seen.frames[:, :0:-1]) / template.dot
        figures = self._figures(seen, pixel)
        size, stretch = figures[:, 0], figures[:, 1]
        askew = np.abs(np.angle(pose.turn**4)) / 4
        # A user who leaves the example's own size out of the range expects no size in particular.
        expected = self._scales[0] <= 0 <= self._scales[1]
        flaws[:, Flaw.SIZE] = expected * np.minimum(np.abs(size) / OTHER_SIZE, 1)
        flaws[:, Flaw.BEYOND] = (np.abs(size - size.clip(*self._scales)) - SIZE_LEEWAY).clip(0)
        flaws[:, Flaw.STRETCH] = np.abs(stretch)
        flaws[:, Flaw.ANGLE] = np.minimum(askew / OTHER_ANGLE, 1)
        odds, counter = self._fit.perfect - flaws @ self._fit.costs.astype(float), self._counter
        towards = (seen.products + (WORTH * figures) @ counter.figures.T) / counter.squares
        against = (np.interp(towards, TOWARDS, (0, 1)) * counter.nats).max(axis=1, initial=0)
        sides = scales * self.exemplar.full_sides
        return Matches(pose, sides, odds, flaws[:, Flaw.UNLIKE], against, flaws)

    def _figures(self, seen: Comparisons, pixel: float) -> NDArray[np.float64]:
        """The logs of the size, of the proportions and of the tone, over the example's."""
        wide, tall = np.log(np.abs(seen.frames[:, 1:]) * pixel / self.template.dot).T
        return np.column_stack([(wide + tall) / 2, wide - tall, seen.tone])

    def _countering(self, wrong: Exemplar) -> CounterExamples:
        """A wrong mark at each pose at which the template might be laid on it."""
        image, pose, size, pixel = self._starts(wrong, (0,), False)
        image.contrast = int(np.ptp(wrong.crop()))  # all of its page may have been as faded
        first = self._matches(image, pose, size, pixel)[0]
        first = first[[int(first.odds.argmax())]]
        size = np.sqrt(first.sides.prod(axis=1))
        poses = Pose.concatenate([first.pose, self.turned(first.pose, size)])
        found, seen = self._matches(image, poses, size.repeat(len(poses)), pixel)
        rows = np.flatnonzero((found.odds > IRRELEVANT) | (np.arange(len(found)) == 0))
        template, known = self.template, self.template.zones & KNOWN > 0
        apart = np.array(
            [ink_at(image, template, each)[1] - template.ink for each in seen.frames[rows]]
        )
        ink = known * np.sign(apart) * (np.abs(apart) - np.float32(NOISE)).clip(0)
        measured = self._figures(seen[rows], pixel)
        figures = WORTH * (measured - measured.clip(-UNSURE, UNSURE))
        squares = (ink * apart).sum(axis=(1, 2)) + (figures * WORTH * measured).sum(axis=1)
        # As another drawing of the shape, it has at most the odds of a perfect copy, less freehand.
        nats = np.maximum(found.odds[rows], self._fit.perfect - self._fit.freehand) - REJECTED
        every = CounterExamples(ink.reshape(len(rows), -1), figures, squares, nats.clip(0))
        return every[squares > DISTINCT]

    def turned(self, pose: Pose, size: NDArray[np.float64]) -> Pose:
        """Each pose after each of the symmetries, pose by pose."""
        count, others = len(self.symmetries), self.symmetries
        rows, others = (
            np.repeat(np.arange(len(pose)), count),
            others[np.tile(np.arange(count), len(pose))],
        )
        pose = pose[rows]
        turn = pose.turn * np.where(pose.mirrored, others.turn.conj(), others.turn)
        return Pose(
            pose.to_image(size[rows] * others.centre), turn, pose.mirrored ^ others.mirrored
        )
