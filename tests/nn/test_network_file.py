"""Saved networks, and their export."""

import json
from pathlib import Path

import onnxruntime
import pytest
import safetensors.torch
import torch
from torch import nn

from partwise import PartwiseError
from partwise.nn import _network_file, load
from partwise.nn._classifier import Centre, Classifier
from partwise.nn._network_file import save
from partwise.nn._onnx import exported, runtime_error
from tests.nn.reference import GEOMETRIES, describe, error, random_layer

SAVED = Path(__file__).parent / "saved"


def with_head(*layers):
    width = nn.Sequential(*layers)(torch.zeros(1, 3, 17, 20)).numel()
    return Classifier.of([*layers, nn.Flatten(), nn.Linear(width, 2)], ("é", "b"), (3, 17, 20))


def every_kind():
    return with_head(
        Centre(torch.rand(3), torch.tensor(2.0)),
        random_layer(5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.Conv2d(2, 2, (3, 2), groups=2),
        nn.AvgPool2d(3, padding=1),
    )


def test_a_file_of_format_1_gives_the_logits_that_it_gave_when_it_was_written():
    network = load(SAVED / "network-1.net")
    images = torch.arange(3 * 17 * 20).view(1, 3, 17, 20).sin() ** 2
    assert (network.labels, network.input_shape) == (("é", "b"), (3, 17, 20))
    assert network(images)[0].tolist() == pytest.approx([0.037741, -0.406678], abs=1e-5)


@pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")
@pytest.mark.parametrize("options", [None, *GEOMETRIES], ids=lambda each: describe(each or {}))
def test_a_network_gives_the_same_logits_from_its_file_and_in_onnx_runtime(options, tmp_path):
    if options is None:
        network = every_kind()
    else:
        layer = random_layer(**options)
        network = with_head(nn.Conv2d(3, layer.in_channels, 1, bias=False), layer)
    save(network, tmp_path / "a.net")
    loaded, images = load(tmp_path / "a.net"), torch.rand(5, 3, 17, 20)
    assert error(loaded(images), network(images)) < 1e-5
    session = onnxruntime.InferenceSession(exported(loaded))
    (logits,) = session.run(["logits"], {"images": images.numpy()})
    assert error(torch.from_numpy(logits), network(images)) < 1e-5
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == ["é", "b"]


def test_an_export_that_disagrees_with_its_network_is_refused():
    with pytest.raises(PartwiseError, match="logits are off by"):
        runtime_error(every_kind(), exported(every_kind()))


def test_each_pruned_component_takes_16_bytes_off_the_tensors(tmp_path):
    network = with_head(random_layer(5))

    def size():
        save(network, tmp_path / "a.net")
        return sum(each.nbytes for each in safetensors.torch.load_file(tmp_path / "a.net").values())

    before, live = size(), int(network[0].weight.count_nonzero())
    network[0].weight.data.zero_()
    assert before - size() == 16 * live
    assert not load(tmp_path / "a.net")[0].kernel().any()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "damaged"),
        (lambda data: data[:-5], "damaged"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: data.replace(b"relu", b"gelu"), "checksum"),
        (lambda data: safetensors.torch.save({"a": torch.ones(1)}), "not a network"),
    ],
)
def test_a_damaged_or_foreign_file_is_named(spoil, cause, tmp_path):
    (tmp_path / "bad.net").write_bytes(spoil((SAVED / "network-1.net").read_bytes()))
    with pytest.raises(PartwiseError, match=rf"bad\.net: .*{cause}"):
        load(tmp_path / "bad.net")


def test_a_newer_format_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(_network_file, "FORMAT_VERSION", 99)
        save(every_kind(), tmp_path / "a.net")
    with pytest.raises(PartwiseError, match=r"version is 99 .* upgrade"):
        load(tmp_path / "a.net")
