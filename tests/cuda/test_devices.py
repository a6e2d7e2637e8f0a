"""Asking for a device: it is used, or the error says why not."""

import gc
import subprocess
import sys
import weakref
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

from partwise import Model, PartwiseError
from partwise._cli.main import main
from tests.cuda import launches
from tests.cuda.samples import random_pass, saved
from tests.triton_support import needs_triton


def detect(device):
    return Model(saved("built")).detect(np.zeros((9, 9), np.uint8), device=device)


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
@pytest.mark.parametrize(
    ("error", "raised", "message"),
    [
        (torch.OutOfMemoryError("CUDA out of memory."), PartwiseError, "3050 has too little"),
        (RuntimeError("Triton Error [CUDA]: out of memory"), PartwiseError, "3050 has too little"),
        (RuntimeError("CUDA error: unknown error"), RuntimeError, "unknown error"),
    ],
)
def test_a_full_gpu_is_named_and_other_faults_are_not_hidden(monkeypatch, error, raised, message):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "RTX 3050")
    failing = {"_cuda.backend.upload": mock.Mock(side_effect=error)}
    with launches.as_cuda(torch.device("cpu"), failing), pytest.raises(raised, match=message):
        detect("cuda")


@needs_triton
def test_a_plans_tables_are_uploaded_once_and_die_with_it(monkeypatch):
    from partwise._cuda import backend

    seen = []

    def note(stages, leaves):
        seen.append(weakref.ref(stages[0].tables.source))
        return [(leaves, leaves)]

    monkeypatch.setattr(backend, "bottom_up", note)
    monkeypatch.setattr(backend, "compose", lambda _, spreads: spreads)
    gpu, (_, plan, leaves) = backend.Cuda(torch.device("cpu")), random_pass([((1, 1), 1)])
    gpu.bottom_up(plan, leaves)
    gpu.bottom_up(plan, leaves)
    assert seen[0]() is seen[1]() is not None
    del plan
    gc.collect()
    assert seen[0]() is None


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
        "model = partwise.load('tests/io/saved/learned-1.partwise')\n"
        "model.detect(numpy.zeros((9, 9), 'uint8'), device='cpu')\n"
        "assert not {'torch', 'triton'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
