"""What `--report` adds to a search, as the matches grow tenfold, and how fast its page responds."""

import argparse
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image
from selenium.webdriver import ActionChains, Keys

import partwise
from benchmarks.measuring import machine, table, timed
from partwise._cli.main import main as command
from tests.browser import chromium
from tests.drawing import Sheet, crop

LABELS = "valve", "triangle"
SIZE, PITCH = 24, 48  # of the symbols, in pixels
# Notes the milliseconds from each key or click to the end of the frame that shows it.
STOPWATCH = """
window.laps = [];
for (const kind of ["keydown", "click"]) addEventListener(kind, (event) => {
  requestAnimationFrame(() => setTimeout(() => laps.push(performance.now() - event.timeStamp)));
}, true);
"""


def sheets(folder: Path, count: int, columns: int, rows: int) -> Path:
    """A folder of sheets that are filled with symbols, in blocks of 10 by 10."""
    block = Sheet(10 * PITCH, 10 * PITCH)
    for n, (row, column) in enumerate(np.ndindex(10, 10)):
        block.put(LABELS[n % 2], (column + 0.5) * PITCH, (row + 0.5) * PITCH, SIZE)
    images = Path(tempfile.mkdtemp(dir=folder))
    Image.fromarray(np.tile(block.pixels, (rows, columns))).save(images / "0.png")
    for number in range(1, count):
        shutil.copy(images / "0.png", images / f"{number}.png")
    return images


def seconds(*arguments: object) -> float:
    """Of the processor's time, on one thread."""
    start = time.process_time()
    with suppress(SystemExit):
        command([*map(str, arguments), "--threads", "1"])
    return time.process_time() - start


def responses(page: Path) -> Iterator[str]:
    """The seconds to open it, and the median milliseconds of real keys in each view."""
    with chromium() as browser:
        yield f"{timed(lambda: browser.get(page.as_uri()))[1]:.1f} s"
        browser.execute_script(STOPWATCH)

        def median(*keys: str) -> str:
            browser.execute_script("laps.length = 0")
            for key in keys:
                ActionChains(browser).send_keys(key).pause(0.4).perform()
            return f"{statistics.median(browser.execute_script('return laps')):.0f}"

        browser.find_element("css selector", ".card").click()
        for view in ("show-gallery", "show-images"):
            browser.find_element("id", view).click()
            time.sleep(1)
            marking = median(*"rw" * 3)
            browser.execute_script("threshold.focus()")
            yield f"{marking}; {median(*[Keys.RIGHT, Keys.LEFT] * 3)} ms"


def main() -> None:
    jobs = {
        "1000": ("1,000 on one sheet", 1, 5, 2),
        "10000": ("10,000 on one sheet", 1, 10, 10),
        "batch": ("10,000 in 100 images", 100, 1, 1),
        "100000": ("100,000 on ten sheets", 10, 10, 10),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(jobs)}; by default all")
    parser.add_argument("--keep", type=Path, help="a folder for the pages")
    given = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = folder / "symbols.partwise"
        partwise.learn({label: [crop(label, SIZE)] for label in LABELS}).save(model)

        def run(images: Path, *more: object) -> float:
            (folder / "found.json").unlink(missing_ok=True)
            return seconds("detect", model, images, "-o", folder / "found.json", *more)

        def row(job: str) -> tuple[str, ...]:
            name, *shape = jobs[job]
            images, page = sheets(folder, *shape), (given.keep or folder).absolute() / f"{job}.html"
            search = run(images)
            added = run(images, "--report", page) - search
            size = f"{page.stat().st_size / 1e6:.0f} MB"
            return name, f"{search:.1f} s", f"{added:.1f} s", size, *responses(page)

        run(sheets(folder, 1, 1, 1), "--report", folder / "warm.html")
        views = "Gallery: a mark; the threshold", "Images: the same"
        header = "Matches", "Search", "The report adds", "Page", "Opens in", *views
        table(header, map(row, given.jobs or jobs))


if __name__ == "__main__":
    main()
