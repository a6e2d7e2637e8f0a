"""Interrupts one job again and again in one process, as a notebook's user may.

    python -m tests.interrupting JOB THREADS COUNT

It prints how the runs ended, and the longest time from a signal to the end of its run.
"""

import faulthandler
import json
import signal
import sys
import time
from collections import Counter

import numpy as np

import partwise
from partwise._search.top_down import Nodes
from partwise._simd import kernel
from tests.drawing import crop, grid

SHEET = grid(["flag", "cross", "flag", "valve"]).pixels


@kernel
def _copied(nodes):
    plane, place, evidence, visible, parent, link = nodes
    return Nodes(plane + 0, place + 0, evidence + 0, visible.copy(), parent + 0, link + 0)


def boxing():
    """Little but the return of named tuples, for which Numba calls Python."""
    whole = np.arange(3)
    nodes = Nodes(whole, whole[:, None], whole, whole > 0, whole, whole)
    return lambda: [_copied(nodes).link.tolist() for _ in range(50)]


def _found(model):
    found = model.detect(SHEET, threshold=0.1)
    return found.xyxy.tolist(), found.confidence.tolist()


def _learned():
    return partwise.learn({"flag": [crop("flag")]})


def detect():
    model = _learned()
    return lambda: _found(model)


def learn():
    return lambda: _found(_learned())


def correct():
    model = _learned()
    marks = [(SHEET, model.detect(SHEET)[0], True)]
    return lambda: _found(model.correct(marks))


def discover():
    pile = [grid(["flag", "valve"] * 4, seed=seed).pixels for seed in range(2)]
    return lambda: partwise.discover(pile).counts


def interrupted(job, count):
    expected, ends, delays, signalled = job(), Counter(), [0.0], []
    started = time.perf_counter()
    job()
    length = time.perf_counter() - started

    def interrupt(*_):
        signalled.append(time.perf_counter())
        raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, interrupt)
    for moment in np.random.default_rng(0).uniform(1e-6, 1.2 * length, count).tolist():
        signalled.clear()
        try:
            signal.setitimer(signal.ITIMER_REAL, moment)
            result = job()
            signal.setitimer(signal.ITIMER_REAL, 0)
            ends["swallowed" if signalled else "right" if result == expected else "wrong"] += 1
        except KeyboardInterrupt:
            ends["interrupted"] += 1
            delays.append(time.perf_counter() - signalled[0])
    ends["right" if job() == expected else "wrong"] += 1
    assert signal.getsignal(signal.SIGALRM) is interrupt
    return ends, max(delays)


if __name__ == "__main__":
    faulthandler.enable()
    name, threads, count = sys.argv[1:]
    partwise.set_num_threads(int(threads))
    print(json.dumps(interrupted(globals()[name](), int(count))))
