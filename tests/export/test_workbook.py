"""The workbook, as openpyxl reads it."""

import json
from pathlib import Path

import openpyxl
import pytest

import partwise
from partwise import Document, PartwiseError
from partwise._export import workbook
from tests.export.drawings import detection, record, write_pdf


@pytest.fixture
def exported(tmp_path):
    def tables(results, **options):
        partwise.export(results, path := tmp_path / "count.xlsx", **options)
        return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(path)}

    return tables


def test_counts_have_a_row_a_page_a_column_a_class_and_totals(exported):
    rows = [record("a.pdf", page=3), record("a.pdf", page=3), record("a.pdf", "pump")]
    pages = [{"file_name": "a.pdf", "page": number} for number in (1, 2, 3)]
    book = exported([*rows, record("b.png")], pages=pages, labels=["fan", "pump"])
    assert list(book) == ["Counts", "Matches"]
    assert book["Counts"] == [
        ("File", "Page", "fan", "pump", "valve"),
        ("a.pdf", 1, 0, 1, 0),
        ("a.pdf", 2, 0, 0, 0),
        ("a.pdf", 3, 0, 0, 2),
        ("b.png", 1, 0, 0, 1),
        ("Total", None, 0, 1, 3),
    ]


def test_matches_marked_wrong_are_not_counted(exported):
    marks = (True, "R10"), (False, "R1"), (None, "R2"), (None, "R2"), (True, "")
    book = exported([record("a.png", correct=mark, tag=tag) for mark, tag in marks])
    assert book["Counts"][-1] == ("Total", None, 4)
    header, first, *others = book["Matches"]
    assert dict(zip(header, first, strict=True)) == {
        **{"File": "a.png", "Page": 1, "Class": "valve", "Tag": "R10", "Checked": "yes"},
        **{"Confidence": 0.9, "Left": 10, "Top": 20, "Right": 40, "Bottom": 60},
        **{"Angle": 0, "Scale": 1, "Mirrored": "no"},
    }
    assert [row[4] for row in others] == ["no", "no", "yes"]
    assert book["Tags"][1:] == [
        ("valve", "R2", 2),
        ("valve", "R10", 1),
        ("valve", "(no tag)", 1),
        ("Total", None, 4),
    ]
    assert book["Checks"][:2] == [
        ("Class", "Count", "Checked", "Unchecked", "Rejected"),
        ("valve", 4, 2, 2, 1),
    ]


def test_a_partial_count_says_so(exported, tmp_path):
    plans = Document(write_pdf(tmp_path / "plans.pdf", ["", ""]))
    found = {plans[0]: [detection((1, 1, 9, 9))]}
    assert exported(found, pages=[plans], unfinished=[plans[1]])["Counts"] == [
        ("File", "Page", "valve", "Search"),
        ("plans.pdf", 1, 1, None),
        ("plans.pdf", 2, 0, "unfinished"),
        ("Total so far", None, 1, "unfinished on 1 of 2"),
    ]


def test_pages_give_their_tags_and_are_not_drawn(exported, tmp_path, monkeypatch):
    monkeypatch.setattr(partwise.Page, "_picture", None)
    plans = Document(write_pdf(tmp_path / "a.pdf", "BT /F 12 Tf 150 200 Td (CD-3) Tj ET"), 72)
    marks = [(plans[0], detection((110, 100, 140, 130)), mark) for mark in (True, None, False)]
    assert exported(marks)["Tags"][1] == ("valve", "CD-3", 2)


def test_records_mix_with_pages_and_an_added_match_has_no_score(exported, tmp_path):
    page = Document(write_pdf(tmp_path / "a.pdf", ""))[0]
    book = exported([(page, detection((1, 1, 9, 9), confidence=0), True), record("gone.pdf")])
    assert [(row[0], row[5]) for row in book["Matches"][1:]] == [("a.pdf", None), ("gone.pdf", 0.9)]


def test_files_of_one_name_are_told_apart(exported, tmp_path):
    rows = [record("plan.pdf", folder=str(tmp_path / each)) for each in "ab"]
    names = [row[0] for row in exported(rows)["Counts"][1:-1]]
    assert names == [str(Path(each, "plan.pdf")) for each in "ab"]
    rows = [record("plan.pdf", fingerprint="f" + each * 12) for each in "aba"]
    assert exported(rows)["Counts"][1:-1] == [("plan.pdf", 1, 2), ("plan.pdf (2)", 1, 1)]


@pytest.mark.parametrize(
    "text", ["=1+1", "{=A1}", "007", "1-2", "http://example.org", "<r><t>&</t></r>", "阀 é", "Page"]
)
def test_users_text_stays_text(tmp_path, text):
    partwise.export([record(text, text, tag=text)], path := tmp_path / "count.xlsx")
    book = openpyxl.load_workbook(path)
    cells = book["Counts"]["C1"], book["Counts"]["A2"], book["Matches"]["D2"], book["Tags"]["B2"]
    assert {(each.value, each.data_type, each.hyperlink) for each in cells} == {(text, "s", None)}


def test_a_name_that_is_not_unicode_is_spelled_out(exported):
    assert exported([record("pl\udce4n.png")])["Counts"][1][0] == "pl\\udce4n.png"


def test_no_matches_make_a_workbook_of_zeros(exported):
    book = exported([], pages=[{"file_name": "a.png"}], labels=["valve"])
    assert book["Counts"][1:] == [("a.png", 1, 0), ("Total", None, 0)]
    assert len(book["Matches"]) == 1


def test_it_is_ready_to_read_and_filter(tmp_path):
    partwise.export([record("a long name of a drawing.pdf")] * 2, path := tmp_path / "a.xlsx")
    counts, matches = openpyxl.load_workbook(path)
    assert (counts.freeze_panes, matches.freeze_panes) == ("C2", "A2")
    assert matches.auto_filter.ref == "A1:M3"
    assert counts.column_dimensions["A"].width > 28


def test_what_excel_cannot_hold_is_refused(exported, monkeypatch, tmp_path):
    with pytest.raises(PartwiseError, match=r"16,385 columns.*takes 16,384"):
        exported([], labels=list(map(str, range(16_383))))
    with pytest.raises(PartwiseError, match="32,768 characters"):
        exported([record("a.png", tag="x" * 32_768)])
    monkeypatch.setattr(workbook, "MAX_ROWS", 5)
    with pytest.raises(PartwiseError, match=r"Matches would have 6 rows.*\.csv"):
        exported([record("a.png")] * 5)
    assert list(tmp_path.iterdir()) == []


def test_a_results_file_names_its_drawings_from_its_own_folder(exported, tmp_path):
    plan = write_pdf(tmp_path / "plan.pdf", ["", ""])
    (results := tmp_path / "found.json").write_text(json.dumps([record("plan.pdf")]))
    assert exported(results, pages=plan)["Counts"][1:-1] == [("plan.pdf", 1, 1), ("plan.pdf", 2, 0)]
