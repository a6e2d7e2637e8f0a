"""A square root, as a layer."""

from torch import Tensor, nn


class Root(nn.Module):
    """For maps that are not negative. It keeps strong contrast from drowning out the shape."""

    # Added under the root, where the slope at zero would be infinite.
    FLOOR = 0.01

    def forward(self, input: Tensor) -> Tensor:
        return (input + self.FLOOR).sqrt() - self.FLOOR**0.5
