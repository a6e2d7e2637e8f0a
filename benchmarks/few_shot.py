"""A few boxes a class, at any angle: printed and drawn circuits, and photographs.

python -m benchmarks.few_shot DATA [--tasks NAME...] [--shots N...] [--split dev|test]
                                   [--backbones NAME...] [--peer]
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measuring import machine, race, table, timed, use_threads
from benchmarks.peers import Training
from benchmarks.tasks import TURNING, Task, f1, finder
from partwise._evaluation import Ranked, evaluate
from partwise._io.coco import read_coco
from partwise._io.datasets import labelled_pages
from partwise._options import DEFAULT_THRESHOLD

TASKS = {task.name: task for task in TURNING}
HEADER = "Task", "Boxes", "Detector", "AP50", "F1 at 0.5", "Best F1", "Learning, s", "An image, s"
# The images that the detectors take turns on, to be timed.
TIMED = 4

Finder = Callable[[np.ndarray], Ranked]


def pixels(name: str) -> np.ndarray:
    return np.array(Image.open(name).convert("RGB"))


def detectors(
    task: Task, shots: int, arguments: argparse.Namespace
) -> Iterator[tuple[str, Finder, float]]:
    """Each one's name, and its seconds of learning on two threads."""
    for backbone in arguments.backbones:
        named = None if backbone == "none" else backbone
        model, seconds = timed(
            lambda named=named: task.learn(arguments.data, shots=shots, rotate=180, backbone=named)
        )
        if arguments.models:
            model.save(arguments.models / f"{task.name}-{shots}-{Path(backbone).name}.partwise")
        yield f"partwise, {named}" if named else "partwise", finder(model), seconds
    if arguments.peer:
        from benchmarks.peers._centre_point import CentrePoint

        pages, peer = labelled_pages(arguments.data / task.name / task.examples), CentrePoint()
        images, boxes, labels = zip(
            *((pixels(e.name), e.boxes, e.labels) for e in pages), strict=True
        )
        yield (
            peer.name,
            peer.detect,
            timed(lambda: peer.fit(Training(images, boxes, labels, [], task.mirror)))[1],
        )


def rows(task: Task, shots: int, arguments: argparse.Namespace) -> Iterator[tuple[object, ...]]:
    images = read_coco(arguments.data / task.name / f"{arguments.split}.json").images
    truth, pictures = [e.annotations for e in images], [pixels(e.page().name) for e in images]
    labels = sorted({each.label for own in truth for each in own})
    use_threads(2)
    learned = list(detectors(task, shots, arguments))
    results = [evaluate(truth, list(map(find, pictures)), labels) for _, find, _ in learned]
    use_threads(1)
    some = pictures[:: -(-len(pictures) // arguments.timed)]
    times = race({name: lambda find=find: list(map(find, some)) for name, find, _ in learned}, 1)
    for (name, _, learning), result in zip(learned, results, strict=True):
        scores = f"{f1(result, DEFAULT_THRESHOLD):.3f}", f"{f1(result):.3f}"
        seconds = f"{learning:.0f}", f"{times[name] / len(some):.2f}"
        yield task.name, shots, name, f"{100 * result.ap50:.1f}", *scores, *seconds


def main() -> None:
    parser = argparse.ArgumentParser(description="Learn with --rotate 180, and score.")
    parser.add_argument("data", type=Path, help="the folder that holds the tasks' folders")
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--shots", nargs="+", type=int, default=[10])
    parser.add_argument("--split", default="test", choices=("dev", "test"))
    parser.add_argument("--backbones", nargs="+", default=["none"], metavar="NAME")
    parser.add_argument(
        "--peer", action="store_true", help="also fine-tune a ResNet-18 on all the boxes"
    )
    parser.add_argument("--timed", type=int, default=TIMED, help="the images that are timed")
    parser.add_argument("--models", type=Path, help="a folder to save them in")
    arguments = parser.parse_args()
    print(f"{machine()}; the {arguments.split} split; learning on two threads, searching on one")
    work = [(TASKS[name], shots) for name in arguments.tasks for shots in arguments.shots]
    table(HEADER, (row for each in work for row in rows(*each, arguments)))


if __name__ == "__main__":
    main()
