"""A frozen layer's filters, and the interface of the algorithms (paths) that apply them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from partwise.nn._geometry import Geometry


@dataclass(frozen=True)
class Filters:
    """A layer's components as 1-D taps: (out, in / groups, n, kh) and (out, in / groups, n, kw).

    The vertical taps carry the weights, so they are all zero for a pruned component.
    """

    geometry: Geometry
    vertical: Tensor
    horizontal: Tensor
    bias: Tensor | None

    def dilated(self) -> tuple[Tensor, Tensor]:
        """The vertical and horizontal taps, with the zeros that dilation puts between them."""
        (down, across), (rows, columns) = self.geometry.dilation, self.geometry.extent
        return _spaced(self.vertical, down, rows), _spaced(self.horizontal, across, columns)

    def biases(self) -> NDArray[np.float32]:
        """The bias as the CPU kernels take it, with zeros for none."""
        if self.bias is None:
            return np.zeros(self.geometry.out_channels, np.float32)
        return self.bias.float().contiguous().numpy(force=True)


def _spaced(taps: Tensor, step: int, extent: int) -> Tensor:
    return functional.pad(taps.unsqueeze(-1), (0, step - 1)).flatten(-2)[..., :extent]


class Path(Protocol):
    """One way to convolve with some `Filters`. It builds its large tables on the first call."""

    name: str

    def cost(self, batch: int, height: int, width: int) -> float:
        """The expected microseconds for an input of this size; infinite where it cannot run."""
        ...

    def __call__(self, input: Tensor) -> Tensor:
        """Convolve a (batch, in, height, width) input that has the path's dtype and device."""
        ...
