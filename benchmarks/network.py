"""Each recipe against its dense twin, with the one pruned and the other converted.

python -m benchmarks.network DATA WORK [cifar10] [eth80]

DATA holds the sets, by those names. Networks are kept in WORK, and one that is there is not trained
again, so a stopped run goes on where it was.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measuring import table
from partwise.nn import convert, load
from partwise.nn._network_file import save

# The recipe and the seeds of each set.
RUNS = {"cifar10": ("cifar10", [0, 1]), "eth80": ("pacman", [0, 1, 2])}


def net(*arguments: object) -> str:
    command = [sys.executable, "-m", "partwise", "net", *map(str, arguments)]
    return subprocess.check_output(command, text=True)


def scores(data: Path, work: Path, seed: int) -> dict[str, dict[str, Any]]:
    files = {
        kind: work / f"{data.name}-{seed}-{kind}.net"
        for kind in ("dense", "gaussian", "pruned", "converted")
    }
    for kind, flags in (("gaussian", []), ("dense", ["--dense"])):
        if not files[kind].exists():
            recipe = RUNS[data.name][0]
            net("train", data, "--recipe", recipe, "--seed", seed, "-o", files[kind], *flags)
    net("prune", files["gaussian"], "-o", files["pruned"])
    converted, errors = convert(load(files["dense"]), components=3)
    save(converted, files["converted"])
    print(f"{files['converted'].name}: errors of {errors}", file=sys.stderr)
    return {
        kind: {**json.loads(net("evaluate", file, data, "--json")), "bytes": file.stat().st_size}
        for kind, file in files.items()
    }


def rows(data: Path, work: Path) -> Iterator[list[object]]:
    seeds = [scores(data, work, seed) for seed in RUNS[data.name][1]]
    for kind in seeds[0]:
        runs = [each[kind] for each in seeds]
        accuracies = [100 * run["accuracy"] for run in runs]
        yield [
            data.name,
            kind,
            f"{statistics.mean(accuracies):.2f}",
            ", ".join(f"{each:.2f}" for each in accuracies),
            "; ".join(" + ".join(map(str, run["components_by_layer"])) or "0" for run in runs),
            *(
                f"{statistics.mean(run[key] for run in runs):,.0f}"
                for key in ("parameters", "bytes")
            ),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Train and score the paper's networks.")
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("sets", nargs="*", default=list(RUNS), help=" or ".join(RUNS))
    arguments = parser.parse_args()
    if unknown := set(arguments.sets) - set(RUNS):
        parser.error(f"there is no set {unknown.pop()!r}")
    table(
        ["Data", "Network", "Accuracy, %", "By seed", "Components", "Parameters", "Bytes"],
        (row for name in arguments.sets for row in rows(arguments.data / name, arguments.work)),
    )


if __name__ == "__main__":
    main()
