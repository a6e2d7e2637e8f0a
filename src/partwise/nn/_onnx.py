"""A classifier as an ONNX graph of standard operators, checked in ONNX Runtime.

ONNX has no Gaussian layer, so each becomes a `Conv` with its summed filter.
"""

import json
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from partwise._errors import PartwiseError
from partwise.nn._classifier import Centre, Classifier
from partwise.nn._geometry import Geometry, as_pair
from partwise.nn._layer import GaussianConv2d, kernel_of
from partwise.nn._root import Root

# The first opset with circular padding, and its version of the file format. Both date from 2023.
_OPSET, _IR_VERSION = 19, 9
_PADDING_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}
# An export is refused if ONNX Runtime differs by more than this share of the largest logit.
_LARGEST_ERROR = 1e-3


class _Chain:
    """Nodes that each read the output of the one before."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *operands: Tensor | None, **attributes: Any) -> None:
        name = f"{operator}_{len(self.nodes)}"
        inputs = [self.nodes[-1].name if self.nodes else "images"]
        for operand in (each for each in operands if each is not None):
            inputs.append(f"{name}_operand_{len(inputs)}")
            self.constants.append(numpy_helper.from_array(operand.numpy(force=True), inputs[-1]))
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))


def exported(network: Classifier) -> bytes:
    """A model from `images` to `logits`, for any batch size, with `labels` in its metadata."""
    chain = _Chain()
    for layer in network:
        _add_layer(chain, layer)
    chain.nodes[-1].output[0] = "logits"
    images, logits = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])
        for name, shape in (("images", network.input_shape), ("logits", [len(network.labels)]))
    )
    model = helper.make_model(
        helper.make_graph(chain.nodes, "partwise", [images], [logits], chain.constants),
        producer_name="partwise",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    helper.set_model_props(model, {"labels": json.dumps(network.labels)})
    onnx.checker.check_model(model, full_check=True)
    return model.SerializeToString()


@torch.no_grad()
def runtime_error(network: Classifier, model: bytes) -> float | None:
    """ONNX Runtime's largest error on random images, over the largest logit. None without it.

    Raises `PartwiseError` if that is more than rounding explains.
    """
    try:
        import onnxruntime  # type: ignore[import-untyped]
    except ImportError:
        return None
    images = torch.rand(3, *network.input_shape, generator=torch.Generator().manual_seed(0))
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    actual, expected = session.run(None, {"images": images.numpy()})[0], network(images).numpy()
    error = float(np.abs(actual - expected).max() / max(np.abs(expected).max(), 1e-30))
    if not error < _LARGEST_ERROR:
        raise PartwiseError(f"ONNX Runtime's logits are off by {error:.1e} of the largest one")
    return error


def _add_layer(chain: _Chain, layer: nn.Module) -> None:
    if isinstance(layer, Centre):
        chain.add("Sub", layer.mean)
        chain.add("Mul", layer.gain)
    elif isinstance(layer, GaussianConv2d | nn.Conv2d):
        left, right, top, bottom = Geometry.of(layer).margins
        pads = [top, left, bottom, right]
        if layer.padding_mode != "zeros":
            widths = torch.tensor([0, 0, top, left, 0, 0, bottom, right])
            chain.add("Pad", widths, mode=_PADDING_MODES[layer.padding_mode])
            pads = [0] * 4
        steps = {"strides": layer.stride, "dilations": layer.dilation}
        chain.add("Conv", kernel_of(layer), layer.bias, pads=pads, group=layer.groups, **steps)
    elif isinstance(layer, nn.MaxPool2d):
        chain.add("MaxPool", **_pooling(layer), dilations=as_pair("dilation", layer.dilation, 1))
    elif isinstance(layer, nn.AvgPool2d):
        chain.add("AveragePool", **_pooling(layer), count_include_pad=int(layer.count_include_pad))
    elif isinstance(layer, Root):
        chain.add("Add", torch.tensor(layer.EPSILON))
        chain.add("Sqrt")
        chain.add("Sub", torch.tensor(layer.EPSILON**0.5))
    elif isinstance(layer, nn.Linear):
        chain.add("Gemm", layer.weight, layer.bias, transB=1)
    else:
        chain.add({nn.ReLU: "Relu", nn.Flatten: "Flatten"}[type(layer)])


def _pooling(layer: nn.MaxPool2d | nn.AvgPool2d) -> dict[str, Any]:
    return {
        "kernel_shape": as_pair("kernel_size", layer.kernel_size, 1),
        "strides": as_pair("stride", layer.stride, 1),
        "pads": 2 * as_pair("padding", layer.padding, 0),
        "ceil_mode": int(layer.ceil_mode),
    }
