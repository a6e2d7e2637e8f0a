"""The choice between the CPU's kernels and the GPU's."""

from typing import TYPE_CHECKING, Any

from partwise._errors import PartwiseError

if TYPE_CHECKING:
    from partwise._cuda.machine import Gpu

# The oldest GPUs that Triton supports.
LEAST_CAPABILITY = (8, 0)


def gpu_for(device: Any) -> "Gpu | None":
    """None for the CPU. There is no fall-back from one to the other."""
    if not isinstance(device, str) or device not in ("cpu", "cuda"):
        raise PartwiseError(f"the device must be 'cpu' or 'cuda', not {device!r}")
    return None if device == "cpu" else _current_gpu()


def _current_gpu() -> "Gpu":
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

    from partwise._cuda.machine import Gpu

    return Gpu(torch.device("cuda", torch.cuda.current_device()))
