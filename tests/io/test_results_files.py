import csv
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO

from partwise import Detections, PartwiseError
from partwise._io.batches import Source
from partwise._io.boxes import Annotation, Coco, CocoImage
from partwise._io.coco import write_coco
from partwise._io.images import FilePage
from partwise._io.results import box_digest, origin_of, records, write_results
from partwise._model.examples import Picture

IMAGE = CocoImage(7, "a.png", Path("a.png"), [Annotation("valve", (10, 20, 30, 40), False)])
RECORD = {
    "image_id": 7,
    "category_id": 4,
    "bbox": [10.0, 20.5, 30.0, 39.62],
    "score": 0.75,
    "file_name": "a.png",
    "label": "valve",
    "angle": -30.0,
    "scale": 1.235,
    "mirrored": True,
    "corners": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.12],
    "page": 3,
    "tag": "",
    "dpi": 150.0,
    "image_width": 80,
    "image_height": 70,
    "folder": "/scans",
    "fingerprint": "f0123456789ab",
}


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_record_has_every_field_and_a_box_as_corner_and_size():
    columns = [[10.001, 20.5, 40, 60.123]], [0.75], [-30.001], [1.23456], [True]
    columns += ([[(1, 2), (3, 4), (5, 6), (7, 8.123)]],)
    found = Detections(["valve"], *map(np.array, columns), _roots=[None], _class_numbers=None)
    source = Source(7, "a.png", Path("/scans/a.png"), FilePage(3))
    origin = origin_of(
        source, Picture(np.zeros((70, 80), np.uint8), dpi=150), source.folder, "f0123456789ab"
    )
    assert records(source, origin, found, {"valve": 4}) == [RECORD]


def test_pycocotools_loads_the_json(tmp_path):
    write_coco(Coco([IMAGE], {"valve": 4}), tmp_path / "truth.json")
    write_results([RECORD, RECORD | {"score": 0.5}], tmp_path / "found.json")
    loaded = COCO(tmp_path / "truth.json").loadRes(str(tmp_path / "found.json"))
    assert [each["score"] for each in loaded.imgToAnns[7]] == [0.75, 0.5]


@pytest.mark.parametrize("count", [0, 1, 3])
def test_every_format_holds_any_number_of_records(tmp_path, count):
    rows = [RECORD] * count
    cells = RECORD | {"left": 10.0, "top": 20.5, "right": 40.0, "bottom": 60.12}
    cells["box_digest"] = box_digest((10, 20.5, 40, 60.12))
    for name in ("a.json", "a.jsonl", "a.CSV"):
        write_results(iter(rows), tmp_path / name)
    assert json.loads((tmp_path / "a.json").read_text()) == rows
    assert list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())) == rows
    assert read_csv(tmp_path / "a.CSV") == [{k: str(v) for k, v in cells.items()}] * count
    assert (tmp_path / "a.CSV").read_text().splitlines()[0] == ",".join(cells)


def test_csv_beyond_ascii_starts_with_the_byte_order_mark_that_excel_needs(tmp_path):
    write_results([RECORD, RECORD | {"label": "клапан"}], tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbfimage_id,")


@pytest.mark.parametrize("text", ["=1+1", "+5V", "-5V", "@home", " =A1", "\t=A1"])
def test_csv_text_is_never_a_formula_and_numbers_stay_numbers(tmp_path, text):
    write_results([RECORD | {"label": text, "file_name": text}], tmp_path / "a.csv")
    [row] = read_csv(tmp_path / "a.csv")
    assert (row["label"], row["file_name"], row["angle"]) == ("'" + text, "'" + text, "-30.0")


@given(st.text('a,;"\n\r é弁\u2028', max_size=6))
def test_any_label_survives_in_one_record(tmp_path_factory, baseline):
    folder, row = tmp_path_factory.getbasetemp(), RECORD | {"label": "x" + baseline}
    write_results([row], folder / "label.csv")
    write_results([row], folder / "label.jsonl")
    assert [each["label"] for each in read_csv(folder / "label.csv")] == [row["label"]]
    assert list(map(json.loads, (folder / "label.jsonl").read_text().splitlines())) == [row]


def test_a_file_name_that_is_not_unicode_is_escaped_in_csv(tmp_path):
    write_results([RECORD | {"file_name": "caf\udce9.png"}], tmp_path / "a.csv")
    assert read_csv(tmp_path / "a.csv")[0]["file_name"] == r"caf\udce9.png"


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(PartwiseError, match=r"a\.xlsx.*\.json, \.jsonl or \.csv"):
        write_results([RECORD], tmp_path / "a.xlsx")
