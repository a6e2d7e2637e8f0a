"""The choice between the CPU's kernels and the GPU's."""

from collections.abc import Callable
from typing import Any

from partwise._errors import PartwiseError
from partwise._inference.detect import detect
from partwise._inference.found import Found

# The oldest GPUs that Triton supports.
LEAST_CAPABILITY = (8, 0)


def detect_on(device: Any) -> Callable[..., Found]:
    """`_inference.detect.detect`, or its twin. There is no fall-back from one to the other."""
    if not isinstance(device, str) or device not in ("cpu", "cuda"):
        raise PartwiseError(f"the device must be 'cpu' or 'cuda', not {device!r}")
    if device == "cpu":
        return detect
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

    from partwise._gpu.detect import detect_on_cuda

    return detect_on_cuda
