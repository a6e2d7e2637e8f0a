"""With a box on a page, the page shows whether a near copy is an instance or another symbol."""

from itertools import product

import partwise
from tests.behaviour.expectations import assert_finds
from tests.figures import METER, Page, corners, figure, line, loop

SIDES = [(56, 44), *product((49, 53, 59, 63), (39, 42, 47, 50))]


def vessel(width, height):
    outline = corners(width - 4, height - 4)
    return figure(width, height, loop(*outline), line(outline[0], 0, outline[1]))


def from_first(page):
    return partwise.find(page.pixels, page.pixels, box=page.box(0, 2))


def laid_out(shapes):
    page = Page(520, 100 * -(-len(shapes) // 5))
    for n, (shape, label) in enumerate(shapes):
        page.put(shape, complex(60.3 + 100 * (n % 5), 50 + 100 * (n // 5)), label=label)
    return page


def test_where_no_two_instances_have_the_same_proportions_all_are_found():
    page = laid_out([*((vessel(*each), "example") for each in SIDES), (METER, None)])
    assert_finds(from_first(page), page.truth)


def test_where_instances_repeat_exactly_other_proportions_are_another_symbol():
    page = laid_out([(vessel(56, 44), "example")] * 8 + [(vessel(66, 38), None)] * 2)
    assert_finds(from_first(page), page.truth)


def test_a_page_that_varies_lets_other_proportions_in_where_one_that_repeats_does_not():
    varied = laid_out([(vessel(*each), "example") for each in SIDES])
    exact = laid_out([(vessel(56, 44), "example")] * 8)
    other = laid_out([(vessel(68, 44), "example")]).pixels
    confidences = [
        partwise.find(each.pixels, other, box=each.box(0, 2), threshold=0).confidence.max()
        for each in (varied, exact)
    ]
    assert confidences[0] > max(confidences[1], 0.5)
