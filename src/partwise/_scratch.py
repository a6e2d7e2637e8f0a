"""Buffers that are used again from tile to tile, since fresh memory costs a page fault a page."""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# Bytes after each array, which a vector may read.
SPARE = 256
# Arrays start on a cache line.
LINE = 64


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.by_name: dict[str, NDArray[np.uint8]] = {}
        self.of_helpers: dict[int, dict[str, NDArray[np.uint8]]] = {}


_buffers = _Buffers()


def lender() -> Callable[[int], None]:
    """A function by which a numbered helper of this thread takes up the buffers it had last time.

    It is for threads that Python did not start, and so forgets between one call and the next.
    """
    kept = _buffers.of_helpers

    def borrow(helper: int) -> None:
        _buffers.by_name = kept.setdefault(helper, {})

    return borrow


def scratch(name: str, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An uninitialised array, valid until this thread next asks for the same name."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = _buffers.by_name.get(name)
    if buffer is None or len(buffer) < size + SPARE:
        buffer = np.zeros(size + SPARE + LINE, np.uint8)
        buffer = _buffers.by_name[name] = buffer[-buffer.ctypes.data % LINE :]
    return np.ndarray(shape, dtype, buffer)
