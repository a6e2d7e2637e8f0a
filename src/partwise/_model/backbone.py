"""A class's linear functions of a pretrained network's tokens. The network itself is only named."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._model.checks import require, require_array

# A box is shown to the network as this many tokens each way, with one more on every side.
BOXED = 5
SIDE = BOXED + 2
# The tokens are pooled in rings: the middle, the rest of the box, and its surroundings.
RINGS = 3


@dataclass(frozen=True, eq=False)
class BackboneHead:
    name: str  # on the Hugging Face hub, or its folder
    digest: str  # the SHA-256 of its weights' file
    weights: NDArray[np.float32]  # (RINGS, depth) for the log odds
    bias: float
    # (2, SIDE, depth) on the means of the rows of tokens, or of the columns. Along that axis, they
    # move the box's centre in units of its side, and scale that by their exponential.
    regression: NDArray[np.float32]
    regression_bias: NDArray[np.float32]  # (2,)
    offset: float = 0.0  # added to the log odds, once they are blended with the other scorers'

    def __post_init__(self) -> None:
        require(re.fullmatch("[0-9a-f]{64}", self.digest) is not None, "a digest is no SHA-256")
        require_array("a backbone's weights", self.weights, np.float32, (RINGS, None))
        shape = 2, SIDE, self.weights.shape[1]
        require_array("a backbone's regression", self.regression, np.float32, shape)
        require_array("its bias", self.regression_bias, np.float32, (2,))
        require(np.isfinite([self.bias, self.offset]), "a backbone's bias is not a number")
