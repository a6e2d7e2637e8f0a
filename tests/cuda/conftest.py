import pytest
import torch

from tests.triton_support import interpreted, needs_cuda, needs_triton


@pytest.fixture(
    params=[
        pytest.param("interpreter", marks=[pytest.mark.triton, needs_triton]),
        pytest.param("cuda", marks=[needs_cuda, needs_triton]),
    ]
)
def run(request):
    """Calls a function of `tests.cuda.launches`, in the interpreter or on a GPU."""
    if request.param == "cuda":
        return lambda launch, *args, **kwargs: launch(torch.device("cuda"), *args, **kwargs)
    return lambda launch, *args, **kwargs: interpreted(launch, torch.device("cpu"), *args, **kwargs)
