"""A lesson's hierarchy: composed, fitted to the examples, and then trained with its leaves."""

from partwise._evidence.leaves import prepare
from partwise._learning.composition import keeping
from partwise._learning.joint import Parts, trained_jointly
from partwise._learning.lesson import Lesson
from partwise._learning.misses import with_trained_misses
from partwise._learning.objects import learn_objects, sketch_classes
from partwise._learning.trials import try_objects, with_floors, with_spreads
from partwise._model.edges import Edges
from partwise._model.leaves import Leaves


def learn_parts(lesson: Lesson, leaves: Leaves | Edges) -> Parts:
    parts = generative_parts(lesson, leaves)
    return trained_jointly(lesson, parts) if lesson.options.vouched else parts


def generative_parts(lesson: Lesson, leaves: Leaves | Edges) -> Parts:
    filters, seed, given = prepare(leaves), lesson.options.seed, lesson.options.parts
    sketches = sketch_classes(filters, lesson)
    hierarchy, objects = learn_objects(sketches, given)
    trials = try_objects(filters, hierarchy, sketches, seed, "Learning spreads")
    hierarchy = keeping(
        with_trained_misses(with_spreads(hierarchy, trials), lesson.textured), given
    )
    trials = try_objects(filters, hierarchy, sketches, seed, "Learning floors")
    objects = with_floors(filters, hierarchy, objects, trials, lesson.samples, lesson.textured)
    return Parts(leaves, hierarchy, objects)
