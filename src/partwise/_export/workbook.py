"""The count as an Excel workbook."""

import io
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import xlsxwriter

from partwise._errors import PartwiseError
from partwise._export.count import Count, natural_key, printable
from partwise._io.seals import sealing

# Excel's own limits.
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767
# A column is as wide as its longest cell up to this, in characters.
WIDEST = 60
# What a header leaves for its filter button, in characters.
BUTTON = 4
NO_TAG = "(no tag)"
ASSUMED = (
    "The results have no match on the pages in grey. They do not say whether those were searched."
)

Row = Sequence[str | float | None]


class Table(NamedTuple):
    """One sheet of the workbook."""

    name: str
    header: Sequence[str]
    rows: Sequence[Row]
    totals: Row | None = None
    assumed: Collection[int] = ()  # the places of the rows that are grey


def write_workbook(count: Count, path: Path) -> None:
    tables = [_counts(count), _matches(count)]
    if any(match.tag for _, match in count.kept()):
        tables.append(_tags(count))
    if any(match.correct is not None for match in count.matches()):
        tables.append(_checks(count))
    for table in tables:
        _check_fits(table, path)
    with xlsxwriter.Workbook(contents := io.BytesIO(), {"in_memory": True}) as book:
        book.set_properties({"author": "partwise"})
        for table in tables:
            _write_table(book, table, count.colors if table is tables[0] else {})
    with sealing(path) as file:
        file.write(contents.getbuffer())


def _counts(count: Count) -> Table:
    labels, rows, totals = count.labels, list[Row](), Counter[str]()
    header = ["File", "Page", *labels]
    for sheet in count.sheets:
        tally = Counter(match.detection.label for match in sheet.kept())
        totals.update(tally)
        note = [] if sheet.finished else ["unfinished"]
        rows.append([sheet.title, sheet.number, *(tally[each] for each in labels), *note])
    last: list[Any] = [_total(count), None, *(totals[each] for each in labels)]
    if unfinished := sum(not sheet.finished for sheet in count.sheets):
        header.append("Search")
        last.append(f"unfinished on {unfinished:,} of {len(rows):,}")
    assumed = {place for place, sheet in enumerate(count.sheets) if sheet.assumed}
    return Table("Counts", header, rows, last, assumed)


def _matches(count: Count) -> Table:
    header = ["File", "Page", "Class", "Tag", "Checked", "Confidence"]
    header += ["Left", "Top", "Right", "Bottom", "Angle", "Scale", "Mirrored"]
    rows = []
    for sheet, match in count.kept():
        found = match.detection
        named = sheet.title, sheet.number, found.label, match.tag, _yes(match.correct)
        numbers = (round(each, 2) for each in (*found.xyxy, found.angle, found.scale))
        # A match that the user added has a mark, and no score.
        confidence = None if match.correct and not found.confidence else found.confidence
        rows.append((*named, confidence, *numbers, _yes(found.mirrored)))
    return Table("Matches", header, rows)


def _tags(count: Count) -> Table:
    tally = Counter((match.detection.label, match.tag) for _, match in count.kept())
    place = {label: number for number, label in enumerate(count.labels)}
    order = sorted(tally, key=lambda key: (place[key[0]], not key[1], natural_key(key[1])))
    rows = [(label, tag or NO_TAG, tally[label, tag]) for label, tag in order]
    return Table("Tags", ["Class", "Tag", "Count"], rows, [_total(count), None, tally.total()])


def _checks(count: Count) -> Table:
    tally = Counter((each.detection.label, each.correct) for each in count.matches())
    numbers = []
    for label in count.labels:
        right, unmarked, wrong = (tally[label, mark] for mark in (True, None, False))
        numbers.append((right + unmarked, right, unmarked, wrong))
    rows = [(label, *each) for label, each in zip(count.labels, numbers, strict=True)]
    totals: Row = [_total(count), *map(sum, zip(*numbers, strict=True))]
    return Table("Checks", ["Class", "Count", "Checked", "Unchecked", "Rejected"], rows, totals)


def _total(count: Count) -> str:
    return "Total" if all(sheet.finished for sheet in count.sheets) else "Total so far"


def _yes(value: bool | None) -> str:
    return "yes" if value else "no"


def _all_rows(table: Table) -> list[Row]:
    return [table.header, *table.rows, *([table.totals] if table.totals else [])]


def _check_fits(table: Table, path: Path) -> None:
    rows = _all_rows(table)
    texts = (printable(cell) for row in rows for cell in row if isinstance(cell, str))
    for amount, limit, what in (
        (len(rows), MAX_ROWS, "rows"),
        (len(table.header), MAX_COLUMNS, "columns"),
        (max(map(len, texts)), MAX_CHARACTERS, "characters in a cell"),
    ):
        if amount > limit:
            raise PartwiseError(
                f"cannot write {path}: its sheet {table.name} would have {amount:,} {what}, and "
                f"Excel takes {limit:,}; write a .csv instead"
            )


def _write_table(book: Any, table: Table, colors: dict[str, str]) -> None:
    """`colors` underline the headers of the classes, which follow those of the file and page."""
    sheet, rows = book.add_worksheet(table.name), _all_rows(table)
    first = table.rows[0] if table.rows else ()
    formats = []
    for column, name in enumerate(table.header):
        is_class = 2 <= column < 2 + len(colors)
        is_number = column < len(first) and isinstance(first[column], int | float)
        style = {"bold": True, "bg_color": "#eef1f4", "bottom": 5 if is_class else 1}
        style["bottom_color"] = colors[name] if is_class else "#8a939c"
        # A filter's button would hide the end of a header.
        style["align"] = "right" if is_number and table.totals else "left"
        _write_cell(sheet, 0, column, name, book.add_format(style))
        digits = "0.000" if name == "Confidence" and not is_class else None
        formats.append(digits and book.add_format({"num_format": digits}))
        width = _width(row[column] for row in rows if column < len(row))
        sheet.set_column(column, column, min(WIDEST, max(width + 2, len(name) + BUTTON)))
    grey = book.add_format({"italic": True, "font_color": "#6b747d"})
    for place, row in enumerate(table.rows):
        for column, cell in enumerate(row):
            look = grey if place in table.assumed else formats[column]
            _write_cell(sheet, place + 1, column, cell, look)
    if table.assumed:
        sheet.write_comment(min(table.assumed) + 1, 1, ASSUMED, {"x_scale": 2})
    if table.totals:
        # Numbers, and not formulas, which a program that reads the file would not work out.
        bold = book.add_format({"bold": True, "top": 1})
        for column, cell in enumerate(table.totals):
            _write_cell(sheet, len(rows) - 1, column, cell, bold)
    else:  # Excel would sort a row of totals in among the others
        sheet.autofilter(0, 0, len(table.rows), len(table.header) - 1)
    sheet.freeze_panes(1, 2 if colors else 0)
    sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
    sheet.repeat_rows(0)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)


def _width(cells: Iterable[str | float | None]) -> int:
    texts = (cell if isinstance(cell, str) else f"{cell or 0:g}" for cell in cells)
    return max(map(len, texts))


def _write_cell(sheet: Any, row: int, column: int, cell: str | float | None, style: Any) -> None:
    if cell is None or cell == "":
        sheet.write_blank(row, column, None, style)
    elif not isinstance(cell, str):
        sheet.write_number(row, column, cell, style)
    elif (text := printable(cell)).startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take this for its own markup, and write it unescaped.
        sheet.write_rich_string(row, column, *text.partition("r"), *filter(None, [style]))
    else:
        sheet.write_string(row, column, text, style)
