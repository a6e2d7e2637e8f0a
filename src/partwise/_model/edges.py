"""Edge leaves: what the gradient is like on a boundary, and off one (Konishi et al., 2003)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._model.checks import require, require_array

DIRECTIONS = 8
# A gradient is binned by the logarithm of its strength, and by its angle over half a turn.
# More bins describe edges more finely, and need more examples.
STRENGTHS = 16
ANGLES = 2 * DIRECTIONS
# Degrees counter-clockwise from the horizontal.
EDGE_NAMES = tuple(f"edge {180 * k / DIRECTIONS:g}" for k in range(DIRECTIONS))


@dataclass(frozen=True, eq=False)
class Edges:
    """Leaves for edges of eight directions. Get them from `partwise.compose.learn_edges`."""

    on: NDArray[np.float32]  # (STRENGTHS, ANGLES) P(strength, angle from the boundary's | on it)
    off: NDArray[np.float32]  # (STRENGTHS,) P(strength | off); there, all angles are alike

    def __post_init__(self) -> None:
        require_array("on", self.on, np.float32, (STRENGTHS, ANGLES))
        require_array("off", self.off, np.float32, (STRENGTHS,))
        for each in (self.on, self.off):
            require(
                (each > 0) & (abs(each.sum() - 1) < 1e-3), "edge statistics are no distribution"
            )

    def __len__(self) -> int:
        """The leaves of a learned model: an edge, or its absence, at four places in a cell."""
        return 2 * 4 * DIRECTIONS

    def ratios(self) -> NDArray[np.float64]:
        """Nats for an edge against none, as (STRENGTHS, ANGLES, DIRECTIONS)."""
        ratio = np.log(self.on.astype(float) * ANGLES / self.off[:, None])
        return np.stack([np.roll(ratio, 2 * k, axis=1) for k in range(DIRECTIONS)], axis=2)
