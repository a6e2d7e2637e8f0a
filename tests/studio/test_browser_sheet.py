"""The sheet and the example, in a browser."""

import io

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from tests.studio.plans import HALF, LEGEND, centres, write_plan
from tests.studio.running import until

pytestmark = pytest.mark.slow


def seen(person, start, end):
    """The screen's pixels between two points of the sheet."""
    until(person.is_sharp, 60)
    (left, top), (right, bottom) = person.on_screen(start, end)
    screen = Image.open(io.BytesIO(person.driver.get_screenshot_as_png())).convert("RGB")
    return np.asarray(screen.crop((left, top, right, bottom + 1))).astype(int)


def test_zooming_in_keeps_lines_and_marks_sharp_and_in_place(counting):
    flag, valve = centres("flag")[0], centres("valve")[1]
    assert not counting.one("#overview-frame").is_displayed()

    counting.zoom_at(flag, 3)

    # The pole is 3 px wide, at 20 px left of the middle.
    scale = counting.view()[1]
    across = seen(counting, flag - 26 + 16j, flag - 14 + 16j)[0, :, 0]
    assert np.flatnonzero(across < 128).mean() / scale == pytest.approx(6, abs=0.6)
    assert np.count_nonzero((across > 30) & (across < 225)) <= 4
    until(counting.one("#overview-frame").is_displayed, 10)

    counting.press("f")
    counting.zoom_at(valve, 3)

    across = seen(counting, valve + 31, valve + 40)[0]
    edge = np.flatnonzero(across[:, 0] < 100)
    assert len(edge) in (1, 2, 3)
    assert edge.mean() / counting.view()[1] == pytest.approx(3, abs=1.7)


def test_the_wheel_zooms_on_when_the_overview_comes_under_the_pointer(person):
    frame = person.one("#overview-frame").rect
    place = round(frame["x"] + 50), round(frame["y"] + frame["height"] - 10)
    origin, scale = person.view()

    person.zoom_at(point := origin + complex(*place) / scale, 2)

    assert person.in_sight("#overview")
    assert person.on_screen(point)[0] == pytest.approx(place, abs=12)


def test_dragging_pans_and_keys_turn_the_pages(person):
    person.zoom_at(700 + 450j, 1)
    before = person.view()[0]

    person.press("v")
    person.drag_on_screen((700, 400), (690, 400), (600, 400))

    assert (person.view()[0] - before).real * person.view()[1] == pytest.approx(100, abs=12)
    person.press(Keys.PAGE_DOWN)
    assert person.texts("#pages [aria-current=true] .clipped") == ["Page 2"]
    assert until(lambda: "300 dpi" in person.text("#where") and person.text("#where"), 60) == (
        "plan.pdf, page 2 · 1500 × 1000 px · 300 dpi"  # noqa: RUF001
    )


def test_files_that_cannot_be_read_are_named_and_the_rest_open(person, tmp_path):
    (tmp_path / "torn.pdf").write_bytes(b"%PDF-1.4 and no more")
    write_plan(tmp_path / "locked.pdf", password="secret")
    Image.new("L", (300, 200), 255).save(tmp_path / "<b>scan.png")
    names = "torn.pdf", "locked.pdf", "<b>scan.png"

    person.one("#files").send_keys("\n".join(str(tmp_path / each) for each in names))

    until(lambda: "300 × 200" in person.text("#where"), 60)  # noqa: RUF001
    assert person.texts(".file .clipped") == ["plan.pdf", "<b>scan.png"]
    torn, locked = person.texts(".toast.error")
    assert torn.startswith("torn.pdf is damaged") and locked.startswith(
        "locked.pdf needs a password"
    )
    assert [each.name for each in (tmp_path / "plan.studio-drawings").iterdir()] == ["<b>scan.png"]


def test_a_dropped_drawing_is_searched_for_the_symbols_so_far(counting, tmp_path):
    data = {
        "items": [],
        "files": [str(write_plan(tmp_path / "b.pdf", [2]))],
        "dragOperationsMask": 1,
    }

    for kind in ("dragEnter", "dragOver", "drop"):
        event = {"type": kind, "x": 600, "y": 400, "data": data}
        counting.driver.execute_cdp_cmd("Input.dispatchDragEvent", event)

    until(lambda: "b.pdf" in counting.text("#where"), 60)
    assert counting.settled() == {"valve": 8}
    assert counting.texts("#pages .count") == ["4", "2", "2"]


def test_a_blank_box_is_refused_with_its_cause(person):
    person.box("nothing", 700 + 800j, HALF)

    assert person.text(".toast.error").startswith("That is blank paper")
    assert person.counts() == {}


def test_a_switch_changes_what_is_found(counting):
    Select(counting.one("#angle")).select_by_value("upright")

    # One valve lies on its side, and one stands on its head.
    until(lambda: counting.settled() == {"valve": 4})


def test_what_is_erased_of_the_example_does_not_matter(person):
    person.box("meter", centres("meter A")[0], HALF)
    assert person.settled() == {"meter": 1}

    person.click("#examples button")
    canvas = until(lambda: (rect := person.one("#example").rect)["height"] > 50 and rect, 60)
    across = [
        (x, y) for n, y in enumerate(np.linspace(0.25, 0.75, 9)) for x in (0.25, 0.75)[:: (-1) ** n]
    ]
    corner, side = np.array([canvas["x"], canvas["y"]]), canvas["width"]
    person.drag_on_screen(*np.rint(corner + side * np.array(across)).astype(int).tolist())
    person.click("#apply-eraser")

    until(lambda: "Erase" in person.one("#undo").get_attribute("title"), 60)
    assert person.settled() == {"meter": 2}


def test_regions_leave_out_a_legend_or_all_but_an_area(counting):
    counting.click("#accept-all")
    counting.press("g")
    counting.drag(*LEGEND)
    counting.click("#every-page")
    counting.click("#leave-out")
    assert counting.settled() == {"valve": 4}

    counting.press("g")
    counting.drag(350 + 100j, 800 + 300j)
    counting.click("#every-page")
    counting.click("#count-only")
    counting.settled()
    assert counting.texts("#pages .count") == ["2", "1"]

    counting.click("#regions button")
    assert counting.settled() == {"valve": 4}


def test_a_stopped_search_says_that_its_counts_are_unfinished(person, server):
    with server.studio.searcher.interlude():
        person.box("valve", centres("valve")[0], HALF)
        person.click("#stop")
        until(lambda: person.text("#stop") == "Go on", 60)

    assert person.settled() == {"valve": 1}
    # On a first run, kernels may still be compiling.
    until(lambda: person.text("#status") == "Stopped, with 2 of 2 pages unfinished.", 120)
    assert person.texts("#pages .count") == ["1 so far", "not searched"]
    assert person.table("By symbol")[1] == ["valve", "1", "0", "1 so far"]

    person.click("#stop")
    until(lambda: person.text("#status") == "Searched 2 pages: 6 counted.")
