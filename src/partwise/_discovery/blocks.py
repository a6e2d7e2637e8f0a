"""The leaves, and the first two levels: blocks of 2 x 2 neighbours, as in any learned model.

A block's offsets are fixed, so only the choice of its four children is clustered.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from partwise._discovery.config import MIN_INSTANCES, DiscoveryConfig
from partwise._discovery.mosaic import Mosaic
from partwise._features.leaves import Filters, leaf_evidence
from partwise._features.pyramid import Window
from partwise._model.hierarchy import Hierarchy
from partwise._model.leaves import Leaves
from partwise._model.patterns import PITCH
from partwise._threads import in_parallel
from partwise._training.templates.composition import QUAD, STRIDES, plain_level
from partwise._training.templates.config import LeafConfig, TemplateConfig
from partwise._training.templates.leaves import clustered, patches
from partwise._training.templates.misses import with_trained_misses
from partwise._training.templates.sharing import fits_of

# The keypoints that are clustered. More find rarer leaves and blocks, and take longer.
SAMPLED_KEYPOINTS = 16_000
# The iterations of the k-means-like clustering. More settle it further, and take longer.
CLUSTERING_ROUNDS = 6
# A block's threshold, as a share of its cluster's median evidence. Lower gives looser detections.
THRESHOLD_SHARE = 0.85
# A block must add this share to the evidence that the others give its cluster. Higher keeps fewer.
MIN_GAIN = 0.03
# A child's deviation, in steps of its lattice. Higher allows more bending, and more confusion.
SPREAD = 0.5
# From the first leaf of a block of level 2 to its middle, in cells.
MIDDLE = 3 * PITCH // 2


class Blocks(NamedTuple):
    hierarchy: Hierarchy
    thresholds: list[NDArray[np.float32]]  # the evidence at which each level's parts are detected


def cluster_leaves(mosaic: Mosaic, keypoints: NDArray[np.intp], rng: np.random.Generator) -> Leaves:
    """Clusters of the patches near keypoints, whitened against all patches that are not blank."""
    near = np.resize(keypoints, (SAMPLED_KEYPOINTS, 2)) + rng.integers(
        -4, 5, (SAMPLED_KEYPOINTS, 2)
    )
    near, strips = near.clip(0, np.subtract(mosaic.piece_map.shape, 1)), list(mosaic.strips(64))
    foreground, background = [], []
    for strip in strips:
        descriptors = patches(mosaic.pyramid, strip, mosaic.signed, None)
        y, x = near[(near[:, 0] - strip.top) // strip.height == 0].T
        foreground.append(descriptors[(y - strip.top) * strip.width + x])
        inked = rng.permutation(np.flatnonzero(descriptors.any(axis=1)))
        background.append(descriptors[inked[: SAMPLED_KEYPOINTS // len(strips) + 1]])
    return clustered(
        np.concatenate(foreground), np.concatenate(background), mosaic.signed, LeafConfig(), rng
    )


def cluster_blocks(
    mosaic: Mosaic,
    filters: Filters,
    keypoints: NDArray[np.intp],
    config: DiscoveryConfig,
    rng: np.random.Generator,
) -> Blocks | None:
    """None if at either level nothing is more frequent than chance."""
    profiles = _leaf_profiles(mosaic, filters, keypoints[:SAMPLED_KEYPOINTS])
    leaves, levels, thresholds = profiles.shape[-1], [], []
    for height, max_parts in enumerate(config.max_blocks):
        profiles = profiles.reshape(-1, len(QUAD), profiles.shape[-1])
        some = profiles[rng.permutation(len(profiles))[:SAMPLED_KEYPOINTS]].astype(np.float32)
        children, threshold = _frequent_blocks(some, max_parts, config.min_block_lift, rng)
        if not len(children):
            return None
        offsets = QUAD * PITCH * 2**height // np.prod([(1, 1), *STRIDES[:height]], axis=0)
        counts, links = np.full(len(children), len(QUAD)), np.tile(offsets, (len(children), 1))
        level = plain_level(STRIDES[height], counts, children.ravel(), links)
        levels.append(replace(level, spread=np.full_like(level.spread, SPREAD)))
        thresholds.append(threshold)
        if not height:
            profiles = profiles[:, np.arange(len(QUAD)), children].sum(axis=2, dtype=np.int16)
    hierarchy = with_trained_misses(
        Hierarchy(leaves, tuple(levels)), not mosaic.is_drawing, TemplateConfig()
    )
    return Blocks(hierarchy, thresholds)


def _leaf_profiles(
    mosaic: Mosaic, filters: Filters, keypoints: NDArray[np.intp]
) -> NDArray[np.int8]:
    """The leaves' evidence about each keypoint, as (keypoints, 4 blocks, 4 sites, leaves)."""
    sites = PITCH * (2 * QUAD[:, None] + QUAD)

    def read(strip: Window) -> NDArray[np.int8]:
        here = keypoints[(keypoints[:, 0] - strip.top) // strip.height == 0] - (strip.top, 0)
        evidence = leaf_evidence(filters, mosaic.pyramid, strip.grown(MIDDLE))
        return evidence[*np.moveaxis(here[:, None, None] + sites, -1, 0)]

    return np.concatenate(list(in_parallel(read, mosaic.strips(64))))


def _frequent_blocks(
    profiles: NDArray[np.float32], max_parts: int, min_lift: float, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Each frequent block's children, and its threshold. The first profiles are the seeds.

    Chance is how often a block is detected once the children are shuffled between the profiles.
    """
    filled, rows = np.ones(profiles.shape[:2], bool), np.arange(len(profiles))
    children = profiles[: min(max_parts, len(profiles) // MIN_INSTANCES + 1)].argmax(axis=2)
    for _ in range(CLUSTERING_ROUNDS):
        cluster = fits_of(profiles, filled, children).argmax(axis=1)
        members = sparse.csr_array((np.ones(len(rows), np.float32), (cluster, rows)))
        sums = (members @ profiles.reshape(len(rows), -1))[np.unique(cluster)]
        children = np.unique(sums.reshape(-1, *profiles.shape[1:]).argmax(axis=2), axis=0)

    fits = fits_of(profiles, filled, children)
    cluster, threshold = fits.argmax(axis=1), np.full(len(children), np.inf, np.float32)
    for part in np.unique(cluster):
        threshold[part] = max(1, THRESHOLD_SHARE * np.median(fits[cluster == part, part]))
    shuffled = np.stack([rng.permutation(profiles[:, n]) for n in range(len(QUAD))], axis=1)
    chance = (fits_of(shuffled, filled, children) >= threshold).sum(axis=0)
    count = (fits >= threshold).sum(axis=0)
    kept = count >= np.maximum(MIN_INSTANCES, min_lift * chance)
    # From the rarest on, drop the blocks that the others can stand in for.
    for part in np.argsort(count, kind="stable"):
        if kept[part] and kept.sum() > 1:
            own, kept[part] = fits[fits[:, part] >= threshold[part]], False
            gain = (own[:, part] - own[:, kept].max(axis=1)).clip(0).sum()
            kept[part] = gain >= MIN_GAIN * threshold[part] * np.count_nonzero(cluster == part)
    return children[kept], threshold[kept]
