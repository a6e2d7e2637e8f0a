"""Time, memory and dictionaries against the count of classes and against the image's area.

python -m benchmarks.scaling DATA [-o FOLDER]

It needs Linux, to measure memory, and about 5 GB of it.
"""

import argparse
import ctypes
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import partwise
from benchmarks import sheets
from benchmarks.dictionaries import unshared
from benchmarks.measuring import machine, race, table, use_threads
from benchmarks.peers import Line2DLibrary

CLASSES, MEGAPIXELS = (10, 100, 1000, 10_000), (1, 10, 100)
# Without sharing, more classes than this need too much memory.
MOST_UNSHARED, OF_AREA = 1000, 1000
M_ARENA_MAX = -8  # as glibc numbers it
OURS, ALONE, PEER = "partwise", "sharing off", "LINE-2D"

# For each detector, the milliseconds and megabytes of one image.
Costs = dict[str, tuple[float, float]]


def megabytes(call: Callable[[], object]) -> float:
    """The most that a call adds to the process, in a thread that has no buffers yet."""

    def status(field: str) -> int:
        return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(call).result()
    return (status("VmHWM") - before) / 1e3


def measured(calls: dict[str, Callable[[], object]], rounds: int) -> Costs:
    return {name: (1e3 * s, megabytes(calls[name])) for name, s in race(calls, rounds).items()}


def library(crops: list[np.ndarray]) -> partwise.Model:
    """Rigid throughout, even where a blot of ink would be taken for a photograph."""
    return sheets.learned(crops, scales=(1, 1), shape="rigid")


def by_classes(crops: list[np.ndarray]) -> Iterator[tuple[int, Costs, list[int], float]]:
    """With the dictionaries' sizes, and F1."""
    for count in CLASSES:
        model, peer = library(crops[:count]), Line2DLibrary(crops[:count])
        pages = [sheets.sheet(crops[:count], seed, bend=2) for seed in range(5)]
        f1, _ = sheets.judged([sheets.placed(model.detect(each.grey)) for each in pages], pages)
        grey, data = pages[0].grey, model._data
        calls = {OURS: partial(model.detect, grey), PEER: partial(peer.match, peer.prepared(grey))}
        if count <= MOST_UNSHARED:
            apart = unshared(data.hierarchy, range(len(data.templates)))
            alone = replace(data, template_set=data.template_set.made._replace(hierarchy=apart))
            calls[ALONE] = partial(partwise.Model(alone).detect, grey)
        yield count, measured(calls, 9), data.hierarchy.sizes, f1


def by_area(crops: list[np.ndarray]) -> Iterator[tuple[int, Costs]]:
    model, peer, one = library(crops), Line2DLibrary(crops), sheets.sheet(crops, 0, bend=2).grey
    for area in MEGAPIXELS:
        across = max(n for n in range(1, area + 1) if area % n == 0 and n * n <= area)
        grey = np.tile(one, (area // across, across))
        calls = {OURS: partial(model.detect, grey), PEER: partial(peer.match, peer.prepared(grey))}
        yield area, measured(calls, max(1, 30 // area))


def draw(classes: list[tuple], areas: list[tuple], path: Path) -> None:
    figure = Figure((12, 6.4), layout="constrained")
    axes = figure.subplots(2, 3)
    for row, (points, along) in enumerate(((classes, "classes"), (areas, "megapixels"))):
        for column, what in enumerate(("ms an image", "working memory, MB")):
            for n, name in enumerate((OURS, PEER, ALONE)):
                if curve := [(x, costs[name][column]) for x, costs, *_ in points if name in costs]:
                    axes[row, column].loglog(*np.transpose(curve), f"C{n}o-", label=name)
            axes[row, column].set(xlabel=along, ylabel=what)
            axes[row, column].legend()
    sizes = np.array([each[2] for each in classes]).T
    for name, curve in zip(("leaves", "level 1", "level 2", "templates"), sizes, strict=True):
        axes[0, 2].loglog(CLASSES, curve, "o-", label=name)
    axes[0, 2].set(xlabel="classes", ylabel="parts in the dictionary")
    axes[0, 2].legend()
    axes[1, 2].semilogx(CLASSES, [each[3] for each in classes], "o-")
    axes[1, 2].set(xlabel="classes", ylabel="partwise's F1", ylim=(0.8, 1.01))
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=80)


def cells(costs: Costs, names: tuple[str, ...]) -> list[str]:
    return [
        "{:,.0f} ms, {:,.0f} MB".format(*costs[name]) if name in costs else "" for name in names
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure how detection scales.")
    parser.add_argument("data", type=Path, help="the folder that holds omniglot/")
    parser.add_argument("-o", type=Path, default=Path("docs/pictures"), help="for the picture")
    arguments = parser.parse_args()
    print(f"{machine()}; one thread")
    use_threads(1)
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)  # only the first arena gives back all that is free
    crops, names = sheets.drawings(arguments.data, max(CLASSES)), (OURS, PEER, ALONE)
    classes = list(by_classes(crops))
    rows = (
        (f"{count:,}", *cells(costs, names), "{:,} and {:,}".format(*sizes[1:3]), f"{f1:.3f}")
        for count, costs, sizes, f1 in classes
    )
    table(("Classes", *names, "Parts of levels 1 and 2", "F1"), rows)
    areas = list(by_area(crops[:OF_AREA]))
    table(("Megapixels", *names[:2]), ((area, *cells(costs, names[:2])) for area, costs in areas))
    draw(classes, areas, arguments.o / "scaling.png")


if __name__ == "__main__":
    main()
