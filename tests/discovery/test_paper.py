"""Discovery sees what was drawn: in any light, among specks, and with boxes tight to the ink."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

import partwise
from partwise._discovery.completion import MARGIN, Shape
from partwise._discovery.figures import Figure
from partwise._discovery.labelling import is_exhaustive
from partwise._discovery.mosaic import CELL, PAPER, SHAPE_CELLS, sample_mosaic
from partwise._discovery.survey import survey
from partwise._model.examples import LabelledImage, Picture
from tests.behaviour.expectations import assert_finds
from tests.discovery import spoiling as s
from tests.discovery.conftest import COUNTS
from tests.discovery.test_steps import CONFIG, shape
from tests.drawing import Sheet, grid

LIGHTS = {
    "gradient": [s.gradient],
    "vignette": [s.vignette],
    "shadow": [s.shadow],
    "shadow on a corner": [s.corner_shadow],
    "shadow on a gradient": [s.shadow, lambda page, rng: (page + s.gradient(page, rng)) / 2],
    "grainy pencil in a vignette": [s.pencil, s.vignette, s.grain],
}
SPECKS = {"sparse": [s.sparse], "dense": [s.dense], "toner": [s.toner]}


def each_of(cases):
    return pytest.mark.parametrize("faults", cases.values(), ids=list(cases))


def sheets(seeds):
    labels = np.repeat(list(COUNTS), list(COUNTS.values()))
    return [grid(np.random.default_rng(n).permutation(labels).tolist(), seed=n) for n in seeds]


def mosaic_of(page):
    """With a pixel for each of the page's. Returns the part that is the page, too."""
    pile = [LabelledImage("page", lambda color=False: Picture(page))]
    mosaic = sample_mosaic(pile, replace(CONFIG, size=CELL * SHAPE_CELLS), np.random.default_rng(0))
    top, left = CELL * np.array(mosaic.pieces[0].corner)
    return mosaic, mosaic.grey[top:, left:][: len(page), : page.shape[1]].astype(int) - PAPER


@each_of(LIGHTS)
def test_a_drawing_in_uneven_light_has_its_polarity_and_its_pen(faults):
    clean = [each.pixels for each in sheets(range(3))]
    for even, uneven in zip(clean, s.spoiled(clean, *faults), strict=True):
        assert survey(uneven)[:2] == (True, False)
        assert survey(uneven).cell == pytest.approx(survey(even).cell, rel=0.1)


def test_chalk_in_uneven_light_is_light_on_dark():
    (board,) = s.spoiled([255 - 0.6 * sheets([0])[0].pixels], s.vignette)
    assert survey(board)[:2] == (True, True)


def test_a_smooth_photograph_is_no_drawing():
    rng = np.random.default_rng(0)
    clouds = sum(
        blur * ndimage.gaussian_filter(rng.normal(size=(300, 300)), blur) for blur in (3, 30)
    )
    assert not survey((128 + 80 * clouds).clip(0, 255).astype(np.uint8)).is_drawing


@each_of(LIGHTS | SPECKS)
def test_the_sample_holds_the_ink_and_neither_light_nor_specks(faults):
    clean = grid(["valve", "flag", "E"] * 8, columns=6).pixels
    _, seen = mosaic_of(s.spoiled([clean], *faults)[0])

    assert np.mean(seen[clean < 64] < -6) > 0.9
    assert np.mean(np.abs(seen[ndimage.minimum_filter(clean, 7) == 255]) > 16) < 0.001


@pytest.mark.parametrize(("grey", "side"), [(0, 100), (0, 260), (140, 100)])
def test_a_large_filled_shape_is_no_shadow(grey, side):
    sheet = Sheet(400, 400)
    sheet.cover((70, 70, 70 + side, 70 + side), grey)
    _, seen = mosaic_of(sheet.pixels)
    assert (seen[sheet.pixels == grey] < -50).all()


@pytest.mark.slow
@each_of({"sparse": [s.sparse], "dust in a shadow": [s.dust, s.shadow]})
def test_specks_are_no_class(faults):
    assert partwise.discover(s.spoiled([np.full((400, 500), 255)] * 5, *faults)).labels == []


