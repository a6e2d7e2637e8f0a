import io
import json
import os
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest
from PIL import Image

import partwise
from partwise import _threads
from partwise._cli.main import main
from tests import browser


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def assert_refused(self, *words):
        """It gave one line, with all of `words`, and no results."""
        assert (self.status, self.out, len(self.err.splitlines())) == (1, "", 1), self
        assert all(str(word) in self.err for word in words), self.err


@pytest.fixture(scope="session")
def run():
    """Runs the command in this process, which saves each test the start-up."""

    def run(*arguments):
        threads, out, err = _threads._count, io.StringIO(), io.StringIO()
        with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        partwise.set_num_threads(threads)
        return Ran(ended.value.code, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="session")
def demo_run(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "new folder"
    ran = run("demo", "-o", folder)
    assert ran.status == 0, ran.err
    return folder, ran


@pytest.fixture(scope="session")
def demo(demo_run):
    """The demo's folder, for reading only."""
    return demo_run[0]


@pytest.fixture(scope="session")
def model_file(demo):
    return demo / "symbols.partwise"


@pytest.fixture
def pages(demo, tmp_path, monkeypatch):
    """Work in a folder with a.png, a lamp at (30, 20), and b.png, a diode there."""
    for name, label in (("a.png", "lamp"), ("b.png", "diode")):
        page = Image.new("L", (160, 120), 250)
        with Image.open(demo / "examples" / label / "1.png") as crop:
            page.paste(crop, (30, 20))
        page.save(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def coco_file(pages):
    """Writes a COCO file of a.png (id 40) and b.png (id 9), given (image id, label, xywh)."""

    def write(categories, boxes=(), name="pages.json"):
        data = {
            "info": {},
            "images": [{"id": 40, "file_name": "a.png"}, {"id": 9, "file_name": "b.png"}],
            "categories": [{"id": number, "name": label} for label, number in categories.items()],
            "annotations": [
                {"id": i, "image_id": image, "category_id": categories[label], "bbox": xywh}
                for i, (image, label, xywh) in enumerate(boxes, start=1)
            ],
        }
        (pages / name).write_text(json.dumps(data))
        return name

    return write


@pytest.fixture
def learn_calls(model_file, monkeypatch):
    """The (data, options) of each call of `partwise.learn`, which now gives the demo's model."""
    calls = []

    def learn(data, **options):
        calls.append((data, options))
        return partwise.load(model_file)

    monkeypatch.setattr(partwise, "learn", learn)
    return calls


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    if not ((browser.PROGRAM and browser.DRIVER) or os.environ.get("CI")):
        pytest.skip("needs chromium and chromedriver")
    downloads = tmp_path_factory.mktemp("downloads")
    with browser.chromium(downloads) as driver:
        yield browser.Page(driver, downloads)


@pytest.fixture
def page(chromium):
    """One tab, with nothing stored. No page may raise an error, or ask for anything outside."""
    driver = chromium.driver
    first, size = driver.current_window_handle, driver.get_window_size()
    yield chromium
    log = driver.get_log("browser")
    for tab in set(driver.window_handles) - {first}:
        driver.switch_to.window(tab)
        driver.close()
    driver.switch_to.window(first)
    (blank := chromium.downloads / "blank.html").touch()
    chromium.open(blank).run("localStorage.clear()")
    if driver.get_window_size() != size:
        driver.set_window_size(**size)
    assert log == []
