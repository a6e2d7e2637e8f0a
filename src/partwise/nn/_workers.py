"""The threads that run the CPU kernels: as many as PyTorch is set to use."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

import torch

__all__ = ["repeatable", "share"]

# More pieces even out threads that start late, but each costs a call from Python.
_PIECES_A_THREAD = 4

_borrowed: ContextVar[int | None] = ContextVar("borrowed", default=None)


def share(work: Callable[[int, int], None], count: int) -> None:
    """Call `work(start, stop)` on ranges that cover `range(count)`. It should release the GIL."""
    threads = _borrowed.get() or torch.get_num_threads()
    if min(threads, count) <= 1:
        work(0, count)
        return
    pieces = min(count, threads * _PIECES_A_THREAD)
    waiting = iter([(count * n // pieces, count * (n + 1) // pieces) for n in range(pieces)])

    def drain() -> None:
        for start, stop in waiting:
            work(start, stop)

    pool = _pool(threads - 1, os.getpid())
    others = [pool.submit(drain) for _ in range(min(threads, count) - 1)]
    try:
        drain()
    finally:
        for other in others:
            if not other.cancel():
                other.result()


@contextmanager
def repeatable() -> Iterator[None]:
    """Lend PyTorch's threads to `share`, so that no result depends on their number.

    PyTorch splits long sums among its threads, which changes their rounding. `share` never does.
    """
    threads = torch.get_num_threads()
    token = _borrowed.set(_borrowed.get() or threads)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        _borrowed.reset(token)


@lru_cache(maxsize=1)
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """A forked `process` must not use its parent's pool, which has no threads there."""
    return ThreadPoolExecutor(count, thread_name_prefix="partwise-nn")
