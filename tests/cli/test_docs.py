"""The manual's examples run as they are written, among files of the names that they use."""

import inspect
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image

import partwise
from partwise._io.datasets import labelled_pages
from tests.exports import write

ROOT = Path(__file__).parents[2]


@pytest.fixture
def desk(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo, ".", dirs_exist_ok=True)
    shutil.copytree(demo, "partwise-demo")
    shutil.copytree("examples", "symbols")
    shutil.copy("truth.json", "boxes.json")
    for name, number in (("1.png", 1), ("2.png", 2), ("glyph.png", 3)):
        shutil.copy(f"symbols/valve/{number}.png", name)
    Path("scans").mkdir()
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
    """Runs a page's `sh` and `python` blocks in order, and gives the names that they leave."""

    def follow(page):
        text, names = (ROOT / "docs" / page).read_text("utf-8"), {}
        blocks = re.findall(r"^```(sh|python)\n(.*?)^```", text, re.M | re.S)
        assert blocks
        for language, code in blocks:
            if language == "python":
                exec(compile(code, page, "exec"), names)
                continue
            for line in code.splitlines():
                words = shlex.split(line, comments=True)
                start = words.index("partwise")
                for setting in words[:start]:
                    monkeypatch.setenv(*setting.split("="))
                ran = run(*words[start + 1 :])
                assert ran.status == 0, (line, ran.err)
        return names

    return follow


def test_the_tutorial_finds_the_seven_valves_of_each_scan_from_three_boxes(follow):
    counts = follow("scans.md")["found"].groupby(["file_name", "label"]).size()
    assert counts.to_dict() == {("scans/0001.tif", "valve"): 7, ("scans/0002.pdf", "valve"): 7}


@pytest.mark.parametrize("page", ["batches.md", "command.md", "inputs.md", "reports.md"])
def test_the_commands_of_the_reference_succeed(follow, page):
    follow(page)


def test_the_python_reference_runs(follow, model_file, monkeypatch):
    """Learning is slow, so its calls only have their arguments read, and give the demo's model."""
    signature = inspect.signature(partwise.learn)

    def learn(data, **options):
        signature.bind(data, **options)
        assert all(page.read() for page in labelled_pages(data))
        return partwise.load(model_file)

    monkeypatch.setattr(partwise, "learn", learn)
    names = follow("python.md")
    assert len(names["table"]) == len(names["detections"]) > 0 and names["result"].label == "valve"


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
