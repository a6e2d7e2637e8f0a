"""The CNN rescorer: a small network that takes a second look at the best candidates."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._model.checks import require, require_array
from partwise._model.leaves import ORIENTATIONS

# The pixels along each side of a foveated crop.
PIXELS = 56
# The cells along each side of the network's input, which is made from that crop.
SIDE = 18
# A class's outputs: the log odds of a match, and then a box regression like a linear head's.
OUTPUTS = 5
MAX_CHANNELS = 1024


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution without padding, rectified, and then the maximum of each `pool` x `pool`."""

    weights: NDArray[np.float32]  # (outputs, side, side, inputs)
    bias: NDArray[np.float32]  # (outputs,)
    pool: int

    def __post_init__(self) -> None:
        require_array("a layer's weights", self.weights, np.float32, (None, None, None, None))
        require_array("a layer's bias", self.bias, np.float32, self.weights.shape[:1])
        require(self.weights.shape[1] == self.weights.shape[2] > 0, "a filter is not square")
        require(0 < len(self.bias) <= MAX_CHANNELS, f"a layer has {len(self.bias)} channels")
        require(self.pool in (1, 2), f"pool {self.pool} is not 1 or 2")


@dataclass(frozen=True, eq=False)
class Cnn:
    """Layers that classes share. The last leaves one place, whose channels their heads read."""

    layers: tuple[Layer, ...]
    signed: bool  # whether an edge from dark to light differs from its reverse

    def __post_init__(self) -> None:
        side, depth = SIDE, ORIENTATIONS
        for layer in self.layers:
            require(layer.weights.shape[3] == depth, "a layer is for other channels")
            side, rest = divmod(side - layer.weights.shape[1] + 1, layer.pool)
            require(side > 0 and not rest, "a layer does not fit the one before")
            depth = len(layer.bias)
        require(side == 1, "a CNN does not end in one place")

    @property
    def depth(self) -> int:
        return len(self.layers[-1].bias)


@dataclass(frozen=True, eq=False)
class CnnHead:
    """One class's linear functions of a CNN's last layer."""

    cnn: int  # among the detector's
    weights: NDArray[np.float32]  # (OUTPUTS, depth)
    bias: NDArray[np.float32]  # (OUTPUTS,)
    examples: NDArray[np.uint8]  # (n, PIXELS, PIXELS) foveated crops, for later training to keep

    def __post_init__(self) -> None:
        require_array("a head's weights", self.weights, np.float32, (OUTPUTS, None))
        require_array("a head's bias", self.bias, np.float32, (OUTPUTS,))
        require_array("a head's examples", self.examples, np.uint8, (None, PIXELS, PIXELS))
        require(len(self.examples) > 0, "a head has no examples")
