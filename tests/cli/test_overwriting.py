"""No command replaces a user's work unless it is given --overwrite."""

import json
import shutil
from pathlib import Path

import pytest

import partwise

OWN = b"file_name,label\nthe user's own,work\n"


@pytest.fixture
def command(run, demo, model_file, pages, learn_calls):
    """Runs a command line, in which MODEL and DEMO stand for the demo's."""
    names = {"MODEL": model_file, "EXAMPLES": demo / "examples", "TRUTH": demo / "truth.json"}
    return lambda line, *more: run(*(names.get(each, each) for each in line.split()), *more)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        *(("detect MODEL a.png -o", f"out.{each}") for each in ("csv", "json", "jsonl", "xlsx")),
        ("detect MODEL a.png -o", "out.pdf"),
        ("detect MODEL a.png --report", "out.html"),
        ("find a.png b.png -o", "out.csv"),
        ("classify MODEL a.png -o", "out.csv"),
        ("learn EXAMPLES -o", "drawing.png"),
        ("edit MODEL --drop lamp -o", "notes.txt"),
        pytest.param("show MODEL -o", "index.html", marks=pytest.mark.slow),
        pytest.param("evaluate MODEL TRUTH --report", "index.html", marks=pytest.mark.slow),
    ],
)
def test_a_file_of_another_kind_is_kept_and_a_commands_own_is_replaced(command, line, name):
    Path(name).write_bytes(OWN)
    command(line, name).assert_refused(name, "--overwrite")
    assert Path(name).read_bytes() == OWN
    assert command(line, name, "--overwrite").status == 0
    assert Path(name).read_bytes() != OWN
    assert command(line, name).status == 0


@pytest.mark.parametrize("line", ["discover a.png -o", "correct MODEL marks.jsonl -o"])
def test_a_model_does_not_replace_an_image(command, line):
    [record] = command("detect MODEL a.png").records()
    Path("marks.jsonl").write_text(json.dumps(record | {"correct": True}))
    command(line, "b.png").assert_refused("b.png is not a partwise model")


def test_an_input_is_kept_even_with_overwrite(command):
    command("discover a.png --overwrite -o a.png").assert_refused("the input a.png")


@pytest.mark.parametrize(
    ("added", "words"),
    [
        ({"correct": False}, "has marks"),
        ({"Correct": "?"}, "has marks"),
        ({"note": "ask Jo"}, "a field 'note'"),
    ],
)
def test_results_with_work_in_them_are_kept(command, added, words):
    first, second = command("detect MODEL a.png b.png").records()
    Path("found.json").write_text(text := json.dumps([first, second | added]))
    command("detect MODEL a.png -o found.json").assert_refused("found.json", words)
    assert Path("found.json").read_text() == text


def test_a_column_for_marks_that_is_still_empty_is_no_work(command):
    command("detect MODEL a.png -o found.csv")
    header, row = Path("found.csv").read_text().splitlines()
    Path("found.csv").write_text(f"{header},correct\n{row},\n")
    assert command("detect MODEL a.png -o found.csv").status == 0


def test_marks_that_are_made_during_the_run_are_kept(command, monkeypatch):
    [record] = command("detect MODEL a.png").records()
    search, text = partwise.Model._detect, json.dumps(record | {"correct": True})

    def marking(*arguments):
        Path("found.jsonl").write_text(text)
        return search(*arguments)

    monkeypatch.setattr(partwise.Model, "_detect", marking)
    ran = command("detect MODEL a.png -o found.jsonl")
    assert ran.status == 1 and "has marks" in ran.err and "--resume" in ran.err
    assert Path("found.jsonl").read_text() == text


def test_a_marked_up_pdf_is_not_searched_when_its_run_is_repeated(command):
    for _ in range(2):
        assert "2 detections in 2 images" in command("detect MODEL . -o marked.pdf").err


@pytest.mark.parametrize("name", ["results.json", "symbols.partwise", "examples/lamp/2.png"])
def test_the_demo_keeps_files_that_it_did_not_write(run, demo, tmp_path, name):
    (own := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(demo / name, own)
    before = set(tmp_path.rglob("*"))
    run("demo", "-o", tmp_path).assert_refused(own, "--overwrite")
    assert set(tmp_path.rglob("*")) == before


def test_the_demo_replaces_its_own_files_until_one_is_edited(run, demo, tmp_path, learn_calls):
    copy = shutil.copytree(demo, tmp_path / "copy")
    assert run("demo", "-o", copy).status == 0
    (copy / "results.json").write_text('[{"correct": true}]')
    run("demo", "-o", copy).assert_refused("results.json", "edited")


def test_samples_replace_only_samples(command):
    line = "sample MODEL --objects 1 -o . --count"
    assert command(line, 1).status == command(line, 2, "--seed", 1).status == 0
    shutil.copy("a.png", "sample-3.png")
    command(line, 3).assert_refused("sample-3.png", "--overwrite")
    assert command(line, 3, "--overwrite").status == 0
