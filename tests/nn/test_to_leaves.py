"""A network's first features under a model's leaves."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import partwise
from partwise import PartwiseError
from partwise._features.cells import cells
from partwise._features.leaves import QUIET, cells_and_leaves, leaf_evidence, prepare
from partwise._features.pyramid import Pyramid, Window
from partwise._training.templates.leaves import channels_of
from partwise.nn import GaussianConv2d
from partwise.nn._to_leaves import first_features
from tests.cli.conftest import run  # noqa: F401
from tests.drawing import crop, grid
from tests.naive import leaves as naive
from tests.naive.models import random_features, random_leaves
from tests.nn.bars import write_bars

SAVED = Path(__file__).parents[1] / "io" / "saved" / "network-leaves-1.partwise"
# Slopes to the right and downwards, amid 2 x 2 samples.
RIGHT, DOWN = np.array([[-1, 1], [-1, 1]]) / 2, np.array([[-1, -1], [1, 1]]) / 2


def convolution(filters):
    weight = torch.tensor(np.array(filters), dtype=torch.float32)[:, None]
    first = nn.Conv2d(1, len(weight), weight.shape[2:])
    first.weight.data = weight
    return first


def pair(dark, light, weight=1.0):
    taps = np.zeros((7, 7))
    taps[dark], taps[light] = -weight, weight
    return taps


def test_filters_are_centred_and_shrunk_and_the_strongest_is_first():
    first = convolution([pair((0, 0), (0, 3)), pair((2, 5), (5, 5), weight=3)])
    expected = [np.pad(DOWN, 1), np.pad(RIGHT, 1)]
    np.testing.assert_allclose(first_features(first), expected, atol=1e-9)


def test_shifted_negated_and_dead_filters_add_nothing():
    right = pair((3, 1), (3, 4), weight=2)
    first = convolution([right, pair((5, 6), (5, 3)), 0 * right, np.ones((7, 7))])
    np.testing.assert_allclose(first_features(first), [np.pad(RIGHT, 1)], atol=1e-9)


def test_colour_filters_act_as_they_would_on_grey():
    first = nn.Conv2d(3, 1, 2)
    first.weight.data = torch.tensor(np.array([[DOWN, RIGHT, -DOWN]]))
    np.testing.assert_allclose(first_features(first), [RIGHT], atol=1e-9)


@pytest.mark.parametrize(("size", "side"), [(3, 2), (4, 2), ((1, 5), 4), (11, 6), (46, 16)])
def test_a_wide_layer_of_any_window_fills_the_channels(size, side):
    torch.manual_seed(0)
    assert first_features(nn.Conv2d(1, 40, size)).shape == (12, side, side)


def test_a_gaussian_layer_gives_the_features_of_its_dense_twin():
    torch.manual_seed(0)
    first = GaussianConv2d(1, 8, 7)
    twin = convolution(first.kernel().detach()[:, 0].numpy())
    np.testing.assert_allclose(first_features(first), first_features(twin))


@pytest.mark.parametrize(
    ("turns", "signed", "channel"),
    [(0, True, 0), (3, True, 1), (2, True, 2), (1, True, 3), (2, False, 0), (1, False, 1)],
)
def test_an_edge_fills_the_channel_of_its_filter(turns, signed, channel):
    light_on_the_right = np.tile(np.repeat(np.uint8([0, 255]), 16), (32, 1))
    pyramid, window = Pyramid(np.rot90(light_on_the_right, turns), 2), Window(2, 0, 0, 16, 16)
    gradients = cells(pyramid, window, signed).max(axis=2)

    found = cells(pyramid, window, signed, channels_of(np.array([RIGHT, DOWN]), signed))

    assert np.flatnonzero(found.any(axis=(0, 1))).tolist() == [channel]
    np.testing.assert_allclose(found[..., channel], gradients, atol=1)


def test_the_leaves_see_features_where_the_gradient_sees_ink():
    rng = np.random.default_rng(0)
    leaves = replace(random_leaves(rng), features=random_features(rng))
    pyramid, window = Pyramid(crop("valve"), 3), Window(3, -2, -2, 24, 24)
    gradients = cells(pyramid, window.grown(1), True).copy()
    ink = gradients.max(axis=2, keepdims=True) >= QUIET
    seen = cells(pyramid, window.grown(1), True, leaves.features).copy()
    assert (seen * ink).any() and (seen * ~ink).any()

    found = leaf_evidence(prepare(leaves), pyramid, window)
    np.testing.assert_allclose(found, naive.leaf_evidence(leaves, seen), atol=1)

    matched, found = cells_and_leaves(prepare(leaves), pyramid, window)
    np.testing.assert_array_equal(matched, (gradients * ink)[1:-1, 1:-1])
    np.testing.assert_allclose(found, naive.leaf_evidence(leaves, seen * ink), atol=1)


@pytest.mark.parametrize(
    ("shape", "value", "words"),
    [
        ((11, 4, 4), 0, "features is float32"),
        ((12, 3, 3), 0, "3 x 3"),
        ((12, 2, 4), 0, "2 x 4"),
        ((12, 0, 0), 0, "0 x 0"),
        ((12, 18, 18), 0, "18 x 18"),
        ((12, 4, 4), 1e30, "out of range"),
        ((12, 4, 4), np.nan, "not finite"),
    ],
)
def test_features_that_the_kernels_cannot_take_are_refused(shape, value, words):
    leaves = random_leaves(np.random.default_rng(0))
    with pytest.raises(PartwiseError, match=words):
        replace(leaves, features=np.full(shape, value, np.float32))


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
        ({"leaves": nn.Conv2d(1, 2, 47)}, "is 47 x 47"),
        ({"leaves": nn.Conv2d(1, 2, 3, dilation=2)}, "with dilation 2"),
        ({"leaves": nn.Conv2d(1, 2, 1)}, "no filter"),
        ({"leaves": nn.LazyConv2d(2, 3)}, "no weights yet"),
        ({"leaves": filled(0)}, "no filter"),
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
    assert len(partwise.load(learned)._data.leaves.features[0]) == 4


def test_a_turned_class_is_added_on_the_same_features():
    model = partwise.learn({"flag": [crop("flag")]}, add_to=SAVED, rotate=180)
    found = model.detect(np.rot90(grid(["flag", "circle"]).pixels))
    assert found.labels == ["flag"]
    assert found.angle == pytest.approx([90], abs=3)
    assert np.array_equal(model._data.leaves.features, partwise.load(SAVED)._data.leaves.features)
