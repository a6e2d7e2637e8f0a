"""Where a match's ink lies, as a few points, so that suppression can see what two matches share."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._geometry.pose import Points, points_of
from partwise._scoring.ink_accounts import KNOWN, STUB
from partwise._scoring.ink_templates import InkTemplate
from partwise._scoring.strokes import INKED
from partwise._simd import kernel
from partwise._simd.arrays import empty

# More tell closer strokes apart, and take longer to compare.
POINTS = 128
# The least reach, in dots, for a pose that is a little out.
LEAST_REACH = 1.5


@dataclass(frozen=True, eq=False)
class Footprint:
    """In units of the box's size, about its centre."""

    points: Points  # (POINTS,) spread evenly over the ink
    reach: float  # all the ink is within this of one of them
    radius: float  # and within this of the centre
    aspect: float  # the height of the example's box, over its width


def footprint_of(template: InkTemplate, sides: NDArray[np.floating]) -> Footprint:
    """`sides` are those of the example's box, in its pixels. A photograph is ink all over."""
    body = template.zones & (KNOWN | STUB) == KNOWN
    inked = body & (np.abs(template.ink) > INKED) if template.drawn else body
    dots = points_of(np.argwhere(inked if inked.any() else body) + 0.5 - np.divide(body.shape, 2))
    points, reach = _farthest_first(dots)
    unit = template.dot / float(np.sqrt(sides.prod()))
    points = (points - template.centre) * unit
    return Footprint(
        points,
        max(reach, LEAST_REACH) * unit,
        float(np.abs(points).max()),
        float(sides[0] / sides[1]),
    )


@kernel
def _farthest_first(dots: Points) -> tuple[Points, float]:
    points, squares, best, most = empty(POINTS, np.complex128), empty(len(dots), np.float64), 0, 0.0
    for n in range(POINTS):
        points[n], best, most = dots[best], n % len(dots), 0.0
        for i in range(len(dots)):
            apart = dots[i] - points[n]
            square = apart.real * apart.real + apart.imag * apart.imag
            squares[i] = square if n == 0 or square < squares[i] else squares[i]
            if squares[i] > most:
                best, most = i, squares[i]
    return points, float(np.sqrt(most))
