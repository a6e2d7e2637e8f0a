"""Everything that the commands print: results, notes, tables and progress bars."""

import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING

from partwise._errors import PartwiseError
from partwise._progress import reporting_to

if TYPE_CHECKING:
    from partwise._cli.bars import Bars

_bars: ContextVar["Bars | None"] = ContextVar("bars", default=None)

# Controls, lone surrogates and line breaks; and the marks that reorder the text after them.
_UNSAFE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
_UNSAFE_DIRECTIONS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def as_text(text: str) -> str:
    """`text` on one line, with whatever a terminal would obey spelled out as an escape."""
    return "".join(ascii(each)[1:-1] if _is_unsafe(each) else each for each in text)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def quoted(labels: Sequence[str], most: int = 8) -> str:
    first, more = ", ".join(map(repr, labels[:most])), len(labels) - most
    return f"{first} and {more:,} more" if more > 0 else first


def note(message: str) -> None:
    """One line on standard error."""
    with _bars_hidden():
        print(f"partwise: {as_text(message)}", file=sys.stderr, flush=True)


def emit(text: str) -> None:
    """Write to standard output now, so that a pipe's reader need not wait for the end."""
    with _bars_hidden() if sys.stdout.isatty() else nullcontext():
        try:
            sys.stdout.write(text)
            sys.stdout.flush()
        except BrokenPipeError:
            raise
        except OSError as error:
            raise PartwiseError(f"cannot write to standard output: {error.strerror}") from error


def emit_table(rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """The first `left` columns are aligned left, and the others right.

    Cells are plain text, never markup. A row is one line, however narrow the terminal.
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(as_text(str(value))) for value in row))
    for column in table.columns[left:]:
        column.justify = "right"
    lines = Console(width=sys.maxsize).render_lines(table, pad=False)
    emit("".join("".join(piece.text for piece in line).rstrip() + "\n" for line in lines))


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show the library's progress on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from partwise._cli.bars import Bars

    bars = Bars()
    token = _bars.set(bars)
    try:
        with reporting_to(bars.track), bars.shown():
            yield
    finally:
        _bars.reset(token)


def _bars_hidden() -> AbstractContextManager[None]:
    bars = _bars.get()
    return nullcontext() if bars is None else bars.hidden()


def _is_unsafe(character: str) -> bool:
    return (
        unicodedata.category(character) in _UNSAFE_CATEGORIES
        or unicodedata.bidirectional(character) in _UNSAFE_DIRECTIONS
    )
