"""What `--report` adds to a search, as the matches grow tenfold, and how fast its page responds."""

import argparse
import shutil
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
    """The seconds to open it, and the milliseconds that real keys take in each view.

    In brackets is the processor time of the page's main thread, which load changes little.
    """
    with chromium() as browser:
        yield f"{timed(lambda: browser.get(page.as_uri()))[1]:.1f} s"
        browser.execute_script(STOPWATCH)
        browser.execute_cdp_cmd("Performance.enable", {"timeDomain": "threadTicks"})

        def busy() -> float:
            metrics = browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
            return next(1000 * each["value"] for each in metrics if each["name"] == "TaskDuration")

        def pressed(key: str) -> tuple[float, float]:
            before = busy()
            ActionChains(browser).send_keys(key).pause(0.5).perform()
            return browser.execute_script("return laps.pop()"), busy() - before

        def slower(*pair: str) -> str:
            """The medians of the slower of two keys, which are pressed in turn."""
            laps = [[pressed(key) for key in pair] for _ in range(3)]
            return "{:.0f} ({:.0f})".format(*np.median(laps, axis=0).max(axis=0))

        for view in ("show-gallery", "show-images"):
            browser.find_element("id", view).click()
            ActionChains(browser).send_keys(Keys.RIGHT).pause(1).perform()
            marking = slower("r", "w")
            browser.execute_script("threshold.focus()")
            # From no matches to all of them, so that everything is drawn afresh.
            yield f"{marking}; {slower(Keys.END, Keys.HOME)} ms"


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
