"""Checks that keep an invalid model from being built, since the kernels trust every index."""

from typing import Any

import numpy as np

from partwise._errors import PartwiseError


def require(condition: Any, problem: str) -> None:
    if not np.all(condition):
        raise PartwiseError(problem)


def require_array(name: str, array: Any, dtype: type, shape: tuple[int | None, ...]) -> None:
    """Require finite values of one type and shape; None stands for any length."""
    require(isinstance(array, np.ndarray), f"{name} is not an array")
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    require(
        fits and array.dtype == dtype,
        f"{name} is {array.dtype} {array.shape}, not {np.dtype(dtype)} {shape}",
    )
    require(np.isfinite(array), f"{name} is not finite")
