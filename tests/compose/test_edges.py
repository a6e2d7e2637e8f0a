import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

import partwise
from partwise import PartwiseError
from partwise._features.leaves import leaf_evidence, prepare
from partwise._features.pyramid import Pyramid, Window
from partwise.compose import Part, build, learn_edges
from tests.behaviour.expectations import assert_finds, assert_same
from tests.drawing import crop, grid

DIRECTIONS = np.arange(8) * 22.5


def discs(seed):
    """Grainy discs of random greys, and their outlines."""
    rng, regions = np.random.default_rng(seed), Image.new("L", (160, 120))
    for number, corner in enumerate(rng.uniform(-10, 120, (6, 2)), start=1):
        ImageDraw.Draw(regions).ellipse([*corner, *corner + rng.uniform(30, 60)], number)
    regions = np.array(regions)
    grey = ndimage.gaussian_filter(rng.uniform(20, 235, 7)[regions], 0.8) + rng.normal(
        0, 4, regions.shape
    )
    return grey.clip(0, 255).astype(np.uint8), ndimage.morphological_gradient(regions, 2) > 0


@pytest.fixture(scope="module")
def edges():
    return learn_edges(*zip(*map(discs, range(8)), strict=True))


def step_edge(degrees):
    """Through the middle of 41 x 41 pixels, counter-clockwise as seen."""
    y, x = np.mgrid[-20:21, -20:21]
    turn = np.radians(degrees)
    return np.rint(128 + 80 * np.tanh(y * np.cos(turn) + x * np.sin(turn))).astype(np.uint8)


@pytest.mark.parametrize("degrees", DIRECTIONS)
def test_an_edge_is_evidence_for_its_own_direction_and_flat_grey_is_against_all(edges, degrees):
    model = build(edges, [Part("any", [("edge 0", (0, 0))])])
    maps = np.array([model.evidence(step_edge(degrees), name) for name in model.parts[0]])
    assert model.parts[0][maps[:, 20, 20].argmax()] == f"edge {degrees:g}"
    assert maps[:, 20, 20].max() > 2
    assert maps.max(axis=0).min() < -1


def test_an_edge_steeper_than_any_that_was_marked_is_still_an_edge(edges):
    model = build(edges, [Part("any", [("edge 0", (0, 0))])])
    assert model.evidence(step_edge(0) > 128, "edge 0").max() > 2


def test_a_learned_models_leaves_are_the_same_ratios_four_to_a_cell(edges):
    image = discs(20)[0]
    model = build(edges, [Part("any", [("edge 0", (0, 0))])])
    by_pixel = np.array([model.evidence(image, name) for name in model.parts[0]]) * 16

    leaves = leaf_evidence(prepare(edges), Pyramid(image, 2), Window(2, 0, 0, 60, 80))

    for y, x in np.ndindex(2, 2):
        present, absent = leaves.reshape(60, 80, 2, 2, 2, 8)[:, :, y, x].transpose(2, 3, 0, 1)
        np.testing.assert_array_equal(present, by_pixel[:, y::2, x::2].clip(-127, 127))
        np.testing.assert_array_equal(absent, -present)


def test_a_square_built_from_edges_is_found_and_a_disc_is_not(edges):
    square = [
        Part("across", [("edge 0", (x, 0)) for x in (-9, -3, 3, 9)], spread=1),
        Part("down", [("edge 90", (0, y)) for y in (-9, -3, 3, 9)], spread=1),
        Part(
            "square", [("across", (0, -7)), ("across", (0, 7)), ("down", (-7, 0)), ("down", (7, 0))]
        ),
    ]
    model, canvas = build(edges, square), Image.new("L", (140, 80), 200)
    ImageDraw.Draw(canvas).rectangle((20, 30, 47, 57), 60)
    ImageDraw.Draw(canvas).ellipse((80, 20, 107, 47), 60)

    found = model.detect(canvas)

    assert_finds([found[0]], [("square", (20, 30, 48, 58))], 0.7)
    assert all(each.parse.evidence < found[0].parse.evidence - 10 for each in list(found)[1:])
    image, truth = model.sample(2)
    assert_finds(model.detect(image), [(each.label, each.xyxy) for each in truth])


def test_learning_takes_edges_in_place_of_patches(edges, tmp_path):
    model = partwise.learn({"valve": [crop("valve", 40, seed) for seed in range(3)]}, edges=edges)
    sheet = grid(["valve", "circle", "valve", "E"])
    assert_finds(model.detect(sheet.pixels), sheet.truth[::2])
    model.save(tmp_path / "model")
    assert_same(partwise.load(tmp_path / "model").detect(sheet.pixels), model.detect(sheet.pixels))


def test_folders_are_matched_by_name(edges, tmp_path):
    for name in ("images", "marks"):
        (tmp_path / name).mkdir()
    for seed in range(9):
        image, marks = map(Image.fromarray, discs(seed))
        image.save(tmp_path / "images" / f"{seed}.bmp")
        marks.save(tmp_path / "marks" / f"{seed}.png")
    (tmp_path / "images" / "8.bmp").rename(tmp_path / "images" / "lone.bmp")
    with pytest.raises(PartwiseError, match=r"no marks for .*lone\.bmp"):
        learn_edges(tmp_path / "images", tmp_path / "marks")
    (tmp_path / "images" / "lone.bmp").unlink()
    np.testing.assert_array_equal(learn_edges(tmp_path / "images", tmp_path / "marks").on, edges.on)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(np.zeros_like, "no boundary"), (np.invert, "light on black"), (np.transpose, "120 x 160")],
)
def test_marks_that_cannot_serve_are_refused(spoil, cause):
    image, marks = discs(0)
    with pytest.raises(PartwiseError, match=cause):
        learn_edges([image], [spoil(marks)])
