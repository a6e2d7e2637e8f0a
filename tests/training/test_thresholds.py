"""A class's threshold and its estimates, from scores whose truth is known."""

import numpy as np
import pytest
from hypothesis import given

from partwise._training.scorers.config import ThresholdConfig
from partwise._training.scorers.thresholds import Scores, estimated
from tests.naive.models import generators

NONE = np.empty(0)


def f1(threshold, instances, mistakes):
    hits = np.sum(instances > threshold)
    return 2 * hits / (hits + np.sum(mistakes > threshold) + len(instances))


@given(generators)
def test_the_threshold_parts_instances_from_mistakes_though_most_have_no_box(rng):
    gap = rng.uniform(-3, 3)
    instances, mistakes = rng.normal(gap + 5, 1.5, 60), rng.normal(gap - 4, 1.5, 150)
    scores = Scores(instances[:10], np.append(instances[10:], mistakes), NONE)

    threshold, precision, recall = estimated(scores, ThresholdConfig())

    assert f1(threshold, instances, mistakes) > 0.93
    assert precision > 0.35 and recall > 0.75  # the precision errs low where most have no box


def test_scores_that_are_all_too_bold_raise_the_threshold():
    rng = np.random.default_rng(0)
    instances, mistakes = rng.normal(8, 1, 10), rng.normal(0, 1, 100)
    threshold = estimated(Scores(instances, NONE, mistakes), ThresholdConfig()).threshold
    assert f1(0, instances, mistakes) < 0.4 and f1(threshold, instances, mistakes) == 1


def test_examples_that_are_never_proposed_lower_the_recall():
    boxed = np.array([6.0] * 6 + [-np.inf] * 4)
    assert estimated(Scores(boxed, NONE, NONE), ThresholdConfig()).recall == pytest.approx(0.6)
    assert estimated(Scores(boxed[6:], NONE, NONE), ThresholdConfig()) == (0, 0, 0)


def test_mistakes_that_score_as_examples_do_lower_the_precision():
    scores = Scores(np.full(10, 5.0), NONE, np.full(10, 5.0))
    assert estimated(scores, ThresholdConfig()).precision == pytest.approx(0.5, abs=0.05)
