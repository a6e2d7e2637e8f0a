"""The whole GPU path, against the CPU's."""

import gc
import math
import weakref
from dataclasses import replace

import numpy as np
import torch

from partwise import Model
from partwise._evidence.patches import prepare
from partwise._inference.detect import detect
from partwise._inference.searches import all_searches
from partwise._model.poses import Ranges
from tests.gpu import launches
from tests.gpu.samples import scribble, small_detector
from tests.triton_support import needs_cuda, needs_triton

IMAGE = scribble(np.random.default_rng(2), 45, 67)


def assert_as_on_the_cpu(run, image, least_odds, mirror=False, limits=None):
    detector = small_detector(mirror=mirror)
    filters = prepare(detector.leaves)
    expected = detect(detector, filters, all_searches(detector, filters), image, least_odds)
    xyxy, label, odds, parses = run(launches.detect, detector, image, least_odds, limits)
    np.testing.assert_array_equal(label, expected.label)
    np.testing.assert_allclose(xyxy, expected.xyxy, atol=1e-3)
    np.testing.assert_allclose(odds, expected.odds, atol=1e-4)
    assert parses == [forest.tree(root, "root") for forest, root in expected.roots]
    return expected


def test_gives_the_cpus_detections_and_parses(run):
    found = assert_as_on_the_cpu(run, IMAGE, -math.inf)
    assert set(found.label) == {0, 1}
    assert len({forest.frame[1, 0] for forest, _ in found.roots}) > 1


def test_mirror_images_and_a_threshold_are_the_cpus_too(run):
    found = assert_as_on_the_cpu(run, IMAGE[:27], 0.0, mirror=True)
    assert {forest.frame[0, 1] < 0 for forest, _ in found.roots} == {False, True}


def test_little_memory_changes_nothing(run):
    limits = {"tiles.BATCH_BYTES": 1, "detect.ROOM": 1, "detect.SLOTS": 20}
    assert len(assert_as_on_the_cpu(run, IMAGE[:27], -math.inf, limits=limits).label) > 2


def test_one_pixel_holds_nothing(run):
    assert len(assert_as_on_the_cpu(run, IMAGE[:1, :1], -math.inf).label) == 0


@needs_cuda
@needs_triton
def test_a_model_detects_the_same_on_either_device():
    model, image = Model(small_detector()), IMAGE[::-1]
    for scales in (None, (0.5, 2)):
        cpu, cuda = (model.detect(image, 0.1, scales, device=name) for name in ("cpu", "cuda"))
        assert cuda.labels == cpu.labels != []
        np.testing.assert_allclose(cuda.xyxy, cpu.xyxy, atol=1e-3)
        assert [each.parse for each in cuda] == [each.parse for each in cpu]


@needs_triton
def test_a_models_tables_are_uploaded_once_and_die_with_it():
    from partwise._gpu.resident import resident

    detector, device = small_detector(), torch.device("cpu")
    tables = weakref.ref(resident(detector, device))
    assert resident(replace(detector, ranges=Ranges((1, 2))), device) is tables()
    assert resident(replace(detector, classes=detector.classes[::-1]), device) is not tables()
    tables = weakref.ref(resident(detector, device))
    del detector
    gc.collect()
    assert tables() is None
