"""Numba's dispatcher, with a cache that is never stale and calls that survive a signal."""

from concurrent.futures import Future
from threading import Thread
from types import FunctionType
from typing import Any

from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from partwise._interrupts import Work, awaited, check, uninterrupted
from partwise._simd.cache import KernelCache


class Kernel(CPUDispatcher):
    def __init__(self, function: FunctionType, options: dict[str, Any]) -> None:
        super().__init__(function, locals={}, targetoptions=dict(options))
        self._cache = KernelCache(self)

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

    def compile(self, signature: Any) -> Any:
        """Numba calls this for each callee too, so abandoned work ends between two kernels."""
        with global_compiler_lock:
            check()
            return super().compile(signature)
