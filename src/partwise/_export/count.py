"""What every format is written from: classes, and pages with their matches."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from partwise._io.matches import Match


@dataclass
class Sheet:
    """A page that was searched. Only the formats that show it need its file."""

    title: str  # of its file, for people
    path: Path  # absolute; where its file was said to be
    number: int
    dpi: float | None = None  # for one without matches, which have their own
    matches: list[Match] = field(default_factory=list)
    finished: bool = True
    file: Path | None = None  # where its file is, if the caller knows better than `path`
    assumed: bool = False  # whether the results only name its file, and not that it was searched

    def kept(self) -> list[Match]:
        """Those that count: all but the ones marked wrong."""
        return [match for match in self.matches if match.correct is not False]


class Count(NamedTuple):
    sheets: list[Sheet]
    colors: dict[str, str]  # as #rrggbb, for every class in order

    @property
    def labels(self) -> list[str]:
        return list(self.colors)

    def matches(self) -> list[Match]:
        return [match for sheet in self.sheets for match in sheet.matches]

    def kept(self) -> Iterator[tuple[Sheet, Match]]:
        return ((sheet, match) for sheet in self.sheets for match in sheet.kept())


def printable(text: str) -> str:
    """A file name need not be valid Unicode, and nor need a label that came from one."""
    return text.encode("utf-8", "backslashreplace").decode()


def natural_key(text: str) -> tuple[str, str]:
    """A sort key that puts R2 before R10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), text), text
