"""How long work reports its progress, without knowing about terminals."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
Reporter = Callable[[Iterable[Any], int, str], Iterable[Any]]

_reporter: ContextVar[Reporter | None] = ContextVar("reporter", default=None)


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
