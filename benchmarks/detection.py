"""Accuracy and speed of detection, beside the tools that people use today.

python -m benchmarks.detection DATA [--no-peers]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

import partwise
from benchmarks.measuring import command, machine, race, table, timed, use_threads
from benchmarks.peers import PEERS, bare_match_template
from benchmarks.tasks import CARS, MUSIC, SHAPES, Task, f1, finder, score
from partwise._options import DEFAULT_THRESHOLD

HEADER = "Task", "Detector", "AP50", "Best F1", "F1 at 0.5", "Learning, s", "An image, ms"


def accuracy(task: Task, data: Path, folder: Path, peers: bool) -> Iterator[tuple[str, ...]]:
    scenes = task.scenes(data)

    def row(name, find, learning, calibrated=False):
        seconds = []
        find(scenes[0].grey)

        def clocked(grey):
            found, taken = timed(lambda: find(grey))
            seconds.append(taken)
            return found

        result = score(clocked, scenes)
        usual = f"{f1(result, DEFAULT_THRESHOLD):.2f}" if calibrated else ""
        figures = f"{100 * result.ap50:.1f}", f"{f1(result):.2f}", usual
        return (
            task.name,
            name,
            *figures,
            f"{learning:.0f}",
            f"{1e3 * sum(seconds) / len(scenes):.0f}",
        )

    model, learning = timed(lambda: task.learn(data))
    model.save(folder / task.name)
    yield row("partwise", finder(model), learning, calibrated=True)
    training = task.training(data)
    for peer in PEERS.get(task.name, ()) if peers else ():
        yield row(peer.name, peer.detect, timed(lambda peer=peer: peer.fit(training))[1])


def speed(data: Path, folder: Path) -> Iterator[tuple[str, str]]:
    model, training = partwise.load(folder / MUSIC.name), MUSIC.training(data)
    pages = [scene.grey for scene in MUSIC.scenes(data)[::4]]
    bare = [bare_match_template(training, page) for page in pages]

    def detect(threads: int) -> None:
        partwise.set_num_threads(threads)
        for page in pages:
            model.detect(page)

    calls = {"one": lambda: detect(1), "two": lambda: detect(2)}
    one, two, peer = race({**calls, "peer": lambda: [call() for call in bare]}).values()
    yield "Bare `matchTemplate` calls, one thread", f"{peer / len(pages):.2f} s"
    yield "partwise, one thread", f"{one / len(pages):.2f} s, {peer / one:.1f} times as fast"
    yield "partwise, two threads", f"{two / len(pages):.2f} s, {one / two:.2f} times one thread"

    partwise.set_num_threads(1)
    turned = race(
        {
            "upright": lambda: model.detect(pages[0]),
            "any": lambda: model.detect(pages[0], rotate=180),
        },
        2,
    )
    yield (
        "partwise with `--rotate 180`, one thread",
        f"{turned['any'] / turned['upright']:.1f} times as long as upright",
    )

    whole, small = folder / "page.png", folder / "small.png"
    Image.fromarray(pages[0]).save(whole)
    Image.fromarray(pages[0][300:700, 300:700]).save(small)
    yield (
        "`partwise detect`, peak memory",
        f"{command('detect', folder / MUSIC.name, whole)[1]:.0f} MB",
    )
    seconds = race({"": lambda: command("detect", folder / MUSIC.name, small)})[""]
    yield "`partwise detect` on 400 x 400 px of it, with start-up", f"{seconds:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description="Run partwise beside its peers.")
    parser.add_argument("data", type=Path, help="the folder that holds music/, cars/ and shapes/")
    parser.add_argument("--no-peers", action="store_true", help="skip the peers' accuracy")
    arguments = parser.parse_args()
    data, peers = arguments.data, not arguments.no_peers
    print(f"{machine()}; one thread, unless a row says otherwise")
    use_threads(1)
    with tempfile.TemporaryDirectory() as name:
        command("demo", "-o", name)  # compiles the kernels
        tasks = MUSIC, CARS, SHAPES
        rows = (row for task in tasks for row in accuracy(task, data, Path(name), peers))
        table(HEADER, rows)
        table(("A page of music", "Measured"), speed(data, Path(name)))


if __name__ == "__main__":
    main()
