"""The manual's examples run as they are written, among files of the names that they use."""

import inspect
import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFilter

import partwise
from partwise._io.datasets import labelled_pages
from tests import manual
from tests.exports import write
from tests.manual import ROOT


@pytest.fixture
def desk(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo, ".", dirs_exist_ok=True)
    shutil.copytree(demo, "partwise-demo")
    shutil.copytree("examples", "symbols")
    shutil.copytree("examples", "more")
    shutil.copy("truth.json", "boxes.json")
    for name, number in (("1.png", 1), ("2.png", 2), ("glyph.png", 3), ("valve.png", 3)):
        shutil.copy(f"symbols/valve/{number}.png", name)
    for folder in ("scans", "bsds/images", "bsds/boundaries"):
        Path(folder).mkdir(parents=True)
    ImageDraw.Draw(disc := Image.new("L", (80, 80))).circle((40, 40), 25, 255)
    disc.save("bsds/images/1.png")
    disc.filter(ImageFilter.FIND_EDGES).save("bsds/boundaries/1.png")
    with Image.open("sheet.png") as sheet:
        for name in ("scans/0001.tif", "scans/0002.pdf", "plans.pdf"):
            sheet.save(name, resolution=200)
        width, height = sheet.size
    truth = json.loads(Path("truth.json").read_text())
    valve = next(each["id"] for each in truth["categories"] if each["name"] == "valve")
    boxes = [each["bbox"] for each in truth["annotations"] if each["category_id"] == valve]
    rows = (
        f"0 {(x + w / 2) / width} {(y + h / 2) / height} {w / width} {h / height}\n"
        for x, y, w, h in boxes[:3]
    )
    write(Path("labels/sheet.txt"), "".join(rows))
    write(Path("labels/data.yaml"), "train: .\nnames: [valve]\n")
    shutil.copy("sheet.png", "labels")


@pytest.fixture
def follow(run, desk, monkeypatch):
    def command(arguments, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        ran = run(*arguments)
        assert ran.status == 0, (arguments, ran.err)

    return lambda page: manual.follow(page, command)


@pytest.fixture
def learning_skipped(model_file, monkeypatch):
    """Learning is slow, so its calls only have their arguments read, and give the demo's model."""
    signature, model = inspect.signature(partwise.learn), partwise.load(model_file)

    def learn(data, **options):
        signature.bind(data, **options)
        assert all(page.read() for page in labelled_pages(data))
        return model

    monkeypatch.setattr(partwise, "learn", learn)


@pytest.mark.slow
def test_the_tutorial_finds_the_seven_valves_of_each_scan_from_three_boxes(follow):
    counts = follow("docs/scans.md")["found"].groupby(["file_name", "label"]).size()
    assert counts.to_dict() == {("scans/0001.tif", "valve"): 7, ("scans/0002.pdf", "valve"): 7}


def test_the_tutorial_of_the_letters_finds_those_that_it_drew(follow):
    assert sorted(follow("docs/letters.md")["found"].labels) == ["L", "T", "T"]


@pytest.mark.parametrize("page", ["batches", "color", "command", "compose", "inputs", "reports"])
def test_the_examples_of_the_reference_succeed(follow, learning_skipped, page):
    follow(f"docs/{page}.md")


@pytest.mark.parametrize("page", ["README.md", "docs/poses.md"])
@pytest.mark.slow
def test_the_examples_that_search_at_any_angle_succeed(follow, learning_skipped, page):
    """On one symbol, since turning trained classes is slow."""
    shutil.copy("valve.png", "sheet.png")
    follow(page)


def test_the_python_reference_runs(follow, learning_skipped):
    names = follow("docs/python.md")
    assert len(names["table"]) == len(names["detections"]) > 0 and names["result"].label == "valve"


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [p.name for p in ROOT.glob("docs/*.md") if f"(docs/{p.name})" not in readme] == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]
