"""A training set's hierarchy: composed, fitted to the examples, and then trained with its leaves."""

from partwise._features.leaves import prepare
from partwise._model.edges import Edges
from partwise._model.leaves import Leaves
from partwise._training.data.training_set import TrainingSet
from partwise._training.templates.composition import keeping
from partwise._training.templates.joint import Parts, trained_jointly
from partwise._training.templates.misses import with_trained_misses
from partwise._training.templates.profiles import learn_objects, sketch_classes
from partwise._training.templates.trials import try_objects, with_floors, with_spreads


def learn_parts(training_set: TrainingSet, leaves: Leaves | Edges) -> Parts:
    parts = generative_parts(training_set, leaves)
    return trained_jointly(training_set, parts) if training_set.options.vouched else parts


def generative_parts(training_set: TrainingSet, leaves: Leaves | Edges) -> Parts:
    filters, seed, given = prepare(leaves), training_set.options.seed, training_set.options.parts
    sketches = sketch_classes(filters, training_set)
    hierarchy, templates = learn_objects(sketches, given)
    trials = try_objects(filters, hierarchy, sketches, seed, "Learning spreads")
    hierarchy = keeping(
        with_trained_misses(with_spreads(hierarchy, trials), training_set.photographic), given
    )
    trials = try_objects(filters, hierarchy, sketches, seed, "Learning floors")
    templates = with_floors(
        filters, hierarchy, templates, trials, training_set.samples, training_set.photographic
    )
    return Parts(leaves, hierarchy, templates)
