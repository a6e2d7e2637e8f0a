"""The entry point: the list of commands, and how a run ends.

Every command's module is loaded for `--help`, so each imports what only it needs when it runs.
"""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Annotated, Any

import typer

from partwise._cli import net, terminal
from partwise._cli.classify import classify
from partwise._cli.correct import correct
from partwise._cli.demo import demo
from partwise._cli.detect import detect
from partwise._cli.discover import discover
from partwise._cli.edit import edit
from partwise._cli.evaluate import evaluate
from partwise._cli.export import export
from partwise._cli.find import find
from partwise._cli.learn import learn
from partwise._cli.sample import sample
from partwise._cli.show import show
from partwise._cli.status import Status
from partwise._cli.studio import studio
from partwise._errors import PartwiseError
from partwise._interrupts import check, interruptible

COMMANDS: tuple[Callable[..., None], ...] = (
    studio,
    demo,
    find,
    learn,
    discover,
    edit,
    detect,
    correct,
    export,
    classify,
    evaluate,
    show,
    sample,
)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, by default the process's own, and raise `SystemExit` with its status."""
    # Unwinding, unlike the default of dying at once, removes half-written files.
    earlier = signal.signal(signal.SIGTERM, lambda *_: sys.exit(Status.TERMINATED))
    hook = sys.unraisablehook
    sys.unraisablehook = partial(_unless_a_signal, hook)
    try:
        try:
            interruptible(_run)(arguments)
        except KeyboardInterrupt:
            sys.exit(Status.INTERRUPTED)
    except SystemExit as ending:
        if arguments is None and ending.code in (Status.INTERRUPTED, Status.TERMINATED):
            _end_at_once(ending.code)
        raise
    finally:
        signal.signal(signal.SIGTERM, earlier)
        sys.unraisablehook = hook


def _run(arguments: Sequence[str] | None) -> None:
    # Numba has many objects. Garbage collection over them, now and again at exit, would take a
    # quarter of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the terminal cannot show is no reason to fail.
        sys.stdout.reconfigure(errors="backslashreplace")
    # A file that Pillow warns of is either read in spite of it, or reported by name.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_partwise)
    for command in COMMANDS:
        app.command()(_guarded(command))
    networks = typer.Typer(no_args_is_help=True, help=net.HELP)
    for command in net.COMMANDS:
        networks.command()(_guarded(command))
    app.add_typer(networks, name="net")
    app(arguments, prog_name="partwise")


def _unless_a_signal(hook: Callable[[Any], object], dropped: Any) -> None:
    """A signal's exception that a finaliser drops is raised again later, and needs no traceback."""
    if not issubclass(dropped.exc_type, KeyboardInterrupt | SystemExit):
        hook(dropped)


def _end_at_once(status: Any) -> None:
    """Python's own exit would wait for threads, which may be compiling or drawing a page."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("partwise", version("partwise"))
        raise typer.Exit


def _partwise(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find every instance of a shape from a few examples, and see which part is where."""


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """The command with progress bars, and with one message in place of a traceback."""

    @wraps(command)
    def run(**options: Any) -> None:
        try:
            with terminal.progress_bars(), warnings.catch_warnings():
                warnings.filterwarnings("default", category=UserWarning, module="partwise")
                warnings.showwarning = lambda message, *_, **__: terminal.note(
                    f"warning: {message}"
                )
                command(**options)
        except KeyboardInterrupt:
            raise typer.Exit(Status.INTERRUPTED) from None
        except BrokenPipeError:
            # Python flushes standard output once more as it exits, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(Status.CLOSED_PIPE) from None
        except (PartwiseError, OSError, MemoryError) as error:
            check()  # a signal may have caused it
            terminal.note(f"error: {_cause(error)}")
            raise typer.Exit(Status.FAILED) from None

    return run


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory; try fewer --threads or smaller images"
    if isinstance(error, OSError) and error.filename:
        return f"cannot use {error.filename}: {error.strerror}"
    return str(error)
