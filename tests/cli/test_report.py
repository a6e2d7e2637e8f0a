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
from partwise._report import matches, previews
from tests import browser
from tests.behaviour.expectations import by_level
from tests.dask_cluster import wait_for
from tests.drawing import Sheet, crop

HOSTILE = "<img src=x onerror=alert(1)><!--<script>&amp;'\"{{7}}"


class Page:
    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    def open(self, path):
        self.driver.get(Path(path).absolute().as_uri())
        return self

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.driver.execute_script(script, selector)

    def counts(self):
        names, counts = self.texts("#classes .label"), self.texts("#classes output")
        return {name: int(n.replace(",", "")) for name, n in zip(names, counts, strict=True)}

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if not ((browser.PROGRAM and browser.DRIVER) or os.environ.get("CI")):
        pytest.skip("needs chromium and chromedriver")
    downloads = tmp_path_factory.mktemp("downloads")
    with browser.chromium(downloads) as driver:
        yield Page(driver, downloads)


@pytest.fixture
def page(chromium):
    """No page may raise an error, or ask for anything outside itself."""
    yield chromium
    assert chromium.driver.get_log("browser") == []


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
    assert page.counts() == {"All": len(kept), **Counter(each["label"] for each in kept)}
    assert page.texts(".card .label") == [each["label"] for each in kept]
    Select(page.one("#order")).select_by_value("rising")
    assert page.texts(".card .label") == [each["label"] for each in reversed(kept)]

    page.one("#classes [title=lamp]").click()
    page.one("#show-images").click()
    drawn = [json.loads(f"[{box.get_dom_attribute('points')}]") for box in page.all("#images .box")]
    assert sorted(drawn) == sorted(each["corners"] for each in kept if each["label"] == "lamp")


def test_a_click_on_a_box_shows_each_part_its_evidence_and_what_is_hidden(
    page, run, model_file, pages
):
    with Image.open("a.png") as whole:
        whole.crop((0, 0, 80, 120)).save("cut.png")
    run("detect", model_file, "cut.png", "--threshold", 0.01, "--report", "report.html")
    [best] = partwise.load(model_file).detect("cut.png", threshold=0.01)
    nodes = [node for level in by_level(best.parse) for node in level]

    page.open("report.html").one("#show-images").click()
    page.one("#images .box").click()

    rows = zip(*map(page.texts, ("#tree .clipped", "#tree .faint", "#tree output")), strict=True)
    shown = [(part, float(added), "hidden" in place) for part, place, added in rows]
    assert sorted(shown) == sorted((n.part, round(n.evidence, 1), not n.visible) for n in nodes)
    assert len(page.all("#close-up circle.hidden")) == sum(not n.visible for n in nodes) > 0
    root = page.all("#close-up circle")[-1]
    place = [float(root.get_dom_attribute(axis)) for axis in ("cx", "cy")]
    assert place == pytest.approx(best.parse.xy, abs=0.06)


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
    monkeypatch.setattr(previews, "MAX_EXPLAINED", 1)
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


def test_marks_outlive_a_reload_and_are_exported_as_results(page, found):
    page.open("report.html").one(".card").click()
    page.press("r", "w", Keys.RIGHT, "w", Keys.LEFT)
    page.one("#wrong").click()  # takes the last mark back
    page.open("report.html").one("#export").click()

    exported = page.downloads / "marks.json"
    wait_for(lambda: exported.exists() and exported.stat().st_size, 30)
    first, second, *_ = sorted(found, key=lambda each: -each["score"])
    marks = sorted(json.loads(exported.read_text()), key=lambda each: -each["score"])
    assert marks == [first | {"correct": True}, second | {"correct": False}]


@pytest.mark.slow
def test_ten_thousand_detections_are_shown_a_page_at_a_time(page, model_file, pages):
    model, source = partwise.load(model_file), Source(1, "a.png", Path("a.png"))
    [outcome] = Job(model, {"lamp": 1}, None, {}).outcomes([Task(source, pictured=True)])
    *close_up, parse = outcome.pictures["matches"][0]

    def results():
        for image in range(100):
            rows = [outcome.records[0] | {"score": (100 * n + image) / 1e4} for n in range(100)]
            pictures = outcome.pictures | {"matches": [(0, 0, 9, "data:,", parse[:5])] * 100}
            pictures["matches"][0] = (*close_up, parse)
            yield source, rows, pictures

    matches.write_report(Path("report.html"), results, ["lamp"], 0, [])
    page.open("report.html").one("#later").click()
    assert page.texts("#range") == ["121 to 240 of 10,000"]
    assert len(page.all("body *:not(script)")) < 1500
    page.one("#threshold").send_keys(Keys.RIGHT * 29)
    assert page.counts() == {"All": 7100, "lamp": 7100}
    assert page.texts("#range") == ["1 to 120 of 7,100"]


@pytest.mark.parametrize(("limit", "value"), [("MAX_IMAGES", 3), ("MAX_BYTES", 15_000)])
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
    assert 1 < len(shown) < 9 and shown[-1] > 4 and page.counts()["lamp"] == 9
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
    assert page.texts("#detail bdi") == [label, name] and page.counts()[label] == 1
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
