"""How long work reports its progress, without knowing about terminals."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
Reporter = Callable[[Iterable[Any], int, str], Iterable[Any]]

_reporter: ContextVar[Reporter | None] = ContextVar("reporter", default=None)


class _Compiling:
    """Kernels are compiled on any thread, once for all of them, so this is the process's."""

    begun = 0
    is_busy = False


compiling = _Compiling()


def tracked(items: Iterable[Item], total: int, title: str) -> Iterable[Item]:
    """Pass `items` through, counting them for whoever is listening."""
    reporter = _reporter.get()
    return items if reporter is None else reporter(items, total, title)


@contextmanager
def reporting_to(reporter: Reporter) -> Iterator[None]:
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)


def watching(watcher: Callable[[str, int, int], object]) -> AbstractContextManager[None]:
    """Within a `with` block, and in this thread, follow the progress of learning and searching.

    Args:
        watcher: Called with a step's title, how many of its pieces are done, and how many it has.
            Whatever it raises ends the work, and comes out of the call that began it.
    """

    def watched(items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
        watcher(title, 0, total)
        for done, item in enumerate(items, start=1):
            yield item
            watcher(title, done, total)

    return reporting_to(watched)
