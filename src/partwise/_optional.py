"""Packages that only some jobs need."""

import importlib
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
