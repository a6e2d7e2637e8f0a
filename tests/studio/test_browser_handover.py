"""Exports, and work that outlasts the page and the process, in a browser."""

import csv
import json
import zipfile

import openpyxl
import pypdf
import pytest
from selenium.webdriver import Keys

import partwise
from tests.studio.plans import HALF, HEIGHT, centres, write_plan
from tests.studio.running import served, started, until

pytestmark = pytest.mark.slow

HOSTILE = "=<img src=x onerror=alert(1)>&amp;'\" (ü)"


def test_every_export_has_the_count_on_the_screen(counting, plan):
    counting.box(HOSTILE, centres("flag")[0], HALF)
    counting.settled()
    counting.click_at(centres("valve")[2])
    counting.press("x")
    assert counting.settled() == {"valve": 5, HOSTILE: 3}
    head, *screen = counting.table("By page")
    assert head[1:3] == ["valve", HOSTILE]

    sheet = openpyxl.load_workbook(counting.export("xlsx"))["Counts"]
    head, *rows = sheet.values
    columns = [head.index(each) for each in ("valve", HOSTILE)]
    assert [[str(row[n]) for n in columns] for row in rows] == [row[1:3] for row in screen]
    assert sheet.cell(1, columns[1] + 1).data_type == "s"

    marked = counting.export("pdf")
    assert marked.read_bytes().startswith(plan.read_bytes())
    notes = [each.get_object() for each in pypdf.PdfReader(marked).pages[0]["/Annots"]]
    for subject, drawn in (("valve", centres("valve")), (HOSTILE, centres("flag"))):
        boxes = [each["/Rect"] for each in notes if each["/Subj"] == subject]
        middles = [complex(a + c, -b - d) / 0.48 + HEIGHT * 1j for a, b, c, d in boxes]
        kept = [each for each in drawn if each != centres("valve")[2]]
        assert sorted(middles, key=abs) == pytest.approx(kept, abs=7)

    with counting.export("csv").open(encoding="utf-8-sig", newline="") as file:
        marks = [row["correct"].lower() for row in csv.DictReader(file)]
    assert sorted(marks) == [""] * 6 + ["false"] + ["true"] * 2

    with zipfile.ZipFile(counting.export("coco.zip")) as coco:
        [name] = [each for each in coco.namelist() if each.endswith(".json")]
        assert len(json.loads(coco.read(name))["annotations"]) == 8
    with zipfile.ZipFile(counting.export("yolo.zip")) as yolo:
        names = [each for each in yolo.namelist() if "labels/" in each and each.endswith(".txt")]
        assert sum(len(yolo.read(each).splitlines()) for each in names) == 8


def test_the_exported_model_counts_alike_in_python_and_in_another_project(counting, plan):
    counting.box("flag", centres("flag")[0], HALF)
    counting.press("[", "m")
    counting.click_at(centres("old valve")[0])
    assert counting.settled() == {"valve": 8, "flag": 3}

    file = counting.export("partwise")

    model = partwise.load(file)
    found = [label for page in partwise.Document(plan) for label in model.detect(page).labels]
    assert sorted(found) == ["flag"] * 3 + ["valve"] * 8
    with served(plan.with_name("next.studio"), write_plan(plan.with_name("b.pdf"), [2])) as other:
        counting.open(other.guard.address).one("#files").send_keys(str(file))
        until(counting.counts, 60)
        assert counting.settled() == {"valve": 3, "flag": 1}


def test_two_tabs_and_a_reload_show_the_same_work(counting, server):
    driver, first = counting.driver, counting.driver.current_window_handle
    counting.press(Keys.RIGHT, "a", "a")
    counting.settled()

    driver.switch_to.new_window("tab")
    counting.open(server.guard.address).press(Keys.RIGHT, "a")
    counting.settled()
    driver.close()
    driver.switch_to.window(first)

    until(lambda: "4 checked, 2 not" in counting.text("#classes"), 60)
    counting.press(Keys.PAGE_DOWN)
    driver.refresh()
    until(lambda: "4 checked, 2 not" in counting.text("#classes"), 60)
    assert "page 2" in counting.text("#where")


def test_the_work_outlasts_a_kill_and_a_drawing_that_moves_or_changes(visitor, plan):
    with started(plan) as (process, address):
        visitor.open(address).box("valve", centres("valve")[0], HALF)
        visitor.settled()
        visitor.press(Keys.RIGHT, "a", "x")
        until(lambda: visitor.text("#saved") != "Saving…", 60)
        process.kill()
        assert "all your work" in until(lambda: visitor.text("#lost-text"), 60)

    moved = plan.rename(plan.with_name("moved.pdf"))
    with served(plan.with_suffix(".studio")) as server:
        visitor.open(server.guard.address)
        assert until(lambda: visitor.text("#blank-text"), 60).startswith("plan.pdf has moved")
        assert visitor.table("By symbol")[1][:3] == ["valve", "2", "3"]

        write_plan(plan, [1])
        until(lambda: visitor.text("#pages .notice").startswith("plan.pdf has changed"), 60)

        visitor.one("#files").send_keys(str(moved))
        until(lambda: not visitor.text("#pages .notice"), 60)
        assert visitor.settled() == {"valve": 5}
        assert visitor.text("#status") == "Searched 2 pages: 5 counted."
        visitor.click("#undo")
        assert visitor.settled() == {"valve": 6}
