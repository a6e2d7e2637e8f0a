"""A backbone at work, on NumPy's arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

# Both kinds were trained on pictures with this mean and deviation of red, green and blue.
MEAN = 255 * torch.tensor([0.485, 0.456, 0.406])
DEVIATION = 255 * torch.tensor([0.229, 0.224, 0.225])


class Layers(Protocol):
    stride: int  # the pixels of a token's side

    def __call__(self, pictures: torch.Tensor) -> torch.Tensor:
        """From (n, 3, height, width) to (n, rows, columns, depth), with values of about 1."""


class Network:
    def __init__(self, name: str, digest: str, layers: Layers) -> None:
        """`digest` is the SHA-256 of its weights' file."""
        self.name, self.digest, self.stride, self._layers = name, digest, layers.stride, layers
        self.depth = self.tokens(np.zeros((1, self.stride, self.stride, 3), np.float32)).shape[-1]

    def tokens(self, pictures: NDArray[np.float32]) -> NDArray[np.float32]:
        """From (n, height, width, 3) levels of red, green and blue to (n, rows, columns, depth)."""
        with torch.inference_mode():
            scaled = (torch.from_numpy(pictures) - MEAN) / DEVIATION
            return self._layers(scaled.permute(0, 3, 1, 2)).numpy()

    @contextmanager
    def unthreaded(self) -> Iterator[None]:
        """For our own threads to share the batches, so that their number changes no sum."""
        before = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(before)
