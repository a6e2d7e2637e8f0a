"""Discovery as users meet it."""

import json

import numpy as np
import pytest
from PIL import Image

import partwise
from partwise import PartwiseError, _threads
from partwise._model.discovery import Classless
from tests.behaviour.expectations import assert_finds, by_level
from tests.drawing import Sheet, crop, grid, write_coco


def test_each_repeated_shape_is_one_class_with_its_count(discovery, model):
    assert model.counts == {"shape 1": 30, "shape 2": 20, "shape 3": 10}
    assert discovery[1].status == 0
    assert discovery[1].out.split()[2:5] == ["shape", "1", "30"]


def test_the_classes_are_found_and_parsed_on_a_new_sheet(named, sheet):
    found = named.detect(sheet.pixels)
    assert_finds(found, sheet.truth)
    assert {each.part for each in by_level(found[0].parse)[2]} <= set(named.parts[2])


def test_the_classes_can_be_sampled_and_recognised(named):
    image, truth = named.sample(["flag", "valve"], seed=1)
    assert_finds(named.detect(image), list(zip(truth.labels, truth.xyxy, strict=True)))
    assert named.classify(crop("flag")).label == "flag"


def test_the_parts_of_a_deeper_level_lie_on_the_shapes(model, sheet):
    assert len(model.parts) > 4
    found = model.detect(sheet.pixels, level=3)
    boxes = np.array([box for _, box in sheet.truth])
    centres = found.xyxy.reshape(-1, 2, 2).mean(axis=1)[:, None]
    on = ((centres > boxes[:, :2] - 4) & (centres < boxes[:, 2:] + 4)).all(axis=2)
    assert on.any(axis=0).all() and on.any(axis=1).all()
    evidence = model.evidence(sheet.pixels, found.labels[0])
    assert evidence.max() == pytest.approx(found[0].parse.evidence, rel=0.1)


@pytest.mark.slow
def test_crops_that_are_tight_to_the_ink_give_their_shape():
    assert partwise.discover([crop("valve", seed=n) for n in range(10)]).counts == {"shape 1": 10}


def test_the_model_is_the_same_on_any_number_of_threads(pile, discovery, tmp_path, monkeypatch):
    monkeypatch.setattr(_threads, "_count", 3)
    partwise.discover(pile).save(tmp_path / "again.partwise")
    assert (tmp_path / "again.partwise").read_bytes() == discovery[0].read_bytes()


@pytest.mark.parametrize(
    "levels",
    [
        np.full((3, 200, 200), 255),
        np.random.default_rng(0).integers(256, size=(3, 200, 200)),
        np.random.default_rng(0).normal(180, 12, (3, 200, 200)),
        np.zeros((1, 1, 1)),
    ],
    ids=["blank", "uniform noise", "grain", "one pixel"],
)
def test_a_pile_without_shapes_gives_no_objects_and_says_so(run, levels, tmp_path):
    for n, each in enumerate(levels):
        Image.fromarray(each.astype(np.uint8)).save(tmp_path / f"{n}.png")
    path = tmp_path / "none.partwise"

    ran = run("discover", tmp_path, "-o", path)

    assert (ran.status, ran.out) == (0, "") and "no objects" in ran.err
    assert partwise.load(path).labels == []
    ran = run("detect", path, tmp_path / "0.png")
    assert ran[:2] == (0, "") and "no classes" in ran.err
    assert run("show", path).out.startswith("0 classes\n")
    assert json.loads(run("show", path, "--json", "-o", tmp_path / "a.html").out)["labels"] == []
    run("sample", path, "-o", tmp_path / "samples").assert_refused("no classes")
    run("classify", path, tmp_path / "0.png").assert_refused("no classes")
    (tmp_path / "crops" / "E").mkdir(parents=True)
    Image.fromarray(crop("E")).save(tmp_path / "crops" / "E" / "0.png")
    run("evaluate", path, tmp_path / "crops").assert_refused("no classes")


