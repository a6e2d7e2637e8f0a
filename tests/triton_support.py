"""Checks of Triton kernels that need no GPU: run them in the interpreter, or only compile them.

Both take the ordinary function that launches the kernels, and CPU tensors:

    output = interpreted(convolve, image, taps)
    kernels = compiled_for_hopper(convolve, image, taps)

Triton chooses between interpreter and compiler once, when it is imported. So each mode has a
worker process, shared by all tests, and the tests' own process stays free to use a real GPU.
The function, its arguments and its result must pickle: define the function at module level.
"""

import functools
import importlib.util
import multiprocessing
import os
import pickle
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, TypeVar
from unittest import mock

import pytest
import torch

__all__ = ["Compiled", "compiled_for_hopper", "interpreted", "needs_cuda", "needs_triton"]

Result = TypeVar("Result")

needs_triton = pytest.mark.skipif(
    importlib.util.find_spec("triton") is None, reason="Triton is not installed"
)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@dataclass(frozen=True)
class Compiled:
    """What one launch compiles to."""

    name: str
    ptx: str
    cubin: bytes
    shared_bytes: int


def interpreted(function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
    """The result of `function`, with every kernel that it launches run by the interpreter."""
    return _in_worker(True, functools.partial(function, *args, **kwargs))


def compiled_for_hopper(function: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Compiled]:
    """Call `function`, compiling each launch for compute capability 9.0 instead of running it.

    The kernels write nothing, so the function must not depend on what they would have written.
    """
    call = functools.partial(function, *args, **kwargs)
    return _in_worker(False, functools.partial(_compile_launches, call))


def _in_worker(interpret: bool, call: Callable[[], Any]) -> Any:
    # Plain pickles, because the pool's own would move the caller's tensors to shared memory.
    return pickle.loads(_worker(interpret).submit(_call_pickled, pickle.dumps(call)).result())


def _call_pickled(call: bytes) -> bytes:
    return pickle.dumps(pickle.loads(call)())


@functools.cache
def _worker(interpret: bool) -> ProcessPoolExecutor:
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, initializer=_set_mode, initargs=(interpret,))


def _set_mode(interpret: bool) -> None:
    os.environ["TRITON_INTERPRET"] = str(int(interpret))
    if interpret:
        _allow_loops_with_run_time_bounds()
        _patch_the_language_once_a_launch()
        _skip_the_unread_overflow_checks()


def _skip_the_unread_overflow_checks() -> None:
    """They take half the interpreter's time, and outside its debug mode nothing asserts them."""
    from triton.runtime.interpreter import interpreter_builder as builder

    builder.options = replace(builder.options, sanitize_overflow=False)


def _patch_the_language_once_a_launch() -> None:
    """The interpreter does so at every call of a device function, which is most of its time."""
    from triton.runtime import interpreter

    patch, launch, scopes = interpreter._patch_lang, interpreter.GridExecutor.__call__, {}

    def patch_once(function: Any) -> Any:
        if function.__module__ not in scopes:
            scopes[function.__module__] = patch(function)
        return scopes[function.__module__]

    def launch_afresh(*args: Any, **kwargs: Any) -> Any:
        scopes.clear()
        return launch(*args, **kwargs)

    interpreter._patch_lang, interpreter.GridExecutor.__call__ = patch_once, launch_afresh


def _allow_loops_with_run_time_bounds() -> None:
    """Triton 3.6 reads a loop's bounds with `int(array)`, which NumPy refuses from 2.4."""
    import triton
    from triton.runtime import interpreter

    if not triton.__version__.startswith("3.6."):
        return
    patch = interpreter._patch_lang_tensor

    def patch_index_too(tensor: Any, scope: Any) -> None:
        patch(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    interpreter._patch_lang_tensor = patch_index_too


def _compile_launches(call: Callable[[], Any]) -> list[Compiled]:
    """Stand in for the driver, so that Triton specialises each kernel just as for a launch."""
    from triton.backends.compiler import GPUTarget
    from triton.runtime import JITFunction, driver

    driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", 90, 32),
        )
    )
    run, launches = JITFunction.run, []

    def compile_only(kernel: Any, *args: Any, **kwargs: Any) -> None:
        binary = run(kernel, *args, **{**kwargs, "warmup": True})
        ptx, cubin = binary.asm["ptx"], binary.asm["cubin"]
        launches.append(Compiled(kernel.__name__, ptx, cubin, binary.metadata.shared))

    with mock.patch.object(JITFunction, "run", compile_only):
        call()
    return launches
