"""Look-alikes of print, among the candidates that have no box."""

from types import SimpleNamespace

import numpy as np

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose
from partwise._training.data.examples import exemplar_of, from_page
from partwise._training.scorers.lookalikes import patches_of, print_of
from tests.drawing import grid


def valves(wobble):
    sheet = grid(["valve"] * 8, wobble=wobble)
    examples = (from_page(0, sheet.pixels, np.array(box)) for _, box in sheet.truth)
    return SimpleNamespace(
        rigid=False, photographic=False, exemplars=tuple(map(exemplar_of, examples))
    )


def test_a_stroke_more_departs_from_printed_examples_and_a_copy_in_a_poor_box_does_not():
    known, sheet = print_of(valves(0.005)), grid(["valve", "valve with a stem"] * 2, wobble=0.005)
    boxes = np.array([box for _, box in sheet.truth])
    boxes[2:] += (2, -1, 1, 2)
    poses = Pose.of(boxes @ np.array([0.5, 0.5j, 0.5, 0.5j]))
    patches = patches_of(Pyramid(sheet.pixels, 4), poses, boxes[:, :1:-1] - boxes[:, 1::-1])
    assert (known.departures(patches) > 1).tolist() == [False, True, False, True]


def test_handwriting_is_not_print():
    assert print_of(valves(0.12)) is None
