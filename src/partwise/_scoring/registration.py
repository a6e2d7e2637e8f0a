"""Registration: the pose that lays a template on the image, to a fraction of a pixel.

If a patch is the template moved a little, then to first order

    patch = paper + contrast * (template + jacobian . motion).

This is solved for the motion by instrumental variables, with the Jacobian of a blurred template as
the instrument. That reaches as far as the blur, and needs no blurring of the patch. The solution is
linear in the patch, so a step costs a few dot products with samples of the image. Compare the
inverse compositional method of Baker and Matthews (2004).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise._algebra import even_shares
from partwise._geometry.warp import Floats, Grey, read_levels
from partwise._simd import summing_kernel
from partwise._simd.arrays import empty, zeros
from partwise._simd.emitting import LANES

_f = np.float32

# The motions in order: the shift along x and y, the growth along each, and the turn.
SHIFT, FREE = 2, 5
# The samples of a template: this many, or one for so many of its dots if that is more. More are
# steadier in noise, and slower.
SAMPLES = 512
DOTS_PER_SAMPLE = 12
# A step moves the template by at most this share of half its length.
STRIDE = 0.08
# The last blur, in dots. Each one is at most REFINING times finer than the one before.
FINEST = 0.8
REFINING = 3.0
# Steps at each blur. The last blur's end sooner if one moves the template under SETTLED dots,
# and an earlier one's under ten times that.
STEPS = 5
SETTLED = 0.02
# Added to the normal equations, as a share of their mean diagonal, for motions that change nothing:
# a ring's turn, or a bar's slide.
DAMPING = 0.01

Frame = NDArray[np.complex128]  # (3,) in the image: the origin, and a dot's steps right and down


class Samples(NamedTuple):
    """Where a template is sampled, and the estimators of its motion.

    An estimator's products with the image's levels there are the contrast, and then that times each
    motion. Motions are in dots, at the template's ends.
    """

    points: Floats  # (3, samples) x and y from the template's middle, and its ink there
    shifting: Floats  # (blurs, 1 + SHIFT, samples)
    moving: Floats  # (blurs, 1 + FREE, samples)
    half: float  # of the template's length


def samples_of(ink: Floats, used: NDArray[np.bool_], reach: float) -> Samples:
    """Most densely along the edges, among the dots that may be `used`.

    The first blur is the share `reach` of the template's length.
    """
    from scipy import ndimage

    half = max(ink.shape) / 2
    first = max(2 * FINEST, 2 * reach * half)
    blurs = np.geomspace(first, FINEST, 1 + math.ceil(math.log(first / FINEST, REFINING)))
    slopes = [np.array(np.gradient(ndimage.gaussian_filter(ink, each))) for each in (0, *blurs)]
    steep = [np.hypot(*each[:, used]) for each in slopes[:2]]
    density = sum(each / (each.mean() + 1e-6) for each in steep) + ink[used].clip(0) + 0.1
    count = min(used.sum(), max(SAMPLES, used.sum() // DOTS_PER_SAMPLE))
    luck = even_shares(1, used.sum()) / density
    chosen = np.sort(np.argsort(luck, kind="stable")[:count])
    dots = np.argwhere(used)[np.resize(chosen, count + -count % LANES)].T
    (y, x), level = dots + 0.5 - np.divide(ink.shape, 2)[:, None], ink[*dots]

    def jacobian(slope: Floats) -> NDArray[np.float64]:
        dy, dx = slope[:, *dots]
        return -np.array([dx, dy, *np.array([x * dx, y * dy, x * dy - y * dx]) / half])

    true, centred = jacobian(slopes[0]), level - level.mean()
    gain = centred / (centred @ centred + 1e-6)

    def estimator(slope: Floats, motions: int) -> NDArray[np.float64]:
        test = jacobian(slope)[:motions]
        test -= test.mean(axis=1, keepdims=True) + np.outer(test @ centred, gain)
        normal = test @ true[:motions].T
        normal += DAMPING * (abs(np.trace(normal)) / motions + 1e-6) * np.eye(motions)
        return np.vstack([gain, np.linalg.solve(normal, test)])

    shifting, moving = (
        np.array([estimator(each, n) for each in slopes[1:]], _f) for n in (SHIFT, FREE)
    )
    return Samples(np.array([x, y, level], _f), shifting, moving, half)


@summing_kernel
def register(image: Grey, points: Floats, estimators: Floats, half: float, frame: Frame) -> Floats:
    """Improve `frame` in place, and give the image's levels at the points there."""
    levels, found = _sampled(image, points, frame), zeros(1 + FREE, np.float64)
    for blur in range(len(estimators)):
        for _ in range(STEPS):
            for k in range(estimators.shape[1]):
                row, total = estimators[blur, k], _f(0)
                for i in range(len(levels)):
                    total += row[i] * levels[i]
                found[k] = total
            contrast, x, y, wider, taller, turn = found
            if abs(contrast) < 1:
                return levels
            far = (abs(x) + abs(y) + abs(wider) + abs(taller) + abs(turn)) / abs(contrast)
            if far < SETTLED * (1 if blur == len(estimators) - 1 else 10):
                break
            # Beyond about the blur, the first-order model says nothing.
            share = min(1, max(1.5, STRIDE * half) / far) / contrast
            centre, right, down = frame[0], frame[1], frame[2]
            aspect = abs(right / down)
            frame[0] = centre + share * (x * right + y * down)
            frame[1] = right + share * (wider * right + turn * down * aspect) / half
            frame[2] = down + share * (taller * down - turn * right / aspect) / half
            levels = _sampled(image, points, frame)
    return levels


@summing_kernel
def _sampled(image: Grey, points: Floats, frame: Frame) -> Floats:
    x, y, places = points[0], points[1], empty((2, points.shape[1]), _f)
    for axis in range(2):
        centre, right, down = (
            (frame[0], frame[1], frame[2])
            if axis == 0
            else (-1j * frame[0], -1j * frame[1], -1j * frame[2])
        )
        out, a, b, c = places[axis], _f(centre.real), _f(right.real), _f(down.real)
        for i in range(len(out)):
            out[i] = a + b * x[i] + c * y[i]
    return read_levels(image, places[0], places[1])
