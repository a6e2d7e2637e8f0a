"""The pool of threads that share tiles. Results keep their order, whatever its size."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import TypeVar

from partwise._interrupts import Abandoned, Work, awaited, uninterrupted
from partwise._options import checked_count

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread has its own buffers, so the default stops here to bound memory on large machines.
MAX_DEFAULT_THREADS = 8

_NAME = "partwise-pool"
_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_count = min(_cores, MAX_DEFAULT_THREADS)


def set_num_threads(count: int) -> None:
    """Use `count` threads from now on. The default is one a core, up to 8."""
    global _count
    _count = checked_count("the thread count", count, 1)


@lru_cache(maxsize=1)
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process too, because a forked child inherits the pool without its threads.
    return ThreadPoolExecutor(count, thread_name_prefix=_NAME)


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on the pool. On one of its own threads, or once Python is ending, it is plain `map`.

    Once the results are no longer read, items that wait are dropped, and those under way end at
    their next kernel.
    """
    nested = threading.current_thread().name.startswith(f"{_NAME}_")
    if _count == 1 or nested or not threading.main_thread().is_alive():
        return map(work, items)
    share, pool = Work(), _pool(_count, os.getpid())
    try:
        futures = deque(uninterrupted(pool.submit, share.run, work, item) for item in items)
    except BaseException:
        share.error = Abandoned
        raise
    return _results(futures, share)


def _results(futures: deque[Future[Result]], share: Work) -> Iterator[Result]:
    try:
        while futures:
            yield awaited(futures.popleft())
    finally:
        share.error = Abandoned