@pytest.mark.slow
def test_the_classes_are_the_shapes_among_specks_and_in_uneven_light():
    faults, (new,) = (s.gradient, s.dense), sheets([50])
    model = partwise.discover(s.spoiled([each.pixels for each in sheets(range(5))], *faults))

    # The detector may miss a shape where the light is least.
    assert list(model.counts.values()) == pytest.approx([30, 20, 10], abs=1)
    named = model.rename(dict(zip(model.labels, COUNTS, strict=True)))
    assert_finds(named.detect(s.spoiled([new.pixels], *faults)[0]), new.truth, 0.75)


def test_the_boxes_of_a_class_are_its_ink(named):
    for sheet in sheets(range(50, 53)):
        assert_finds(named.detect(sheet.pixels), sheet.truth, 0.8)


def figure_and_truth(draw, width, height, faults=(), similarity=0.8):
    """Twelve copies, as a shape whose boxes are up to 2 cells too large, and their true boxes."""
    corners = 30 + np.argwhere(np.ones((3, 4))) * (height + 51, width + 53)
    image = Image.new("L", (4 * width + 240, 3 * height + 180), 255)
    for top, left in corners.tolist():
        draw(ImageDraw.Draw(image), left, top, left + width - 1, top + height - 1)
    mosaic, _ = mosaic_of(s.spoiled([np.array(image)], *faults)[0])
    corners += CELL * np.array(mosaic.pieces[0].corner)
    places, sides = corners // CELL - 1 - MARGIN, np.array([height, width]) // CELL + 3 + 2 * MARGIN
    copies = Shape((0, 0), sides, places, np.full(12, similarity, np.float32), 12)
    return Figure(mosaic, copies), np.hstack([corners, corners + np.array([height, width])])


def ring(pen, *xyxy):
    pen.ellipse(xyxy, outline=0, width=2)


def disc(pen, *xyxy):
    pen.ellipse(xyxy, fill=0)


def on_a_pipe(pen, left, top, right, bottom):
    pen.rectangle((left, top, right, bottom), outline=0, width=2)
    pen.line((left - 25, (top + bottom) // 2, right + 25, (top + bottom) // 2), 0, 2)


def dotted_stem(pen, left, top, right, bottom):
    pen.rectangle((left, top, left + 2, bottom), 0)
    pen.rectangle((right - 5, top, right, top + 5), 0)


def two_dots(pen, left, top, right, bottom):
    pen.rectangle((left, top, left + 4, top + 4), 0)
    pen.rectangle((right - 4, bottom - 4, right, bottom), 0)


@each_of({"clean": [], "shadow": [s.shadow], "toner": [s.toner], "dust": [s.dust]})
@pytest.mark.parametrize("draw", [ring, disc, on_a_pipe, dotted_stem])
@pytest.mark.parametrize("sides", [(90, 24), (24, 90), (100, 6), (13, 13)], ids=str)
def test_boxes_are_tight_to_the_shapes_own_ink(draw, sides, faults):
    figure, truth = figure_and_truth(draw, *sides, faults)
    errors = np.abs(CELL * figure.boxes() - truth)
    assert figure.is_drawn
    assert np.median(errors, axis=0).max() <= (2 if s.dust in faults else 0)


def test_dots_are_a_shape_only_if_they_always_lie_alike():
    assert figure_and_truth(two_dots, 20, 20, similarity=0.8)[0].is_drawn
    assert not figure_and_truth(two_dots, 20, 20, similarity=0.45)[0].is_drawn


def test_close_matches_are_background_only_if_they_are_another_shapes():
    similarity = np.repeat(np.float32([0.8, 0.65, 0.2]), [20, 4, 26])
    first = replace(shape(0, range(50), 0, 12), similarity=similarity, count=20)
    look_alike = shape(1, range(20, 24), 0, 12)

    assert not is_exhaustive(first, [first], CONFIG)
    assert is_exhaustive(first, [first, look_alike], CONFIG)


def test_look_alikes_that_tail_off_are_background():
    similarity = np.append(np.full(20, 0.8), np.linspace(0.68, 0.1, 30)).astype(np.float32)
    only = replace(shape(0, range(50), 0, 12), similarity=similarity, count=20)
    assert is_exhaustive(only, [only], CONFIG)
