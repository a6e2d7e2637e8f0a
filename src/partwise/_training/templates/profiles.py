"""The first templates: each example's leaf evidence, blended with its form's, at three sizes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import Filters, leaf_evidence
from partwise._model.hierarchy import Hierarchy, Level
from partwise._model.patterns import PITCH, no_patterns
from partwise._model.resolution import cell_size
from partwise._model.templates import Templates
from partwise._progress import tracked
from partwise._search.matched_filters import forms_of
from partwise._search.posed_templates import most_varied
from partwise._threads import in_parallel
from partwise._training.data.augmentation import fitted_sample
from partwise._training.data.examples import Example, exemplar_of, resolution_of
from partwise._training.data.training_set import TrainingSet
from partwise._training.templates.composition import STRIDES, Grid, compose


@dataclass(frozen=True, eq=False)
class Profile:
    """A template before it has parts: the evidence for each leaf at each site of a grid."""

    example: Example
    peers: list[Example]  # of its form, and mirrored if it is
    sides: NDArray[np.float64]  # in cells
    evidence: NDArray[np.float32]  # (rows, columns, leaves), above that of the background


def class_profiles(filters: Filters, training_set: TrainingSet) -> list[Profile]:
    """Profiles of each class's most varied examples, at three sizes each."""
    config = training_set.options.config.templates
    windows = (leaf_evidence(filters, *each) for each in training_set.background_windows)
    background = np.mean([each.mean(axis=(0, 1), dtype=np.float32) for each in windows], axis=0)

    def profiles_of(task: tuple[Example, list[Example]]) -> list[Profile]:
        example, peers = task
        scales, resolution = 2 ** (np.array([0, -1, 1]) / 4), training_set.resolution(example.label)
        zooms = scales / cell_size(resolution.pyramid_level(example.size * scales))
        _, distinct = np.unique(zooms.round(6), return_index=True)
        profiles, weight = [], config.own_weight
        for sides in zooms[distinct, None] * example.sides:
            mean = np.mean([_evidence(filters, each, sides) for each in peers], axis=0)
            blend = weight * _evidence(filters, example, sides) + (1 - weight) * mean
            profiles.append(Profile(example, peers, sides, blend - background))
        return profiles

    tasks = []
    for examples in training_set.classes:
        for mirrored in (False, True):
            own = [each for each in examples if each.mirrored == mirrored]
            varied = most_varied(np.array([each.sides for each in own]), config.per_class)
            step = max(1, -(-len(own) // config.mean_examples))
            compared = sorted({*varied, *range(0, len(own), step)})
            photographic = bool(own) and resolution_of(own).photographic
            exemplars = [exemplar_of(own[i]) for i in compared]
            forms = forms_of(exemplars, training_set.signed, photographic)
            peers = {compared[n]: [own[compared[k]] for k in form] for form in forms for n in form}
            tasks += [(own[i], peers[i]) for i in varied]
    made = tracked(in_parallel(profiles_of, tasks), len(tasks), "Learning parts")
    return [each for profiles in made for each in profiles]


def _evidence(filters: Filters, example: Example, sides: NDArray[np.float64]) -> Grid:
    rows, columns = np.maximum(np.rint((sides + 1) / PITCH), 2).astype(int).tolist()
    pad = 4
    shape = ((rows - 1) * PITCH + 1 + 2 * pad, (columns - 1) * PITCH + 1 + 2 * pad)
    sample = fitted_sample(example, sides, shape)
    evidence = leaf_evidence(filters, sample.pyramid(), sample.window).astype(np.float32)
    return evidence[pad:-pad:PITCH, pad:-pad:PITCH]


def compose_templates(
    profiles: list[Profile], losses: Sequence[float], given: Sequence[Level]
) -> tuple[Hierarchy, Templates]:
    """The shared hierarchy, and its templates with their proposal thresholds still at zero."""
    hierarchy, centres, _ = compose([each.evidence for each in profiles], STRIDES, losses, given)
    count = len(profiles)
    return hierarchy, Templates(
        label=np.array([each.example.label for each in profiles], np.int32),
        exemplar=np.array([each.example.number for each in profiles], np.int32),
        mirrored=np.array([each.example.mirrored for each in profiles]),
        posed=np.zeros(count, bool),
        turn=np.zeros(count, np.int32),
        zoom=np.zeros(count, np.int32),
        component=np.zeros(count, np.int32),
        sides=np.array([each.sides for each in profiles], np.float32),
        centre=centres.astype(np.float32),
        threshold=np.zeros(count, np.float32),
        gain=np.ones(count, np.float32),
        baseline=np.zeros(count, np.float32),
        patterns=no_patterns(count),
    )
