"""The leaves, and the first two levels: blocks of 2 x 2 neighbours, as in any learned model.

Neighbours can stand in one relation only, so what is clustered is which of them stand together.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from partwise._discovery.mosaic import Mosaic
from partwise._features.leaves import Filters, leaf_evidence
from partwise._features.pyramid import Window
from partwise._model.hierarchy import Hierarchy
from partwise._model.leaves import Leaves
from partwise._model.patterns import PITCH
from partwise._threads import in_parallel
from partwise._training.templates.composition import QUAD, STRIDES, plain_level
from partwise._training.templates.leaves import clustered, patches
from partwise._training.templates.misses import with_trained_misses
from partwise._training.templates.sharing import fits_of

# The landmarks that are clustered, and the most parts of each of the two levels.
SAMPLED_KEYPOINTS, MOST_PARTS = 16_000, (256, 400)
CLUSTERING_ROUNDS = 6
# A block is seen where it has this share of the evidence that is usual in its cluster.
THRESHOLD_SHARE = 0.85
# It must be seen this often, and this many times as often as among children that are shuffled.
MIN_INSTANCES, OVER_CHANCE = 4, 3.0
# It is redundant if its cluster would lose under this share of its evidence without it.
MIN_GAIN = 0.03
# In steps of the children's lattice.
SPREAD = 0.5
# From the first leaf of a block of level 2 to its middle, in cells.
MIDDLE = 3 * PITCH // 2


class Blocks(NamedTuple):
    hierarchy: Hierarchy
    thresholds: list[NDArray[np.float32]]  # the evidence at which each level's parts are seen


def cluster_leaves(mosaic: Mosaic, keypoints: NDArray[np.intp], rng: np.random.Generator) -> Leaves:
    """From the patches about the landmarks, as seen against all that are not blank."""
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
    return clustered(np.concatenate(foreground), np.concatenate(background), mosaic.signed, rng)


def cluster_blocks(
    mosaic: Mosaic, filters: Filters, keypoints: NDArray[np.intp], rng: np.random.Generator
) -> Blocks | None:
    """None if at either level nothing is more frequent than chance."""
    profiles = _leaf_profiles(mosaic, filters, keypoints[:SAMPLED_KEYPOINTS])
    leaves, levels, thresholds = profiles.shape[-1], [], []
    for height, max_parts in enumerate(MOST_PARTS):
        profiles = profiles.reshape(-1, len(QUAD), profiles.shape[-1])
        some = profiles[rng.permutation(len(profiles))[:SAMPLED_KEYPOINTS]].astype(np.float32)
        children, threshold = _frequent_blocks(some, max_parts, rng)
        if not len(children):
            return None
        offsets = QUAD * PITCH * 2**height // np.prod([(1, 1), *STRIDES[:height]], axis=0)
        counts, links = np.full(len(children), len(QUAD)), np.tile(offsets, (len(children), 1))
        level = plain_level(STRIDES[height], counts, children.ravel(), links)
        levels.append(replace(level, spread=np.full_like(level.spread, SPREAD)))
        thresholds.append(threshold)
        if not height:
            profiles = profiles[:, np.arange(len(QUAD)), children].sum(axis=2, dtype=np.int16)
    hierarchy = with_trained_misses(Hierarchy(leaves, tuple(levels)), not mosaic.is_drawing)
    return Blocks(hierarchy, thresholds)


def _leaf_profiles(
    mosaic: Mosaic, filters: Filters, keypoints: NDArray[np.intp]
) -> NDArray[np.int8]:
    """The leaves' evidence about each landmark, as (landmarks, 4 blocks, 4 sites, leaves)."""
    sites = PITCH * (2 * QUAD[:, None] + QUAD)

    def read(strip: Window) -> NDArray[np.int8]:
        here = keypoints[(keypoints[:, 0] - strip.top) // strip.height == 0] - (strip.top, 0)
        evidence = leaf_evidence(filters, mosaic.pyramid, strip.grown(MIDDLE))
        return evidence[*np.moveaxis(here[:, None, None] + sites, -1, 0)]

    return np.concatenate(list(in_parallel(read, mosaic.strips(64))))


def _frequent_blocks(
    profiles: NDArray[np.float32], max_parts: int, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """The children of each block that is kept, and its threshold. The profiles are shuffled."""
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
    kept = count >= np.maximum(MIN_INSTANCES, OVER_CHANCE * chance)
    for part in np.argsort(count, kind="stable"):
        if kept[part] and kept.sum() > 1:
            own, kept[part] = fits[fits[:, part] >= threshold[part]], False
            gain = (own[:, part] - own[:, kept].max(axis=1)).clip(0).sum()
            kept[part] = gain >= MIN_GAIN * threshold[part] * np.count_nonzero(cluster == part)
    return children[kept], threshold[kept]
