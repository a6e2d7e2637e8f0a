"""The recipes' networks and the loop that trains them."""

import copy
from dataclasses import replace

import pytest
import torch
from torch import nn

from partwise import PartwiseError
from partwise.nn._classifier import as_input, count_parameters, logits, score
from partwise.nn._data import Examples, read_training_examples
from partwise.nn._processes import SINGLE_PROCESS
from partwise.nn._recipes import RECIPES, Settings, build
from partwise.nn._training import train
from tests.nn.bars import write_bars
from tests.nn.reference import error

SETTINGS = Settings(batch_size=8, iterations=12)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    return read_training_examples(write_bars(tmp_path_factory.mktemp("bars")), 32, False)


def test_the_cifar10_network_and_its_twin_have_the_parameters_counted_by_hand():
    images = torch.randint(256, (10, 3, 32, 32), dtype=torch.uint8)
    examples = Examples(images, torch.arange(10), tuple("0123456789"))
    pairs, rest = 3 * 32 + 32 * 32, 2 * 32 + 32 * 15 * 15 * 10 + 10
    gaussian, twin = (build(RECIPES["cifar10"], examples, dense, 0) for dense in (False, True))
    assert count_parameters(gaussian) == (16 * pairs + rest, [384, 4096])
    assert count_parameters(twin) == (25 * pairs + rest, [])
    assert gaussian[0](as_input(images, SINGLE_PROCESS.device)).mean((0, 2, 3)).abs().max() < 1e-4


@pytest.mark.parametrize("dense", [False, True])
def test_the_fast_pass_has_the_outputs_and_gradients_of_the_plain_network(examples, dense):
    network = build(RECIPES["pacman"], examples, dense, 0)
    images = as_input(examples.images, SINGLE_PROCESS.device)
    actual, expected = (
        (output, *torch.autograd.grad(output.square().sum(), list(network.parameters())))
        for output in (logits(network, images), network(images))
    )
    assert max(map(error, actual, expected)) < 1e-4


def test_a_step_is_adadelta_with_the_authors_factors_and_then_the_shrinkage(examples):
    network = build(RECIPES["pacman"], examples, False, 0)
    twin = copy.deepcopy(network)
    train(network, examples, Settings(len(examples), 1, shrinkage=0.01))
    nn.functional.cross_entropy(twin(examples.images / 255), examples.targets).backward()
    rates = {"1.raw_mean": 50, "1.raw_sigma": 5, "4.raw_mean": 500, "4.raw_sigma": 50}
    rates |= {"8.weight": 0.1, "8.bias": 0.1}
    for name, start in twin.named_parameters():
        step = start.grad * (1e-6 / (0.2 * start.grad**2 + 1e-6)).sqrt()
        expected = start - rates.get(name, 1) * step
        if name in ("1.weight", "4.weight"):
            expected -= 0.01 * expected.sign()
        torch.testing.assert_close(network.get_parameter(name), expected, atol=1e-3, rtol=0)
        assert not torch.equal(network.get_parameter(name), start)


def test_the_result_depends_on_the_seed_and_not_on_the_threads(examples, threads):
    def trained(seed, count):
        threads(count)
        network = build(RECIPES["pacman"], examples, False, seed)
        train(network, examples, replace(SETTINGS, iterations=3), seed)
        assert torch.get_num_threads() == count
        return nn.utils.parameters_to_vector(network.parameters())

    assert torch.equal(trained(0, 1), trained(0, 3))
    assert not torch.equal(trained(0, 1), trained(1, 1))


def test_mixed_precision_learns_and_keeps_float32_parameters(examples, device):
    network, seen = build(RECIPES["pacman"], examples, False, 0), set()
    network[-1].register_forward_hook(lambda _, inputs, output: seen.add(output.dtype))
    train(
        network,
        examples,
        SETTINGS,
        processes=SINGLE_PROCESS._replace(device=torch.device(device)),
        mixed=True,
    )
    assert seen == {torch.bfloat16}
    assert {each.dtype for each in network.parameters()} == {torch.float32}
    assert score(network, examples)[1].all()


def test_a_loss_that_is_not_finite_ends_the_run(examples):
    network = build(RECIPES["pacman"], examples, False, 0)
    network[1].weight.data[0, 0, 0] = torch.nan
    with pytest.raises(PartwiseError, match="diverged: the loss is nan at iteration 1"):
        train(network, examples, SETTINGS)
