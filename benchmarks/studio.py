"""The studio as its user meets it, in headless Chromium. It needs the `dev` extra, and Linux."""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image
from pypdf import PdfWriter
from selenium.webdriver import Keys

from benchmarks.measuring import machine, table, timed
from partwise._studio.actions import AddExample
from partwise._studio.demo import write_demo
from partwise._studio.studio import Studio
from partwise._studio.work import Match, Place, Search
from tests import browser
from tests.studio.running import Person, fetch, started, until

Row = tuple[str, str]

# The pixels of the demo to one of its points.
DOTS = 300 / 72
# Seconds that a person takes to type a name, during which the studio learns the box.
TYPING = 1.0
# Resolves with the milliseconds from the last key press to the first frame that meets a condition.
_STOPWATCH = """
window.watch = (condition) => new Promise((resolve) => addEventListener("keydown", (event) => {
  const look = () => requestAnimationFrame(() => setTimeout(() =>
    condition() ? resolve(performance.now() - event.timeStamp) : look()));
  look();
}, { once: true }));
"""


def after_key(person: Person, key: str, *conditions: str) -> list[float]:
    """The seconds until each condition is drawn. In them, `s` is store.js."""
    person.driver.set_script_timeout(600)
    person.module("store", "void (window.s = m)")
    watches = ", ".join(f"watch(() => {each})" for each in conditions)
    person.run(f"{_STOPWATCH} window.watched = Promise.all([{watches}])")
    person.press(key)
    return [
        each / 1000 for each in person.driver.execute_async_script("watched.then(arguments[0])")
    ]


def large_sheet(person: Person, sheet: Path, folder: Path) -> Iterator[Row]:
    truth = json.loads((sheet / "truth.json").read_text())
    start = time.perf_counter()
    with started(sheet / "sheet.pdf", "--project", folder / "large.studio") as (process, address):
        yield "`finish`: from the command to its address", f"{time.perf_counter() - start:.1f} s"
        _until_idle(process.pid)
        _, seconds = timed(lambda: until(person.open(address).is_sharp))
        yield "from opening that to the first sharp view", f"{seconds:.1f} s"
        for label, (left, top, right, bottom) in truth["examples"].items():
            corners = complex(left, top), complex(right, bottom)
            person.press("f")
            person.zoom_at(middle := sum(corners) / 2, 0.5)
            person.press("v")
            [(x, y)] = person.on_screen(middle)
            person.drag_on_screen((700, 400), (705, 400), (1400 - x, 800 - y))
            _until_idle(process.pid)
            person.press("b")
            person.drag(*corners)
            person.press(label)
            time.sleep(TYPING)
            new = f"const id = s.state.classes.find((e) => e.name === '{label}')?.id"
            version = "s.pages.get('1,1').versions[id]"
            drawn = after_key(
                person,
                Keys.ENTER,
                f"(() => {{ {new}; return {version} !== undefined }})()",
                f"(() => {{ {new}; return {version} }})()",
            )
            times = "{:.2f} s; {:.1f} s".format(*drawn)
            yield f"from naming a `{label}` to the matches in view; to the whole page's", times
        yield "memory after those", _peak(process.pid)


def many_matches(person: Person, folder: Path) -> Iterator[Row]:
    """They are made up, on a grid over one page, and the search is stopped."""
    box = _example(write_demo(folder / "many.pdf"), "Diffuser")
    with closing(Studio(folder / "many.studio")) as studio:
        studio.open(folder / "many.pdf")
        shape, _ = studio.act(AddExample("Diffuser", Place(1, 1), box))
        confidences = np.random.default_rng(0).uniform(0.5, 1, (100, 100))
        matches = (
            Match(Match.upright((36 * x, 24 * y, 36 * x + 30, 24 * y + 20), "").corners, float(p))
            for (y, x), p in np.ndenumerate(confidences)
        )
        studio.project.keep_search(Place(1, 1), shape, Search("", tuple(matches)))
    with started(folder / "many.studio") as (process, address):
        fetch(address + "api/stopped", True)
        until(person.open(address).is_sharp)
        for name, key, focus in (
            ("the threshold, with all in view", Keys.LEFT, "#threshold"),
            ("the next match", Keys.RIGHT, "#gallery"),
            ("accepting one", "a", "#gallery"),
        ):
            _until_idle(process.pid)
            person.run("arguments[0].focus()", person.one(focus))
            seconds = [after_key(person, key, "true")[0] for _ in range(15)]
            times = f"{1000 * statistics.median(seconds):.0f} ms; {1000 * max(seconds):.0f} ms"
            yield f"10,000 matches: {name}, median and worst of 15", times


