"""Learning the leaves: whiten by the background, then cluster the examples' patches."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from partwise._features.cells import cells
from partwise._features.pyramid import Pyramid, Window
from partwise._model.leaves import (
    ORIENTATIONS,
    PATCH_CELLS,
    PATCH_DEPTH,
    UNIT_LENGTH,
    WHITENED_SHIFT,
    Leaves,
)
from partwise._training.data.training_set import TrainingSet

Patches = NDArray[np.float32]  # (n, PATCH_DEPTH)

LEAVES = 128
# Principal components kept. The cost of the evidence is proportional to this.
DEPTH = 48
# Added to each variance, as a share of their mean: less whitens harder, and amplifies noise.
SHRINKAGE = 0.3
# As a share of a typical patch's whitened length.
SOFTENING = 0.3
CHANCE = 24
ROUNDS = 12
# Views of examples whose patches are clustered, and patches kept from each background sample.
VIEWS, PATCHES_A_SAMPLE = 240, 3000


def patches(
    pyramid: Pyramid, window: Window, signed: bool, features: NDArray[np.float32] | None
) -> Patches:
    """The patch centred on each cell of the window, in reading order, as such `Leaves` see it."""
    grid = cells(pyramid, window.grown(PATCH_CELLS // 2), signed, features)
    around = sliding_window_view(grid, (PATCH_CELLS, PATCH_CELLS), axis=(0, 1))
    return around.transpose(0, 1, 3, 4, 2).astype(np.float32).reshape(-1, PATCH_DEPTH)


def learn_leaves(training_set: TrainingSet, rng: np.random.Generator) -> Leaves:
    """Leaves that describe the examples' patches, as seen against those of the background."""
    signed, inside, around = training_set.signed, [], []
    given = training_set.options.features
    features = None if given is None else channels_of(given, signed)
    labels = np.resize(rng.permutation(len(training_set.classes)), VIEWS).tolist()
    turns = np.radians(training_set.options.ranges.rotate) * np.linspace(-1, 1, VIEWS)
    for label, turn in zip(labels, turns.tolist(), strict=True):
        example = training_set.classes[label][rng.integers(len(training_set.classes[label]))]
        view = training_set.augmenter.view(example, training_set.resolution(label), rng, turn)
        corner, sides = view.box[:2] - view.box[2:] / 2 - 0.5, view.box[2:] + 1
        window = Window(view.window.pyramid_level, *np.rint([*corner, *sides]).astype(int).tolist())
        inside.append(patches(view.pyramid(), window, signed, features))
    for pyramid, window in training_set.samples:
        seen = patches(pyramid, window, signed, features)
        around.append(seen[rng.permutation(np.flatnonzero(seen.any(axis=1)))[:PATCHES_A_SAMPLE]])
    leaves = clustered(np.concatenate(inside), np.concatenate(around), signed, rng)
    return replace(leaves, features=features)


def channels_of(units: NDArray[np.float64], signed: bool) -> NDArray[np.float32]:
    """`Leaves.features`, from up to ORIENTATIONS filters. Channels that are left over stay blank.

    The network may have seen the other polarity, so signed cells take half, and their negatives.
    """
    if signed:
        units = np.concatenate([units[: ORIENTATIONS // 2], -units[: ORIENTATIONS // 2]])
    features = np.zeros((ORIENTATIONS, *units.shape[1:]), np.float32)
    # Four taps of 1, as a gradient has, so that the thresholds on grey levels keep their meaning.
    features[: len(units)] = units * 4 * len(units) / np.abs(units).sum()
    return features


def clustered(
    shapes: Patches, background: Patches, signed: bool, rng: np.random.Generator
) -> Leaves:
    mean = background.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(background, rowvar=False))
    gains = 1 / np.sqrt(variances[-DEPTH:] + SHRINKAGE * variances.mean() + 1)
    whitening = np.rint(axes[:, -DEPTH:] * gains / gains.max() * np.iinfo(np.int16).max)
    whitened = ((shapes - mean) @ whitening / 2**WHITENED_SHIFT).astype(np.float32)
    lengths = np.linalg.norm(whitened, axis=1)
    softening = SOFTENING * float(np.median(lengths)) + 1
    filters = _cluster(whitened / np.hypot(lengths, softening)[:, None], rng)
    return Leaves(
        signed=signed,
        whitening=whitening.astype(np.int16),
        centre=np.rint(mean @ whitening).astype(np.int32),
        softening=softening,
        filters=np.rint(filters.T * UNIT_LENGTH).astype(np.int16, order="C"),
        chance=CHANCE,
    )


def _cluster(points: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
    """Spherical k-means, from seeds that are drawn far apart."""
    units = points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9)
    centres = np.empty((LEAVES, points.shape[1]), np.float32)
    gaps = np.ones(len(points))
    for k in range(LEAVES):
        centres[k] = units[rng.choice(len(points), p=gaps / gaps.sum())]
        gaps = np.minimum(gaps, (1 - units @ centres[k]).clip(1e-9))
    for _ in range(ROUNDS):
        nearest = (points @ centres.T).argmax(axis=1)
        sums = np.eye(LEAVES, dtype=np.float32)[nearest].T @ points
        lengths = np.linalg.norm(sums, axis=1, keepdims=True)
        centres = np.where(lengths > 0, sums / (lengths + 1e-9), centres)
    return centres
