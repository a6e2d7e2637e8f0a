"""A signal ends a call with its handler's exception, and leaves the process fit for the next."""

import json
import signal
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import pytest
from numba import types
from numba.extending import intrinsic

from partwise import PartwiseError, _threads
from partwise._interrupts import Abandoned, check, interruptible, uninterrupted
from partwise._simd import kernel
from partwise._threads import in_parallel

PATIENCE = 60  # seconds, after which a wait counts as a hang


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.fixture(autouse=True)
def _two_threads_and_pythons_own_handler(monkeypatch):
    monkeypatch.setattr(_threads, "_count", 2)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, earlier) is signal.default_int_handler


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
@pytest.mark.parametrize(("job", "threads", "count"), [("boxing", 1, 300), ("learn", 2, 20)])
def test_each_of_many_runs_is_interrupted_or_right(job, threads, count):
    command = [sys.executable, "-m", "tests.interrupting", job, str(threads), str(count)]
    ran = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert json.loads(ran.stdout)[0].keys() == {"interrupted", "right"}


def test_a_call_ends_where_it_is_interrupted():
    steps = []
    with pytest.raises(KeyboardInterrupt):
        interruptible(lambda: (steps.append(1), press_ctrl_c(), steps.append(2)))()
    assert steps == [1]


def test_an_uninterrupted_step_is_finished_first():
    steps = []
    with pytest.raises(KeyboardInterrupt):
        uninterrupted(lambda: (press_ctrl_c(), steps.append(1)))
    assert steps == [1]


@pytest.mark.parametrize("replaced", [False, True])
def test_code_inside_a_call_can_neither_drop_an_interrupt_nor_replace_it(replaced):
    @interruptible
    def read():
        try:
            press_ctrl_c()
        except BaseException:
            if replaced:
                raise PartwiseError("the file is damaged") from None

    with pytest.raises(KeyboardInterrupt):
        read()
    assert interruptible(int)("3") == 3


def test_imports_and_finalisers_are_not_left_half_done(tmp_path, monkeypatch):
    (tmp_path / "halves.py").write_text(
        "import signal\nsignal.raise_signal(signal.SIGINT)\nsecond_half = True"
    )
    monkeypatch.syspath_prepend(tmp_path)
    closed = []

    class Handle:
        def __del__(self):
            press_ctrl_c()
            closed.append(True)

    def finalised():
        weakref.finalize(set(), lambda: (press_ctrl_c(), closed.append(True)))

    for step in (lambda: __import__("halves"), lambda: bool(Handle()), finalised):
        with pytest.raises(KeyboardInterrupt):
            interruptible(step)()
    assert sys.modules.pop("halves").second_half and closed == [True, True]


def test_a_handler_that_raises_nothing_ends_nothing_and_may_install_another():
    def first_press(*_):
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, first_press)
    assert interruptible(lambda: (press_ctrl_c(), check(), "whole")[2])() == "whole"


@pytest.mark.parametrize("waiting", [True, False])
def test_the_pool_drops_what_is_queued_and_ends_what_is_under_way(waiting):
    started, ended = [], []
    both, left = threading.Barrier(3), threading.Event()

    def work(item):
        started.append(item)
        both.wait(PATIENCE)
        if waiting and item == 0:
            press_ctrl_c()
        left.wait(PATIENCE)
        try:
            check()
        except Abandoned:
            ended.append(item)

    @interruptible
    def call():
        results = in_parallel(work, range(100))
        both.wait(PATIENCE)
        return list(results) if waiting else press_ctrl_c()

    # As in a notebook, the traceback keeps the call's variables alive.
    with pytest.raises(KeyboardInterrupt) as kept:
        call()
    left.set()
    meeting = threading.Barrier(2)
    assert sorted(in_parallel(lambda _: meeting.wait(PATIENCE), "ab")) == [0, 1]
    assert sorted(started) == sorted(ended) == [0, 1] and kept.traceback


def test_a_call_does_not_wait_for_the_compiler_and_the_next_has_its_kernel(monkeypatch):
    left, waited = threading.Event(), []

    @intrinsic
    def slow_to_compile(_):
        if not waited:
            press_ctrl_c()
            waited.append(left.wait(PATIENCE))
        return types.int64(), lambda context, *_: context.get_constant(types.int64, 7)

    seven = kernel(lambda: slow_to_compile())
    monkeypatch.setattr(seven._cache, "_store", None)
    with pytest.raises(KeyboardInterrupt):
        seven()
    left.set()
    assert seven() == 7 and waited == [True]
