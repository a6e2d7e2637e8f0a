"""Numba's dispatcher, with a cache that is never stale and calls that survive a signal."""

from concurrent.futures import Future
from functools import cached_property
from threading import Thread
from types import FunctionType
from typing import Any

from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from partwise._interrupts import Work, awaited, check, uninterrupted
from partwise._progress import compiling
from partwise._simd.cache import KernelCache
from partwise._simd.compiler import Compiler
from partwise._simd.linking import linking


class _Callee(CPUDispatcher):
    """A kernel as other kernels call it. It ends up inside theirs, so it needs no cache."""

    def compile(self, signature: Any) -> Any:
        """Abandoned work ends between two kernels."""
        with global_compiler_lock, linking(self.targetctx):
            check()
            return super().compile(signature)


class Kernel(_Callee):
    def __init__(self, function: FunctionType, options: dict[str, Any]) -> None:
        # A wrapper takes about as long to compile as a small kernel does.
        options = options | {"no_cfunc_wrapper": True}
        super().__init__(function, locals={}, targetoptions=options, pipeline_class=Compiler)
        self._cache = KernelCache(self)

    @cached_property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._callee)

    @cached_property
    def _callee(self) -> _Callee:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return _Callee(self.py_func, locals={}, targetoptions=options, pipeline_class=Compiler)

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock:
            try:
                return super().compile(signature)
            finally:
                compiling.is_busy = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return uninterrupted(super().__call__, *args, **kwargs)

    def _compile_for_args(self, *args: Any) -> Any:
        """Load or compile on another thread, which no signal reaches and the caller can leave."""
        compiled, work, plain = Future[Any](), Work(), super()._compile_for_args

        def run() -> None:
            try:
                compiled.set_result(work.run(plain, *args))
            except BaseException as error:
                compiled.set_exception(error)

        # Not a daemon: LLVM must not be unloaded while it runs.
        Thread(target=run, name="partwise-compiler", daemon=False).start()
        return awaited(compiled)
