"""Our own forward passes against PyTorch's modules, and the files that they are read from."""

import hashlib
import sys

import huggingface_hub
import numpy as np
import pytest
import torch
from torch import nn

import partwise
from partwise import PartwiseError
from partwise._backbone import network
from tests.backbones import TinyDinov2, TinyResNet, saved, tiny_resnet
from tests.drawing import crop

PICTURES = np.random.default_rng(0).uniform(0, 255, (2, 64, 96, 3)).astype(np.float32)


@pytest.fixture(autouse=True)
def nothing_loaded():
    network.cache_clear()


def as_trained(pictures):
    scaled = (pictures / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return torch.tensor(scaled, dtype=torch.float32).permute(0, 3, 1, 2)


@pytest.mark.parametrize("bottleneck", [False, True])
def test_a_resnets_tokens_hold_the_third_stage_of_its_modules(tmp_path, bottleneck):
    _, second, third, _ = TinyResNet(bottleneck).stages(as_trained(PICTURES))
    expected = nn.functional.layer_norm(third.sqrt().permute(0, 2, 3, 1), third.shape[1:2])

    tokens = network(str(tiny_resnet(tmp_path, bottleneck=bottleneck))).tokens(PICTURES)

    own = tokens[..., second.shape[1] :][..., : third.shape[1]]
    assert own == pytest.approx(expected.detach().numpy(), abs=0.02)


def test_dinov2s_tokens_are_those_of_a_stack_of_transformer_layers(tmp_path):
    twin, pictures = TinyDinov2(), PICTURES[:, :, :64]
    tokens = network(str(twin.save(tmp_path))).tokens(np.ascontiguousarray(pictures))
    assert tokens == pytest.approx(twin(as_trained(pictures)).detach().numpy(), abs=1e-3)


def test_other_weights_than_those_learned_with_are_refused(tmp_path):
    digest = hashlib.sha256((tiny_resnet(tmp_path) / "model.safetensors").read_bytes()).hexdigest()
    assert network(str(tmp_path), digest).digest == digest
    network.cache_clear()
    with pytest.raises(PartwiseError, match=f"not the one that the model .* {digest}"):
        network(str(tiny_resnet(tmp_path, seed=1)), digest)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda f: (f / "model.safetensors").rename(f / "model.bin"), "has no model.safetensors"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut"), "cannot read the backbone"),
        (lambda f: (f / "config.json").write_text("[]"), "cannot read the backbone"),
        (lambda f: (f / "config.json").write_text('{"model_type": "vit"}'), "is a 'vit'"),
        (lambda f: saved(f, {"architecture": "resnet18"}, {}), "cannot read the backbone"),
    ],
)
def test_a_folder_that_is_no_backbone_is_refused_with_the_cause(tmp_path, spoil, problem):
    spoil(tiny_resnet(tmp_path))
    with pytest.raises(PartwiseError, match=problem):
        network(str(tmp_path))


def test_a_cached_copy_needs_no_connection_and_without_one_the_error_says_what_to_fetch(
    tmp_path, monkeypatch
):
    def offline(*_):
        raise ConnectionError

    def cached(name, file):
        return str(tiny_resnet(tmp_path) / file) if name == "some/cached" else None

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)
    assert network("some/cached").name == "some/cached"
    with pytest.raises(PartwiseError, match=r"hf download some/other config\.json model\."):
        network("some/other")


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(PartwiseError, match=r"pip install 'partwise\[backbone\]'"):
        partwise.learn({"flag": [crop("flag")]}, backbone="some/name")


def test_a_rigid_class_takes_no_backbone():
    with pytest.raises(PartwiseError, match="a backbone is for deformable classes"):
        partwise.learn({"flag": [crop("flag")]}, shape="rigid", backbone="some/name")
