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
# The most examples that initialise the linear layer. Its solve grows with the cube of this.
_MAX_EXAMPLES = 2000
# Images in one forward pass. More are a little faster, and take more memory.
_BATCH = 100
# The ridge penalty, as a share of the features' mean squared norm. Less fits the examples closer.
_RIDGE = 0.1
# The regression's target for an example's own class. Higher starts the network more confident.
_TARGET_LOGIT = 6.0
# Features are scaled to this mean norm. Higher makes each step of the linear layer count for more.
_FEATURE_NORM = 10.0


def pretrained(model: Path, examples: Examples) -> Classifier:
    return with_head(from_parts(model, _subsample(examples).images / 255), examples)


def _subsample(examples: Examples) -> Examples:
    return examples.first(max(1, _MAX_EXAMPLES // len(examples.labels)))


@torch.no_grad()
def with_head(layers: nn.Sequential, examples: Examples) -> Classifier:
    """`layers` and a linear layer, which is initialised by ridge regression on the examples.

    The gradients from a random one would wreck the pre-trained layers in the first few steps.
    """
    some = _subsample(examples)
    with repeatable():
        batches = (as_input(each, torch.device("cpu")) for each in some.images.split(_BATCH))
        maps = torch.cat([logits(layers, each) for each in batches])
        centre = Centre(maps.mean(dim=(0, 2, 3)), torch.tensor(1.0))
        centre.gain *= _FEATURE_NORM / centre(maps).flatten(1).norm(dim=1).mean().clamp(min=1e-6)
        features = centre(maps).flatten(1).double()
        mean = features.mean(dim=0)
        features -= mean
        gram = features @ features.T
        gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-9)
        targets = _TARGET_LOGIT * nn.functional.one_hot(some.targets, len(some.labels)).double()
        weight = torch.linalg.solve(gram, targets).T @ features
    head = nn.Linear(len(mean), len(some.labels), device="meta")
    state = {"weight": weight.float(), "bias": (-weight @ mean).float()}
    head.load_state_dict(state, assign=True)
    _, channels, height, width = some.images.shape
    return Classifier.of(
        [*layers, centre, nn.Flatten(), head], some.labels, (channels, height, width)
    )
