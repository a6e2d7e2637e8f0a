import csv
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import partwise
from tests.drawing import crop, grid
from tests.io.model_files import SAVED

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(grid(["valve", "valve with a stem", "valve"]).pixels).save("sheet.png")


def test_the_command_learns_from_a_column_added_to_results(run):
    shutil.copy(SAVED / "learned-1.partwise", "model")
    run("detect", "model", "sheet.png", "-o", "found.csv")
    run("correct", "model", "found.csv", "-o", "model").assert_refused("has no marks")
    rows = list(csv.reader(Path("found.csv").read_text().splitlines()))
    rows[0].append("correct")
    next(row for row in rows[1:] if 92 < json.loads(row[2])[0] < 184).append("FALSE")
    with Path("found.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)

    for taken in ("found.csv", "sheet.png"):
        run("correct", "model", "found.csv", "-o", taken).assert_refused("overwrite")
    ran = run("correct", "model", "found.csv", "-o", "model")

    assert ran.status == 0 and "0 right and 1 wrong in 1 image" in ran.err
    assert len(rows) - 2 == len(partwise.load("model").detect("sheet.png")) == 2


def test_a_model_learned_from_one_crop_can_be_corrected(run):
    Path("crops/valve").mkdir(parents=True)
    Image.fromarray(crop("valve")).save("crops/valve/1.png")
    Image.fromarray(grid(["valve", "valve with a nub", "valve"]).pixels).save("sheet.png")
    assert run("learn", "crops", "-o", "model").status == 0

    def places():
        """The column of each detection. The look-alike is in the middle."""
        found = run("detect", "model", "sheet.png").records()
        return [(int(each["bbox"][0] // 92), each) for each in found]

    before = places()
    assert sorted(column for column, _ in before) == [0, 1, 2], "the look-alike fools it"
    marks = [each | {"correct": column != 1} for column, each in before if column < 2]
    Path("marks.json").write_text(json.dumps(marks))

    ran = run("correct", "model", "marks.json", "-o", "model")

    assert ran.status == 0 and "1 right and 1 wrong in 1 image" in ran.err
    assert sorted(column for column, _ in places()) == [0, 2]
    line = "'valve': rigid, from 1 drawing and 2 marks; scored by pose prior 1, ink 1"
    assert line in run("show", "model").out.splitlines()
