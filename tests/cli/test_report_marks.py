"""No mark made in a report is lost or misplaced, in headless Chromium."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image
from selenium.webdriver import Keys

import partwise
from partwise._io.results import FIELDS
from tests.drawing import crop, grid

pytestmark = pytest.mark.slow


@pytest.fixture
def report(run, model_file, demo, tmp_path, monkeypatch):
    """Writes a report of sheet.png, and gives its records in the gallery's order."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("partwise._report.matches.EXPLAINED", 0)
    Image.open(demo / "sheet.png").crop((0, 0, 640, 256)).save("sheet.png")

    def report(*arguments, name="report.html"):
        ran = run("detect", model_file, *(arguments or ["sheet.png"]), "--report", name)
        return sorted(ran.records(), key=lambda each: -each["score"])

    return report


def marks(page):
    """Those of the gallery's cards, as R, W or a full stop, up to the last that is marked."""
    script = "return [...document.querySelectorAll('.card')].map(e => e.className)"
    letters = ("R" if "right" in n else "W" if "wrong" in n else "." for n in page.run(script))
    return "".join(letters).rstrip(".")


def mark(page, keys, first=0):
    page.all(".card")[first].click()
    page.press(keys)


def exported(page):
    rows = json.loads(page.download("#export", "marks.json").read_text())
    return sorted(rows, key=lambda each: -each["score"])


def new_tab(page, name):
    page.driver.switch_to.new_window("tab")
    return page.open(name).driver.current_window_handle


def test_marks_outlive_a_reload_and_are_exported_as_whole_records(page, report):
    first, second, *_ = report()
    mark(page.open("report.html"), ["r", "w", Keys.RIGHT, "w", Keys.LEFT])
    page.one("#wrong").click()  # takes the last mark back
    rows = exported(page.open("report.html"))
    assert rows == [first | {"correct": True}, second | {"correct": False}]
    assert tuple(rows[0]) == (*FIELDS, "correct")


def test_two_tabs_keep_and_show_each_others_marks(page, report):
    report()
    one, two = page.open("report.html").driver.current_window_handle, new_tab(page, "report.html")
    page.driver.switch_to.window(one)
    mark(page, "rrwrr")
    page.driver.switch_to.window(two)
    mark(page, "w", first=5)
    assert [each["correct"] for each in exported(page)] == [True, True, False, True, True, False]
    mark(page, "w")
    page.driver.switch_to.window(one)
    page.until(lambda: marks(page) == "WRWRRW")
    assert marks(page.open("report.html")) == "WRWRRW"


@pytest.mark.parametrize(
    "hide",
    [
        lambda page: page.all("#classes button")[2].click(),
        lambda page: page.one("#later").click(),
        lambda page: page.one("#order").send_keys(Keys.DOWN),
        lambda page: page.one("#name").send_keys("9.png", Keys.TAB),
        lambda page: page.one("#threshold").send_keys(Keys.END),
        lambda page: page.press(Keys.ESCAPE),
        lambda page: (page.one("#show-images").click(), page.one("#later").click()),
    ],
    ids=["class", "page", "order", "name", "threshold", "escape", "page of images"],
)
def test_a_key_never_marks_a_match_that_is_no_longer_shown(page, long_report, hide):
    page.open(long_report).one(".card").click()
    page.one("#wrong").click()
    hide(page)
    page.press("r")
    assert not page.one("#detail").is_displayed()
    assert marks(page.open(long_report)) == "W"


