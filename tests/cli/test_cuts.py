"""`--threshold`, `--max-count`, `--region` and `--pages`, which only cut the results."""

import json
import pickle
from pathlib import Path

import pytest
from PIL import Image

import partwise
from partwise import _threads
from partwise._batch import worker
from partwise._batch.jobs import Job, Task
from partwise._io.batches import read_batch

pytestmark = pytest.mark.usefixtures("pages")


@pytest.fixture(scope="module")
def everything(run, model_file, demo):
    return run("detect", model_file, demo / "sheet.png", "--threshold", 0.001).records()


@pytest.fixture
def detect(run, model_file, demo):
    return lambda *options: run("detect", model_file, demo / "sheet.png", *options)


@pytest.fixture
def book(pages):
    """Five pages: a lamp on the odd ones, and a diode on the even."""
    with Image.open("a.png") as lamp, Image.open("b.png") as diode:
        lamp.save("book.tif", save_all=True, append_images=[diode, lamp, diode, lamp])
    return "book.tif"


def test_a_class_may_have_its_own_threshold_beside_that_of_the_rest(detect, everything):
    lamps = [row["score"] for row in everything if row["label"] == "lamp"]
    least = {"lamp": lamps[2], "pump": 1}
    given = f"lamp={lamps[2]}", "0.001", " pump = 1"
    ran = detect(*(word for each in given for word in ("--threshold", each)))
    assert ran.records() == [e for e in everything if e["score"] >= least.get(e["label"], 0)]
    assert [row["label"] for row in ran.records()].count("lamp") == 3


def test_the_best_are_counted_after_the_other_cuts_and_for_each_image(detect, everything):
    right = [row for row in everything if row["bbox"][0] + row["bbox"][2] / 2 >= 500.5]
    expected = [row for row in right if row["label"] != right[0]["label"]][:3]
    cuts = "--region", "(500.5, -10, 9999, 9999)", "--threshold", f"{right[0]['label']}=1"
    assert detect(*cuts, "--max-count", 3).records() == expected
    assert [row["image_id"] for row in detect("a.png", "--max-count", 1).records()] == [1, 2]


def test_the_report_starts_at_the_lowest_threshold(detect):
    assert detect("--threshold", "lamp=0.25", "--report", "r.html").status == 0
    assert 'min="0.25"' in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("given", "numbers"),
    [("2", [2]), ("4-5,1", [1, 4, 5]), (" 1, 3 - 4,", [1, 3, 4]), ("4-", [4, 5]), ("5-99", [5])],
)
def test_pages_keep_the_records_that_they_have_in_the_whole_run(
    run, model_file, book, given, numbers
):
    whole = run("detect", model_file, "b.png", book).records()
    ran = run("detect", model_file, "b.png", book, "--pages", given)
    assert ran.records() == [row for row in whole if row["page"] in numbers]


def test_a_damaged_file_is_reported_whichever_pages_are_wanted(run, model_file, book):
    Path("bad.pdf").write_text("no pages")
    ran = run("detect", model_file, "bad.pdf", book, "--pages", 2)
    assert (ran.status, len(ran.records())) == (3, 1) and "skipped: bad.pdf" in ran.err


def test_an_image_that_the_region_misses_is_skipped(detect):
    ran = detect("a.png", "--region", "200,0,600,400")
    assert ran.status == 3 and ran.records()
    assert "skipped: the region 200,0,600,400 lies outside a.png, which is 160 x 120" in ran.err


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--threshold", "lump=0.5", "'lump', but no such class; there is 'diode', 'lamp'"),
        ("--threshold", "lamp=80", "for 'lamp' must be from 0 to 1, not 80"),
        ("--threshold", "lamp:0.8", "P or LABEL=P, such as 0.8 or valve=0.8, not 'lamp:0.8'"),
        ("--max-count", "0", "--max-count must be a whole number from 1 up, not 0"),
        ("--region", "10,10,50", "LEFT,TOP,RIGHT,BOTTOM in pixels"),
        ("--region", "100,100,40,40", "--region 100,100,40,40 is empty"),
        ("--pages", "0-2", "0-2: pages count from 1"),
        ("--pages", "4-2", "4-2: a range must rise"),
        ("--pages", "first", "such as 1,3-5,8-; not 'first'"),
        ("--pages", "1,6", "there is no page 6: book.tif ends at page 5"),
    ],
)
def test_a_bad_value_is_named_with_its_cause(run, model_file, book, option, value, cause):
    run("detect", model_file, book, option, value).assert_refused(cause)


@pytest.mark.parametrize(
    "other",
    [
        ["--max-count", 1],
        ["--region", "0,0,99,99"],
        ["--threshold", "lamp=0.6"],
        ["--quarter-turns"],
    ],
)
def test_a_run_is_resumed_only_with_the_same_cuts(run, model_file, other):
    command = "detect", model_file, "a.png", "absent.png", "-o", "found.json"
    assert run(*command, *other).status == 3
    assert f"had another {other[0]};" in run(*command, "--resume").err
    assert "1 of 2 images done earlier" in run(*command, *other, "--resume").err


def test_a_run_may_be_resumed_with_other_pages(run, model_file, book):
    command = "detect", model_file, book, "absent.png", "-o", "found.json"
    run(*command, "--pages", "1-2")
    assert "1 of 3 images done earlier" in run(*command, "--pages", "2-3", "--resume").err
    assert [row["page"] for row in json.loads(Path("found.json").read_text())] == [2, 3]


def test_a_worker_makes_the_same_cuts(model_file, demo, everything, monkeypatch):
    monkeypatch.setattr(_threads, "_count", _threads._count)  # a worker sets it
    cuts = {"threshold": {"lamp": 1}, "region": (0, 0, 600, 400), "max_count": 4}
    ids = {row["label"]: row["category_id"] for row in everything}
    job = Job(partwise.load(model_file), ids, None, cuts, model_file)
    tasks = list(map(Task, read_batch([demo / "sheet.png"]).images))
    _, [there] = pickle.loads(worker.work(worker.packed(job, 1), pickle.dumps(tasks), None))
    assert [there] == list(job.outcomes(tasks)) and len(there.records) == 4


def test_a_models_own_thresholds_stand_unless_others_are_given(run, model_file, pages):
    partwise.load(model_file).with_thresholds({"lamp": 1.0}).save("strict")

    def labels(*options):
        return [
            row["label"] for row in run("detect", "strict", "a.png", "b.png", *options).records()
        ]

    assert labels() == labels("--threshold", "diode=0.6") == ["diode"]
    assert labels("--threshold", 0.5) == labels("--threshold", "lamp=0.5") == ["lamp", "diode"]
