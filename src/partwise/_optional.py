"""Importing: packages that only some jobs need, and those that are slow."""

import gc
import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from partwise._errors import PartwiseError


def imported(module: str, job: str, extra: str | None = None) -> Any:
    """The module, or an error with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        needed = f"the '{extra}' extra" if extra else module
        package = f"'partwise[{extra}]'" if extra else module
        raise PartwiseError(f"{job} needs {needed} ({error}): pip install {package}") from None


@contextmanager
def uncollected() -> Iterator[None]:
    """For imports. Numba's make many objects and no garbage, and collecting would add a tenth."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # they become old without being visited
            gc.freeze()
            gc.unfreeze()
        if collecting:
            gc.enable()
