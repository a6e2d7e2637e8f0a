"""A square root, as a layer."""

from torch import Tensor, nn


class Root(nn.Module):
    """For maps that are not negative. It keeps strong contrast from drowning out the shape."""

    # Added under the root, where the slope at zero would be infinite.
    EPSILON = 0.01

    def forward(self, input: Tensor) -> Tensor:
        return (input + self.EPSILON).sqrt() - self.EPSILON**0.5
