"""Timing and tables, as every benchmark does them."""

import ctypes
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import cv2
from threadpoolctl import threadpool_limits

import partwise

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def use_threads(count: int) -> None:
    """Give partwise, OpenCV, BLAS and PyTorch the same number of threads."""
    partwise.set_num_threads(count)
    cv2.setNumThreads(count)
    threadpool_limits(count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def race(calls: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Each call's median seconds, warm. They take turns, so that a busy spell slows all alike."""
    _keep_freed_memory()
    times = [[timed(call)[1] for call in calls.values()] for _ in range(rounds + 1)]
    return dict(zip(calls, map(statistics.median, zip(*times[1:], strict=True)), strict=True))


def _keep_freed_memory() -> None:
    """Otherwise a peer may pay a fault for each page of its buffers, by what ran before it."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in (M_TRIM_THRESHOLD, 1 << 30), (M_MMAP_THRESHOLD, 1 << 25):
            ctypes.CDLL(None).mallopt(setting, size)


def command(*arguments: object) -> tuple[float, float]:
    """The seconds and peak megabytes of one `partwise` process."""
    start = time.perf_counter()
    # Linux carries a parent's peak over to its child, so a small process stands between.
    peak = subprocess.check_output(
        [sys.executable, "-c", _PEAK, sys.executable, "-m", "partwise", *map(str, arguments)]
    )
    return time.perf_counter() - start, int(peak) / (1e6 if sys.platform == "darwin" else 1e3)


_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores"


def table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """Print Markdown, each row as soon as it is measured."""
    header = list(header)
    print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
