"""Progress bars on standard error, which leave nothing behind."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.spinner import Spinner
from rich.table import Column

from partwise._progress import Item, compiling


class Bars:
    """A bar for each piece of tracked work that is under way, and a spinner between them.

    The spinner also counts the kernels that are compiled.
    """

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        title = TextColumn("{task.description}", markup=False, table_column=Column(min_width=18))
        self._progress = Progress(
            title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), console=self._console
        )
        self._spinner = Spinner("line", "Working")
        self._live: Live | None = None

    def track(self, items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
        task = self._progress.add_task(title, total=total)
        try:
            for item in items:
                yield item
                self._progress.advance(task)
        finally:
            self._progress.remove_task(task)

    @contextmanager
    def shown(self) -> Iterator[None]:
        self._start()
        try:
            yield
        finally:
            self._stop()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Leave the terminal to other text for the length of the block."""
        self._stop()
        yield
        self._start()

    def _start(self) -> None:
        if not self._console.is_interactive:
            return
        # A display that was stopped and started again would erase the text written meanwhile.
        # Redirection is off, because it would send results to standard error.
        self._live = Live(
            console=self._console,
            get_renderable=self._view,
            refresh_per_second=8,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()

    def _stop(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None

    def _view(self) -> RenderableType:
        doing = f"Compiling kernel {compiling.begun}, for this run and all later ones"
        self._spinner.update(text=doing if compiling.is_busy else "Working")
        if not self._progress.tasks:
            return self._spinner
        return Group(self._progress.get_renderable(), *[self._spinner] * compiling.is_busy)
