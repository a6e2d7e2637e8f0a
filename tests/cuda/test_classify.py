"""Recognition on the GPU, against the naive alignment and the CPU."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from partwise import Model
from partwise._model.examples import Picture
from partwise._recognition.alignment import make_rig
from partwise._recognition.glyphs import Ground, glyph_of
from partwise._training.data.examples import exemplar_of, from_crop
from tests.cuda import launches
from tests.cuda.samples import SAVED, saved, small_detector
from tests.drawing import crop
from tests.letters import ELL, TEE, page, written
from tests.naive import alignment


@pytest.mark.parametrize("signed", [False, True])
def test_alignment_equals_dense_gauss_newton(run, signed):
    crops = [crop(label, 40, seed, 0.05) for seed, label in enumerate(("E", "F", "flag"))]
    glyphs, rig = [glyph_of(each, Ground(True, 1)).levels for each in crops], make_rig(signed)
    expected = [alignment.unlikeness(rig, each, glyphs[0]) for each in glyphs]
    found = run(launches.unlikeness, rig, glyphs, [glyphs[0]] * 3)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-6)


def test_a_learned_model_names_glyphs_as_on_the_cpu(run):
    def exemplars(label):
        return tuple(exemplar_of(from_crop(0, Picture(crop(label, 40, n)))) for n in range(2))

    detector = small_detector()
    pairs = zip(detector.classes, "EF", strict=True)
    classes = tuple(replace(each, label=name, exemplars=exemplars(name)) for each, name in pairs)
    detector = replace(detector, classes=classes)
    images = [crop(label, 33, 9, 0.05) for label in ("F", "E", "square")]
    images.append(np.zeros((1, 1), np.uint8))

    found = run(launches.classify, detector, images, {"recogniser.PAIRS": 3})

    expected = Model(detector).classify(images)
    assert [label for label, *_ in found[:2]] == ["F", "E"]
    for (label, confidence, parse), each in zip(found, expected, strict=True):
        assert (label, parse) == (each.label, each.parse)
        assert confidence == pytest.approx(each.confidence, abs=1e-3)
    selector = Model(detector)._kind._recogniser.selector
    greys = np.random.default_rng(0).integers(256, size=(3, 48, 48), dtype=np.uint8)
    evidence = run(launches.selection, detector.leaves, selector, greys)
    np.testing.assert_array_equal(evidence, selector.evidence(greys))


def test_the_command_classifies_with_a_hand_built_model(run, tmp_path):
    images = page(5, 5, *written(ELL, 1, 1)), page(7, 4, *written(TEE, 3, 1))
    for number, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{number}.png")

    out, model = tmp_path / "named.jsonl", SAVED / "built-1.partwise"
    assert not run(launches.command, "classify", model, tmp_path, "--device", "cuda", "-o", out)

    records = [json.loads(line) for line in out.read_text().splitlines()]
    assert [each["label"] for each in records] == ["L", "T"]
    expected = [each.confidence for each in Model(saved("built")).classify(images)]
    assert [each["score"] for each in records] == pytest.approx(expected, abs=1e-4)
