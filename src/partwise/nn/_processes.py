"""The processes that train one network together under `torchrun`, and the device of this one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import torch
from torch import distributed

from partwise._errors import PartwiseError

Value = TypeVar("Value")


class Processes(NamedTuple):
    """One process of a group. Only rank 0, the main one, reads checkpoints and writes output."""

    rank: int
    size: int
    device: torch.device

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def broadcast(self, compute: Callable[[], Value]) -> Value:
        """Call `compute` in the main process, and return its result in every process."""
        values = [compute() if self.is_main else None]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return values[0]  # type: ignore[return-value]

    def all_reduce(self, values: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values


SINGLE_PROCESS = Processes(0, 1, torch.device("cpu"))


@contextmanager
def process_group(device: str) -> Iterator[Processes]:
    """Join the processes that `torchrun` started, if any. 'cuda' never falls back to the CPU."""
    place = _device(device)
    if "RANK" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        yield Processes(0, 1, place)
        return
    distributed.init_process_group("nccl" if place.type == "cuda" else "gloo")
    try:
        yield Processes(distributed.get_rank(), distributed.get_world_size(), place)
    finally:
        distributed.destroy_process_group()


def _device(name: str) -> torch.device:
    if name not in ("cpu", "cuda"):
        raise PartwiseError(f"--device must be 'cpu' or 'cuda', not {name!r}")
    if name == "cpu":
        return torch.device("cpu")
    number = int(os.environ.get("LOCAL_RANK", 0))
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if number >= count:
        raise PartwiseError(
            f"device 'cuda' needs an NVIDIA GPU for each process, and PyTorch {torch.__version__} "
            f"finds {count or 'none'}"
        )
    torch.cuda.set_device(number)
    if not torch.cuda.is_bf16_supported(including_emulation=False):
        raise PartwiseError(
            f"device 'cuda' trains in bfloat16, which {torch.cuda.get_device_name()} lacks"
        )
    return torch.device("cuda", number)
