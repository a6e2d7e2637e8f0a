"""The threads of the CPU kernels: PyTorch's own, or a pool where those cannot be had."""

import multiprocessing
import sys
import threading

import numpy as np
import pytest
import torch

from partwise._scratch import scratch
from partwise.nn import _workers
from partwise.nn._workers import parallel_for

PATIENCE = 30  # seconds


@pytest.fixture(params=["openmp", "pool"])
def _two_threads(request, threads, monkeypatch):
    if request.param == "pool":
        monkeypatch.setattr(_workers, "_openmp", lambda: None)
    threads(2)


def on_both(call):
    """What `call` gives on each of two threads that run at once."""
    barrier, results = threading.Barrier(2, timeout=PATIENCE), {}

    def work(start, stop):
        barrier.wait()
        results[threading.get_ident()] = call()

    parallel_for(work, 2)
    return results


@pytest.mark.skipif(sys.platform != "linux", reason="other builds may lack GCC's entry points")
def test_pytorchs_openmp_is_found():
    assert _workers._openmp() is not None


@pytest.mark.usefixtures("_two_threads")
@pytest.mark.parametrize("count", [0, 1, 3, 100])
def test_every_item_is_done_once(count):
    done = []
    parallel_for(lambda start, stop: done.extend(range(start, stop)), count)
    assert sorted(done) == list(range(count))


@pytest.mark.usefixtures("_two_threads")
def test_each_thread_has_its_own_buffers_and_keeps_them():
    first, second = (on_both(lambda: scratch("test.workers", (9,), np.uint8)) for _ in range(2))
    assert not np.shares_memory(*first.values())
    assert all(np.shares_memory(first[thread], second[thread]) for thread in first)


@pytest.mark.usefixtures("_two_threads")
@pytest.mark.parametrize(("in_caller", "kind"), [(True, KeyboardInterrupt), (False, MemoryError)])
def test_an_error_on_either_thread_reaches_the_caller(in_caller, kind):
    caller = threading.get_ident()

    def fail():
        if (threading.get_ident() == caller) == in_caller:
            raise kind

    with pytest.raises(kind):
        on_both(fail)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.usefixtures("_two_threads")
def test_a_forked_process_does_not_wait_for_its_parents_threads():
    on_both(torch.get_num_threads)
    child = multiprocessing.get_context("fork").Process(target=on_both, args=(int,))
    child.start()
    child.join(PATIENCE)
    child.kill()
    assert child.exitcode == 0
