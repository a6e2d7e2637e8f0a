"""Each step of discovery, against its naive twin or a case whose answer is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise._discovery import completion, deduplication, part_detection, relations
from partwise._discovery.completion import Shape
from partwise._discovery.config import DiscoveryConfig
from partwise._discovery.matching import Matcher
from partwise._discovery.part_detection import PartDetections
from partwise._discovery.reranking import bimodal_split, held_out_scorer, reranked
from tests.naive import discovery as naive

CONFIG = DiscoveryConfig(classes=32, size=None, seed=0, either_polarity=False, edges=None)
generators = st.integers(0, 2**32).map(np.random.default_rng)


def noise(rng, *shape, deviation=30):
    return rng.normal(0, deviation, shape).clip(-127, 127).astype(np.int8)


@given(generators)
def test_alignment_finds_the_most_similar_place_nearby_even_at_the_border(rng):
    features, template = noise(rng, 9, 11, 4), noise(rng, 4, 3, 4).astype(np.float32)
    places = rng.integers(-3, 10, (5, 2))

    best, similarity = Matcher(features).aligned(template, places)

    for (y, x), place, value in zip(places, best, similarity, strict=True):
        near = (
            naive.similarity(features, template, y + i - 1, x + j - 1) for i, j in np.ndindex(3, 3)
        )
        assert value == pytest.approx(max(near), abs=1e-5)
        assert value == pytest.approx(naive.similarity(features, template, *place), abs=1e-5)


def test_candidates_hold_every_planted_copy_across_the_tiles():
    rng = np.random.default_rng(0)
    template = noise(rng, 4, 5, 12, deviation=40).repeat(3, 0).repeat(3, 1)
    features, places = noise(rng, 420, 400, 12, deviation=8), 5 + 41 * np.argwhere(np.ones((10, 9)))
    for y, x in places:
        features[y : y + 12, x : x + 15] = template
    matcher, template = Matcher(features), template.astype(np.float32)

    (found,) = matcher.candidates([template], len(places))

    assert sorted(matcher.aligned(template, found)[0].tolist()) == places.tolist()


@given(generators)
def test_held_out_scores_are_those_of_a_fit_to_the_other_folds(rng):
    crops, folds, targets = noise(rng, 20, 2, 3, 4), np.arange(20) % 3, rng.normal(size=20)
    expected = naive.held_out_scores(crops, folds, targets)
    assert held_out_scorer(crops, folds) @ targets == pytest.approx(expected, abs=1e-4)


def test_reranking_leaves_out_matches_that_have_only_the_common_stroke():
    rng = np.random.default_rng(0)
    stroke, mark = noise(rng, 2, 6, 6, 12)
    crops = stroke + noise(rng, 200, 6, 6, 12, deviation=10)
    instances = [*range(14), *range(100, 116)]
    crops[instances] += mark // 2

    order, count, separation = reranked(crops, np.arange(200) % 8, 20, CONFIG.instance_score_ratio)

    assert sorted(order[:count]) == instances
    assert separation > 0.9


def test_two_kinds_are_split_and_an_even_spread_is_not():
    rng = np.random.default_rng(0)
    common, difference = noise(rng, 2, 4, 4, 12, deviation=20).repeat(3, 1).repeat(3, 2)

    def crops(amounts):
        pure = common + np.multiply.outer(amounts, difference)
        return (pure + noise(rng, *pure.shape, deviation=10)).astype(np.int8)

    side = bimodal_split(crops(np.repeat([-0.4, 0.4], [15, 25])))
    assert (side == side[0]).tolist() == [True] * 15 + [False] * 25
    assert bimodal_split(crops(np.linspace(-0.4, 0.4, 40))) is None


@given(generators)
def test_overlaps_are_those_of_the_boxes_pixels(rng):
    corners = rng.integers(12, size=(rng.integers(3, 12), 2))
    boxes = np.hstack([corners, corners + rng.integers(1, 8, corners.shape)]).astype(float)
    expected = [
        naive.overlaps(each, boxes[3:], deduplication.MIN_CONTAINMENT) for each in boxes[:3]
    ]
    np.testing.assert_allclose(deduplication.overlaps(boxes[:3], boxes[3:]), expected)


@given(generators)
def test_a_match_is_dropped_only_for_a_better_one_that_is_kept(rng):
    places, sides = rng.integers(20, size=(30, 2)), rng.integers(1, 12, 2)
    assert np.flatnonzero(completion._survives_nms(places, sides)).tolist() == naive.apart(
        places, sides
    )


@given(generators)
def test_neighbours_are_counted_within_one_image(rng):
    place, part = rng.integers(12, size=(40, 2)), rng.integers(3, size=40)
    piece, reach, width = rng.integers(2, size=40).astype(np.int16), rng.integers(1, 5, 2), 30
    keys = place @ (width, 1)
    index = (each[np.argsort(keys)] for each in (keys, part, piece))

    around = relations._neighbours(keys[part == 1], piece[part == 1], *index, width, reach, 3)

    np.testing.assert_array_equal(around, naive.neighbours(place, part, piece, 1, reach, 3))


@given(generators, st.booleans())
def test_part_detections_are_prominent_peaks_above_their_thresholds(rng, across_parts):
    evidence = (7 * rng.integers(9, size=(3, 14, 15))).astype(np.int16)
    thresholds, core = rng.uniform(10, 50, 3).astype(np.float32), (2, 12, 3, 13)
    rules = part_detection.MIN_PROMINENCE, part_detection.MIN_SHARE_OF_BEST * across_parts
    found = part_detection._peaks(evidence, thresholds, core, across_parts)
    assert sorted(found.tolist()) == naive.peaks(evidence, thresholds, core, *rules)


def pairs_among(places):
    part = np.repeat(np.arange(len(places)), list(map(len, places)))
    detections = PartDetections(part, np.vstack(places), np.full(len(part), 100), np.bincount(part))
    sites, step = [2.0 * np.argwhere(np.ones((2, 2)))] * len(places), np.ones(2, np.intp)
    return relations.cluster_pairs(
        detections, np.zeros(len(part), np.int16), sites, step, (2, 1), CONFIG
    )


def test_parts_in_one_relation_become_a_pair_and_scattered_ones_do_not():
    first, second, third = np.random.default_rng(0).integers(400, size=(3, 100, 2))

    level = pairs_among([first, first + np.array([1, 6]), third]).level

    assert sorted(level.child) == [0, 1]
    assert np.diff(level.offset[np.argsort(level.child)], axis=0).tolist() == [[1, 6]]
    assert pairs_among([first, second, third]) is None


def shape(name, columns, left, width):
    """Ten cells tall, at `left` in each of those columns of a wide grid."""
    places = np.array([(0, 100 * each + left) for each in columns]) - completion.MARGIN
    sides = np.array([10, width]) + 2 * completion.MARGIN
    return Shape((0, name), sides, places, np.ones(len(places), np.float32), len(places), 0.95)


@pytest.mark.parametrize(
    ("shapes", "kept"),
    [
        pytest.param([(range(9), 0, 8), (range(9), 0, 20)], [1], id="a fragment"),
        pytest.param(
            [(range(10), 0, 14), (range(5), 0, 20), (range(5, 10), 0, 21)], [1, 2], id="shared"
        ),
        pytest.param([(range(9), 0, 20), (range(8), 1, 20)], [0], id="a duplicate"),
        pytest.param(
            [(range(5), 0, 20), (range(30), 0, 9), (range(-25, 5), 11, 9)], [1, 2], id="a group"
        ),
        pytest.param([(range(5), 0, 20), (range(50), 0, 5)], [0, 1], id="also alone"),
    ],
)
def test_classes_are_the_shapes_that_nothing_larger_explains(shapes, kept):
    def template(each):
        return noise(np.random.default_rng(each.origin[1]), *each.sides, 12).astype(np.float32)

    found = deduplication.deduplicated(
        [shape(n, *each) for n, each in enumerate(shapes)], template, CONFIG
    )

    assert sorted(each.origin[1] for each in found) == kept
