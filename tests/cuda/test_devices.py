"""Asking for a device: it is used, or the error says why not."""

import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

from partwise import Model, PartwiseError
from partwise._cli.main import main
from tests.cuda import launches
from tests.cuda.samples import saved, small_detector
from tests.triton_support import needs_triton


def detect(device):
    return Model(small_detector()).detect(np.zeros((9, 9), np.uint8), device=device)


@pytest.mark.parametrize("device", ["gpu", "CUDA", "", None, 0])
def test_an_unknown_device_is_quoted(device):
    with pytest.raises(PartwiseError, match=f"'cpu' or 'cuda', not {device!r}"):
        detect(device)


@pytest.mark.parametrize("missing", ["torch", "triton"])
def test_a_missing_library_names_the_extra(monkeypatch, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(PartwiseError, match=r"pip install 'partwise\[gpu\]'"):
        detect("cuda")


@needs_triton
@pytest.mark.parametrize("kind", ["learned", "built"])
def test_no_gpu_is_an_error_and_not_a_fall_back(monkeypatch, kind):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    model, image = Model(saved(kind)), np.zeros((9, 9), np.uint8)
    for call, given in ((model.detect, image), (model.classify, image), (model.classify, [])):
        with pytest.raises(PartwiseError, match="needs an NVIDIA GPU"):
            call(given, device="cuda")


@needs_triton
def test_classify_refuses_the_device_before_it_reads_anything(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="1"):
        main(["classify", "no model", "no image", "--device", "cuda"])
    assert "needs an NVIDIA GPU" in capsys.readouterr().err


@needs_triton
def test_a_full_gpu_is_named(monkeypatch):
    from partwise._cuda import machine

    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "RTX 3050")
    monkeypatch.setattr(machine, "detect", mock.Mock(side_effect=torch.OutOfMemoryError))
    with launches.as_cuda(torch.device("cpu")), pytest.raises(PartwiseError, match="3050 has too"):
        detect("cuda")


@needs_triton
def test_a_gpu_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (6, 1))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "GTX 1080")
    with pytest.raises(PartwiseError, match=r"capability 8\.0, which GTX 1080 lacks"):
        detect("cuda")


def test_the_cpu_imports_neither_torch_nor_triton():
    script = (
        "import sys, numpy, partwise\n"
        "from tests.cuda.samples import small_detector\n"
        "partwise.Model(small_detector()).detect(numpy.zeros((9, 9), 'uint8'), device='cpu')\n"
        "assert not {'torch', 'triton'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
