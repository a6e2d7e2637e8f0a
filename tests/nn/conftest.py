import pytest
import torch

from tests.triton_support import needs_cuda


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def threads():
    """Sets PyTorch's thread count for the length of a test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    # TF32 would hide errors under 1e-3 in the paths that are meant to be exact.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield request.param
