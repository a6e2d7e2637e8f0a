from collections import defaultdict

import numpy as np
import pytest

from tests.behaviour.expectations import by_level
from tests.drawing import grid


def best_of(model, page):
    """The best detections, as many as the page has symbols."""
    best = list(model.detect(page.pixels, threshold=0))[: len(page.truth)]
    assert len(best) == len(page.truth)
    return best


@pytest.fixture
def found(symbols, page):
    return best_of(symbols, page)


def parents(detection):
    return [node for level in by_level(detection.parse)[1:] for node in level]


def test_a_parse_has_three_levels_or_more_above_its_leaves_and_names_each(found):
    for each in found:
        *lower, [root] = by_level(each.parse)
        assert len(lower) >= 3
        assert root.part == each.label
        for height, nodes in enumerate(lower):
            assert {node.part.split(":")[0] for node in nodes} == {str(height)}


def displacement_costs(found):
    nodes = (node for each in found for node in parents(each))
    return [sum(child.evidence for child in node.children) - node.evidence for node in nodes]


def test_a_parts_evidence_is_its_childrens_less_a_cost_that_is_often_nothing(found):
    assert min(displacement_costs(found)) == 0
    assert all(each.parse.evidence > 0 for each in found)


@pytest.mark.slow
def test_the_parts_of_a_deformable_class_pay_to_move(deformable_symbols, page):
    assert max(displacement_costs(best_of(deformable_symbols, page))) > 0


def test_a_part_lies_at_the_mean_of_its_children(found):
    for each in found:
        for node in parents(each):
            assert node.xy == pytest.approx(np.mean([child.xy for child in node.children], axis=0))


def assert_leaves_span_the_box(detection):
    places = [leaf.xy for leaf in by_level(detection.parse)[0]]
    span = [*np.min(places, axis=0), *np.max(places, axis=0)]
    assert span == pytest.approx(detection.xyxy, abs=16)  # four cells, which a part may slide


def test_the_leaves_of_a_parse_span_its_box(found):
    for each in found:
        assert_leaves_span_the_box(each)


def test_the_parse_of_a_mirror_image_lies_on_it(symbols):
    sheet = grid(["mirrored flag", "triangle", "triangle"])
    best = symbols.detect(sheet.pixels, threshold=0, mirror=True)[0]
    assert best.xyxy == pytest.approx(sheet.truth[0][1], abs=6)
    assert_leaves_span_the_box(best)


def test_every_part_of_an_object_in_plain_view_is_visible_and_nearly_every_leaf(found):
    # A part with a single leaf is no surer than that leaf.
    parts = (node for each in found for node in parents(each) if len(by_level(node)[0]) > 1)
    assert all(node.visible for node in parts)
    # A posed template's leaves are those of a single example, so a bent stroke may miss one.
    assert np.mean([leaf.visible for each in found for leaf in by_level(each.parse)[0]]) > 0.96


@pytest.mark.slow
def test_a_deformable_object_in_plain_view_lacks_one_leaf_at_most(deformable_symbols, page):
    found = best_of(deformable_symbols, page)
    assert max(sum(not leaf.visible for leaf in by_level(each.parse)[0]) for each in found) <= 1


def test_a_name_stands_for_the_same_children_in_every_tree(found):
    made_of = defaultdict(set)
    for each in found:
        for node in parents(each)[:-1]:
            made_of[node.part].add(tuple(child.part for child in node.children))
    assert {len(ways) for ways in made_of.values()} == {1}


def test_parses_of_different_classes_have_parts_in_common_at_every_level(found):
    labels = defaultdict(set)
    for each in found:
        for node in (node for level in by_level(each.parse)[:-1] for node in level):
            labels[node.part].add(each.label)
    shared_levels = {int(part.split(":")[0]) for part, users in labels.items() if len(users) > 1}
    assert shared_levels == set(range(len(by_level(found[0].parse)) - 1))


def test_every_dictionary_below_the_templates_is_shared_within_and_between_classes(symbols):
    hierarchy, label = symbols._data.hierarchy, symbols._data.templates.label
    uses = np.eye(len(label), dtype=bool)  # (templates, parts of the level)
    for level, size in zip(hierarchy.levels[::-1], hierarchy.sizes[-2::-1], strict=True):
        made_of = np.zeros((len(level), size), bool)
        made_of[level.parent, level.child] = True
        uses = uses @ made_of
        by_class = np.array([uses[label == each].sum(axis=0) for each in np.unique(label)])
        # An example gives up to three trained templates, so a fourth user is of another example.
        # Copies of print are one style, whose templates differ in their poses.
        assert (by_class > (1 if symbols._data.rigid.all() else 3)).any()
        assert ((by_class > 0).sum(axis=0) > 1).any()
