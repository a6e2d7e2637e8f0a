"""The table of candidates, and the parses that it carries."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise._features.pyramid import Window
from partwise._geometry.pose import Pose, turn_of
from partwise._model.scorers import Score
from partwise._search.bottom_up import bottom_up
from partwise._search.candidates import Candidates
from partwise._search.parses import Forest, frame_of
from partwise._search.plan import make_plan
from partwise._search.top_down import top_down
from tests.naive.models import generators, lattices, random_hierarchy, random_maps

TREES, SIDE = 7, 1000
picks = st.lists(st.integers(0, TREES - 1), max_size=10)


def random_forest(rng, shapes):
    """Of TREES parses, all inside an image of SIDE x SIDE pixels."""
    hierarchy = random_hierarchy(rng, shapes, children=(1, 3), misses=True, mixed=True)
    plan = make_plan(hierarchy, range(hierarchy.sizes[-1]))
    margin = -(-plan.margin // plan.steps[-1])
    leaves = random_maps(rng, hierarchy.leaves, (2 * margin + 4) * plan.steps[-1])
    templates = rng.integers(hierarchy.sizes[-1], size=TREES)
    places = margin + rng.integers(4, size=(TREES, 2))
    levels = top_down(plan, bottom_up(plan, leaves), templates, places)
    return Forest(plan.parts, frame_of(Window(2, 3, 5, *leaves.shape[1:])), (SIDE, SIDE), levels)


def candidates_of(rng, forest):
    pose = Pose.of(rng.uniform(0, 99, (TREES, 2)) @ (1, 1j))
    return Candidates.of(pose, rng.uniform(5, 9, (TREES, 2)), 0, forest, odds=np.arange(TREES))


def trees_of(candidates):
    pairs = zip(candidates.forest, candidates.root, strict=True)
    return [forest.tree(root, "a") for forest, root in pairs]


def nodes_of(tree):
    return [tree, *(node for child in tree.children for node in nodes_of(child))]


def count_nodes(forest):
    return sum(len(level.plane) for level in forest.levels)


@given(generators, lattices(), picks)
def test_a_forest_keeps_only_the_chosen_trees_and_changes_none(rng, shapes, rows):
    forest, roots = random_forest(rng, shapes), np.unique(np.array(rows, np.intp))
    expected = [forest.tree(root, "a") for root in roots]

    fewer = forest.only(roots)

    assert [fewer.tree(n, "a") for n in range(len(roots))] == expected
    assert count_nodes(fewer) == sum(len(nodes_of(tree)) for tree in expected)


@pytest.mark.parametrize(
    ("pose", "moved"),
    [
        (Pose.of(SIDE, 1, mirrored=True), lambda x, y: (SIDE - x, y)),
        (Pose.of(SIDE * 1j, turn_of(90)), lambda x, y: (y, SIDE - x)),
        (Pose.of(3 + 4j, turn_of(90) / 2, mirrored=True), lambda x, y: (3 + y / 2, 4 + x / 2)),
    ],
    ids=["mirrored", "turned", "both"],
)
@given(rng=generators, shapes=lattices())
def test_posing_a_forest_moves_every_part_and_changes_nothing_else(pose, moved, rng, shapes):
    forest = random_forest(rng, shapes)
    before, after = (nodes_of(f.tree(0, "a")) for f in (forest, forest.posed(pose, (SIDE, SIDE))))
    for old, new in zip(before, after, strict=True):
        assert new.xy == pytest.approx(moved(*old.xy))
        assert (new.part, new.evidence, new.visible) == (old.part, old.evidence, old.visible)


def test_parts_that_a_pose_takes_out_of_the_image_are_not_visible():
    forest = random_forest(np.random.default_rng(0), [((2, 2), 1)])
    inside, outside = (forest.posed(Pose.of(SIDE), (SIDE, n * SIDE)) for n in (2, 1))
    assert any(inside.tree(n, "a").visible for n in range(TREES))
    assert not any(outside.tree(n, "a").visible for n in range(TREES))


@given(generators, lattices(), picks.filter(len))
def test_compacting_keeps_each_rows_parse_and_frees_the_rest(rng, shapes, rows):
    forest = random_forest(rng, shapes)
    features = np.fromiter(rng.random((TREES, 3)), object, TREES)
    some = replace(candidates_of(rng, forest), features=features)[rows]

    compact = some.compacted()

    assert trees_of(compact) == [forest.tree(row, "a") for row in rows]
    assert compact.odds.tolist() == rows and np.array_equal(compact.xyxy, some.xyxy)
    needed = sum(len(nodes_of(forest.tree(row, "a"))) for row in set(rows))
    assert [count_nodes(each) for each in set(compact.forest)] == [needed]
    assert compact.features.tolist() == [None] * len(rows)


def test_rows_of_several_tiles_keep_their_own_parses():
    rng = np.random.default_rng(0)
    first, second = (random_forest(rng, [((2, 2), 1)]) for _ in range(2))
    tiles = [candidates_of(rng, f)[r] for f, r in ((first, [5, 2]), (first, []), (second, [3]))]

    joined = Candidates.concatenate([each.compacted() for each in tiles])[::-1]

    assert trees_of(joined) == [second.tree(3, "a"), first.tree(2, "a"), first.tree(5, "a")]


def test_the_boxes_of_a_turned_candidate_as_worked_by_hand():
    turned = Candidates.of(Pose.of(10 + 20j, turn_of(90)), np.array([(2.0, 8)]), 0)
    assert turned.xyxy.tolist() == [[6, 19, 14, 21]] and turned.size.tolist() == [4]
    np.testing.assert_allclose(turned.corners, [[(9, 24), (9, 16), (11, 16), (11, 24)]])
    np.testing.assert_allclose(turned.enclosing, [(9, 16, 11, 24)])


def test_scoring_fills_one_column_of_a_new_table():
    proposals = Candidates.of(Pose.of([0, 1]), np.ones((2, 2)), 0, strength=[1, 2])
    scored = proposals.scored(Score.LINEAR, [3, 4])

    expected = np.zeros((2, len(Score)))
    expected[:, Score.PROPOSAL] = 1, 2
    assert proposals.scores.tolist() == expected.tolist()
    expected[:, Score.LINEAR] = 3, 4
    assert scored.scores.tolist() == expected.tolist()
