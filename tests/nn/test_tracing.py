"""PyTorch's own ways of recording a user's network, trainable or frozen."""

import io
import warnings

import onnxruntime
import pytest
import torch
from torch import fx, nn

from partwise import PartwiseError
from partwise.nn import freeze
from tests.nn.reference import error, random_layer


@pytest.fixture(params=["trainable", "frozen"])
def networks(request):
    """One to record, and the plain one that it must agree with."""
    network = nn.Sequential(random_layer(9, padding=4), nn.ReLU()).eval()
    return freeze(network) if request.param == "frozen" else network, network


def test_an_fx_graph_has_the_outputs_and_the_checks_of_its_network(networks):
    graph, input = fx.symbolic_trace(networks[0]), torch.randn(2, 3, 12, 15)
    assert error(graph(input), networks[1](input)) < 1e-5
    with pytest.raises(PartwiseError, match="takes 3 channels"):
        graph(input[:, :2])


def test_an_fx_graph_trains_the_parameters_of_its_layer():
    layer, input = random_layer(9), torch.randn(2, 3, 12, 15)
    actual, expected = (
        torch.autograd.grad(each(input).square().sum(), list(layer.parameters()))
        for each in (fx.symbolic_trace(layer), layer)
    )
    torch.testing.assert_close(actual, expected)


def test_an_exported_program_takes_any_batch(networks):
    input, batch = torch.randn(4, 3, 12, 15), {0: torch.export.Dim("batch")}
    program = torch.export.export(networks[0], (input,), dynamic_shapes=(batch,))
    assert error(program.module()(input[:3]), networks[1](input[:3])) < 1e-5


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_trace_gives_no_warning_and_runs_in_onnx_runtime(networks):
    input, file = torch.randn(2, 3, 12, 15), io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("error", torch.jit.TracerWarning)
        torch.onnx.export(networks[0], (input,), file, dynamo=False, input_names=["input"])
    (output,) = onnxruntime.InferenceSession(file.getvalue()).run(None, {"input": input.numpy()})
    assert error(torch.from_numpy(output), networks[1](input)) < 1e-5


@pytest.mark.slow
def test_the_default_exporter_gives_onnx_that_takes_any_batch(networks, tmp_path):
    input, batch = torch.randn(4, 3, 12, 15), {0: torch.export.Dim("batch")}
    torch.onnx.export(networks[0], (input,), tmp_path / "a.onnx", dynamic_shapes=(batch,))
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    (output,) = session.run(None, {session.get_inputs()[0].name: input[:3].numpy()})
    assert error(torch.from_numpy(output), networks[1](input[:3])) < 1e-5
