"""The benchmark's logic, at a size that the interpreter can take."""

from dataclasses import replace

import pytest
import torch

from benchmarks import gpu, gpu_detection, gpu_layer
from tests.cuda import launches
from tests.cuda.samples import saved
from tests.letters import TEE, page, written

IMAGE = page(9, 5, *written(TEE, 1, 1), *written(TEE, 5, 2))


def test_a_case_is_checked_and_then_timed(run):
    (result,), lines = run(launches.benchmark, saved("built"), IMAGE)
    assert result.count == 2 and 0 < result.gpu[0] <= result.gpu[2]
    assert lines[2].startswith("| tiny | 2 |")


def test_the_least_difference_from_the_cpu_stops_it_before_any_timing(run):
    with pytest.raises(RuntimeError, match="tiny: the GPU's 2 results differ from the CPU's 2"):
        run(launches.benchmark, saved("built"), IMAGE, faulty=True)


def test_a_case_that_finds_nothing_proves_nothing(run):
    with pytest.raises(RuntimeError, match="tiny: there are no results"):
        run(launches.benchmark, saved("built"), page(2, 1))


def test_the_layer_is_checked_and_timed_and_both_parts_are_summed_up():
    layer = gpu_layer.run([gpu_layer.Case(5, (2, 3), (2, 7, 9))], [].append, "cpu")
    assert [each.dtype for each in layer] == ["float32", "float16"]

    layer = [replace(layer[0], case=str(gpu_layer.Case(15)), frozen=[2, 3], cudnn=[9, 7])]
    times = {gpu_detection.PAGE: 8.0, gpu_detection.SMALL: 2.0, gpu_detection.LARGE: 5.0}
    detection = [gpu_detection.Result(k, 1, 99, (0, ms, 99), {}, 0) for k, ms in times.items()]
    lines = list(gpu.summary(detection, layer))
    assert "8.0 ms" in lines[0] and "2.50 times" in lines[1] and "3.50 times" in lines[2]


def test_without_a_gpu_it_says_so(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="device 'cuda' needs"):
        gpu.main([])