@pytest.fixture(scope="module")
def long_report(run, model_file, demo, tmp_path_factory):
    """Of eleven images, with more than a page of matches."""
    folder = tmp_path_factory.mktemp("long")
    for number in range(11):
        Image.open(demo / "sheet.png").crop((0, 0, 640, 384)).save(folder / f"{number}.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("partwise._report.matches.EXPLAINED", 0)
        assert len(run("detect", model_file, folder, "--report", folder / "r.html").records()) > 120
    return folder / "r.html"


def test_a_report_that_is_made_again_has_the_marks_of_its_matches(page, report):
    found = report()
    mark(page.open("report.html"), "rwrw")
    shutil.copy("sheet.png", "copy.png")
    report("copy.png", Path("sheet.png").absolute(), "--max-count", 3)
    assert marks(page.open("report.html")) == ".R.W.R"
    assert "also keeps 1 mark on" in page.one("#strays").text
    report("sheet.png", "--threshold", 0.1)
    rows = exported(page.open("report.html"))
    assert [each["bbox"] for each in rows] == [each["bbox"] for each in found[:4]]


def test_a_report_of_a_namesake_has_marks_of_its_own(page, report):
    report()
    mark(page.open("report.html"), "rw")
    with Image.open("sheet.png") as sheet:
        sheet.paste(0, (0, 0, 9, 9))
        sheet.save("sheet.png")
    report(name="other.html")
    assert marks(page.open("other.html")) == ""
    mark(page, "wrr")
    assert marks(page.open("report.html")) == "RW" and marks(page.open("other.html")) == "WRR"


def test_classes_share_marks_only_if_they_share_an_example(page, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(grid(["valve"]).pixels).save("sheet.png")
    valve, stem = crop("valve"), crop("valve with a stem")
    for name, crops in {"a": [valve], "b": [stem], "c": [crop("valve", seed=1), valve]}.items():
        partwise.learn({"example": crops}).save(name)
        options = "--threshold", 0, "--max-count", 1, "--report", f"{name}.html"
        assert len(run("detect", name, "sheet.png", *options).records()) == 1
    mark(page.open("a.html"), "r")
    assert marks(page.open("b.html")) == "" and not page.one("#strays").is_displayed()
    assert marks(page.open("c.html")) == "R"


FULL = """
for (let size = 2 ** 22, n = 0; size >= 1; ) {
  try { localStorage.setItem(n++, "x".repeat(size)); } catch { size /= 2; }
}"""
BLOCKED = """
Object.defineProperty(window, "localStorage", {
  get() { throw new DOMException("denied", "SecurityError"); },
});"""


@pytest.mark.parametrize("script", [FULL, BLOCKED], ids=["full", "blocked"])
def test_marks_that_the_browser_will_not_store_stay_in_the_tab_with_a_warning(page, report, script):
    report()
    page.driver.switch_to.new_window("tab")
    page.driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": script})
    assert not page.open("report.html").one("#unsaved").is_displayed()
    mark(page, "rw")
    assert page.in_sight("#unsaved")
    leaving = "return !dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    assert page.run(leaving)
    assert len(exported(page)) == 2 and not page.run(leaving)
    page.driver.refresh()
    assert marks(page) == "RW" and page.in_sight("#unsaved")


def test_marks_are_stored_once_there_is_room_again(page, report):
    report()
    page.open("report.html").run(FULL)
    mark(page, "rw")
    page.run("localStorage.clear()")
    page.press("r")
    assert not page.one("#unsaved").is_displayed()
    new_tab(page, "report.html")
    assert marks(page) == "RWR"


def test_marks_that_a_page_of_the_first_release_stored_are_shown_and_left_whole(page, report):
    found = report()
    old = [dict(list(each.items())[:11]) for each in found]
    key = f"partwise {hashlib.sha256(json.dumps(old).encode()).hexdigest()} {len(old)}"
    value = "[[0,true],[2,false],[3,true]]"
    page.open("report.html").run("localStorage[arguments[0]] = arguments[1]", key, value)
    assert marks(page.open("report.html")) == "R.WR"
    mark(page, "rr", first=1)
    page.one("#right").click()
    assert marks(page.open("report.html")) == "RRR"
    assert page.run("return localStorage[arguments[0]]", key) == value


def test_imported_marks_find_boxes_that_moved_and_override_none(page, report):
    found = report()
    rows = [each | {"correct": False} for each in found[:4]]
    for row, shift in zip(rows, (0, 0, 1.5, 30), strict=True):
        row["bbox"] = [row["bbox"][0] + shift, *row["bbox"][1:]]
    Path("old.json").write_text(json.dumps([*rows, found[4]]))
    Path("bad.json").write_text("[1, null]")
    mark(page.open("report.html"), "r")
    for name, words in (("bad.json", "Cannot read bad.json"), ("old.json", "Took 2 marks")):
        page.one("#file").send_keys(str(Path(name).absolute()))
        page.until(lambda words=words: words in page.one("#imported").text)
    assert "Kept 1 here" in page.one("#imported").text
    assert marks(page.open("report.html")) == "RWW"


def test_correct_learns_from_the_marks_in_the_downloads(page, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    partwise.learn({"valve": [crop("valve")]}).save(model := tmp_path / "model.partwise")
    sheet = Image.fromarray(grid(["valve", "valve with a nub", "valve"]).pixels)
    sheet.save("sheet.png")
    assert len(run("detect", model, "sheet.png", "--report", "report.html").records()) == 3
    mark(page.open("report.html"), "rrw")
    file = page.download("#export", "marks.json")

    ran = run("correct", model, file, "-o", model)

    assert ran.status == 0 and "2 right and 1 wrong in 1 image" in ran.err
    assert sorted(partwise.load(model).detect(sheet).xyxy[:, 0] // 92) == [0, 2]
    run("detect", model, "sheet.png", "--report", "report.html")
    assert marks(page.open("report.html")) == "RR"
