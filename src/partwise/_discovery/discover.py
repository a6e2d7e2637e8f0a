"""Discovery (Yuille and Mottaghi, section 6.2): parts by level, then shapes, then classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from partwise._discovery.blocks import cluster_blocks, cluster_leaves
from partwise._discovery.completion import Shape
from partwise._discovery.config import MIN_INSTANCES, DiscoveryConfig
from partwise._discovery.labelling import is_exhaustive, pseudo_labelled, relabelled
from partwise._discovery.levels import grow_levels
from partwise._discovery.matching import Matcher
from partwise._discovery.mosaic import Mosaic, at_one_resolution, sample_mosaic
from partwise._discovery.shapes import find_shapes
from partwise._discovery.tallies import tally
from partwise._discovery.whitening import find_keypoints, whitened
from partwise._features.leaves import prepare
from partwise._kinds.learned import Learned
from partwise._kinds.protocol import Query
from partwise._model.detector import Detector
from partwise._model.discovery import BLOCK_LEVELS, Census, Classless, Discovery
from partwise._model.editing import with_classes
from partwise._model.examples import LabelledImage
from partwise._model.poses import Ranges
from partwise._progress import tracked
from partwise._training.config import TrainConfig
from partwise._training.data.training_set import Options
from partwise._training.fit import learn_detector
from partwise._training.scorers.config import CnnConfig, ScorerConfig
from partwise._training.templates.config import JointConfig, TemplateConfig


def discover(pile: Sequence[LabelledImage], config: DiscoveryConfig) -> Detector | Classless:
    # A BLAS that shares a sum between threads would make the model depend on their number.
    with threadpool_limits(1):
        rng = np.random.default_rng(config.seed)
        mosaic = sample_mosaic(at_one_resolution(pile), config, rng)
        discovery, shapes = _parts_and_shapes(mosaic, config, rng)
    pages, chosen = pseudo_labelled(mosaic, shapes, config)
    if not (discovery and pages):
        return Classless(discovery)
    exhaustive = frozenset(
        label for label, shape in chosen.items() if is_exhaustive(shape, shapes, config)
    )
    options = Options(
        seed=config.seed,
        rigid=False,
        ranges=Ranges(config.drawing_scales if mosaic.is_drawing else config.photograph_scales),
        leaves=discovery.leaves,
        parts=discovery.hierarchy.levels[:BLOCK_LEVELS],
        # Nobody has checked these examples, and gradient descent would learn their mistakes.
        config=TrainConfig(
            templates=TemplateConfig(
                per_class=config.templates, joint=JointConfig(steps_per_example=0)
            ),
            scorers=ScorerConfig(cnn=CnnConfig(from_scratch=False)),
        ),
        shots=config.max_examples,
        exhausted=exhaustive,
        typical=frozenset(chosen) - exhaustive,
    )
    rounds = 0 if mosaic.is_drawing else config.self_training_rounds
    del mosaic  # to free its memory before training
    detector = learn_detector(pages, [], options)
    for _ in range(rounds):
        if more := relabelled(pages, detector):
            pages = more
            detector = learn_detector(more, [], replace(options, exhausted=frozenset()))
    return _counted(replace(detector, discovery=discovery), pile, chosen)


def _parts_and_shapes(
    mosaic: Mosaic, config: DiscoveryConfig, rng: np.random.Generator
) -> tuple[Discovery | None, list[Shape]]:
    features = whitened(mosaic, rng)
    if len(keypoints := find_keypoints(mosaic, features, rng)) < MIN_INSTANCES:
        return None, []
    leaves = config.edges or cluster_leaves(mosaic, keypoints, rng)
    filters = prepare(leaves)
    if not (blocks := cluster_blocks(mosaic, filters, keypoints, config, rng)):
        return None, []
    hierarchy, levels = grow_levels(mosaic, leaves, blocks, config)
    tallies = tuple(tally(mosaic, each) for each in levels)
    shapes = find_shapes(mosaic, Matcher(features), levels, len(keypoints), config)
    return Discovery(leaves, hierarchy, mosaic.pyramid_level, tallies), shapes


def _counted(
    detector: Detector, pile: Sequence[LabelledImage], shapes: dict[str, Shape]
) -> Detector | Classless:
    """The model with only the classes that it detects in the pile, numbered by frequency."""
    kind, query, counts = Learned(detector), Query(), Counter[str]()
    for page in tracked(pile, len(pile), "Counting"):
        counts.update(kind.detect(page.read(), query).labels)
    ranked = sorted(enumerate(detector.classes), key=lambda each: -counts[each[1].label])
    numbers = [number for number, each in ranked if counts[each.label] >= MIN_INSTANCES]
    if not numbers:
        return Classless(detector.discovery)
    detector = with_classes(detector, numbers)
    classes = (
        replace(
            each, label=f"shape {n}", census=Census(counts[each.label], *shapes[each.label].origin)
        )
        for n, each in enumerate(detector.classes, 1)
    )
    return replace(detector, classes=tuple(classes))
