"""A network's first filters as a model's leaves."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import partwise
from partwise import PartwiseError
from partwise._evidence.leaves import leaf_evidence, on_blank_paper
from partwise._evidence.pyramid import Pyramid, Window
from partwise._learning.features import feature_leaves
from partwise.nn import GaussianConv2d
from partwise.nn._to_leaves import first_filters
from tests.cli.conftest import run  # noqa: F401
from tests.drawing import crop, grid
from tests.naive.features import feature_evidence
from tests.nn.bars import write_bars
from tests.triton_support import needs_triton


def layer(features=8, side=5, channels=1):
    torch.manual_seed(0)
    return GaussianConv2d(channels, features, side)


def noise():
    return Pyramid(np.random.default_rng(0).integers(0, 256, (30, 41), dtype=np.uint8), 4)


@pytest.mark.parametrize(("signed", "side", "rung"), [(True, 5, 2), (False, 7, 3), (True, 9, 4)])
def test_the_evidence_is_that_of_the_naive_twin(signed, side, rung):
    leaves, window = (
        feature_leaves(first_filters(layer(side=side)), signed),
        Window(rung, -2, 3, 7, 12),
    )
    expected = feature_evidence(leaves, noise(), window)
    assert np.abs(leaf_evidence(leaves, noise(), window) - expected).max() < 0.51


def test_the_evidence_does_not_depend_on_the_window():
    leaves = feature_leaves(first_filters(layer()), True)
    whole = leaf_evidence(leaves, noise(), Window(2, 0, 0, 15, 20)).copy()
    assert np.array_equal(leaf_evidence(leaves, noise(), Window(2, 3, 5, 4, 7)), whole[3:7, 5:12])


@pytest.mark.parametrize("channels", [1, 3])
def test_each_leaf_follows_its_feature_in_the_network(channels):
    first, pyramid = layer(channels=channels), noise()
    with torch.no_grad():
        first.weight -= first.weight.mean(dim=2, keepdim=True)
        # The window of the leaves, grown by the filters' radius.
        samples = torch.tensor(pyramid.samples(Window(2, -1, -1, 18, 23)))
        maps = nn.MaxPool2d(3, 2)(first(samples.expand(channels, -1, -1)))[:, :15, :20]
    # Under a softening that outweighs the patch, a cosine is linear in it.
    leaves = replace(feature_leaves(first_filters(first), True), softening=500.0)
    evidence = leaf_evidence(leaves, pyramid, Window(2, 0, 0, 15, 20))
    for feature, expected in enumerate(maps):
        assert np.corrcoef(evidence[..., feature].ravel(), expected.ravel())[0, 1] > 0.95


def test_blank_paper_is_evidence_for_the_plain_leaf_alone():
    blank = on_blank_paper(feature_leaves(first_filters(layer()), True))
    assert (blank[:16] < 0).all() and (blank[16:] > 0).all()


def test_a_wide_layer_gives_a_block_of_leaves():
    leaves = feature_leaves(first_filters(layer(features=100)), True)
    assert (len(leaves), len(leaves.filters)) == (64, 63)


def filled(value):
    first = nn.Conv2d(1, 2, 3)
    nn.init.constant_(first.weight, value)
    return first


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"leaves": 3}, "a network or its file, not 3"),
        ({"leaves": "missing.net"}, "missing.net: there is no such file"),
        ({"leaves": nn.Linear(2, 2)}, "no convolution"),
        ({"leaves": nn.Conv2d(5, 2, 3)}, "takes 5 channels"),
        ({"leaves": nn.Conv2d(1, 2, 4)}, "is 4 x 4"),
        ({"leaves": filled(1)}, "no filter"),
        ({"leaves": filled(np.nan)}, "not all finite"),
        ({"leaves": nn.Conv2d(1, 2, 3), "parts": "pile.partwise"}, "one source"),
    ],
)
def test_what_gives_no_leaves_is_refused(options, words):
    with pytest.raises(PartwiseError, match=words):
        partwise.learn({"valve": [crop("valve")]}, **options)


def test_a_missing_torch_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(PartwiseError, match=r"partwise\[nn\]"):
        partwise.learn({"valve": [crop("valve")]}, leaves="bars.net")


@pytest.fixture(scope="module")
def learned(run, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("leaves")
    (folder / "crops" / "valve").mkdir(parents=True)
    Image.fromarray(crop("valve")).save(folder / "crops" / "valve" / "0.png")
    bars, net, model = write_bars(folder / "bars"), folder / "bars.net", folder / "valve.partwise"
    assert not run("net", "train", bars, "--recipe", "pacman", "--iterations", 5, "-o", net).status
    ran = run("learn", folder / "crops", "--leaves", net, "-o", model)
    assert ran.status == 0, ran.err
    return model


def test_the_saved_model_detects_without_torch(learned, tmp_path):
    Image.fromarray(grid(["valve", "E", "valve", "circle"]).pixels).save(tmp_path / "sheet.png")
    script = (
        "import sys; sys.modules['torch'] = None; import partwise; "
        "print(*sorted(partwise.load(sys.argv[1]).detect(sys.argv[2]).xyxy[:, 0] // 92))"
    )
    command = [sys.executable, "-c", script, learned, tmp_path / "sheet.png"]
    assert subprocess.check_output(command, text=True).split() == ["0.0", "2.0"]
    assert len(partwise.load(learned)._data.leaves.basis[0]) == 7


@needs_triton
def test_the_gpu_refuses_them(learned):
    from partwise._gpu.resident import resident

    with pytest.raises(PartwiseError, match="no leaves from a network"):
        resident(partwise.load(learned)._data, torch.device("cpu"))
