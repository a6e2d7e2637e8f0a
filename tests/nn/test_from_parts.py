"""A discovered hierarchy as a network's first weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import partwise
from partwise import PartwiseError
from partwise._discovery.blocks import cluster_blocks, cluster_leaves
from partwise._discovery.config import DiscoveryConfig
from partwise._discovery.mosaic import sample_mosaic
from partwise._discovery.whitening import find_keypoints, whitened
from partwise._features.leaves import leaf_evidence, prepare
from partwise._features.pyramid import Pyramid, Window
from partwise._io.datasets import pages_of
from partwise._model.discovery import Classless, Discovery, Tally
from partwise.nn import GaussianConv2d, from_parts, load
from tests.cli.conftest import run  # noqa: F401
from tests.drawing import Sheet

LABELS = ("E", "circle", "flag", "valve")


def glyph(label, seed):
    x, y = np.random.default_rng(seed).uniform(14, 18, 2)
    return Sheet(32, 32, seed).put(label, x, y, 20, 0.04).pixels


@pytest.fixture(scope="module")
def pile():
    return np.stack([glyph(LABELS[seed % 4], seed) for seed in range(48)])


@pytest.fixture(scope="module")
def images(pile):
    return torch.from_numpy(pile)[:, None] / 255


@pytest.fixture(scope="module")
def discovery(pile):
    """Only its first levels, on cells of 2 px. The later stages are slow, and are not used."""
    rng = np.random.default_rng(0)
    config = DiscoveryConfig(classes=32, size=28, seed=0, either_polarity=False, edges=None)
    mosaic = sample_mosaic(pages_of(list(pile), "the pile"), config, rng)
    keypoints = find_keypoints(mosaic, whitened(mosaic, rng), rng)
    leaves = cluster_leaves(mosaic, keypoints, rng)
    hierarchy = cluster_blocks(mosaic, prepare(leaves), keypoints, config, rng).hierarchy
    tallies = tuple(
        Tally(np.ones(n, np.float32), np.ones(n, np.int32), np.zeros((n, 1, 1, 1), np.uint8))
        for n in hierarchy.sizes
    )
    return Discovery(leaves, hierarchy, mosaic.pyramid_level, tallies)


def model_of(discovery):
    return partwise.Model(Classless(discovery))


def gaussians(network):
    return [(n, each) for n, each in enumerate(network) if isinstance(each, GaussianConv2d)]


def test_each_feature_of_the_second_layer_follows_its_leaf(discovery, pile, images):
    network = from_parts(model_of(discovery), images, features=1000)
    maps = network[: gaussians(network)[1][0] + 1](images).detach().movedim(1, -1).flatten(0, 2)
    filters, window = prepare(discovery.leaves), Window(2, 0, 0, 16, 16)
    evidence = np.stack([leaf_evidence(filters, Pyramid(one, 2), window).copy() for one in pile])
    pairs = zip(maps.T, evidence.reshape(maps.shape).T, strict=True)
    assert np.median([np.corrcoef(*pair)[0, 1] for pair in pairs]) > 0.7


def test_the_heaviest_components_of_a_part_are_its_links(discovery, images):
    _, layer = gaussians(from_parts(model_of(discovery), images, features=1000))[2]
    level = discovery.hierarchy.levels[0]
    assert np.array_equal(layer.weight.argmax(dim=1).flatten(), level.child)
    # Children lie 2 cells apart about the part's middle, and pooling has halved the lattice.
    assert np.array_equal(layer.mean[:, 0].detach().flatten(0, 1), (level.offset - 1) / 2)


@pytest.mark.parametrize(
    ("pyramid_level", "places"), [(-1, 13), (1, 13), (2, 7), (3, 4), (4, 3), (6, 2)]
)
def test_the_network_takes_images_at_the_scale_of_the_pile(
    discovery, images, pyramid_level, places
):
    larger = torch.nn.functional.pad(images[:4], (10,) * 4, value=1)
    network = from_parts(
        model_of(replace(discovery, pyramid_level=pyramid_level)), larger, features=5
    )
    maps = network(larger)
    assert maps.shape == (4, 5, places, places)
    maps.sum().backward()
    assert all(each.grad.isfinite().all() and each.grad.any() for each in network.parameters())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda images: images.numpy(), "tensor, not ndarray"),
        (lambda images: images[:, 0], r"not \(48, 32, 32\)"),
        (lambda images: images[..., :11], "12 px or more"),
        (lambda images: images[:0], "there are 0"),
        (lambda images: images * 255, r"in \[0, 1\]"),
        (lambda images: images * torch.nan, r"in \[0, 1\]"),
        (torch.ones_like, "blank"),
    ],
)
def test_unfit_images_are_refused(discovery, images, change, words):
    with pytest.raises(PartwiseError, match=words):
        from_parts(model_of(discovery), change(images))


def test_a_model_that_discovered_nothing_is_refused(images):
    with pytest.raises(PartwiseError, match="no discovered parts"):
        from_parts(model_of(None), images)


@pytest.fixture(scope="module")
def folder(discovery, tmp_path_factory):
    folder = tmp_path_factory.mktemp("glyphs")
    model_of(discovery).save(folder / "pile.partwise")
    for seed in range(100, 148):
        inside = folder / "data" / ("train" if seed < 116 else "test") / LABELS[seed % 4]
        inside.mkdir(parents=True, exist_ok=True)
        Image.fromarray(glyph(inside.name, seed)).save(inside / f"{seed}.png")
    return folder


def test_the_command_makes_a_network_like_any_other(run, folder):  # noqa: F811
    data, net = folder / "data", folder / "glyphs.net"
    options = "--parts", folder / "pile.partwise", "--shots", 3, "--iterations", 5
    ran = run("net", "train", data, "-o", net, *options)
    assert ran.status == 0 and "on 12 grey images of 32 x 32 px" in ran.err, ran.err
    assert load(net).labels == LABELS
    assert run("net", "evaluate", net, data, "--json").records()[0]["accuracy"] > 0.9
    for command, output in (("prune", "small.net"), ("export", "a.onnx"), ("show", "a.png")):
        ran = run("net", command, net, "-o", folder / output)
        assert ran.status == 0, ran.err


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), "either --recipe"),
        (("--recipe", "pacman", "--parts", "a"), "either --recipe"),
        (("--parts", "a", "--dense"), "--dense"),
        (("--parts", "missing.partwise"), "missing.partwise"),
        (("--recipe", "pacman", "--shots", 0), "--shots"),
    ],
)
def test_the_command_refuses_options_that_do_not_fit(run, folder, options, words):  # noqa: F811
    run("net", "train", folder / "data", "-o", folder / "no.net", *options).assert_refused(words)