def many_pages(person: Person, folder: Path, count: int) -> Iterator[Row]:
    instances, writer = write_demo(folder / "demo.pdf"), PdfWriter()
    while len(writer.pages) < count:
        writer.append(folder / "demo.pdf", pages=(0, min(3, count - len(writer.pages))))
    writer.write(folder / "long.pdf")
    with started(folder / "long.pdf") as (process, address):
        _, seconds = timed(lambda: until(person.open(address).is_sharp))
        yield f"{count} pages of 8.6 megapixels: to the first sharp view", f"{seconds:.1f} s"
        left, top, right, bottom = _example(instances, "Diffuser")
        person.zoom_at(complex(left, top), 0.5)
        person.box("Diffuser", complex(left + right, top + bottom) / 2, 44 + 44j)
        _, seconds = timed(lambda: until(lambda: not person.texts("#progress"), 3600, 1))
        drawn = sum(
            each.label == "Diffuser" and each.page == n % 3 + 1
            for n in range(count)
            for each in instances
        )
        found = f"{person.counts()['Diffuser']:,} of {drawn:,}"
        yield "searching them all; found; memory", f"{seconds:.0f} s; {found}; {_peak(process.pid)}"


def picture(person: Person, folder: Path) -> None:
    """The README's."""
    instances = write_demo(folder / "drawn.pdf")
    size = {"width": 1366, "height": 800, "deviceScaleFactor": 1.5, "mobile": False}
    person.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    with started(cwd=folder) as (_, address):
        person.open(address)
        for label in ("Diffuser", "Downlight", "Outlet", "Return grille"):
            left, top, right, bottom = _example(instances, label)
            action = {"name": label, "place": [1, 1], "box": [left, top, right, bottom]}
            fetch(address + "api/actions", {"type": "AddExample", **action})
        until(lambda: len(person.counts()) == 4)
        person.press("g")
        person.drag(DOTS * (706 + 26j), DOTS * (840 + 230j))
        person.click("#every-page")
        person.click("#leave-out")
        person.settled()
        person.press("]")
        person.click_at(DOTS * [e for e in instances if e.label == "Diffuser"][3].centre)
        until(lambda: person.text("#parts-text").endswith("parts") and person.is_sharp())
        time.sleep(2)
        person.driver.save_screenshot(folder / "studio.png")
    with Image.open(folder / "studio.png") as screen:
        screen.convert("RGB").save("docs/pictures/studio.png", optimize=True)


def _example(instances: list, label: str) -> tuple[float, float, float, float]:
    """The box of the first that is drawn on the plan."""
    centre = DOTS * next(e.centre for e in instances if e.label == label and not e.in_legend)
    half = 44 if label in ("Diffuser", "Return grille") else 35
    return centre.real - half, centre.imag - half, centre.real + half, centre.imag + half


def _until_idle(process: int) -> None:
    """Until it has loaded its kernels and its page."""

    def ticks() -> int:
        return sum(map(int, Path(f"/proc/{process}/stat").read_text().split()[13:15]))

    before = -10
    while (now := ticks()) > before + 5:
        before = now
        time.sleep(1)


def _peak(process: int) -> str:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return f"{next(int(e.split()[1]) for e in lines if e.startswith('VmHWM')) / 1000:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", nargs="*", default=["sheet", "matches", "pages"])
    parser.add_argument("--pages", type=int, default=200)
    parser.add_argument("--picture", action="store_true", help="draw the README's picture instead")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, browser.chromium() as driver:
        person, folder = Person(driver, None), Path(name)
        if given.picture:
            return picture(person, folder)
        print(machine())
        rows = {
            "sheet": large_sheet(person, given.data / "sheets" / "finish", folder),
            "matches": many_matches(person, folder),
            "pages": many_pages(person, folder, given.pages),
        }
        return table(("Step", "Measured"), (row for name in given.rows for row in rows[name]))


if __name__ == "__main__":
    main()
