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


class TinyDinov2(nn.Module):
    """For pictures of 64 x 64 px."""

    DEPTH, HEADS, PATCH = 16, 2, 16

    def __init__(self):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.patches = nn.Conv2d(3, self.DEPTH, self.PATCH, self.PATCH)
            self.first, self.places = torch.randn(1, 1, self.DEPTH), torch.randn(1, 17, self.DEPTH)
            self.layers = nn.Sequential(self._layer(), self._layer())
            self.norm = nn.LayerNorm(self.DEPTH)
            nn.init.normal_(self.norm.weight)

    def _layer(self):
        order = {"batch_first": True, "norm_first": True}
        return nn.TransformerEncoderLayer(self.DEPTH, self.HEADS, 24, 0, "gelu", **order)

    def forward(self, pictures):
        grid = self.patches(pictures).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.first.expand(len(grid), -1, -1), grid], 1) + self.places
        tokens = self.norm(self.layers(tokens))[:, 1:].unflatten(1, (4, 4))
        return nn.functional.layer_norm(tokens, (self.DEPTH,))

    def save(self, folder):
        """Each branch's last weights are halved, and its layer scale doubles them again."""
        weights = {
            "embeddings.cls_token": self.first,
            "embeddings.position_embeddings": self.places,
        }

        def put(name, weight, bias, gain=1.0):
            weights.update({f"{name}.weight": gain * weight, f"{name}.bias": gain * bias})

        put("embeddings.patch_embeddings.projection", *self.patches.parameters())
        put("layernorm", *self.norm.parameters())
        for n, layer in enumerate(self.layers):
            name, attention = f"encoder.layer.{n}.", layer.self_attn
            thirds = attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3)
            for role, *own in zip(("query", "key", "value"), *thirds, strict=True):
                put(f"{name}attention.attention.{role}", *own)
            put(name + "attention.output.dense", *attention.out_proj.parameters(), 0.5)
            put(name + "mlp.fc1", *layer.linear1.parameters())
            put(name + "mlp.fc2", *layer.linear2.parameters(), 0.5)
            for branch, norm in enumerate((layer.norm1, layer.norm2), start=1):
                put(f"{name}norm{branch}", *norm.parameters())
                weights[f"{name}layer_scale{branch}.lambda1"] = torch.full([self.DEPTH], 2.0)
        sizes = {"patch_size": self.PATCH, "num_attention_heads": self.HEADS}
        config = {"model_type": "dinov2", "num_hidden_layers": 2, "layer_norm_eps": 1e-5}
        return saved(folder, config | sizes, weights)
