"""A library of classes, and any pose.

python -m benchmarks.poses DATA
"""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import sheets
from benchmarks.measuring import machine, race, table, timed, use_threads
from benchmarks.peers import Line2DLibrary
from partwise._model.poses import TURNS, ZOOMS

SHEETS, FEW, MANY = 10, 10, 964
ANY_POSE = {"rotate": 180, "scales": (0.7, 1.4)}
# The steps of our own posed templates.
ANGLES, SCALES = np.arange(TURNS) * 360 / TURNS, 2 ** (np.arange(-2, 3) / ZOOMS)
HEADER = "Task", "Detector", "F1", "Median errors", "Learning, s", "A sheet, ms"


def rows(data: Path) -> Iterator[tuple[str, ...]]:
    """All detectors take turns on their sheets, so that any two times can be compared."""
    crops, results, calls = sheets.drawings(data, MANY), {}, {}
    for task, count, options in (
        (f"{FEW} classes, bent", FEW, {"scales": (1, 1)}),
        (f"{MANY} classes, bent", MANY, {"scales": (1, 1)}),
        (f"{FEW} classes, any pose", FEW, ANY_POSE),
    ):
        some, turning = crops[:count], "rotate" in options
        pages = [sheets.sheet(some, n, 0 if turning else 2, **options) for n in range(SHEETS)]
        model, seconds = timed(partial(sheets.learned, some, **options))
        for name, exact in {"partwise": False, "partwise, exact": True}.items():
            if not exact or count == MANY or turning:
                found = [sheets.placed(model.detect(each.grey, exact=exact)) for each in pages]
                results[task, name] = *sheets.judged(found, pages), turning, seconds
                calls[task, name] = partial(model.detect, pages[0].grey, exact=exact)
        peer, seconds = timed(partial(Line2DLibrary, some, *((ANGLES, SCALES) if turning else ())))
        found = [peer.detect(each.grey) for each in pages]
        results[task, "LINE-2D"] = *sheets.judged(found, pages), turning, seconds
        calls[task, "LINE-2D"] = partial(peer.match, peer.prepared(pages[0].grey))
    for key, taken in race(calls, 21).items():
        f1, errors, turning, seconds = results[key]
        pose = "{:.2f}°, {:.2f}%, {:.2f} px".format(*errors) if turning else ""
        yield *key, f"{f1:.3f}", pose, f"{seconds:.0f}", f"{1e3 * taken:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure many classes and many poses.")
    parser.add_argument("data", type=Path, help="the folder that holds omniglot/")
    data = parser.parse_args().data
    print(f"{machine()}; one thread")
    use_threads(1)
    table(HEADER, rows(data))


if __name__ == "__main__":
    main()
