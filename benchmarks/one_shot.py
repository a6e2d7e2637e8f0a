"""One box a class, at any angle and mirrored: printed P&IDs, and circuits drawn by hand.

python -m benchmarks.one_shot DATA [--tasks NAME...] [--split dev|test] [--threads N]
"""

import argparse
from pathlib import Path

from benchmarks.measuring import machine, table, timed, use_threads
from benchmarks.tasks import PID, SKETCHES, Task, f1, finder, score
from partwise._options import DEFAULT_THRESHOLD

TASKS = {task.name: task for task in (PID, SKETCHES)}
HEADER = "Task", "AP50", "F1 at 0.5", "Best F1", "Learning, s", "An image, s"


def row(task: Task, data: Path, split: str) -> tuple[str, ...]:
    model, learning = timed(lambda: task.learn(data, shots=1, rotate=180))
    scenes = task.scenes(data, split)
    result, searching = timed(lambda: score(finder(model), scenes))
    return (
        task.name,
        f"{100 * result.ap50:.1f}",
        f"{f1(result, DEFAULT_THRESHOLD):.3f}",
        f"{f1(result):.3f}",
        f"{learning:.1f}",
        f"{searching / len(scenes):.2f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Learn with --shots 1 --rotate 180 --mirror.")
    parser.add_argument("data", type=Path, help="the folder that holds pid/ and sketches/")
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--split", default="test", choices=("dev", "test"))
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    print(f"{machine()}; threads: {arguments.threads}; the {arguments.split} split")
    use_threads(arguments.threads)
    table(HEADER, (row(TASKS[name], arguments.data, arguments.split) for name in arguments.tasks))


if __name__ == "__main__":
    main()
