"""Where the time of a page of music goes, beside the limits of the machine's arithmetic and memory.

python -m benchmarks.stages DATA [--model FILE]
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy import ndimage

import partwise
from benchmarks.measuring import machine, race, table, use_threads
from benchmarks.tasks import MUSIC
from partwise._model.leaves import ORIENTATIONS, PATCH_CELLS
from partwise._simd.dispatch import Kernel

# Each stage's kernels, by their modules.
STAGES = {
    "Pyramid and cells": ("pyramid", "cells"),
    "Leaves": ("patches",),
    "Bottom-up pass": ("bottom_up",),
    "Selection and top-down pass": ("dense", "top_down"),
    "Linear head": ("roi_pooling",),
    "The CNN's crops": ("foveated_crops",),
    "The CNN's layers": ("cnn_layers",),
}
REST = "Python, NumPy and suppression"
# A vector holds twice as many products of 16 bits as of 32.
NARROW = 2


def rates() -> tuple[float, float]:
    """Multiply-adds a second in BLAS; and bytes a second, read and written, in a large copy."""
    square, (source, target) = np.ones((1024, 1024), np.float32), np.ones((2, 1 << 26), np.uint8)
    seconds = race({"sums": lambda: square @ square, "copy": lambda: np.copyto(target, source)})
    return len(square) ** 3 / seconds["sums"], 2 * len(source) / seconds["copy"]


def work_of(name: str, arguments: tuple) -> tuple[float, float]:
    """The multiply-adds of 32 bits, and the bytes of maps, that one call cannot do without."""
    if name == "_match_all":
        grid, codes, _, filters, _, out = arguments
        cells = grid.reshape(*codes.shape, ORIENTATIONS)
        changed = np.diff(cells, axis=1, prepend=0).any(axis=2)
        patches = ndimage.maximum_filter(changed, PATCH_CELLS)[1:-1, 1:-1].sum()
        return patches * len(filters.centre) * out.shape[1] / NARROW, out.nbytes
    if name == "_transpose":
        return 0, arguments[0].nbytes
    if name in ("_spread_maps", "_spread_parts"):  # a band is written, and later read
        band, out = arguments[2], arguments[-1]
        places = (band.rows[1] - band.rows[0]) * band.width // band.stride[1]
        return 0, 2 * len(out) * places * out.itemsize
    if name == "_compose_all":
        return 0, arguments[-1].nbytes
    if name == "_forward":
        *_, columns, _, area, (_, out, _) = arguments
        return out.size * area * len(columns), 0
    return 0, 0


def rows(model: partwise.Model, pages: list[np.ndarray]) -> Iterator[tuple[str, str, str]]:
    stage_of = {module: stage for stage, own in STAGES.items() for module in own}
    taken, least, call, (sums, copying) = Counter(), Counter(), Kernel.__call__, rates()
    print(f"{sums / 1e9:.0f} G multiply-adds and {copying / 1e9:.0f} GB a second")

    def clocked(kernel: Kernel, *arguments: object) -> object:
        start, function = time.perf_counter(), kernel.py_func
        result = call(kernel, *arguments)
        stage = stage_of.get(function.__module__.rpartition(".")[2], REST)
        taken[stage] += time.perf_counter() - start
        products, size = work_of(function.__name__, arguments)
        least[stage] += products / sums + size / copying
        taken[REST] -= time.perf_counter() - start
        return result

    model.detect(pages[0])
    with patch.object(Kernel, "__call__", clocked):
        start = time.perf_counter()
        list(map(model.detect, pages))
        taken[REST] += time.perf_counter() - start
    taken["All"], least["All"] = taken.total(), least.total()
    for stage in (*STAGES, REST, "All"):
        limit = f"{1e3 * least[stage] / len(pages):.0f}" if least[stage] else ""
        yield stage, f"{1e3 * taken[stage] / len(pages):.0f}", limit


def main() -> None:
    parser = argparse.ArgumentParser(description="Time each stage on a page of music.")
    parser.add_argument("data", type=Path, help="the folder that holds music/")
    parser.add_argument("--model", type=Path, help="one that was learned from its train.json")
    arguments = parser.parse_args()
    model = partwise.load(arguments.model) if arguments.model else MUSIC.learn(arguments.data)
    print(f"{machine()}; one thread")
    use_threads(1)
    pages = [scene.grey for scene in MUSIC.scenes(arguments.data)[::4]]
    table(("Stage", "A page, ms", "At the machine's limits"), rows(model, pages))


if __name__ == "__main__":
    main()
