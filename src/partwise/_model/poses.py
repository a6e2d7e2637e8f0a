"""The poses that are searched: ranges, and the steps that cover them.

An example is mirrored first, and then scaled and turned about the centre of its box.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise._model.checks import require

# No search goes further than this factor from the examples' sizes.
MAX_SCALE = 10.0
# The steps of angle in a whole turn. A tree of parts absorbs the half step that is left; fewer are
# faster, and propose an instance less surely.
TURNS = 24
# Likewise, the steps of size in an octave.
ZOOMS = 4
HALF_TURN = 180.0
QUARTER_TURN = 90.0


@dataclass(frozen=True)
class Ranges:
    scales: tuple[float, float]  # times a class's smallest size, and times its largest
    rotate: float = 0.0  # degrees each way
    mirror: bool = False
    quarter_turns: bool = False  # 0, 90, 180 and 270 degrees, in place of `rotate`

    def __post_init__(self) -> None:
        require(
            len(self.scales) == 2
            and 1 / MAX_SCALE <= self.scales[0] <= self.scales[1] <= MAX_SCALE,
            f"scales {self.scales} are out of order or range",
        )
        require(0 <= self.rotate <= HALF_TURN, f"rotation {self.rotate} is out of range")
        require(not (self.quarter_turns and self.rotate), "quarter turns have a rotation too")

    def changed(
        self,
        scales: tuple[float, float] | None,
        rotate: float | None,
        mirror: bool,
        quarter_turns: bool = False,
    ) -> "Ranges":
        """With the options that were given. Mirror images, once searched, always are."""
        if rotate is None and not quarter_turns:
            rotate, quarter_turns = self.rotate, self.quarter_turns
        return Ranges(scales or self.scales, rotate or 0.0, self.mirror or mirror, quarter_turns)

    @property
    def widest_angle(self) -> float:
        """In degrees. It is 0 only if nothing but upright is searched."""
        return HALF_TURN if self.quarter_turns else self.rotate

    def nearest_angle(self, angle: ArrayLike) -> NDArray[np.float64]:
        """The searched angle that is nearest to each. Both are in degrees, from -180 to 180."""
        if self.quarter_turns:
            return QUARTER_TURN * np.rint(np.divide(angle, QUARTER_TURN))
        return np.asarray(angle, float).clip(-self.rotate, self.rotate)

    def beyond(self, angle: ArrayLike) -> NDArray[np.float64]:
        """The degrees from each angle to `nearest_angle`."""
        return np.abs(np.subtract(angle, self.nearest_angle(angle)))

    @property
    def turns(self) -> range:
        """The steps that leave no angle of the range more than half a step away."""
        if self.quarter_turns:
            return range(-TURNS // 4, TURNS // 2 + 1, TURNS // 4)
        most = math.ceil(self.rotate * TURNS / 360 - 0.5)
        return range(max(-most, 1 - TURNS // 2), most + 1)


def union_of(ranges: Sequence[Ranges]) -> Ranges:
    """The narrowest that hold them all."""
    scales = min(each.scales[0] for each in ranges), max(each.scales[1] for each in ranges)
    turning = any(each.rotate for each in ranges)
    rotate = max(each.widest_angle for each in ranges) if turning else 0.0
    quarter_turns = not turning and any(each.quarter_turns for each in ranges)
    return Ranges(scales, rotate, any(each.mirror for each in ranges), quarter_turns)
