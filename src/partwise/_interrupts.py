"""How a signal ends a call: soon, with its own exception, and with nothing left broken.

Python runs a signal's handler between any two bytecodes of the main thread, and the handler's
exception starts from there. Much code cannot take that. Numba calls Python to box a kernel's
result, and crashes if that fails. Callbacks from C and finalisers drop the exception. Imports and
the locks of `threading` are left half done.

So, for the length of a call, the handlers are wrapped. They still run at once, but their exception
is kept: it waits while such code runs, and each later `check` raises it again. Threads that work
for the call stop at their own next check, and every kernel makes one.
"""

import _signal  # type: ignore[import-not-found]  # `signal` without its enums, which are slow
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import wraps
from types import FrameType
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Seconds between the checks of a thread that waits for another.
PATIENCE = 0.02

_SIGNALS = sorted(_signal.valid_signals())
# The modules that import, and that tidy up after weak references.
_FRAGILE = {"importlib._bootstrap", "weakref", "_weakrefset"}


class Abandoned(BaseException):
    """Ends work whose result nobody waits for any more."""


class Work:
    """A call, or a share of one that other threads do. It ends once it has an `error`."""

    def __init__(self) -> None:
        self.error: BaseException | type[Abandoned] | None = None
        self._whole = _thread.work

    def check(self) -> None:
        if self.error is not None:
            raise self.error
        whole = self._whole
        while whole is not None:
            if whole.error is not None:
                raise Abandoned
            whole = whole._whole

    def run(self, function: Callable[..., Result], *args: Any) -> Result:
        """Call `function` as part of this work, on a thread that has no other."""
        self.check()
        _thread.work = self
        try:
            return function(*args)
        finally:
            _thread.work = None


class _Thread(threading.local):
    work: Work | None = None
    holding = False


_thread = _Thread()


def check() -> None:
    """Raise if what this thread works on has been interrupted or abandoned."""
    if (work := _thread.work) is not None:
        work.check()


def interruptible(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A handler's exception ends the whole call, even if code inside drops or replaces it."""

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if _thread.work is not None:
            return function(*args, **kwargs)
        # No context manager: a signal could come between the block and its `__exit__`.
        work, wrappers = Work(), list[_Wrapper]()
        holding = _thread.holding
        try:
            _thread.work = work
            if threading.current_thread() is threading.main_thread():
                _wrap_handlers(wrappers)
            return function(*args, **kwargs)
        finally:
            _thread.holding = True
            try:
                for wrapper in wrappers:
                    wrapper.remove()
            finally:
                _thread.work, _thread.holding = None, holding
            work.check()

    return call


def uninterrupted(function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
    """Call a brief `function`. A handler's exception waits for its end or a check."""
    thread = _thread
    if (work := thread.work) is None:
        return _uninterrupted_call(function, *args, **kwargs)
    holding = thread.holding
    try:
        thread.holding = True
        return function(*args, **kwargs)
    finally:
        thread.holding = holding
        work.check()


_uninterrupted_call = interruptible(uninterrupted)


def awaited(future: Future[Result]) -> Result:
    """The future's result. The wait can be interrupted, and leaves none of its locks taken."""
    while not uninterrupted(wait, [future], PATIENCE).done:
        pass
    return uninterrupted(future.result)


class _Wrapper:
    """Stands in for the handler of one signal."""

    def __init__(self, number: int, handler: Callable[[int, FrameType | None], object]) -> None:
        self._number, self._handler = number, handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self._handler(number, frame)
        except BaseException as error:
            if (work := _thread.work) is None:
                raise
            work.error = work.error or error
            if not (_thread.holding or _is_fragile(frame)):
                raise

    def remove(self) -> None:
        if _signal.getsignal(self._number) is self:  # a handler may have put another in its place
            _signal.signal(self._number, self._handler)


def _wrap_handlers(wrappers: list[_Wrapper]) -> None:
    for number, handler in zip(_SIGNALS, map(_signal.getsignal, _SIGNALS), strict=True):
        if callable(handler):
            wrappers.append(_Wrapper(number, handler))
            _signal.signal(number, wrappers[-1])


def _is_fragile(frame: FrameType | None) -> bool:
    """Whether the call is in the midst of an import or of a finaliser."""
    while frame is not None and frame.f_globals is not globals():
        if frame.f_code.co_name == "__del__" or frame.f_globals.get("__name__") in _FRAGILE:
            return True
        frame = frame.f_back
    return False
