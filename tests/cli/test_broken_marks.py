import json
from pathlib import Path

from PIL import Image

import partwise
from tests.figures import METER, Page


def test_the_command_names_the_mark_that_does_not_hold_and_still_writes_the_model(
    run, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(Page(320, 100).row([METER] * 3, 50).pixels).save("sheet.png")
    partwise.learn({"meter": [METER.crop(2)]}).save("model")
    found = run("detect", "model", "sheet.png").records()
    marks = [each | {"correct": n != 1} for n, each in enumerate(found)]
    Path("marks.json").write_text(json.dumps(marks))

    ran = run("correct", "model", "marks.json", "-o", "corrected")

    [warning] = [line for line in ran.err.splitlines() if "warning" in line]
    assert "record 2 of marks.json does not hold" in warning and "'meter'" in warning
    assert ran.status == 0 and "2 right and 1 wrong" in ran.err
    assert len(partwise.load("corrected").detect("sheet.png")) == 3
