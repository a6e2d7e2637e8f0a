"""The whole GPU path, against the CPU's."""

import gc
import json
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from partwise import Model, learn
from partwise._model.discovery import Classless, Discovery, Tally
from partwise._model.poses import Ranges
from partwise.compose import Part, build
from tests.cuda import launches
from tests.cuda.samples import random_edges, saved, scribble, small_detector
from tests.drawing import crop, posed
from tests.letters import ELL, TEE, page, written
from tests.triton_support import needs_triton

IMAGE = scribble(np.random.default_rng(2), 45, 67)


def drawn(label, shape, *poses):
    """With a little grain, since exact ties may fall either way in a fit."""
    ink = np.min([posed(crop(label), shape, *each) for each in poses], axis=0)
    return np.uint8(0.9 * ink + np.random.default_rng(0).uniform(0, 5, shape))


def assert_as_on_the_cpu(run, data, images, limits=None, atol=1e-3, **options):
    """Gives the first image's detections."""
    model = Model(data)
    expected = [model.detect(image, **options) for image in images]
    found = run(launches.detect, data, images, limits, **options)
    for (labels, numbers, parses), each in zip(
        found, map(launches.described, expected), strict=True
    ):
        assert labels == each[0]
        np.testing.assert_allclose(numbers, each[1], atol=atol)
        for parse, other in zip(parses, each[2], strict=True):
            assert_same_parse(parse, other, atol)
    return expected[0]


def assert_same_parse(parse, other, atol):
    assert (parse.part, parse.evidence, parse.visible) == (
        other.part,
        other.evidence,
        other.visible,
    )
    assert parse.xy == pytest.approx(other.xy, abs=atol)
    for pair in zip(parse.children, other.children, strict=True):
        assert_same_parse(*pair, atol)


def test_images_of_one_size_and_of_others_give_the_cpus_detections_and_parses(run):
    images = [IMAGE[:33], IMAGE[:1, :1], IMAGE[12:]]
    assert len(assert_as_on_the_cpu(run, small_detector(), images, threshold=0)) > 2


def test_mirror_images_and_a_threshold_are_the_cpus_too(run):
    found = assert_as_on_the_cpu(run, small_detector(mirror=True), [IMAGE[:27]])
    assert {each.mirrored for each in found} == {False, True}


def test_little_memory_changes_nothing(run):
    limits = {"tiles.BATCH_BYTES": 1, "upright.ROOM": 1, "top_down.SLOTS": 20}
    assert len(assert_as_on_the_cpu(run, small_detector(), [IMAGE[:27]], limits, threshold=0)) > 2


def test_an_cnn_has_its_say_as_on_the_cpu(run):
    plain, inspected = small_detector(), saved("inspected")
    # Drawings would all lie at the border of so small an image.
    plain = replace(
        plain, classes=tuple(replace(each, photographic=True) for each in plain.classes)
    )
    classes = tuple(replace(each, head=inspected.classes[0].head) for each in plain.classes)
    detector = replace(plain, classes=classes, cnns=inspected.cnns)
    found = assert_as_on_the_cpu(run, detector, [IMAGE[:27]], atol=0.02, threshold=0)
    assert found[0].confidence != Model(plain).detect(IMAGE[:27], threshold=0)[0].confidence


def test_learned_edge_leaves(run):
    detector = replace(small_detector(spare=0), leaves=random_edges())
    assert len(assert_as_on_the_cpu(run, detector, [IMAGE[:33]], threshold=0)) > 0


@pytest.mark.parametrize("level", [0, 1])
def test_the_parts_of_a_level(run, level):
    image = drawn("valve", (45, 51), (25 + 22j,))
    options = {"threshold": 0, "level": level, "scales": (1, 1)}
    assert len(assert_as_on_the_cpu(run, saved("learned"), [image], **options)) > 1


def test_discovered_parts_whose_sums_have_32_bits(run):
    hierarchy = small_detector(spare=0).hierarchy
    tallies = tuple(
        Tally(np.ones(n, np.float32), np.ones(n, np.int32), np.zeros((n, 1, 1, 1), np.uint8))
        for n in hierarchy.sizes
    )
    data = Classless(Discovery(random_edges(), hierarchy, 4, tallies))
    assert len(assert_as_on_the_cpu(run, data, [IMAGE], level=2)) > 1


def test_an_outlined_class_at_any_angle_in_two_images(run):
    images = [drawn("flag", (61, 67), (31 + 30j, angle)) for angle in (50, -110)]
    found = assert_as_on_the_cpu(run, saved("posed"), images, atol=0.02, threshold=0)
    assert found[0].angle == pytest.approx(50, abs=3) and found[0].confidence > 0.9


def test_the_exact_index_and_a_search_that_has_no_variants(run):
    image, detector = drawn("flag", (61, 67), (31 + 30j, 15)), saved("posed")
    assert len(assert_as_on_the_cpu(run, detector, [image], atol=0.02, rotate=20, exact=True)) == 1
    assert len(assert_as_on_the_cpu(run, detector, [image], scales=(0.1, 0.1))) == 0


def test_a_turned_trained_class_beside_an_outlined_one(run):
    detector = saved("learned")
    twice = [replace(each, exemplars=each.exemplars * 2) for each in detector.classes]
    base = Model(replace(detector, classes=tuple(twice)))
    both = learn({"flag": [crop("flag")]}, add_to=base, rotate=15, scales=(1, 1))._data
    assert [each.is_outlined(both.ranges) for each in both.classes] == [False, True]
    image = np.hstack([drawn(label, (55, 57), (28 + 27j, 14)) for label in ("valve", "flag")])
    found = assert_as_on_the_cpu(run, both, [image], atol=0.1)
    assert sorted(found.labels) == ["flag", "valve"]


def test_a_hand_built_model_of_pixel_templates_and_joint_parts(run):
    images = [page(9, 7, *written(TEE, 1, 1), *written(ELL, 5, 3)), page(2, 1)]
    assert sorted(assert_as_on_the_cpu(run, saved("built"), images).labels) == ["L", "T"]


def test_a_hand_built_model_of_edges(run):
    corner = Part("corner", [("edge 0", (3, 0)), ("edge 90", (0, 3))], spread=0.7)
    model = build(random_edges(), [corner])
    assert len(assert_as_on_the_cpu(run, model._data, [IMAGE], threshold=0)) > 2


def test_the_command_searches_a_batch_and_skips_a_bad_image(run, tmp_path):
    model = Model(small_detector())
    model.save(tmp_path / "model")
    images = {"a.png": IMAGE[:27], "c.png": IMAGE[18:]}
    for name, image in images.items():
        Image.fromarray(image).save(tmp_path / name)
    (tmp_path / "b.png").write_text("not an image")

    out = tmp_path / "found.json"
    assert run(
        launches.command, "detect", tmp_path / "model", tmp_path, "--device", "cuda", "-o", out
    )

    records = json.loads(out.read_text())
    expected = [
        (name, label) for name, each in images.items() for label in model.detect(each).labels
    ]
    assert [(Path(each["file_name"]).name, each["label"]) for each in records] == expected != []


@needs_triton
def test_a_models_tables_are_uploaded_once_and_die_with_it():
    from partwise._cuda.resident import resident

    detector, device = small_detector(), torch.device("cpu")
    tables = weakref.ref(resident(detector, device))
    assert resident(replace(detector, ranges=Ranges((1, 2))), device) is tables()
    assert resident(replace(detector, classes=detector.classes[::-1]), device) is not tables()
    tables = weakref.ref(resident(detector, device))
    del detector
    gc.collect()
    assert tables() is None
