"""Unlabelled candidates that cannot be instances, since they differ where no example does.

Printed symbols repeat themselves, so a page's look-alikes stand out pixel by pixel, though every
scorer takes them for instances. Handwriting varies everywhere, and none of it stands out.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import ious
from partwise._geometry.pose import Pose
from partwise._geometry.warp import octave_for, warp_one
from partwise._model.classes import ClassModel
from partwise._threads import in_parallel
from partwise._training.data.training_set import TrainingSet
from partwise._training.scorers.cross_validation import HeldOut
from partwise._training.scorers.mining import ON, Mined, Status
from partwise._training.styles import COMPARED, SEVERAL

Patches = NDArray[np.float32]  # (n, side, side) of ink: 0 on paper, and 1 on the darkest strokes

# A box spans this many dots each way. So many more around it are compared, and so many drawn.
DOTS = 28
MARGIN = 3
RIM = 7
BLUR = 0.8
# Rounds of affine registration.
ROUNDS = 6
# The deviation of a dot's ink that no class is under, and the dots over which a flaw is summed.
NOISE = 0.1
FLAW = 1.5
# Examples are print if their mean leaves no more than this share of their variance unexplained.
UNEXPLAINED = 0.17
# A look-alike departs this many times as far as the second oddest example, and so many deviations:
# in the middle of its box, and around that.
BEYOND = np.array([1.6, 1.3], np.float32)
LEAST_LIMITS = np.array([2.0, 3.0], np.float32)
# The middle has this share of the box's sides. It has a limit of its own, since the lines that join
# a symbol differ from example to example, and would hide a stroke that is missing there.
MIDDLE = 0.6
# A class's likeliest unlabelled objects that are tried: these, and two for each instance.
TRIED = 20
# The best candidates of each that are compared, since one may stand askew.
LOOKS = 2

_PLACES = np.arange(-(DOTS // 2 + MARGIN), DOTS // 2 + MARGIN, dtype=np.float32) + 0.5
_GRID = np.stack(
    [*np.meshgrid(_PLACES, _PLACES, indexing="ij"), np.ones((len(_PLACES),) * 2, np.float32)]
).reshape(3, -1)
_IN_MIDDLE = np.abs(_GRID[:2]).max(axis=0) < MIDDLE * DOTS / 2


def patches_of(image: Pyramid, poses: Pose, sides: NDArray[np.float64]) -> Patches:
    """Of boxes in their own frames, each stretched to a square."""
    out = np.empty((len(poses), DOTS + 2 * RIM, DOTS + 2 * RIM), np.float32)
    down, right = sides.T / DOTS * poses.turn
    steps = np.column_stack([poses.centre, np.where(poses.mirrored, -right, right), 1j * down])
    for n, octave in enumerate(
        np.minimum(octave_for(sides.max(axis=1) / DOTS), len(image.octaves) - 1).tolist()
    ):
        warp_one(image.octaves[octave], *(steps[n] / 2**octave).tolist(), out[n])
    paper = np.median(out, axis=(1, 2), keepdims=True)
    ink = np.abs(out - paper)
    ink /= np.quantile(ink, 0.99, axis=(1, 2), keepdims=True) + 1
    return ndimage.gaussian_filter(ink.clip(0, 1), (0, BLUR, BLUR))


class Print(NamedTuple):
    """A class whose examples repeat each other."""

    examples: Patches  # registered, and without their rim
    limits: NDArray[np.float32]  # the most that an instance departs from them, as `_worst` has it

    def departures(self, patches: Patches) -> NDArray[np.float32]:
        """In multiples of the limits, whichever way round they are."""
        flips = patches, patches[:, ::-1], patches[:, :, ::-1], patches[:, ::-1, ::-1]
        mean = self.examples.mean(axis=0)
        worst = np.array([_worst(_registered(each, mean), self.examples) for each in flips])
        return (worst / self.limits).max(axis=2).min(axis=0)


def print_of(shape: ClassModel) -> Print | None:
    """None unless it is a deformable drawing, with several examples that are nearly copies."""
    if shape.rigid or shape.photographic or len(shape.exemplars) < SEVERAL:
        return None
    drawn = []
    for exemplar in shape.exemplars[:: -(-len(shape.exemplars) // COMPARED)]:
        grey, centre = exemplar.framed()
        image = Pyramid.for_step(grey, exemplar.sides.max() / DOTS)
        drawn.append(patches_of(image, Pose.of(centre), exemplar.sides[None].astype(float)))
    patches = np.concatenate(drawn)
    laid = patches[:, RIM - MARGIN : MARGIN - RIM, RIM - MARGIN : MARGIN - RIM]
    for _ in range(2):
        laid = _registered(patches, laid.mean(axis=0))
    rests = [np.delete(laid, n, axis=0) for n in range(len(laid))]
    errors = [
        np.mean((each - rest.mean(axis=0)) ** 2) for each, rest in zip(laid, rests, strict=True)
    ]
    if np.median(errors) > UNEXPLAINED * laid.var():
        return None
    own = np.sort([_worst(laid[[n]], rest)[0] for n, rest in enumerate(rests)], axis=0)
    return Print(laid, np.maximum(LEAST_LIMITS, BEYOND * own[-2]))


def without_lookalikes(
    classes: Sequence[ClassModel], data: TrainingSet, mined: list[Mined], held: list[HeldOut]
) -> list[Mined]:
    """With them judged wrong. A class that has none keeps the same `Mined`."""
    prints = {n: each for n, shape in enumerate(classes) if (each := print_of(shape))}
    likely = {n: held[n].ranked[: TRIED + round(2 * held[n].instances)] for n in prints}

    def on_scene(number: int) -> list[tuple[int, NDArray[np.intp]]]:
        longest = max(classes[n].length * classes[n].largest / classes[n].median for n in prints)
        image, wrong = Pyramid.for_step(data.scenes[number].read(), longest / DOTS), []
        for label, known in prints.items():
            own, odds = mined[label], held[label].odds
            here = np.flatnonzero((own.scene == number) & (own.status == Status.UNLABELLED))
            here, best = here[np.argsort(-odds[here], kind="stable")], likely[label]
            boxes = own.candidates[best[own.scene[best] == number]].bounds
            objects = [here[each] for each in ious(boxes, own.candidates[here].bounds) > ON]
            if objects:
                seen = own.candidates[np.concatenate([np.resize(each, LOOKS) for each in objects])]
                least = known.departures(patches_of(image, seen.pose, seen.sides))
                strange = least.reshape(-1, LOOKS).min(axis=1) > 1
                wrong += [(label, rows) for rows in compress(objects, strange)]
        return wrong

    mined = list(mined)
    scenes = sorted(
        {scene for n, rows in likely.items() for scene in mined[n].scene[rows].tolist()}
    )
    for label, rows in list(chain.from_iterable(in_parallel(on_scene, scenes))):
        status = mined[label].status.copy()
        status[rows] = Status.WRONG
        mined[label] = replace(mined[label], status=status)
    return mined


def _worst(patches: Patches, examples: Patches) -> NDArray[np.float32]:
    """The most that each departs from the examples at any one place, in their deviations there.

    It is (n, 2): in the middle, and around that.
    """
    beyond = np.abs(patches - examples.mean(axis=0)) / np.hypot(examples.std(axis=0), NOISE)
    flaws = ndimage.gaussian_filter(beyond, (0, FLAW, FLAW)).reshape(len(patches), -1)
    return np.column_stack([flaws[:, each].max(axis=1) for each in (_IN_MIDDLE, ~_IN_MIDDLE)])


def _registered(patches: Patches, mean: NDArray[np.float32]) -> Patches:
    """By the affine warps that bring them nearest to `mean` (Lucas and Kanade)."""
    slopes = np.reshape(np.gradient(mean), (2, 1, -1)) * _GRID
    slopes = slopes.reshape(6, -1)
    normal = slopes @ slopes.T
    solver = np.linalg.solve(normal + 0.05 * np.diag(np.diag(normal)) + 1e-6 * np.eye(6), slopes)
    warps, which = np.tile(np.eye(2, 3), (len(patches), 1, 1)), np.arange(len(patches))[:, None]
    for _ in range(ROUNDS):
        y, x = (warps @ _GRID).swapaxes(0, 1) + (patches.shape[1] - 1) / 2
        laid = ndimage.map_coordinates(
            patches, np.broadcast_arrays(which, y, x), order=1, mode="nearest"
        )
        warps -= ((laid - mean.ravel()) @ solver.T).reshape(-1, 2, 3)
    return laid.reshape(-1, *mean.shape)
