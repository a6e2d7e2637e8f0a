"""Training classes, stage by stage: shared parts, spreads, floors, boxes, scores."""

from dataclasses import replace

import numpy as np

from partwise._features.leaves import Filters, prepare
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.edges import Edges
from partwise._model.leaves import Leaves
from partwise._progress import tracked
from partwise._search.tiles import make_search, searches_for
from partwise._threads import in_parallel
from partwise._training.data import clutter
from partwise._training.data.scenes import Kind
from partwise._training.data.training_set import TrainingSet
from partwise._training.scorers import cross_validation as scoring
from partwise._training.scorers import roi_features as drills
from partwise._training.scorers.calibration import calibrated
from partwise._training.scorers.cnn import with_cnn
from partwise._training.scorers.mining import Candidates, gather, harvest_scene
from partwise._training.scorers.pseudo_labels import adopt
from partwise._training.templates.trained import learn_parts

# Warped views that a linear head learns from: of drawings, and of photographs, most of which are
# partly covered. And more for each adopted instance.
VIEWS, VIEWS_OF_ADOPTED = (300, 900), 5
# Of what its worst third lacks, in a drawing and in a photograph. A drawing with a third missing is
# often another symbol.
OCCLUSION_COMPENSATION = (0.0, 0.8)


def train(
    training_set: TrainingSet, leaves: Leaves | Edges, classes: tuple[ClassModel, ...]
) -> Detector:
    """A detector of the training set's classes alone, whose dictionaries start with its base's."""
    leaves, hierarchy, templates = learn_parts(training_set, leaves)
    filters, labels = prepare(leaves), range(len(classes))
    started = in_parallel(
        lambda label: _start(training_set, filters, label, classes[label]), labels
    )
    classes, drilled = zip(*tracked(started, len(labels), "Learning boxes"), strict=True)
    ranges, base = training_set.options.ranges, training_set.options.base
    cnns = base.cnns if base else ()
    detector = Detector(leaves, hierarchy, templates, classes, ranges, cnns=cnns)
    return _learn_scores(training_set, detector, drilled, _harvest(training_set, detector))


def _learn_scores(
    training_set: TrainingSet,
    detector: Detector,
    drilled: tuple[drills.Drill, ...],
    candidates: list[Candidates],
) -> Detector:
    classes, filters = detector.classes, prepare(detector.leaves)
    labels = range(len(classes))
    surveying = in_parallel(
        lambda label: scoring.survey(classes[label], drilled[label], candidates[label]),
        labels,
    )
    surveys = list(tracked(surveying, len(labels), "Cross-validating"))
    adopted = adopt(training_set, candidates, surveys)

    def finish(label: int) -> ClassModel:
        shape, drill = classes[label], drilled[label]
        if more := adopted[label]:
            rng = np.random.default_rng([training_set.options.seed, 3, label])
            count = VIEWS_OF_ADOPTED * len(more)
            stages = drills.stage_views(
                filters, training_set.augmenter, more, shape.resolution, count, rng
            )
            drill = drills.joined([drill, drills.drill(shape.trained, stages, rng)])
        wrong = candidates[label].features[surveys[label].wrong]
        linear_head = scoring.with_score(shape.trained, drill, wrong)
        shape = replace(shape, linear_head=linear_head)
        return calibrated(shape, training_set, label, candidates[label], surveys[label])

    finished = tracked(in_parallel(finish, labels), len(labels), "Learning scores")
    detector = replace(detector, classes=tuple(finished))
    if training_set.options.ranges.rotate or not training_set.options.vouched:
        return detector
    return with_cnn(detector, training_set, candidates, surveys)


def _start(
    training_set: TrainingSet, filters: Filters, label: int, shape: ClassModel
) -> tuple[ClassModel, drills.Drill]:
    examples, resolution = training_set.classes[label], training_set.resolution(label)
    rng = np.random.default_rng([training_set.options.seed, 2, label])
    count = max(VIEWS[resolution.photographic], len(examples))
    stages = drills.stage_views(filters, training_set.augmenter, examples, resolution, count, rng)
    linear_head = drills.learn_corrections(examples, stages, rng)
    linear_head = replace(
        linear_head, occlusion_compensation=OCCLUSION_COMPENSATION[resolution.photographic]
    )
    return replace(shape, linear_head=linear_head), drills.drill(linear_head, stages, rng)


def _harvest(training_set: TrainingSet, detector: Detector) -> list[Candidates]:
    filters = prepare(detector.leaves)
    every = np.arange(len(detector.templates))
    on_clutter = [make_search(detector.hierarchy, detector.templates, clutter.PYRAMID_LEVEL, every)]
    # Specimens are of the examples' sizes, which the range to be searched need not include.
    on_specimens, on_pages = searches_for(detector, (0.85, 1.18)), searches_for(detector)
    searches = {Kind.CLUTTER: on_clutter, Kind.VALIDATION: on_specimens}

    def run(number: int) -> dict[int, Candidates]:
        scene = training_set.scenes[number]
        return harvest_scene(detector, filters, searches.get(scene.kind, on_pages), scene, number)

    count = len(training_set.scenes)
    return gather(tracked(in_parallel(run, range(count)), count, "Finding rivals"), detector)
