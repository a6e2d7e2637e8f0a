"""DINOv2 (Oquab et al., 2023), from weights with the names that `transformers` gives them."""

from typing import Any

import torch
from torch.nn import functional


class Dinov2:
    def __init__(self, config: dict[str, Any], weights: dict[str, torch.Tensor]) -> None:
        self._weights = {name.removeprefix("dinov2."): each for name, each in weights.items()}
        self.stride, self._heads = int(config["patch_size"]), config["num_attention_heads"]
        self._layers, self._epsilon = config["num_hidden_layers"], config["layer_norm_eps"]

    def __call__(self, pictures: torch.Tensor) -> torch.Tensor:
        patches = self._of("embeddings.patch_embeddings.projection")
        grid = functional.conv2d(pictures, *patches, self.stride)
        count, depth, rows, columns = grid.shape
        first, places = self._weights["embeddings.position_embeddings"].tensor_split([1], 1)
        side = round(places.shape[1] ** 0.5)
        places = places.reshape(1, side, side, depth).permute(0, 3, 1, 2)
        grid = grid + functional.interpolate(places, (rows, columns), mode="bicubic")
        first = (first + self._weights["embeddings.cls_token"]).expand(count, -1, -1)
        tokens = torch.cat([first, grid.flatten(2).transpose(1, 2)], 1)
        for layer in range(self._layers):
            tokens = self._block(f"encoder.layer.{layer}.", tokens)
        tokens = functional.layer_norm(self._normed("layernorm", tokens)[:, 1:], (depth,))
        return tokens.reshape(count, rows, columns, depth)

    def _block(self, name: str, tokens: torch.Tensor) -> torch.Tensor:
        seen = self._normed(name + "norm1", tokens)
        query, key, value = (
            self._linear(f"{name}attention.attention.{each}", seen)
            .unflatten(2, (self._heads, -1))
            .transpose(1, 2)
            for each in ("query", "key", "value")
        )
        mixed = functional.scaled_dot_product_attention(query, key, value)
        mixed = self._linear(name + "attention.output.dense", mixed.transpose(1, 2).flatten(2))
        tokens = tokens + self._weights[name + "layer_scale1.lambda1"] * mixed
        hidden = self._linear(name + "mlp.fc1", self._normed(name + "norm2", tokens))
        change = self._linear(name + "mlp.fc2", functional.gelu(hidden))
        return tokens + self._weights[name + "layer_scale2.lambda1"] * change

    def _of(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return self._weights[name + ".weight"], self._weights[name + ".bias"]

    def _linear(self, name: str, tokens: torch.Tensor) -> torch.Tensor:
        return functional.linear(tokens, *self._of(name))

    def _normed(self, name: str, tokens: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(tokens, tokens.shape[-1:], *self._of(name), self._epsilon)
