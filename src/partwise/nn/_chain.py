"""The chain of Gaussian layers from the pixels up to a given one, traced with `torch.fx`."""

import copy
from numbers import Integral
from typing import Any, NamedTuple

import torch
from torch import fx, nn
from torch.nn import functional

from partwise._errors import PartwiseError
from partwise.nn._geometry import Geometry, Pair, as_pair
from partwise.nn._layer import Convolution, GaussianConv2d

_POOLING_MODULES = (nn.MaxPool2d, nn.AvgPool2d, nn.LPPool2d)
_POOLING_FUNCTIONS = (functional.max_pool2d, functional.avg_pool2d, torch.max_pool2d)
_PROBE_SIZE = (13, 17)


class LayerChain(NamedTuple):
    """Gaussian layers, first to last, each with the stride of its input in image pixels."""

    layers: list[tuple[GaussianConv2d, Pair]]
    field: Pair  # the last layer's receptive field, in pixels


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, Convolution) or super().is_leaf_module(module, name)


def layer_chain(network: nn.Module, layer: int) -> LayerChain:
    """`layer` counts the Gaussian layers from 0, in the order in which they run."""
    if not isinstance(network, nn.Module):
        raise PartwiseError(f"the network must be a torch.nn.Module, not {type(network).__name__}")
    root = nn.Sequential(network)
    try:
        nodes = list(_Tracer().trace(root).nodes)
    except Exception as error:  # it runs the user's own forward
        raise PartwiseError(
            f"cannot follow the forward of this {type(network).__name__} ({error}); "
            "give its layers as an nn.Sequential"
        ) from error
    modules = {node: root.get_submodule(node.target) for node in nodes if node.op == "call_module"}
    gaussians = [node for node in nodes if isinstance(modules.get(node), GaussianConv2d)]
    if not (isinstance(layer, Integral) and 0 <= layer < len(gaussians)):
        raise PartwiseError(
            f"there is no layer {layer!r}: the network has {len(gaussians)} Gaussian layers, "
            "counted from 0"
        )

    computed = set(gaussians)
    for node in nodes:
        if computed.intersection(node.all_input_nodes):
            computed.add(node)
    path = [gaussians[layer]]
    while sources := computed.intersection(path[-1].all_input_nodes):
        if len(path[-1].all_input_nodes) > 1:
            raise PartwiseError(f"cannot reconstruct through {path[-1].name}, which joins branches")
        path.extend(sources)

    layers: list[tuple[GaussianConv2d, Pair]] = []
    step, field = (1, 1), (1, 1)
    for node in reversed(path):
        module = modules.get(node)
        if isinstance(module, GaussianConv2d):
            layers.append((module, step))
            extent, stride = Geometry.of(module).extent, module.stride
        else:
            extent, stride = _window(node, module, layers[-1][0])
        field = field[0] + (extent[0] - 1) * step[0], field[1] + (extent[1] - 1) * step[1]
        step = step[0] * stride[0], step[1] * stride[1]
    return LayerChain(layers, field)


def _window(node: fx.Node, module: nn.Module | None, below: GaussianConv2d) -> tuple[Pair, Pair]:
    """The extent and the stride of a step that is not a Gaussian layer."""
    if isinstance(module, _POOLING_MODULES):
        return _pooling(None, **vars(module))
    if node.target in _POOLING_FUNCTIONS:
        return _pooling(*node.args[:3], **node.kwargs)
    mixes = isinstance(module, nn.Conv2d | nn.ConvTranspose2d | nn.Linear | Convolution)
    if mixes or not _keeps_shape(node, module, below):
        name = node.name if module is None else f"a {type(module).__name__}"
        raise PartwiseError(
            f"cannot reconstruct through {name}: between Gaussian layers there may be only "
            "pooling, activations and normalisation"
        )
    return (1, 1), (1, 1)


def _pooling(
    input: Any, kernel_size: Any, stride: Any = None, dilation: Any = 1, **_: Any
) -> tuple[Pair, Pair]:
    rows, columns = as_pair("kernel_size", kernel_size, 1)
    apart = as_pair("dilation", dilation, 1)
    extent = (rows - 1) * apart[0] + 1, (columns - 1) * apart[1] + 1
    return extent, as_pair("stride", stride or kernel_size, 1)


def _keeps_shape(node: fx.Node, module: nn.Module | None, below: GaussianConv2d) -> bool:
    probe = below.weight.new_zeros(1, below.out_channels, *_PROBE_SIZE)
    call: Any = node.target
    if module is not None:
        call = copy.deepcopy(module).eval()
    elif node.op == "call_method":
        call = getattr(torch.Tensor, call)
    arguments, keywords = fx.map_arg((node.args, node.kwargs), lambda _: probe)
    try:
        return call(*arguments, **keywords).shape == probe.shape
    except (RuntimeError, ValueError, TypeError, AttributeError):
        return False
