"""Tiny networks with random weights, saved as the hub has the real ones."""

import json

import torch
from safetensors.torch import save_file
from torch import nn


class Block(nn.Module):
    def __init__(self, inputs, width, stride, bottleneck):
        super().__init__()
        outputs = width * (1 + bottleneck)
        sizes = [(inputs, width, 3, stride), (width, outputs, 3, 1)]
        if bottleneck:
            sizes = [(inputs, width, 1, 1), (width, width, 3, stride), (width, outputs, 1, 1)]
        self.depth, self.downsample = len(sizes), None
        for n, (before, after, side, step) in enumerate(sizes, start=1):
            self.add_module(f"conv{n}", nn.Conv2d(before, after, side, step, side // 2, bias=False))
            self.add_module(f"bn{n}", nn.BatchNorm2d(after))
        if stride > 1 or inputs != outputs:
            shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(outputs))

    def forward(self, maps):
        change = maps
        for n in range(1, self.depth + 1):
            change = getattr(self, f"bn{n}")(getattr(self, f"conv{n}")(change))
            change = change.relu() if n < self.depth else change
        return (change + (self.downsample(maps) if self.downsample else maps)).relu()


class TinyResNet(nn.Module):
    def __init__(self, bottleneck=False, seed=0):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            self.conv1, self.bn1 = nn.Conv2d(3, 8, 7, 2, 3, bias=False), nn.BatchNorm2d(8)
            inputs = 8
            for n, width in enumerate((8, 16, 24, 24), start=1):
                first = Block(inputs, width, 1 + (n > 1), bottleneck)
                inputs = width * (1 + bottleneck)
                more = [Block(inputs, width, 1, bottleneck)] * (n == 3)
                self.add_module(f"layer{n}", nn.Sequential(first, *more))
            self.stages(torch.randn(4, 3, 64, 64))  # which gives the norms some statistics
        self.eval()

    def stages(self, pictures):
        maps = [nn.functional.max_pool2d(self.bn1(self.conv1(pictures)).relu(), 3, 2, 1)]
        for n in range(1, 5):
            maps.append(getattr(self, f"layer{n}")(maps[-1]))
        return maps[1:]


def saved(folder, config, weights):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(
        {name: each.contiguous() for name, each in weights.items()}, folder / "model.safetensors"
    )
    return folder


def tiny_resnet(folder, **options):
    """A folder that `backbone=` takes."""
    return saved(folder, {"architecture": "resnet18"}, TinyResNet(**options).state_dict())
