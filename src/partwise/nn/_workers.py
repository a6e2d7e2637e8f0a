"""The threads that run the CPU kernels: as many as PyTorch is set to use."""

import ctypes
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache

import torch

from partwise._interrupts import uninterrupted
from partwise._scratch import worker_buffers

# More pieces even out threads that start late, but each costs a call from Python.
_PIECES_A_THREAD = 4

_FIRST_PROCESS = os.getpid()
_Body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)

_thread_count: ContextVar[int | None] = ContextVar("borrowed", default=None)


def parallel_for(work: Callable[[int, int], None], count: int) -> None:
    """Call `work(start, stop)` on ranges that cover `range(count)`. It should release the GIL."""
    threads = _thread_count.get() or torch.get_num_threads()
    if min(threads, count) <= 1:
        work(0, count)
        return
    pieces = min(count, threads * _PIECES_A_THREAD)
    waiting = iter([(count * n // pieces, count * (n + 1) // pieces) for n in range(pieces)])

    def drain() -> None:
        for start, stop in waiting:
            work(start, stop)

    # OpenMP would wait for ever for its threads in a forked process.
    if os.getpid() == _FIRST_PROCESS and (openmp := _openmp()):
        uninterrupted(_run_on_openmp, openmp, drain, threads)
    else:
        uninterrupted(_run_on_pool, drain, threads)


@cache
def _openmp() -> ctypes.CDLL | None:
    """The OpenMP runtime that PyTorch has loaded, if it has GCC's entry points."""
    try:
        library = ctypes.CDLL(torch._C.__file__)
        library.GOMP_parallel.argtypes = _Body, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint
        library.GOMP_parallel.restype = None
        library.omp_get_thread_num.restype = ctypes.c_int
    except (OSError, AttributeError):
        return None
    return library


def _run_on_openmp(openmp: ctypes.CDLL, drain: Callable[[], None], threads: int) -> None:
    """Run `drain` on PyTorch's own OpenMP threads.

    They spin for milliseconds after each PyTorch operation, so a second pool would compete with
    them for the cores.
    """
    attach, errors = worker_buffers(), list[BaseException]()

    def body(_: int | None) -> None:
        try:
            if number := openmp.omp_get_thread_num():
                attach(number)
            drain()
        except BaseException as error:  # it cannot pass through C
            errors.append(error)

    openmp.GOMP_parallel(_Body(body), None, threads, 0)
    if errors:
        raise errors[0]


def _run_on_pool(drain: Callable[[], None], threads: int) -> None:
    pool = _pool(threads - 1, os.getpid())
    others = [pool.submit(drain) for _ in range(threads - 1)]
    try:
        drain()
    finally:
        for other in others:
            if not other.cancel():
                other.result()


@contextmanager
def repeatable() -> Iterator[None]:
    """Make results independent of the thread count, for the length of the block.

    PyTorch splits long sums among its threads, which changes their rounding, so it gets one thread.
    `parallel_for` never splits a sum, and keeps them all.
    """
    threads = torch.get_num_threads()
    token = _thread_count.set(_thread_count.get() or threads)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        _thread_count.reset(token)


@lru_cache(maxsize=1)
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """A forked `process` must not use its parent's pool, which has no threads there."""
    return ThreadPoolExecutor(count, thread_name_prefix="partwise-nn")
