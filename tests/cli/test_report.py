"""The pages of `--report`, in headless Chromium."""

import base64
import io
import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

import partwise
from partwise._batch.jobs import Job, Task
from partwise._io.batches import Source
from partwise._report import matches
from partwise._report.previews import image_pictures
from tests.behaviour.expectations import by_level
from tests.drawing import Sheet, crop

HOSTILE = "<img src=x onerror=alert(1)><!--<script>&amp;'\"{{7}}"


def counts(page):
    names, numbers = page.texts("#classes .label"), page.texts("#classes output")
    return {name: int(n.replace(",", "")) for name, n in zip(names, numbers, strict=True)}


def seen(element):
    """Its pixels on the screen."""
    return np.array(Image.open(io.BytesIO(element.screenshot_as_png)).convert("RGB"), int)


def click_at(page, record, width):
    """Click on a box of a fitted image that is `width` pixels wide."""
    canvas, (x, y, w, h) = page.one("#images canvas"), record["bbox"]
    size = canvas.size
    zoom = size["width"] / width
    offset = zoom * (x + w / 2) - size["width"] / 2, zoom * (y + h / 2) - size["height"] / 2
    ActionChains(page.driver, 0).move_to_element_with_offset(canvas, *offset).click().perform()


def view_box(element):
    return map(float, element.get_dom_attribute("viewBox").split(","))


def middle(page):
    """The point of the first image that is in the middle of its frame, and the width in view."""
    left, top, width, height = view_box(page.one("#images svg"))
    return (left + width / 2, top + height / 2), width


@pytest.fixture
def found(run, model_file, demo, pages):
    """The records of report.html."""
    inputs = demo / "sheet.png", "a.png", "absent.png"
    return run("detect", model_file, *inputs, "--report", "report.html").records()


def test_the_slider_and_the_classes_filter_counts_gallery_and_boxes(page, found):
    page.open("report.html")
    assert page.texts("#summary") == [f"{len(found)} detections in 2 images"]
    assert "absent.png" in page.texts("#problems li")[0]

    page.one("#threshold").send_keys(Keys.END, Keys.LEFT, Keys.LEFT)
    kept = sorted((each for each in found if each["score"] >= 0.98), key=lambda e: -e["score"])
    assert 0 < len(kept) < len(found)
    assert counts(page) == {"All": len(kept), **Counter(each["label"] for each in kept)}
    assert page.texts(".card .label") == [each["label"] for each in kept]
    Select(page.one("#order")).select_by_value("rising")
    assert page.texts(".card .label") == [each["label"] for each in reversed(kept)]

    page.one("#classes [title=lamp]").click()
    page.one("#show-images").click()
    lamps = [each for each in kept if each["label"] == "lamp" and each["file_name"] != "a.png"]
    assert page.texts("#images .faint")[0] == f"{len(lamps)} detections"
    other = next(each for each in kept if each["label"] != "lamp")
    for each in (*lamps[:2], other, min(found, key=lambda each: each["score"])):
        page.press(Keys.ESCAPE)
        click_at(page, each, each["image_width"])
        assert page.one("#detail").is_displayed() == (each in lamps)


def test_a_click_on_a_box_shows_each_part_its_evidence_and_what_is_hidden(
    page, run, model_file, pages
):
    with Image.open("a.png") as whole:
        whole.crop((0, 0, 80, 120)).save("cut.png")
    options = "--threshold", 0.01, "--report", "report.html"
    [record] = run("detect", model_file, "cut.png", *options).records()
    [best] = partwise.load(model_file).detect("cut.png", threshold=0.01)
    nodes = [node for level in by_level(best.parse) for node in level]

    page.open("report.html").one("#show-images").click()
    click_at(page, record, 80)

    rows = zip(*map(page.texts, ("#tree .clipped", "#tree .faint", "#tree output")), strict=True)
    shown = [(part, float(added), "hidden" in place) for part, place, added in rows]
    assert sorted(shown) == sorted((n.part, round(n.evidence, 1), not n.visible) for n in nodes)
    assert not all(n.visible for n in nodes)
    left, top, side, _ = view_box(page.one("#close-up svg"))
    pixels = seen(page.one("#close-up canvas"))
    root = np.argwhere(np.abs(pixels - (0x1C, 0x24, 0x30)).sum(axis=2) < 8).mean(axis=0)[::-1]
    assert root * side / len(pixels) + (left, top) == pytest.approx(best.parse.xy, abs=1)


