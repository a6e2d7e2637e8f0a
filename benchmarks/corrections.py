"""What a few marks gain, for a model of `music` that was learned from two boxes a class.

python -m benchmarks.corrections DATA [--marks N] [--seeds N]
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import partwise
from benchmarks.measuring import machine, table, use_threads
from benchmarks.tasks import MUSIC, Scene, f1, finder, score
from partwise._geometry.boxes import ious
from partwise._options import DEFAULT_THRESHOLD

Marks = list[tuple[np.ndarray, partwise.Detection, bool]]

HEADER = "Seed", "Right marks", "AP50 before", "After", "F1 at 0.5 before", "After", "CPU s"
SHOWN = 0.05


def simulated_marks(model: partwise.Model, scenes: list[Scene], count: int) -> Marks:
    """Take the classes in turn, and mark each one's detection whose confidence is nearest 0.5.

    The choice uses labels and confidences alone. The true boxes give only the verdict.
    """
    shown = [(scene, each) for scene in scenes for each in model.detect(scene.grey, SHOWN)]
    shown.sort(key=lambda pair: abs(pair[1].confidence - DEFAULT_THRESHOLD))
    turns = sorted(
        (turn, number, scene, each)
        for number, label in enumerate(model.labels)
        for turn, (scene, each) in enumerate(pair for pair in shown if pair[1].label == label)
    )
    return [(scene.grey, each, is_right(each, scene)) for *_, scene, each in turns[:count]]


def is_right(found: partwise.Detection, scene: Scene) -> bool:
    true = np.reshape([each.xywh for each in scene.truth if each.label == found.label], (-1, 4))
    true[:, 2:] += true[:, :2]
    return bool((ious(np.array([found.xyxy]), true) >= 0.5).any())


def rows(data: Path, count: int, seeds: int) -> Iterator[tuple[object, ...]]:
    dev, test = MUSIC.scenes(data, "dev"), MUSIC.scenes(data)
    for seed in range(seeds):
        model = MUSIC.learn(data, shots=2, seed=seed)
        marks = simulated_marks(model, dev, count)
        start = time.process_time()
        better = model.correct(marks)
        seconds = time.process_time() - start
        both = [score(finder(each), test) for each in (model, better)]
        yield (
            seed,
            f"{sum(right for *_, right in marks)} of {len(marks)}",
            *(f"{100 * each.ap50:.1f}" for each in both),
            *(f"{f1(each, DEFAULT_THRESHOLD):.2f}" for each in both),
            f"{seconds:.0f}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Mark detections on dev, and score on test.")
    parser.add_argument("data", type=Path, help="the folder that holds music/")
    parser.add_argument("--marks", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=1, help="of learning")
    arguments = parser.parse_args()
    print(f"{machine()}; one thread")
    use_threads(1)
    table(HEADER, rows(arguments.data, arguments.marks, arguments.seeds))


if __name__ == "__main__":
    main()
