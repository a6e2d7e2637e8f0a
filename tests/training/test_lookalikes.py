"""Look-alikes of print, among the candidates that have no box."""

from types import SimpleNamespace

import numpy as np

from partwise._features.pyramid import Pyramid
from partwise._geometry.pose import Pose
from partwise._training.data.examples import exemplar_of, from_page
from partwise._training.scorers.lookalikes import patches_of, print_of
from tests.drawing import grid


def class_of(*labels):
    sheet = grid(labels, wobble=0.005)
    examples = (from_page(0, sheet.pixels, np.array(box)) for _, box in sheet.truth)
    return SimpleNamespace(
        rigid=False, photographic=False, exemplars=tuple(map(exemplar_of, examples))
    )


def test_a_stroke_more_departs_from_printed_examples_and_a_copy_in_a_poor_box_does_not():
    known, sheet = (
        print_of(class_of(*["valve"] * 8)),
        grid(["valve", "valve with a stem"] * 2, wobble=0.005),
    )
    boxes = np.array([box for _, box in sheet.truth])
    boxes[2:] += (2, -1, 1, 2)
    poses = Pose.of(boxes @ np.array([0.5, 0.5j, 0.5, 0.5j]))
    patches = patches_of(Pyramid(sheet.pixels, 4), poses, boxes[:, :1:-1] - boxes[:, 1::-1])
    assert (known.departures(patches) > 1).tolist() == [False, True, False, True]


def test_examples_that_differ_everywhere_are_not_print():
    assert print_of(class_of(*["valve", "E", "F", "flag"] * 2)) is None


def test_a_missing_stroke_departs_though_lines_join_some_examples_and_not_others():
    sheet = grid(["circle"] * 10, size=56, wobble=0.002)
    pixels, boxes = sheet.pixels.copy(), np.array([box for _, box in sheet.truth])
    for n, (left, top, right, bottom) in enumerate(boxes.astype(int)):
        y = (top + bottom) // 2
        pixels[y - 1 : y + 1, left + 2 : right - 2] *= n == 9
        if n in (0, 1, 8):
            pixels[y - 1 : y + 2, left - 20 : left + 2] = 0
    exemplars = tuple(exemplar_of(from_page(0, pixels, box)) for box in boxes[:8])
    known = print_of(SimpleNamespace(rigid=False, photographic=False, exemplars=exemplars))
    poses = Pose.of(boxes[8:] @ np.array([0.5, 0.5j, 0.5, 0.5j]))
    patches = patches_of(Pyramid(pixels, 4), poses, boxes[8:, :1:-1] - boxes[8:, 1::-1])
    assert (known.departures(patches) > 1).tolist() == [False, True]
