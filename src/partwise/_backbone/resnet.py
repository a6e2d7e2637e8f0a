"""A ResNet (He et al., 2016), from weights with the names that timm gives them."""

import re

import torch
from torch.nn import functional

# timm's plain ones. Those with a letter after their depth have other layers.
ARCHITECTURES = re.compile(r"(wide_)?resnet\d+(_2)?|resnext\d+_\d+x\d+d")
EPSILON = 1e-5


class ResNet:
    """Its tokens are its last three stages side by side, on the grid of the third."""

    stride = 16

    def __init__(self, weights: dict[str, torch.Tensor]) -> None:
        self._folded = {}
        for name in (key.removesuffix(".weight") for key, e in weights.items() if e.ndim == 4):
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            gain = weights[norm + ".weight"] / (weights[norm + ".running_var"] + EPSILON).sqrt()
            filters = weights[name + ".weight"] * gain[:, None, None, None]
            bias = weights[norm + ".bias"] - gain * weights[norm + ".running_mean"]
            self._folded[name] = filters.contiguous(memory_format=torch.channels_last), bias

    def __call__(self, pictures: torch.Tensor) -> torch.Tensor:
        maps = functional.max_pool2d(self._convolved("conv1", pictures, 2).relu_(), 3, 2, 1)
        stages = []
        for stage in range(1, 5):
            block = 0
            while f"layer{stage}.{block}.conv1" in self._folded:
                maps = self._block(f"layer{stage}.{block}.", maps, 1 + (stage > 1 and not block))
                block += 1
            stages.append(maps)
        _, second, third, fourth = stages
        rows, columns = third.shape[2:]
        second = functional.avg_pool2d(second, 2)
        fourth = functional.interpolate(
            fourth, (rows, columns), mode="bilinear", align_corners=True
        )
        tokens = (each.sqrt().permute(0, 2, 3, 1) for each in (second, third, fourth))
        return torch.cat([functional.layer_norm(each, each.shape[-1:]) for each in tokens], 3)

    def _block(self, name: str, maps: torch.Tensor, stride: int) -> torch.Tensor:
        bottleneck, change = name + "conv3" in self._folded, maps
        for n, step in enumerate((1, stride, 1) if bottleneck else (stride, 1), start=1):
            change = self._convolved(f"{name}conv{n}", change.relu_() if n > 1 else change, step)
        if name + "downsample.0" in self._folded:
            maps = self._convolved(name + "downsample.0", maps, stride)
        return change.add_(maps).relu_()

    def _convolved(self, name: str, maps: torch.Tensor, stride: int) -> torch.Tensor:
        filters, bias = self._folded[name]
        groups = maps.shape[1] // filters.shape[1]
        return functional.conv2d(maps, filters, bias, stride, filters.shape[-1] // 2, 1, groups)
