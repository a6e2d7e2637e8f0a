"""Signals at seeded moments: to the command on a PDF, and again and again within one process."""

import argparse
import json
import subprocess
import sys
from typing import Any

from benchmarks.measuring import machine, table

# The ends that lose nothing. Any other is a failure.
SOUND = {"interrupted", "whole", "right"}


def _printed_by(module: str, *arguments: object) -> Any:
    """Each driver has a process of its own, so that a crash is reported and not suffered."""
    return json.loads(subprocess.check_output([sys.executable, "-m", module, *map(str, arguments)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500, help="signals for each row")
    count = parser.parse_args().count
    print(machine())
    runs = _printed_by("tests.interrupted_commands", count)
    results = {
        "`partwise detect` on a PDF and an image": (runs["ends"], runs["longest delay"]),
        "`Model.detect` on two threads, in one process": _printed_by(
            "tests.interrupting", "detect", 2, count
        ),
    }
    rows = (
        (job, ", ".join(f"{number} {end}" for end, number in ends.items()), f"{delay:.2f} s")
        for job, (ends, delay) in results.items()
    )
    table(("Job", "Ends", "Longest wait"), rows)
    sys.exit(any(ends.keys() - SOUND for ends, _ in results.values()))


if __name__ == "__main__":
    main()
