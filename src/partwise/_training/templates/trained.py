"""Trained templates: composed, fitted to the examples, and then trained with their leaves."""

from partwise._features.leaves import prepare
from partwise._model.edges import Edges
from partwise._model.leaves import Leaves
from partwise._training.data.training_set import TrainingSet
from partwise._training.templates.composition import keeping
from partwise._training.templates.joint import Parts, trained_jointly
from partwise._training.templates.misses import with_trained_misses
from partwise._training.templates.profiles import class_profiles, compose_templates
from partwise._training.templates.trials import run_trials, with_spreads, with_thresholds


def learn_parts(training_set: TrainingSet, leaves: Leaves | Edges) -> Parts:
    return trained_jointly(training_set, generative_parts(training_set, leaves))


def generative_parts(training_set: TrainingSet, leaves: Leaves | Edges) -> Parts:
    """The parts before joint training: shared, with spreads, misses and proposal thresholds."""
    filters, given = prepare(leaves), training_set.options.parts
    config = training_set.options.config.templates
    profiles = class_profiles(filters, training_set)
    hierarchy, templates = compose_templates(profiles, config.sharing_loss, given)
    trials = run_trials(filters, hierarchy, profiles, training_set, "Learning spreads")
    hierarchy = with_spreads(hierarchy, trials, config)
    hierarchy = keeping(with_trained_misses(hierarchy, training_set.photographic, config), given)
    trials = run_trials(filters, hierarchy, profiles, training_set, "Learning thresholds")
    templates = with_thresholds(filters, hierarchy, templates, trials, training_set)
    return Parts(leaves, hierarchy, templates)
