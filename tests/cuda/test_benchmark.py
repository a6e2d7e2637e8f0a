"""The benchmark's logic, at a size that the interpreter can take."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks import gpu, gpu_detection, gpu_layer
from partwise import Model
from tests.cuda import launches
from tests.cuda.samples import saved
from tests.letters import TEE, page, written

IMAGE = page(9, 5, *written(TEE, 1, 1), *written(TEE, 5, 2))


def test_a_case_is_checked_and_then_timed(run):
    (result,), lines = run(launches.benchmark, saved("built"), IMAGE)
    assert (result.alike, result.total) == (2, 2) and 0 < result.gpu[0] <= result.gpu[2]
    assert lines[2].startswith("| tiny | 2 of 2 |")


def test_results_unlike_the_cpus_stop_it_before_any_timing(run):
    with pytest.raises(RuntimeError, match="tiny: 0 of 2 results are the same"):
        run(launches.benchmark, saved("built"), IMAGE, {"fields.UNITS_PER_NAT": 17})


def test_a_moved_box_and_a_missing_detection_are_not_alike():
    model = Model(saved("built"))
    found = model.detect(IMAGE)
    assert gpu_detection.count_alike(found, model.detect(np.roll(IMAGE, 3, axis=1))) == (0, 2)
    assert gpu_detection.count_alike(model.detect(IMAGE[:, :15]), found) == (1, 2)


def test_the_layer_is_checked_and_timed_and_both_parts_are_summed_up():
    layer = gpu_layer.run([gpu_layer.Case(5, (2, 3), (2, 7, 9))], [].append, "cpu")
    assert [each.dtype for each in layer] == ["float32", "float16"]

    layer = [replace(layer[0], case=str(gpu_layer.Case(15)), frozen=[2, 3], cudnn=[9, 7])]
    times = {gpu_detection.PAGE: 8.0, gpu_detection.SMALL: 2.0, gpu_detection.LARGE: 5.0}
    detection = [gpu_detection.Result(k, 1, 1, 99, (0, ms, 99), {}, 0) for k, ms in times.items()]
    lines = list(gpu.summary(detection, layer))
    assert "8.0 ms" in lines[0] and "2.50 times" in lines[1] and "3.50 times" in lines[2]


def test_without_a_gpu_it_says_so(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="device 'cuda' needs"):
        gpu.main([])
