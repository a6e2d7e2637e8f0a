"""Checks that keep an invalid model from being built, since the kernels trust every index."""

from typing import Any

import numpy as np

from partwise._errors import PartwiseError


def require(condition: Any, problem: str) -> None:
    # Most conditions are plain, and a large library has millions of them.
    if not (condition is True or np.asarray(condition).all()):
        raise PartwiseError(problem)


def require_array(name: str, array: Any, dtype: type, shape: tuple[int | None, ...]) -> None:
    """Require finite values of one type and shape; None stands for any length."""
    require(isinstance(array, np.ndarray), f"{name} is not an array")
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    if not (fits and array.dtype == dtype):
        raise PartwiseError(f"{name} is {array.dtype} {array.shape}, not {np.dtype(dtype)} {shape}")
    require(array.dtype.kind != "f" or np.isfinite(array), f"{name} is not finite")
