"""The README's first `find`, on the `hvac` sheet: with no compiled kernels, and with all of them.

python -m benchmarks.first_run DATA

Times are the CPU seconds of a new process on one thread, beside those of the imports that any such
program needs.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.measuring import machine, table
from benchmarks.real_sheets import read_sheet

IMPORTS = "-c", "import numba, scipy.ndimage, PIL.Image"
FIND = "-m", "partwise", "find", "symbol.png", "sheet.png", "--rotate", "180", "--threads", "1"
ROUNDS = 11


def cpu_seconds(arguments: tuple[str, ...], folder: Path) -> float:
    settings = {"NUMBA_CACHE_DIR": str(folder / "kernels"), "OPENBLAS_NUM_THREADS": "1"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command, environment = [sys.executable, *arguments], os.environ | settings
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the first run, and the second.")
    parser.add_argument("data", type=Path, help="the folder that holds sheets/")
    source = parser.parse_args().data / "sheets" / "hvac"
    sheet = read_sheet(source)
    print(f"{machine()}; one thread")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Image.fromarray(sheet.grey).save(folder / "sheet.png")
        Image.fromarray(sheet.crop(next(iter(sheet.boxes)))).save(folder / "symbol.png")
        first = cpu_seconds(FIND, folder)
        turns = [[cpu_seconds(each, folder) for each in (FIND, IMPORTS)] for _ in range(ROUNDS)]
    later, imports = map(statistics.median, zip(*turns, strict=True))
    runs = {
        "`find`, with an empty kernel cache": first,
        "`find`, with a full one": later,
        "Importing Numba, `scipy.ndimage` and Pillow": imports,
    }
    rows = ((run, f"{seconds:.2f}", f"{seconds / imports:.1f}") for run, seconds in runs.items())
    table(("Run", "CPU seconds", "Times the imports"), rows)


if __name__ == "__main__":
    main()
