"""A rigid class's example is registered on the pixels, so the lattice leaves no trace."""

import numpy as np
import pytest

import partwise
from tests.behaviour.expectations import log_odds
from tests.drawing import crop, grid


@pytest.mark.parametrize("rotate", [0, 180])
def test_a_shift_of_the_page_changes_neither_the_copies_nor_their_odds(rotate):
    model = partwise.learn({"valve": [crop("valve", wobble=0)]}, rotate=rotate)
    page = grid(["valve", "valve with a stem", "valve", "cross", "valve"], wobble=0).pixels

    def found_at(x, y):
        found = model.detect(np.pad(page, ((y, 0), (x, 0)), "edge"))
        order = found.xyxy[:, :2].sum(axis=1).argsort()
        return np.column_stack([found.xyxy - (x, y, x, y), log_odds(found.confidence)])[order]

    expected = found_at(0, 0)
    assert len(expected) >= 3
    for shift in ((1, 0), (2, 3), (5, 1), (7, 6)):
        assert found_at(*shift) == pytest.approx(expected, abs=0.2)
