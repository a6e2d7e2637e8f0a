"""CSV files on their way to a spreadsheet, and as they come back from one."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from partwise._errors import PartwiseError

DELIMITERS = ",;\t|"
# The header is sought in this many lines, under any title or `sep=` line.
HEADER_LINES = 100

_FORMULA = re.compile(r"'* *[=+\-@\t\r\n]")
# How a byte of a file name that is not valid Unicode is written.
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")


def escaped(value: Any) -> Any:
    """Put a quote before text that a spreadsheet would run as a formula."""
    return "'" + value if isinstance(value, str) and _FORMULA.match(value) else value


def column_name(text: str) -> str:
    """A key that is equal for "file_name" and "File Name"."""
    return re.sub(r"[\s_-]+", "_", text.strip().lstrip("\ufeff").lower())


def table_rows(
    text: str, path: Path, required: Collection[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row with its number, under the first line that names the `required` columns.

    Cells are stripped, and empty ones are left out.
    """
    file = io.StringIO(text, newline="")
    number, delimiter, header = _header(file, path, required)
    rows = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    above = number
    try:
        for number, row in enumerate(rows, start=above + 1):
            if row and column_name(row[0]) == header[0] and [*map(column_name, row)] == header:
                continue  # two files were joined
            yield number, _cells(header, row, f"row {number} of {path}")
    except csv.Error as error:
        raise PartwiseError(f"row {number + 1} of {path} is not CSV: {error}") from error


def _header(file: io.StringIO, path: Path, required: Collection[str]) -> tuple[int, str, list[str]]:
    delimiters = DELIMITERS
    for number, line in enumerate(itertools.islice(file, HEADER_LINES), start=1):
        if stated := re.match(r'"?sep=([^"\r\n])', line, re.IGNORECASE):
            delimiters = stated[1] + DELIMITERS
        for delimiter in delimiters:
            cells = line.lstrip("\ufeff").split(delimiter)
            header = [column_name(cell.strip().strip('"')) for cell in cells]
            if set(required) <= set(header):
                row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                return number, delimiter, list(map(column_name, row))
    names = " and ".join(map(repr, required))
    raise PartwiseError(f"{path} has no header: no line near its top names the columns {names}")


def _cells(header: list[str], row: list[str], where: str) -> dict[str, str]:
    if any(map(str.strip, row[len(header) :])):
        raise PartwiseError(
            f"{where} has {len(row)} cells, and the header has {len(header)}; "
            "name each column, and put quotes around a cell that has commas"
        )
    if len(row) < len(header) and row and row[-1].endswith(("\r", "\n")):
        raise PartwiseError(f"{where} has a quote that is never closed")
    cells: dict[str, str] = {}
    for name, cell in zip(header, row, strict=False):
        if (text := unescaped(cell.strip())) and cells.setdefault(name, text) != text and name:
            raise PartwiseError(f"{where} has two columns {name!r}: {cells[name]!r} and {text!r}")
    return cells


def unescaped(cell: str) -> str:
    cell = _ESCAPED_BYTE.sub(lambda match: chr(int(match[1], 16)), cell)
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def readings(cell: str) -> list[float]:
    """The numbers that a cell may mean, the least first. "1,234" has two, and text has none."""
    text = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3})", "", cell.strip()).replace("\u2212", "-")
    forms = [text.replace(",", ".")]
    for groups, point in (",.", ".,"):
        if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(\{groups}\d{{3}})+(\{point}\d*)?", text):
            forms.append(text.replace(groups, "").replace(point, "."))
    plain = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
    return [float(each) for each in forms if re.fullmatch(plain, each)]
