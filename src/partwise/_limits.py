"""How much input is accepted. An environment variable changes each limit."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from partwise._errors import PartwiseError

_overrides: ContextVar[Mapping[str, int] | None] = ContextVar("limits", default=None)


class Limit(NamedTuple):
    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        if overrides := _overrides.get():
            return overrides[self.variable]
        text = os.environ.get(self.variable) or self.default
        try:
            if (value := int(float(text))) >= 1:
                return value
        except (ValueError, OverflowError):
            pass
        raise PartwiseError(f"{self.variable} must be a number from 1 up, not {text!r}")

    def check(self, amount: int, name: object) -> None:
        if amount > self.value:
            raise self.exceeded(name, amount)

    def exceeded(self, name: object, amount: int | None = None) -> PartwiseError:
        size = f"more {self.unit}" if amount is None else f"{amount:,} {self.unit}, more"
        return PartwiseError(
            f"{name} has {size} than the limit of {self.value:,}; set {self.variable} to raise it"
        )


# An A0 sheet at 600 dpi has 558 million.
PIXELS = Limit("PARTWISE_MAX_PIXELS", 1_000_000_000, "pixels")
PAGES = Limit("PARTWISE_MAX_PAGES", 10_000, "pages")
CLASSES = Limit("PARTWISE_MAX_CLASSES", 100_000, "classes")
MODEL_BYTES = Limit("PARTWISE_MAX_MODEL_BYTES", 4_000_000_000, "bytes")


def current() -> dict[str, int]:
    return {limit.variable: limit.value for limit in (PIXELS, PAGES, CLASSES, MODEL_BYTES)}


@contextmanager
def overridden(values: Mapping[str, int]) -> Iterator[None]:
    """Use these limits in this thread, as a worker does with its client's `current()`."""
    token = _overrides.set(values)
    try:
        yield
    finally:
        _overrides.reset(token)
