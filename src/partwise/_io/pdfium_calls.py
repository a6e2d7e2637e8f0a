"""Calling PDFium safely: one thread at a time, and never the main one.

PDFium allows one thread at a time, even for different documents. Python raises KeyboardInterrupt
in the main thread alone, and among ctypes calls and finalizers it would be swallowed, or turned
into another error. So each piece of work gets a thread, and its caller only waits.
"""

import _thread
import atexit
import contextvars
import os
import queue
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_lock = threading.Lock()
# Held by whoever is next. Without it, a thread that gives way would take the lock straight back.
_turnstile = threading.Lock()
_abandoned: contextvars.ContextVar[list[bool]] = contextvars.ContextVar("abandoned")


def guarded(work: Callable[[], T]) -> T:
    """The result of `work`, which has PDFium to itself, and must close what it opens."""
    reply: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
    abandoned: list[bool] = []

    def run() -> None:
        _abandoned.set(abandoned)
        _acquire()
        try:
            reply.put((work(), None))
        except BaseException as error:
            reply.put((None, error))
        finally:
            _lock.release()

    try:
        # Unlike a Thread or a Future, these two run no Python code that a signal could break into.
        _thread.start_new_thread(contextvars.copy_context().run, (run,))
        result, error = reply.get()
    finally:
        abandoned.append(True)
    if error is not None:
        raise error
    return result


def give_way() -> None:
    """Within long `guarded` work: let waiting work run, and stop if the caller was interrupted."""
    if _abandoned.get():
        raise InterruptedError
    _lock.release()
    _acquire()


def at_exit(close: Callable[[], None]) -> None:
    """Call `close` before PDFium is unloaded, and keep every thread out of it from then on."""

    def last() -> None:
        _acquire()
        close()

    # pypdfium2's finalizers also run at exit, by a hook that the first of any registers. Hooks run
    # from the last to the first, so that one must be there before this.
    weakref.finalize(last, bool)
    atexit.register(last)


def _acquire() -> None:
    with _turnstile:
        _lock.acquire()


def _before_fork() -> None:
    _turnstile.acquire()
    _lock.acquire()


def _after_fork() -> None:
    _lock.release()
    _turnstile.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
