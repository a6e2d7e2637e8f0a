"""Sends SIGINT or SIGTERM to `partwise detect` at seeded moments, and judges how each run ends.

    python -m tests.interrupted_commands COUNT

Each run is a fork of this process, which has loaded the kernels, so the moments fall in the work
and not in Python's start. It prints how the runs ended, and the seconds that they took to end.
"""

import json
import os
import signal
import statistics
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

import partwise
from partwise._cli.main import main
from tests.drawing import crop, grid

OUTPUT, ERRORS = Path("found.csv"), Path("errors.txt")
# The moments reach this far past the length of a whole run.
OVERSHOOT = 1.1


def lay_out():
    """A model, a PDF of four scans, and an image."""
    sheet = grid(["flag", "cross", "flag", "valve"]).pixels
    pages = [Image.fromarray(np.tile(np.roll(sheet, n, 1), (2, 2))).convert("P") for n in range(5)]
    pages[0].save("a.pdf", save_all=True, append_images=pages[1:4], resolution=200)
    pages[4].save("b.png")
    partwise.learn({"flag": [crop("flag")]}).save("model")
    try:
        main(["detect", "model", "a.pdf", "b.png", "-o", "whole.csv", "--threads", "1"])
    except SystemExit as ending:
        assert not ending.code


def start(*options):
    if child := os.fork():
        return child
    status = 70
    try:
        os.dup2(os.open(ERRORS, os.O_WRONLY | os.O_APPEND), 2)
        sys.argv[1:] = "detect", "model", "a.pdf", "b.png", "-o", str(OUTPUT), *options
        main()
    except SystemExit as ending:
        status = ending.code or 0
    except KeyboardInterrupt:  # before the command began
        status = 130
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def status_of(child):
    """As a shell gives it."""
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return code if code >= 0 else 128 - code


def is_whole():
    return OUTPUT.exists() and OUTPUT.read_bytes() == Path("whole.csv").read_bytes()


def verdict(status, number):
    said = ERRORS.read_text()
    if status not in (0, 128 + number):
        return f"ended with status {status}: {said}"
    if any(word in said for word in ("skipped", "error", "Traceback", "Exception")):
        return f"said {said}"
    if (status == 0 or OUTPUT.exists()) and not is_whole():
        return "gave another result"
    if list(Path().glob(".*")):
        return "left a draft"
    if status == 0:
        return "whole"
    if status_of(start("--resume")) or not is_whole():
        return f"could not be resumed: {ERRORS.read_text()}"
    return "interrupted"


def timed_run(threads, number=None, moment=0.0):
    """The status, and the seconds from the signal, or else from the start, to the end."""
    for each in (*Path().glob("found.*"), *Path().glob(".*")):
        each.unlink()
    ERRORS.write_text("")
    child = start("--threads", str(threads))
    if number is not None:
        time.sleep(moment)
        os.kill(child, number)
    began = time.perf_counter()
    return status_of(child), time.perf_counter() - began


def tally(count):
    lay_out()
    ends, delays, rng = Counter(), [], np.random.default_rng(0)
    for run in range(count):
        if run % 25 == 0:  # the machine's load changes
            length = timed_run(1)[1]
        number, threads = (signal.SIGINT, signal.SIGTERM)[run % 2], 1 + run // 2 % 2
        status, delay = timed_run(threads, number, rng.uniform(0, OVERSHOOT * length))
        ends[verdict(status, number)] += 1
        delays.append(delay)
    return {"ends": ends, "median delay": statistics.median(delays), "longest delay": max(delays)}


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print(json.dumps(tally(int(sys.argv[1]))))
        os.chdir("/")
