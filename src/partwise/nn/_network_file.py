"""The network file: safetensors, with the list of layers in one JSON metadata entry.

Tensors are named `<layer number>.<name>`. A Gaussian layer keeps only its live components, in the
order of their channel pairs, and `counts` says how many each pair has. A checkpoint is the same
container with another kind.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from partwise._errors import PartwiseError
from partwise._io.files import replacing
from partwise.nn._classifier import Centre, Classifier
from partwise.nn._geometry import Geometry
from partwise.nn._layer import GaussianConv2d, with_components
from partwise.nn._root import Root

FORMAT_VERSION = 1
_KEY = "partwise.nn"

Tensors = dict[str, Tensor]

# Layers without tensors, by their kind in the file, with the attributes that rebuild them.
_POOLING = ("kernel_size", "stride", "padding", "ceil_mode")
_PLAIN: dict[str, tuple[type[nn.Module], tuple[str, ...]]] = {
    "relu": (nn.ReLU, ()),
    "root": (Root, ()),
    "max_pool": (nn.MaxPool2d, (*_POOLING, "dilation")),
    "average_pool": (nn.AvgPool2d, (*_POOLING, "count_include_pad", "divisor_override")),
    "flatten": (nn.Flatten, ("start_dim", "end_dim")),
}


def load(path: str | os.PathLike[str]) -> Classifier:
    """The network in a file of `partwise net train` or `prune`, in evaluation mode.

    It is an `nn.Sequential` from (batch, *network.input_shape) images in [0, 1] to a logit for each
    of `network.labels`. Raises `PartwiseError` for any other file, or a damaged one.
    """
    with reading(Path(path), "network") as (description, tensors):
        layers = []
        for number, layer in enumerate(description["layers"]):
            prefix = f"{number}."
            own = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
            layers.append(_built(layer["kind"], layer["arguments"], own))
        channels, height, width = description["input_shape"]
        return Classifier.of(layers, description["labels"], (channels, height, width)).eval()


def save(network: Classifier, path: Path) -> None:
    layers, tensors = [], Tensors()
    for number, layer in enumerate(network):
        kind, arguments, own = _described(layer)
        layers.append({"kind": kind, "arguments": arguments})
        tensors |= {f"{number}.{name}": tensor for name, tensor in own.items()}
    description = {"labels": network.labels, "input_shape": network.input_shape, "layers": layers}
    write(path, "network", description, tensors)


def write(path: Path, kind: str, description: dict[str, Any], tensors: Tensors) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    header = {"format_version": FORMAT_VERSION, "sha256": _digest(description, tensors)}
    with replacing(path) as file:
        file.write(
            safetensors.torch.save(tensors, {_KEY: json.dumps(header | {kind: description})})
        )


@contextmanager
def reading(path: Path, kind: str) -> Iterator[tuple[dict[str, Any], Tensors]]:
    """Yield the description and tensors that `write` saved.

    An error in the block, such as a missing key, becomes a `PartwiseError` that names the file.
    """
    try:
        if not path.is_file():
            raise PartwiseError("it is a folder" if path.is_dir() else "there is no such file")
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get(_KEY, "{}"))
            if header.get("format_version", 0) > FORMAT_VERSION:
                raise PartwiseError(
                    f"its format version is {header['format_version']} and this partwise reads up "
                    f"to {FORMAT_VERSION}; upgrade partwise"
                )
            if kind not in header:
                raise PartwiseError(f"it is not a {kind} of 'partwise net'")
            tensors = {name: file.get_tensor(name).clone() for name in list(file.keys())}
        if _digest(header[kind], tensors) != header["sha256"]:
            raise PartwiseError("it is damaged: its checksum does not match")
        yield header[kind], tensors
    except (PartwiseError, OSError) as error:
        raise PartwiseError(f"cannot read the {kind} {path}: {error}") from error
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError, RuntimeError) as error:
        cause = f"it is damaged, or not a {kind} of 'partwise net' ({error})"
        raise PartwiseError(f"cannot read the {kind} {path}: {cause}") from error


def _digest(description: dict[str, Any], tensors: Tensors) -> str:
    shapes = {name: [str(tensor.dtype), tensor.shape] for name, tensor in tensors.items()}
    text = json.dumps([description, shapes], sort_keys=True).encode()
    contents = (tensors[name].numpy().tobytes() for name in sorted(tensors))
    return hashlib.sha256(b"".join([text, *contents])).hexdigest()


def _described(layer: nn.Module) -> tuple[str, dict[str, Any], Tensors]:
    if type(layer) is GaussianConv2d:
        live = layer.weight != 0
        counts = live.sum(dim=-1)
        tensors = {name: getattr(layer, name)[live] for name in ("weight", "mean", "sigma")}
        tensors["counts"] = counts.to(torch.uint8 if counts.max() < 256 else torch.int32)
        if layer.bias is not None:
            tensors["bias"] = layer.bias
        return "gaussian", Geometry.of(layer).arguments(), tensors
    if type(layer) is nn.Conv2d:
        return "dense", Geometry.of(layer).arguments(), layer.state_dict()
    if type(layer) in (nn.Linear, Centre):
        return "centre" if type(layer) is Centre else "linear", {}, layer.state_dict()
    for kind, (module, names) in _PLAIN.items():
        if type(layer) is module:
            return kind, {name: getattr(layer, name) for name in names}, {}
    raise PartwiseError(f"a network file cannot hold a {type(layer).__name__}")


def _built(kind: str, arguments: dict[str, Any], tensors: Tensors) -> nn.Module:
    if kind in _PLAIN:
        return _PLAIN[kind][0](**arguments)
    if kind == "centre":
        return Centre(**tensors)
    if kind == "gaussian":
        counts = tensors["counts"].long()
        live = torch.arange(max(int(counts.max()), 1)) < counts.unsqueeze(-1)

        def spread_out(name: str, filler: float) -> Tensor:
            full = tensors[name].new_full((*live.shape, *tensors[name].shape[1:]), filler)
            return full.index_put_((live,), tensors[name])

        components = spread_out("weight", 0), spread_out("mean", 0), spread_out("sigma", 1)
        return with_components(Geometry.checked(**arguments), *components, tensors.get("bias"))
    layer: nn.Module
    if kind == "dense":
        geometry = Geometry.checked(**arguments)
        layer = nn.Conv2d(**geometry.arguments(), bias="bias" in tensors, device="meta")
    elif kind == "linear":
        outputs, inputs = tensors["weight"].shape
        layer = nn.Linear(inputs, outputs, "bias" in tensors, device="meta")
    else:
        raise PartwiseError(f"it has a layer of the unknown kind {kind!r}; upgrade partwise")
    layer.load_state_dict(tensors, assign=True)
    return layer