@pytest.fixture
def squares(run, pages):
    """Writes report.html, of a whole square and one with a gap of a twelfth of its outline."""
    Image.fromarray(crop("square", 60, wobble=0)).save("square.png")
    sheet = Sheet(240, 120).put("square", 60, 60, 60, 0).put("square", 180, 60, 60, 0)
    sheet.cover((171, 20, 190, 40))
    Image.fromarray(sheet.pixels).save("sheet.png")
    options = "--threshold", 0, "--max-count", 2, "--report", "report.html"
    return lambda: run("find", "square.png", "sheet.png", *options)


def test_a_match_shows_its_ink_in_the_legends_colours_beside_its_parse(page, squares):
    squares()
    whole, broken = page.open("report.html").all(".card")
    whole.click()
    assert page.texts("#legend output") == ["100%", "0%", "0%"]
    broken.click()
    assert [int(each[:-1]) for each in page.texts("#legend output")] == pytest.approx(
        [92, 8, 0], abs=2
    )
    ink, parts = page.one("#ink").rect, page.one("#close-up").rect
    assert ink["y"] == parts["y"] and 150 < ink["width"] <= parts["x"] - ink["x"]

    url = page.one("#ink image").get_dom_attribute("href")
    pixels = np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))), int)
    colour = page.all("#legend .swatch")[1].get_dom_attribute("style").removeprefix("--ink:")
    missing = np.argwhere(np.abs(pixels - ImageColor.getrgb(colour)).sum(axis=2) < 60)
    assert missing.mean(axis=0) / len(pixels) == pytest.approx((0.19, 0.5), abs=0.03)
    assert page.all(".card image")[1].get_dom_attribute("href") != url
    page.one("#show-ink").click()
    assert page.all(".card image")[1].get_dom_attribute("href") == url


def test_of_many_matches_the_doubtful_have_their_ink_pictured(page, squares, monkeypatch):
    monkeypatch.setattr(matches, "EXPLAINED", 1)
    doubt = [abs(each["score"] - 0.5) for each in squares().records()]
    for card, own in zip(page.open("report.html").all(".card"), doubt, strict=True):
        card.click()
        shown = [page.one(each).is_displayed() for each in ("#ink", "#legend", "#unexplained")]
        assert shown == [own == min(doubt), own == min(doubt), own != min(doubt)]


def test_parts_have_a_parse_and_no_ink(page, run, model_file, pages):
    run("detect", model_file, "a.png", "--level", 2, "--report", "report.html")
    page.open("report.html").one(".card").click()
    ids = "#close-up", "#ink", "#legend", "#unexplained", "#show-ink"
    assert [each for each in ids if page.one(each).is_displayed()] == ["#close-up"]


@pytest.fixture
def many(model_file, pages):
    """Writes report.html, with a copy of a.png for each list of changes to its one record."""
    model, source = partwise.load(model_file), Source(1, "a.png", Path("a.png"))
    [outcome] = Job(model, {"lamp": 1}, None, {}).outcomes([Task(source, pictured=True)])
    grey, found = np.array(Image.open("a.png")), model.detect("a.png")

    def write(*images):
        def results():
            for changes in images:
                pictures = image_pictures(grey, found[[0] * len(changes)], None, 0)
                yield source, [outcome.records[0] | each for each in changes], pictures

        matches.write_report(Path("report.html"), results, model, ["lamp"], 0, [])
        return "report.html"

    return write


@pytest.mark.slow
def test_ten_thousand_detections_are_shown_a_page_at_a_time(page, many):
    images = ([{"score": (100 * n + image) / 1e4} for n in range(100)] for image in range(100))
    page.open(many(*images)).one("#later").click()
    assert page.texts("#range") == ["121 to 240 of 10,000"]
    assert len(page.all("body *:not(script)")) < 1500
    page.one("#threshold").send_keys(Keys.RIGHT * 29)
    assert counts(page) == {"All": 7100, "lamp": 7100}
    assert page.texts("#range") == ["121 to 240 of 7,100"]


