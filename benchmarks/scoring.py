"""How the time to score detections grows, against that of pycocotools, on random boxes."""

import contextlib
import gc
import io
import time
from collections.abc import Callable

import numpy as np

from benchmarks.measuring import machine, table
from partwise._evaluation import Ranked, evaluate
from partwise._io.boxes import Annotation
from partwise._report.causes import diagnosed
from tests.naive.coco_scores import coco_scores

# Images, classes, and true boxes in each image: a usual size, and ten times that.
SIZES = {
    "photographs": ((500, 80, 8), (5_000, 800, 8)),
    "one sheet": ((1, 4, 1_000), (1, 4, 10_000)),
}
Data = tuple[list[list[Annotation]], list[Ranked], list[str]]


def scattered(images: int, classes: int, boxes: int) -> Data:
    """Each true box has three detections near it. Boxes are as dense at any size."""
    rng, labels = np.random.default_rng(0), [f"class {n}" for n in range(classes)]
    truth, found = [], []
    for _ in range(images):
        places = rng.uniform(0, 100 * boxes**0.5, (boxes, 2))
        names = [labels[n] for n in rng.integers(classes, size=boxes)]
        truth.append([Annotation(e, (*xy, 30, 30)) for e, xy in zip(names, places, strict=True)])
        near = np.tile(places, (3, 1)) + rng.normal(0, 6, (3 * boxes, 2))
        found.append((np.hstack([near, near + 30]), rng.random(3 * boxes), names * 3))
    return truth, found, labels


def with_causes(*data: list) -> None:
    diagnosed(evaluate(*data).matches, data[0])


def seconds(score: Callable[..., object], data: Data, runs: int) -> float:
    """The least processor time of some runs."""
    times = []
    for _ in range(runs):
        start = time.process_time()
        with contextlib.redirect_stdout(io.StringIO()):
            score(*data)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    gc.set_threshold(100_000)  # as the command does
    rows = []
    for name, sizes in SIZES.items():
        both = [scattered(*size) for size in sizes]
        for scorer, score, runs in (
            ("partwise", evaluate, 3),
            ("partwise, with the causes of errors", with_causes, 3),
            ("pycocotools", coco_scores, 1),
        ):
            usual, large = (seconds(score, data, runs) for data in both)
            rows.append((name, scorer, f"{usual:.3f}", f"{large:.2f}", f"{large / usual:.1f}"))
    print(machine())
    table(("Data", "Scorer", "Usual, s", "Ten times, s", "Ratio"), rows)


if __name__ == "__main__":
    main()
