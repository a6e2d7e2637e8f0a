"""A learned model names, samples, and shows its parts and their evidence."""

import numpy as np
import pytest

from partwise import PartwiseError
from partwise.compose import log_likelihood_ratio
from tests.behaviour.expectations import assert_finds, by_level
from tests.drawing import Sheet, crop


def anywhere(label, seed):
    rng = np.random.default_rng(seed)
    return Sheet(260, 200, seed).put(label, *rng.uniform(70, 130, 2), rng.uniform(20, 100), 0.05)


def test_it_names_each_shape_wherever_it_is_and_whatever_its_size(symbols):
    sheets = [anywhere(label, seed) for seed, label in enumerate(symbols.labels * 3)]

    results = symbols.classify([sheet.pixels for sheet in sheets])

    assert [each.label for each in results] == symbols.labels * 3
    assert all(0.5 < each.confidence <= 1 for each in results)
    for result, sheet in zip(results, sheets, strict=True):
        low, high = np.reshape(sheet.truth[0][1], (2, 2))
        assert result.parse.part == result.label
        assert ((low < result.parse.xy) & (result.parse.xy < high)).all()


def test_uneven_light_changes_no_name(symbols):
    light = np.linspace(0.5, 1, 260)
    images = [np.uint8(anywhere(label, 1).pixels * light) for label in symbols.labels]
    assert [each.label for each in symbols.classify(images)] == symbols.labels


def test_a_result_is_the_same_alone_and_in_any_batch(symbols, set_num_threads):
    images = [anywhere(label, seed).pixels for seed, label in enumerate(symbols.labels * 3)]
    together = symbols.classify(images)
    set_num_threads(1)
    for image, result in zip(images[::4], together[::4], strict=True):
        alone = symbols.classify(image)
        assert (alone.confidence, alone.parse) == (result.confidence, result.parse)


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (60, 50)], ids=str)
def test_a_blank_image_has_no_confidence(symbols, shape):
    assert symbols.classify(np.full(shape, 200, np.uint8)).confidence == 0


def test_an_unreadable_image_in_a_batch_is_named(symbols):
    with pytest.raises(PartwiseError, match="image 2"):
        symbols.classify([crop("E"), np.zeros(3)])


def assert_finds_its_samples(model):
    image, truth = model.sample(model.labels)
    assert_finds(model.detect(image), [(each.label, each.xyxy) for each in truth])


def test_it_finds_its_own_samples(symbols):
    assert_finds_its_samples(symbols)


@pytest.mark.slow
def test_it_finds_its_own_samples_of_extreme_sizes(oddities):
    """A sample bends a long ruler, and bent print is in doubt."""
    image, truth = oddities.sample(oddities.labels)
    found = oddities.detect(image, threshold=0.01)
    best = [found.labels.index(label) for label in truth.labels]
    assert_finds(found[best], [(each.label, each.xyxy) for each in truth])


def test_samples_differ_and_their_parses_lie_on_them(symbols):
    image, truth = symbols.sample(["cross"] * 2)
    first, second = truth.xyxy
    assert not np.allclose(first[2:] - first[:2], second[2:] - second[:2], atol=0.1)
    np.testing.assert_allclose(truth[0].parse.xy, (first[:2] + first[2:]) / 2, atol=6)
    assert (symbols.sample(0, size=(9, 7))[0] == np.full((7, 9), np.median(image))).all()


@pytest.mark.parametrize("level", [0, 1, 2])
def test_the_parts_of_a_level_are_found_on_the_ink_alone(symbols, level):
    sheet = Sheet(300, 200).put("cross", 80, 120)

    found = symbols.detect(sheet.pixels, level=level)

    assert len(found) > 0 and set(found.labels) <= set(symbols.parts[level])
    assert all(np.abs(np.subtract(each.parse.xy, (80, 120))).max() < 40 for each in found)
    assert (found[0].parse.part, len(by_level(found[0].parse))) == (found.labels[0], level + 1)
    assert len(symbols.detect(Sheet(99, 99).pixels, threshold=0, level=level)) == 0


def test_evidence_is_greatest_on_the_object_and_at_least_that_of_its_parse(symbols):
    image = Sheet(300, 200).put("flag", 210, 60).pixels
    root = symbols.detect(image, exact=True)[0].parse  # on the image's own lattice

    evidence = symbols.evidence(image, "flag")

    assert evidence.shape == image.shape and evidence.max() >= root.evidence
    np.testing.assert_allclose(
        np.argwhere(evidence == evidence.max()).mean(axis=0), (60, 210), atol=14
    )
    part = max(root.children, key=lambda each: each.evidence)
    assert symbols.evidence(image, part.part).max() >= part.evidence


def test_only_a_hand_built_model_scores_a_given_parse(symbols):
    image, truth = symbols.sample()
    with pytest.raises(PartwiseError, match="hand-built"):
        log_likelihood_ratio(symbols, image, truth[0].parse)
