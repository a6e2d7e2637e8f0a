"""A classifier on pre-trained layers, and the settings that train it on few labels."""

import sys
from pathlib import Path

import torch
from torch import nn

from partwise.nn._classifier import Centre, Classifier, as_input, logits
from partwise.nn._data import Examples
from partwise.nn._from_parts import FEATURES, from_parts
from partwise.nn._recipes import Recipe, Settings
from partwise.nn._workers import repeatable

# Chosen on held-out images, with 10 labels a class.
SETTINGS = Settings(batch_size=20, iterations=60, factors=((50, 5), (50, 5)))
# Images keep their size, since the parts are of that size.
RECIPE = Recipe(FEATURES, sys.maxsize, False, SETTINGS)
# The most examples that the linear layer is first fitted to, and how many are run at once.
_FITTED, _AT_ONCE = 2000, 100
# As a share of an example's squared length. Less fits the examples closer.
_RIDGE = 0.1
# The logit that the fit aims at for an example's own class, and the length of its features.
_SURE, _LENGTH = 6.0, 10.0


def pretrained(model: Path, examples: Examples) -> Classifier:
    return with_head(from_parts(model, _some(examples).images / 255), examples)


def _some(examples: Examples) -> Examples:
    return examples.first(max(1, _FITTED // len(examples.labels)))


@torch.no_grad()
def with_head(layers: nn.Sequential, examples: Examples) -> Classifier:
    """With a linear layer that starts as a ridge regression.

    The errors of a random one would undo the layers below it in the first few steps.
    """
    some = _some(examples)
    with repeatable():
        batches = (as_input(each, torch.device("cpu")) for each in some.images.split(_AT_ONCE))
        maps = torch.cat([logits(layers, each) for each in batches])
        centre = Centre(maps.mean(dim=(0, 2, 3)), torch.tensor(1.0))
        centre.gain *= _LENGTH / centre(maps).flatten(1).norm(dim=1).mean().clamp(min=1e-6)
        seen = centre(maps).flatten(1).double()
        mean = seen.mean(dim=0)
        seen -= mean
        gram = seen @ seen.T
        gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-9)
        wanted = _SURE * nn.functional.one_hot(some.targets, len(some.labels)).double()
        weight = torch.linalg.solve(gram, wanted).T @ seen
    head = nn.Linear(len(mean), len(some.labels), device="meta")
    state = {"weight": weight.float(), "bias": (-weight @ mean).float()}
    head.load_state_dict(state, assign=True)
    _, channels, height, width = some.images.shape
    return Classifier.of(
        [*layers, centre, nn.Flatten(), head], some.labels, (channels, height, width)
    )
