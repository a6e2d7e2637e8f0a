"""The poses that are searched: ranges, and the steps that cover them.

An example is mirrored first, and then scaled and turned about the centre of its box.
"""

import math
from dataclasses import dataclass

from partwise._model.checks import require

# No search goes further than this factor from the examples' sizes.
MAX_SCALE = 10.0
# The steps of angle in a whole turn. A tree of parts absorbs the half step that is left; fewer are
# faster, and propose an instance less surely.
TURNS = 24
# Likewise, the steps of size in an octave.
ZOOMS = 4
HALF_TURN = 180.0


@dataclass(frozen=True)
class Ranges:
    scales: tuple[float, float]  # times a class's smallest size, and times its largest
    rotate: float = 0.0  # degrees each way
    mirror: bool = False

    def __post_init__(self) -> None:
        require(
            len(self.scales) == 2
            and 1 / MAX_SCALE <= self.scales[0] <= self.scales[1] <= MAX_SCALE,
            f"scales {self.scales} are out of order or range",
        )
        require(0 <= self.rotate <= HALF_TURN, f"rotation {self.rotate} is out of range")

    def changed(
        self, scales: tuple[float, float] | None, rotate: float | None, mirror: bool
    ) -> "Ranges":
        """With the options that were given. Mirror images, once searched, always are."""
        rotate = self.rotate if rotate is None else rotate
        return Ranges(scales or self.scales, rotate, self.mirror or mirror)

    @property
    def turns(self) -> range:
        """The steps that leave no angle of the range more than half a step away."""
        most = math.ceil(self.rotate * TURNS / 360 - 0.5)
        return range(max(-most, 1 - TURNS // 2), most + 1)
