"""Buffers that are used again from tile to tile, since fresh memory costs a page fault a page."""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# Bytes of padding after each array, so that a vector load may run past its end.
SPARE = 256
# Bytes in a cache line. Arrays are aligned to it.
LINE = 64


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.by_name: dict[str, NDArray[np.uint8]] = {}
        self.by_worker: dict[int, dict[str, NDArray[np.uint8]]] = {}


_buffers = _Buffers()


def worker_buffers() -> Callable[[int], None]:
    """A function `attach(n)` that gives this thread's nth worker the buffers it had last time.

    It is for OpenMP's threads. Python did not start them, so it drops their thread-local data
    after each call.
    """
    kept = _buffers.by_worker

    def attach(worker: int) -> None:
        _buffers.by_name = kept.setdefault(worker, {})

    return attach


def scratch(name: str, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array, valid until this thread next asks for the same name."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = _buffers.by_name.get(name)
    if buffer is None or len(buffer) < size + SPARE:
        buffer = np.zeros(size + SPARE + LINE, np.uint8)
        buffer = _buffers.by_name[name] = buffer[-buffer.ctypes.data % LINE :]
    return np.ndarray(shape, dtype, buffer)
