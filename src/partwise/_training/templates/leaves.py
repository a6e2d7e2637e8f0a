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
from partwise._training.templates.config import LeafConfig

Patches = NDArray[np.float32]  # (n, PATCH_DEPTH)


def patches(
    pyramid: Pyramid, window: Window, signed: bool, features: NDArray[np.float32] | None
) -> Patches:
    """The patch centred on each cell of the window, in row-major order."""
    grid = cells(pyramid, window.grown(PATCH_CELLS // 2), signed, features)
    around = sliding_window_view(grid, (PATCH_CELLS, PATCH_CELLS), axis=(0, 1))
    return around.transpose(0, 1, 3, 4, 2).astype(np.float32).reshape(-1, PATCH_DEPTH)


def learn_leaves(training_set: TrainingSet, rng: np.random.Generator) -> Leaves:
    """Leaves that describe the examples' patches, as seen against those of the background."""
    options, classes, signed = training_set.options, training_set.classes, training_set.signed
    config, inside, around = options.config.templates.leaves, [], []
    features = None if options.features is None else channels_of(options.features, signed)
    labels = np.resize(rng.permutation(len(classes)), config.samples).tolist()
    # Only posed templates meet turned shapes. Trained ones have the image turned for them.
    angles = options.ranges.widest_angle * np.linspace(-1, 1, config.samples)
    turns = np.radians(options.ranges.nearest_angle(angles))
    turns *= np.array(training_set.rigid)[labels]
    for label, turn in zip(labels, turns.tolist(), strict=True):
        example = classes[label][rng.integers(len(classes[label]))]
        sample = training_set.augmenter.sample(example, training_set.resolution(label), rng, turn)
        centre, sides = sample.box[:2], sample.box[2:]
        box = np.rint([*(centre - sides / 2 - 0.5), *(sides + 1)]).astype(int).tolist()
        window = Window(sample.window.pyramid_level, *box)
        inside.append(patches(sample.pyramid(), window, signed, features))
    for pyramid, window in training_set.background_windows:
        seen = patches(pyramid, window, signed, features)
        not_blank = np.flatnonzero(seen.any(axis=1))
        around.append(seen[rng.permutation(not_blank)[: config.patches_per_window]])
    leaves = clustered(np.concatenate(inside), np.concatenate(around), signed, config, rng)
    return replace(leaves, features=features)


def channels_of(units: NDArray[np.float64], signed: bool) -> NDArray[np.float32]:
    """`Leaves.features`, from up to ORIENTATIONS filters. Channels that are left over stay blank.

    The network may have seen the other polarity, so signed cells take half, and their negatives.
    """
    if signed:
        units = np.concatenate([units[: ORIENTATIONS // 2], -units[: ORIENTATIONS // 2]])
    features = np.zeros((ORIENTATIONS, *units.shape[1:]), np.float32)
    # Scaled to a gradient filter's L1 norm of 4, so that thresholds in grey levels still hold.
    features[: len(units)] = units * 4 * len(units) / np.abs(units).sum()
    return features


def clustered(
    shapes: Patches, background: Patches, signed: bool, config: LeafConfig, rng: np.random.Generator
) -> Leaves:
    mean = background.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(background, rowvar=False))
    gains = 1 / np.sqrt(variances[-config.depth :] + config.shrinkage * variances.mean() + 1)
    whitening = np.rint(axes[:, -config.depth :] * gains / gains.max() * np.iinfo(np.int16).max)
    whitened = ((shapes - mean) @ whitening / 2**WHITENED_SHIFT).astype(np.float32)
    lengths = np.linalg.norm(whitened, axis=1)
    softening = config.softening * float(np.median(lengths)) + 1
    filters = _k_means(whitened / np.hypot(lengths, softening)[:, None], config, rng)
    return Leaves(
        signed=signed,
        whitening=whitening.astype(np.int16),
        centre=np.rint(mean @ whitening).astype(np.int32),
        softening=softening,
        filters=np.rint(filters.T * UNIT_LENGTH).astype(np.int16, order="C"),
        chance=config.chance,
    )


def _k_means(
    points: NDArray[np.float32], config: LeafConfig, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Spherical k-means, with k-means++ seeds."""
    units = points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-9)
    centres = np.empty((config.count, points.shape[1]), np.float32)
    gaps = np.ones(len(points))
    for k in range(config.count):
        centres[k] = units[rng.choice(len(points), p=gaps / gaps.sum())]
        gaps = np.minimum(gaps, (1 - units @ centres[k]).clip(1e-9))
    for _ in range(config.iterations):
        nearest = (points @ centres.T).argmax(axis=1)
        sums = np.eye(config.count, dtype=np.float32)[nearest].T @ points
        lengths = np.linalg.norm(sums, axis=1, keepdims=True)
        centres = np.where(lengths > 0, sums / (lengths + 1e-9), centres)
    return centres
