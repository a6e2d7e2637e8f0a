"""An image classifier: a sequence of layers, with its labels and the shape of its input."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from partwise._progress import tracked
from partwise.nn._data import Examples, Shape
from partwise.nn._geometry import Geometry
from partwise.nn._layer import GaussianConv2d, kernel_of
from partwise.nn._pooling import rectified_pool
from partwise.nn._spectral import spectral_convolution, supports_spectral
from partwise.nn._workers import repeatable

# Images in one forward pass of `score`. More are a little faster, and take more memory.
_SCORING_BATCH = 100


class Centre(nn.Module):
    """Subtract each channel's mean, and multiply by a gain."""

    mean: Tensor
    gain: Tensor

    def __init__(self, mean: Tensor, gain: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean.reshape(-1, 1, 1))
        self.register_buffer("gain", gain)

    def forward(self, input: Tensor) -> Tensor:
        return (input - self.mean) * self.gain


class Classifier(nn.Sequential):
    """From (batch, *input_shape) images in [0, 1] to a logit for each of `labels`."""

    labels: tuple[str, ...]
    input_shape: Shape

    @classmethod
    def of(cls, layers: Iterable[nn.Module], labels: Iterable[str], shape: Shape) -> "Classifier":
        # Not the constructor, which `nn.Sequential` calls to make a slice.
        network = cls(*layers)
        network.labels, network.input_shape = tuple(labels), shape
        return network


def as_input(images: Tensor, device: torch.device) -> Tensor:
    return images.to(device).float().div_(255).contiguous(memory_format=torch.channels_last)


def logits(network: nn.Sequential, maps: Tensor) -> Tensor:
    """`network(maps)` for a batch. On a CPU it is faster, and the same for any thread count."""
    layers = list(network)
    while layers:
        layer = layers.pop(0)
        if type(layer) is nn.ReLU and layers and type(layers[0]) is nn.MaxPool2d:
            maps = rectified_pool(layers.pop(0), maps)  # type: ignore[arg-type]
        elif isinstance(layer, GaussianConv2d | nn.Conv2d):
            arguments = Geometry.of(layer), maps, kernel_of(layer), layer.bias
            maps = (
                spectral_convolution(*arguments) if supports_spectral(*arguments) else layer(maps)
            )
        else:
            maps = layer(maps)
    return maps


@torch.no_grad()
def score(network: nn.Sequential, examples: Examples) -> tuple[Tensor, Tensor]:
    """Each example's loss, and whether it is classified correctly. Targets index the outputs."""
    device, batches = next(network.parameters()).device, examples.images.split(_SCORING_BATCH)
    with repeatable():
        counted = tracked(batches, len(batches), "Scoring")
        outputs = torch.cat([logits(network, as_input(each, device)).cpu() for each in counted])
    losses = nn.functional.cross_entropy(outputs, examples.targets, reduction="none")
    return losses, outputs.argmax(dim=1) == examples.targets


def count_parameters(network: nn.Module) -> tuple[int, list[int]]:
    """Count the parameters, and each Gaussian layer's components, without the pruned ones."""
    layers = [module for module in network.modules() if isinstance(module, GaussianConv2d)]
    components = [int(layer.weight.count_nonzero()) for layer in layers]
    pruned = sum(layer.weight.numel() for layer in layers) - sum(components)
    return sum(each.numel() for each in network.parameters()) - 4 * pruned, components