@pytest.fixture
def piles(monkeypatch):
    """The shapes of the pages that each discovery is given. It finds nothing in them."""
    given = []

    def discover(pile, _):
        given.append([page.read().grey.shape for page in pile])
        return Classless(None)

    monkeypatch.setattr("partwise._discovery.discover.discover", discover)
    return given


def test_a_file_that_is_named_twice_is_counted_once(run, pile, piles, tmp_path):
    run("discover", pile, pile / "0.png", "-o", tmp_path / "m.partwise")
    assert list(map(len, piles)) == [5]


def test_a_coco_file_stands_for_its_images(run, piles, tmp_path):
    coco = write_coco(tmp_path, [(Sheet(30, 20), []), (Sheet(50, 40), [])])
    assert run("discover", coco, "-o", tmp_path / "m.partwise").status == 0
    assert piles == [[(20, 30), (40, 50)]]


def test_a_pdf_is_read_at_the_resolution_given(run, piles, tmp_path):
    Image.new("L", (100, 200)).save(tmp_path / "a.pdf", resolution=100)
    run("discover", tmp_path, "--dpi", 50, "-o", tmp_path / "m.partwise")
    assert piles == [[(100, 50)]]


def test_one_refused_page_does_not_lose_the_rest_of_its_file(run, piles, tmp_path, monkeypatch):
    small, large = Image.new("L", (10, 10)), Image.new("L", (99, 99))
    small.save(tmp_path / "a.tif", save_all=True, append_images=[large, small])
    monkeypatch.setenv("PARTWISE_MAX_PIXELS", "1000")
    ran = run("discover", tmp_path, "-o", tmp_path / "m.partwise")
    assert ran.status == 3 and "page 2" in ran.err
    assert piles == [[(10, 10)] * 2]


def test_a_bad_option_is_refused_before_the_pile_is_read(run, tmp_path):
    (tmp_path / "empty.png").touch()
    run("discover", tmp_path, "--size", 3, "-o", tmp_path / "m.partwise").assert_refused("not 3")


def test_a_broken_file_is_named_and_skipped(run, pile, tmp_path):
    Image.new("L", (50, 50)).save(tmp_path / "blank.png")
    (tmp_path / "cut.png").write_bytes((pile / "0.png").read_bytes()[:200])
    ran = run("discover", tmp_path, "-o", tmp_path / "m.partwise")
    assert ran.status == 3 and "cut.png" in ran.err
    assert partwise.load(tmp_path / "m.partwise").labels == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"classes": 0}, "not 0"),
        ({"classes": 101}, "not 101"),
        ({"size": float("nan")}, "not nan"),
        ({"seed": -1}, "not -1"),
        ({"edges": "bsds"}, "'bsds'"),
    ],
)
def test_a_bad_option_is_quoted(pile, options, words):
    with pytest.raises(PartwiseError, match=words):
        partwise.discover(pile, **options)


@pytest.mark.parametrize("shape", ["deformable", "rigid"])
def test_new_classes_are_built_on_the_discovered_dictionaries(model, shape):
    learned = partwise.learn({"triangle": [crop("triangle")]}, parts=model, shape=shape)
    sheet = grid(["triangle", "circle"])

    assert_finds(learned.detect(sheet.pixels), sheet.truth[:1])
    assert learned.labels == ["triangle"]
    np.testing.assert_array_equal(learned._data.leaves.filters, model._data.leaves.filters)
    for new, old in zip(
        learned._data.hierarchy.levels[:2], model._data.hierarchy.levels, strict=False
    ):
        np.testing.assert_array_equal(new.child[: len(old.child)], old.child)


def test_parts_that_cannot_be_used_are_refused(model):
    examples, empty = {"L": [crop("L")]}, partwise.discover([np.zeros((9, 9), np.uint8)])
    for options, words in (
        ({"parts": empty}, "no parts"),
        ({"parts": model, "add_to": model}, "added to"),
        ({"parts": model, "either_polarity": True}, "either polarity"),
    ):
        with pytest.raises(PartwiseError, match=words):
            partwise.learn(examples, **options)