def test_a_score_never_reads_as_a_threshold_that_hides_it(page, many):
    page.open(many([{"score": score} for score in (0.999, 0.95, 0.946, 0.29)]))
    assert page.texts(".card output") == ["0.99", "0.95", "0.94", "0.29"]
    page.one("#threshold").send_keys(Keys.END, Keys.LEFT * 5)
    assert page.texts("#threshold-value, .card output") == ["0.95", "0.99", "0.95"]


def test_tags_are_shown_as_text_and_can_be_sought(page, many):
    page.open(many([{"tag": "CD-3"}, {"tag": ""}, {"tag": HOSTILE}]))
    assert page.texts(".card .tag") == ["CD-3", HOSTILE] and not page.all("img")
    page.one("#name").send_keys("cd-")
    [card] = page.all(".card")
    card.click()
    assert page.texts("#title .tag") == ["CD-3"]


def test_a_mark_changes_the_counts_and_outranks_the_threshold(page, many):
    images = [[{"score": score}] for score in (0.9, 0.8, 0.3, 0.2)]
    page.open(many(*images)).one(".card").click()
    page.press("w", Keys.RIGHT, "r")
    assert counts(page) == {"All": 3, "lamp": 3}
    page.one("#threshold").send_keys(Keys.RIGHT * 50)
    assert page.texts("#summary") == ["2 detections in 4 images"]
    assert page.texts(".card output") == ["0.90", "0.80", "0.30"]
    assert page.one("#checked").text.startswith("1 marked right, 1 unchecked. 1 marked wrong")


def test_the_threshold_and_the_zoom_keep_the_place_on_the_sheet(page, found):
    page.open("report.html").one("#classes [title=lamp]").click()
    page.one("#show-images").click()
    page.press("++")
    before, width = middle(page)
    drag = ActionChains(page.driver, 0).click_and_hold(page.one("#images canvas"))
    drag.move_by_offset(-100, -40).release().perform()
    page.until(lambda: middle(page)[0] != before)
    place, zoom = middle(page)[0], page.one("#images canvas").size["width"] / width
    assert np.subtract(place, before) * zoom == pytest.approx((100, 40), abs=2)

    page.one("#threshold").send_keys(Keys.END, Keys.HOME)
    assert middle(page) == (pytest.approx(place, abs=0.5), pytest.approx(width))
    for times in (16, 1, 8):
        Select(page.one("#zoom")).select_by_value(str(times))
    assert middle(page) == (pytest.approx(place, abs=0.5), pytest.approx(width / 2))


def test_a_large_plan_is_sharp_around_a_match(page, run, model_file, pages):
    plan = Image.new("L", (4400, 400), 250)
    plan.paste(Image.open("a.png"), (3000, 140))
    stripes = np.tile(np.uint8([0, 250]), (30, 30))
    plan.paste(Image.fromarray(stripes), (3100, 170))
    plan.save("plan.png")
    run("detect", model_file, "plan.png", "--region", "2900,100,3300,300", "--report", "r.html")
    page.open("r.html").one(".card").click()
    page.one("#locate").click()
    assert middle(page)[0][0] == pytest.approx(3060, abs=10)
    page.press("++")

    def has_stripes():
        """Each is one pixel wide, so at any lower resolution they are a flat grey."""
        dark = seen(page.one("#images canvas")).max(axis=2) < 90
        return (dark[:, 1:] > dark[:, :-1]).sum(axis=1).max() >= 30

    page.until(has_stripes)


