"""What every format is written from: classes, and pages with their matches."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from partwise._errors import PartwiseError
from partwise._io.documents import Document, Page


class Match(NamedTuple):
    label: str
    confidence: float | None
    xyxy: tuple[float, ...]
    outline: tuple[float, ...]  # the x and y of each corner of its turned box
    angle: float
    scale: float | None
    mirrored: bool
    tag: str
    correct: bool | None


@dataclass
class Sheet:
    """A page that was searched. Its file is opened only by the formats that show it."""

    file_name: str
    number: int
    document: Callable[[], Document]
    matches: list[Match] = field(default_factory=list)
    finished: bool = True

    @property
    def name(self) -> str:
        return f"page {self.number} of {self.file_name}"

    def kept(self) -> list[Match]:
        """Those that count: all but the ones marked wrong."""
        return [match for match in self.matches if match.correct is not False]

    def page(self) -> Page:
        if self.number > len(document := self.document()):
            raise PartwiseError(f"there is no {self.name}: it ends at page {len(document)}")
        return document[self.number - 1]


class Count(NamedTuple):
    sheets: list[Sheet]
    colors: dict[str, str]  # as #rrggbb, for every class in order
    records: list[dict[str, Any]]

    @property
    def labels(self) -> list[str]:
        return list(self.colors)

    def kept(self) -> Iterator[tuple[Sheet, Match]]:
        return ((sheet, match) for sheet in self.sheets for match in sheet.kept())


def printable(text: str) -> str:
    """A file name need not be valid Unicode, and nor need a label that came from one."""
    return text.encode("utf-8", "backslashreplace").decode()


def natural_key(text: str) -> tuple[str, str]:
    """A sort key that puts R2 before R10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), text), text
