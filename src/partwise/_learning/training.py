"""Training classes, stage by stage: shared parts, spreads, floors, boxes, scores."""

from dataclasses import replace

import numpy as np

from partwise._evidence.leaves import Filters, prepare
from partwise._inference.tiles import make_search, searches_for
from partwise._learning import clutter, drills, scoring
from partwise._learning.adoption import adopt
from partwise._learning.calibration import calibrated
from partwise._learning.harvest import Candidates, gather, harvest_scene
from partwise._learning.inspecting import with_inspector
from partwise._learning.lesson import Lesson
from partwise._learning.parts import learn_parts
from partwise._learning.scenes import Kind
from partwise._model.detector import Detector, ShapeClass
from partwise._model.edges import Edges
from partwise._model.leaves import Leaves
from partwise._progress import tracked
from partwise._threads import in_parallel

# Warped views that a verifier learns from: of drawings, and of photographs, most of which are
# partly covered. And more for each adopted instance.
VIEWS, VIEWS_OF_ADOPTED = (300, 900), 5
# Of what its worst third lacks, in a drawing and in a photograph. A drawing with a third missing is
# often another symbol.
FORGIVENESS = (0.0, 0.8)


def train(lesson: Lesson, leaves: Leaves | Edges, classes: tuple[ShapeClass, ...]) -> Detector:
    """A detector of the lesson's classes alone, whose dictionaries start with its base's."""
    leaves, hierarchy, objects = learn_parts(lesson, leaves)
    filters, labels = prepare(leaves), range(len(classes))
    started = in_parallel(lambda label: _start(lesson, filters, label, classes[label]), labels)
    classes, drilled = zip(*tracked(started, len(labels), "Learning boxes"), strict=True)
    ranges, base = lesson.options.ranges, lesson.options.base
    inspectors = base.inspectors if base else ()
    detector = Detector(leaves, hierarchy, objects, classes, ranges, inspectors=inspectors)
    return _learn_scores(lesson, detector, drilled, _harvest(lesson, detector))


def _learn_scores(
    lesson: Lesson,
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
    adopted = adopt(lesson, candidates, surveys)

    def finish(label: int) -> ShapeClass:
        shape, drill = classes[label], drilled[label]
        if more := adopted[label]:
            rng = np.random.default_rng([lesson.options.seed, 3, label])
            count = VIEWS_OF_ADOPTED * len(more)
            stages = drills.stage_views(filters, lesson.studio, more, shape.gauge, count, rng)
            drill = drills.joined([drill, drills.drill(shape.trained, stages, rng)])
        wrong = candidates[label].features[surveys[label].wrong]
        verifier = scoring.with_score(shape.trained, drill, wrong)
        shape = replace(shape, verifier=verifier)
        return calibrated(shape, lesson, label, candidates[label], surveys[label])

    finished = tracked(in_parallel(finish, labels), len(labels), "Learning scores")
    detector = replace(detector, classes=tuple(finished))
    if lesson.options.ranges.rotate or not lesson.options.vouched:
        return detector
    return with_inspector(detector, lesson, candidates, surveys)


def _start(
    lesson: Lesson, filters: Filters, label: int, shape: ShapeClass
) -> tuple[ShapeClass, drills.Drill]:
    examples, gauge = lesson.classes[label], lesson.gauge(label)
    rng = np.random.default_rng([lesson.options.seed, 2, label])
    count = max(VIEWS[gauge.textured], len(examples))
    stages = drills.stage_views(filters, lesson.studio, examples, gauge, count, rng)
    verifier = drills.learn_corrections(examples, stages, rng)
    verifier = replace(verifier, forgiveness=FORGIVENESS[gauge.textured])
    return replace(shape, verifier=verifier), drills.drill(verifier, stages, rng)


def _harvest(lesson: Lesson, detector: Detector) -> list[Candidates]:
    filters = prepare(detector.leaves)
    every = np.arange(len(detector.objects))
    on_clutter = [make_search(detector.hierarchy, detector.objects, clutter.RUNG, every)]
    # Specimens are of the examples' sizes, which the range to be searched need not include.
    on_specimens, on_pages = searches_for(detector, (0.85, 1.18)), searches_for(detector)
    searches = {Kind.CLUTTER: on_clutter, Kind.SPECIMENS: on_specimens}

    def run(number: int) -> dict[int, Candidates]:
        scene = lesson.scenes[number]
        return harvest_scene(detector, filters, searches.get(scene.kind, on_pages), scene, number)

    count = len(lesson.scenes)
    return gather(tracked(in_parallel(run, range(count)), count, "Finding rivals"), detector)
