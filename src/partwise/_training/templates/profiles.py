"""Trained objects: each example, blended with its class, at three sizes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import Filters, leaf_evidence
from partwise._features.pyramid import Pyramid, Window
from partwise._model.detector import Templates
from partwise._model.hierarchy import Hierarchy, Level
from partwise._model.patterns import PITCH, no_patterns
from partwise._model.resolution import cell_size
from partwise._progress import tracked
from partwise._search.posed_templates import most_varied
from partwise._threads import in_parallel
from partwise._training.data.augmentation import fitted_view
from partwise._training.data.examples import Example
from partwise._training.data.training_set import TrainingSet
from partwise._training.templates.composition import STRIDES, compose

# The evidence that a place may lose by taking a shared part, at the first two levels.
LOSS = (45.0, 100.0)
# The share of an object's profile that comes from its own example; the rest is its class's mean.
OWN = 0.3
# The examples that a class's mean is taken over.
MOST_KIN = 20


@dataclass(frozen=True, eq=False)
class Sketch:
    """An object before it has parts: the evidence for each leaf at each site of a grid."""

    example: Example
    kin: list[Example]  # of its class, and mirrored if it is
    sides: NDArray[np.float64]
    profile: NDArray[np.float32]  # (rows, columns, leaves), above that of the background


def sketch_classes(filters: Filters, training_set: TrainingSet) -> list[Sketch]:
    """Sketches of each class's most varied examples, at three sizes each."""
    usual = np.mean([_mean_evidence(filters, *sample) for sample in training_set.samples], axis=0)

    def sketch(task: tuple[Example, list[Example]]) -> list[Sketch]:
        example, kin = task
        scales = 2 ** (np.array([0, -1, 1]) / 4)
        zooms = scales / cell_size(
            training_set.resolution(example.label).pyramid_level(example.size * scales)
        )
        _, distinct = np.unique(zooms.round(6), return_index=True)
        sketches = []
        for sides in zooms[distinct, None] * example.sides:
            mean = np.mean([_profile(filters, each, sides) for each in kin], axis=0)
            profile = OWN * _profile(filters, example, sides) + (1 - OWN) * mean
            sketches.append(Sketch(example, kin, sides, profile - usual))
        return sketches

    tasks = []
    for examples in training_set.classes:
        for mirrored in (False, True):
            kin = [each for each in examples if each.mirrored == mirrored]
            some = kin[:: max(1, -(-len(kin) // MOST_KIN))]
            varied = most_varied(
                np.array([each.sides for each in kin]), training_set.options.templates
            )
            tasks += [(kin[i], some) for i in varied]
    sketched = tracked(in_parallel(sketch, tasks), len(tasks), "Learning parts")
    return [each for sketches in sketched for each in sketches]


def _mean_evidence(filters: Filters, pyramid: Pyramid, window: Window) -> NDArray[np.float32]:
    return leaf_evidence(filters, pyramid, window).mean(axis=(0, 1), dtype=np.float32)


def _profile(filters: Filters, example: Example, sides: NDArray[np.float64]) -> NDArray[np.float32]:
    rows, columns = np.maximum(np.rint((sides + 1) / PITCH), 2).astype(int).tolist()
    pad = 4
    shape = ((rows - 1) * PITCH + 1 + 2 * pad, (columns - 1) * PITCH + 1 + 2 * pad)
    view = fitted_view(example, sides, shape)
    evidence = leaf_evidence(filters, view.pyramid(), view.window).astype(np.float32)
    return evidence[pad:-pad:PITCH, pad:-pad:PITCH]


def learn_objects(sketches: list[Sketch], given: Sequence[Level]) -> tuple[Hierarchy, Templates]:
    """The shared hierarchy, and its objects with their floors still at zero."""
    hierarchy, centres, _ = compose([sketch.profile for sketch in sketches], STRIDES, LOSS, given)
    return hierarchy, Templates(
        label=np.array([sketch.example.label for sketch in sketches], np.int32),
        exemplar=np.array([sketch.example.number for sketch in sketches], np.int32),
        mirrored=np.array([sketch.example.mirrored for sketch in sketches]),
        posed=np.zeros(len(sketches), bool),
        turn=np.zeros(len(sketches), np.int32),
        zoom=np.zeros(len(sketches), np.int32),
        sides=np.array([sketch.sides for sketch in sketches], np.float32),
        centre=centres.astype(np.float32),
        threshold=np.zeros(len(sketches), np.float32),
        gain=np.ones(len(sketches), np.float32),
        baseline=np.zeros(len(sketches), np.float32),
        patterns=no_patterns(len(sketches)),
    )