@pytest.mark.parametrize("width", [500, 880])
def test_in_a_narrow_window_a_clicked_match_opens_in_sight(page, many, width):
    page.driver.set_window_size(width, 800)
    page.open(many([{}] * 100)).all(".card")[30].click()
    assert all(map(page.in_sight, ("#title", "#wrong", "#close-up", ".chosen", "#threshold")))
    assert page.run("return document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize(("limit", "value"), [("MAX_IMAGES", 3), ("MAX_BYTES", 40_000)])
def test_a_large_run_is_counted_whole_and_pictured_in_part(
    page, run, model_file, pages, monkeypatch, limit, value
):
    Path("many").mkdir()
    for number in range(9):
        shutil.copy("a.png", f"many/{number}.png")
    monkeypatch.setattr(matches, limit, value)
    run("detect", model_file, "many", "--report", "report.html")
    page.open("report.html").one("#show-images").click()
    shown = [int(Path(name).stem) for name in page.texts("#images bdi")]
    assert 1 < len(shown) < 9 and shown[-1] > 4 and counts(page)["lamp"] == 9
    assert f"in {len(shown)} images" in page.one("#sampled").text


@pytest.mark.skipif(os.name != "posix", reason="needs any character in a file name")
def rename_lamps(label, model_file, monkeypatch):
    model = partwise.load(model_file).rename({"lamp": label})
    monkeypatch.setattr(partwise, "load", lambda _: model)


def test_a_long_label_can_be_read_to_its_end(page, run, model_file, coco_file, monkeypatch):
    rename_lamps(label := "indicator_lamp_normally_closed", model_file, monkeypatch)
    run("detect", model_file, "a.png", "--report", "report.html")
    truth = coco_file({label: 1}, [(9, label, [5, 5, 20, 20])])
    run("evaluate", model_file, truth, "--report", "s.html")
    for name in ("report.html", "s.html"):
        shown = page.open(name).driver.find_elements(
            "xpath", f"//*[starts-with(text(), '{label}')]"
        )
        assert len(shown) >= 2
        assert all(
            each.get_property(f"scroll{side}") == each.get_property(f"client{side}")
            for each in shown
            for side in ("Width", "Height")
        )


def test_labels_and_file_names_stay_text(page, run, model_file, coco_file, monkeypatch):
    rename_lamps(label := f"</script>{HOSTILE}", model_file, monkeypatch)
    shutil.copy("a.png", name := f"{HOSTILE}.png")
    run("detect", model_file, name, f"{HOSTILE}\udce9.gif", "--report", "report.html")
    truth = coco_file({label: 1}, [(9, label, [5, 5, 20, 20])], name=f"{HOSTILE}.json")
    run("evaluate", model_file, truth, "--report", "scores.html")

    page.open("report.html").one(".card").click()
    assert page.texts("#detail bdi") == [label, name] and counts(page)[label] == 1
    assert f"{HOSTILE}\\udce9.gif" in page.texts("#problems li")[0] and not page.all("img")
    page.open("scores.html")
    assert page.texts("#curves b") == [label] and not page.all("img, script")


def test_evaluate_draws_curves_and_the_errors_with_their_causes(page, run, model_file, coco_file):
    boxes = [(40, "lamp", [30, 20, 58, 58]), (9, "lamp", [30, 20, 58, 58])]
    boxes += [(40, "diode", [130, 90, 25, 25])]
    truth = coco_file({"lamp": 1, "diode": 2}, boxes)
    figures = json.loads(run("evaluate", model_file, truth, "--json", "--report", "a.html").out)

    page.open("a.html")

    assert page.texts("#figures b")[0] == f"{figures['ap50']:.3f}"
    assert page.texts("#curves b") == ["diode", "lamp"]
    # The first lamp is right: half of the recall, at a precision of one.
    assert page.all("polyline")[1].get_dom_attribute("points").startswith("0,0 50,0")
    false, missed = (page.texts(f"section:nth-of-type({n}) span[title]") for n in (1, 2))
    assert false == ["on lamp", "b.png"]
    assert sorted(missed) == ["a.png", "b.png", "never found", "taken for diode"]


def test_evaluate_pictures_wrong_names(run, model_file, demo, pages, monkeypatch):
    shutil.copytree(demo / "examples", "crops")
    always_lamp = partwise.Classification("lamp", 0.75, None)
    monkeypatch.setattr(partwise.Model, "classify", lambda _, images: [always_lamp] * len(images))
    assert run("evaluate", model_file, "crops", "--report", "a.html").status == 0
    text = Path("a.html").read_text()
    causes = Counter(re.findall(r">is (\w+)<", text))
    assert causes == {"diode": 3, "pump": 3, "valve": 3} and text.count("<polyline") == 4
