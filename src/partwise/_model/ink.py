"""The ink scorer of a rigid class, as data."""

import enum
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._model.checks import require, require_array
from partwise._model.scorers import MAX_WEIGHT


class Flaw(enum.IntEnum):
    """The ways in which a match may differ from its example. Each is 0 for an exact copy.

    Amounts of ink are shares of the example's. Their square root makes the first little count most.
    """

    GAP = 0  # the most of the example's ink, at any one place, that has none within a dot of it
    COVERED = 1  # likewise beside a neighbour's ink, such as a label, which may hide it
    THIN = 2  # the example's ink that has none exactly on it
    THINNEST = 3  # the most of that at any one place
    STUBS = 4  # the share of its wire stubs that is missing
    ATTACHED = 5  # the root of the extra ink inside its hull that touches its strokes
    DETACHED = 6  # likewise that touches none, and is one piece
    LETTERING = 7  # likewise, in several pieces, as a label is
    APPENDED = 8  # the root of the extra ink outside its hull that touches it, and ends nearby
    RUNNING_ON = 9  # the extra ink outside its hull that touches it, and runs on
    ON_LINES = 10  # its ink that lies on passing lines, beyond what a few crossings explain
    UNLIKE = 11  # one less the normalised correlation
    TONE = 12  # the absolute log of the contrast, over the example's
    PALE = 13  # how much of that is beyond what fading or thickening explains
    SIZE = 14  # rises to 1 as the size leaves the example's
    BEYOND = 15  # the log of the size beyond those that are searched
    STRETCH = 16  # the absolute log of the change in proportions
    ANGLE = 17  # rises to 1 as the angle leaves a quarter turn
    UNSEEN = 18  # its ink that lies outside the image, or under a solid cover
    REPLACED = 19  # the most ink, at any one place, that is both missing and extra beside that
    FILLED = 20  # the most solid ink, at any one place, in a narrow hole of the example
    HOLED = 21  # the most paper, at any one place, of a narrow hole in the example's solid ink
    CROSSING = 22  # the root of the extra ink inside its hull that runs on out of the patch


@dataclass(frozen=True, eq=False)
class InkFit:
    """The log odds that a match is a copy of an example: `perfect`, less the cost of each flaw.

    It may also be another drawing of the same shape, with the outline's log odds less `freehand`.
    The scorer adds the odds of the two.
    """

    perfect: float
    costs: NDArray[np.float32]  # (len(Flaw),)
    freehand: float
    styles: tuple[int, ...]  # those of `ClassModel.sought` that are searched for

    def __post_init__(self) -> None:
        require_array("the costs of flaws", self.costs, np.float32, (len(Flaw),))
        values = np.append(self.costs, (self.perfect, abs(self.freehand)))
        require((values >= 0) & (values <= MAX_WEIGHT), "a weight of the ink fit is out of range")
        require(0 < len(self.styles) == len(set(self.styles)), "an ink fit's styles are not a set")
