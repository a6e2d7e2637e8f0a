"""The choice between the CPU's backend and a GPU's."""

from functools import cache
from typing import Any

from partwise._errors import PartwiseError
from partwise._search.backend import CPU, Backend

# The oldest GPUs that Triton supports.
LEAST_CAPABILITY = (8, 0)


def backend_for(device: Any) -> Backend:
    """There is no fall-back from one device to the other."""
    if not isinstance(device, str) or device not in ("cpu", "cuda"):
        raise PartwiseError(f"the device must be 'cpu' or 'cuda', not {device!r}")
    return CPU if device == "cpu" else _current_gpu()


def _current_gpu() -> Backend:
    try:
        import torch
        import triton  # noqa: F401
    except ImportError as error:
        raise PartwiseError(
            f"device 'cuda' needs PyTorch and Triton ({error}): pip install 'partwise[gpu]'"
        ) from None
    if not torch.cuda.is_available():
        raise PartwiseError(
            f"device 'cuda' needs an NVIDIA GPU, and PyTorch {torch.__version__} finds none"
        )
    if torch.cuda.get_device_capability() < LEAST_CAPABILITY:
        least, name = "{}.{}".format(*LEAST_CAPABILITY), torch.cuda.get_device_name()
        raise PartwiseError(f"device 'cuda' needs compute capability {least}, which {name} lacks")
    return _gpu(torch.cuda.current_device())


@cache
def _gpu(number: int) -> Backend:
    import torch

    from partwise._cuda.backend import Cuda

    return Cuda(torch.device("cuda", number))
