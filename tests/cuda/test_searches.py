"""Whole calls of `detect` and `classify` give exactly the CPU's results, parses included."""

import pytest
from PIL import Image

from tests import lamps
from tests.cuda import launches
from tests.cuda.samples import SAVED, saved
from tests.drawing import crop, posed
from tests.letters import ELL, TEE, page, written

LETTERS = page(9, 7, *written(TEE, 1, 1), *written(ELL, 5, 3))
ONE_SIZE = {"scales": (1, 1)}


def drawn(label, angle=0, mirrored=False):
    return posed(crop(label), (61, 67), 33 + 30j, angle, mirrored=mirrored)


def lamp():
    sheet, _ = lamps.page(99, columns=1, rows=1)
    left, top, right, bottom = map(round, sheet.truth[0][1])
    return sheet.pixels[max(0, top - 9) : bottom + 9, max(0, left - 9) : right + 9]


# A saved model, an image, and the options of `detect`.
SEARCHES = {
    "upright": ("learned", drawn("valve"), ONE_SIZE),
    "posed templates": ("posed", drawn("flag", 50), {}),
    "a CNN": ("cnn", lamp(), ONE_SIZE),
    "network leaves": ("network-leaves", drawn("valve"), ONE_SIZE),
    "hand-built": ("built", LETTERS, {}),
    "a level of a learned model": ("learned", drawn("valve"), {"level": 1} | ONE_SIZE),
    "a level of discovered parts": ("discovered", drawn("valve"), {"level": 3}),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_detect(run, name):
    model, image, options = SEARCHES[name]
    expected, found, used = run(launches.on_both, saved(model), [image], {"threshold": 0} | options)
    assert found == expected != []
    assert "bottom_up" in used


@pytest.mark.parametrize(
    ("model", "label", "stage"),
    [("turned", "F", "leaf_evidence"), ("posed", "flag", "cells_and_leaves")],
)
def test_threads_share_the_device_among_turned_and_mirrored_searches(run, model, label, stage):
    options = {"rotate": 15, "mirror": True, "threshold": 0} | ONE_SIZE
    given = saved(model), [drawn(label, 14)], options, {"_threads._count": 3}
    expected, found, used = run(launches.on_both, *given)
    assert found == expected != []
    assert {stage, "bottom_up"} <= set(used)


@pytest.mark.parametrize(
    ("model", "images"),
    [("learned", [crop("valve", seed=3), crop("E")]), ("built", [LETTERS, LETTERS[:, 12:]])],
)
def test_classify_in_two_threads(run, model, images):
    changes = {"_threads._count": 2, "_api.CLASSIFIED_TOGETHER": 1}
    expected, found, used = run(launches.on_both, saved(model), images, None, changes)
    assert found == expected
    assert used.count("bottom_up") == 2


@pytest.mark.parametrize("name", ["detect", "classify"])
def test_a_command_writes_the_same_file_on_both_devices(run, tmp_path, name):
    Image.fromarray(LETTERS).save(tmp_path / "page.png")
    given = name, SAVED / "built-1.partwise", tmp_path / "page.png"
    for device in ("cpu", "cuda"):
        options = "--device", device, "-o", tmp_path / f"{device}.csv"
        assert run(launches.command, *given, *options) == (0, device == "cuda")
    assert (tmp_path / "cuda.csv").read_text() == (tmp_path / "cpu.csv").read_text()
