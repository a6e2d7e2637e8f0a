"""`partwise studio`."""

import os
import signal
import sys
import threading
import webbrowser
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from partwise._cli import options, terminal
from partwise._errors import PartwiseError
from partwise._io.datasets import files_at

if TYPE_CHECKING:
    from partwise._studio.studio import Studio

SUFFIX = ".studio"


def studio(
    inputs: Annotated[
        list[Path] | None,
        Argument(
            metavar="[INPUT]",
            readable=False,
            help="PDFs, images, folders of them, saved models, or a project. "
            "With none, a demo drawing.",
        ),
    ] = None,
    project: Annotated[
        Path | None,
        Option(
            "--project",
            metavar="FILE",
            readable=False,
            help=f"Where the work is saved. By default, the first drawing's name with {SUFFIX}.",
        ),
    ] = None,
    port: Annotated[
        int, Option("--port", metavar="N", min=0, max=65535, help="By default, any free one.")
    ] = 0,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Only print the address, and open no browser.")
    ] = False,
    backbone: Annotated[
        str | None,
        Option(
            "--backbone",
            metavar="NAME",
            help="The pretrained network for symbols that are switched to photographs, from the "
            "Hugging Face hub or a folder. By default, the project's, or facebook/dinov2-small.",
        ),
    ] = None,
    threads: options.Threads = None,
) -> None:
    """Box a symbol on a drawing, check the matches, and export the count, in your browser."""
    from partwise._studio.server import Server, listening
    from partwise._studio.studio import Studio

    options.use_threads(threads)
    project, inputs = _project_among(inputs or [], project)
    listener = listening(port)
    opened = Studio(project)
    if backbone:
        opened.choose_backbone(backbone)
    _open_all(opened, inputs)
    server = Server(opened, listener)
    terminal.emit(f"{server.guard.address}\n")
    terminal.note(f"each action is saved in {project}; Ctrl-C closes the studio")
    if not no_browser:
        threading.Thread(target=webbrowser.open, args=[server.guard.ticket], daemon=True).start()

    def leave(*_: object) -> None:
        # Nothing is unsaved, and a thread that is compiling a kernel could keep us for a minute.
        with opened.project.changed:
            sys.stderr.flush()
            os._exit(0)

    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, leave)
    server.run()


def _project_among(inputs: list[Path], given: Path | None) -> tuple[Path, list[Path]]:
    """The project's file, and the other inputs."""
    from partwise._studio.project import is_project
    from partwise._studio.studio import MODEL_SUFFIX

    projects = [e for e in inputs if is_project(e) or (e.suffix == SUFFIX and os.path.isfile(e))]
    others = [each for each in inputs if each not in projects]
    named = list(dict.fromkeys([*projects, *([given] if given else [])]))
    if len(named) > 1:
        raise PartwiseError(f"the studio opens one project, not both {named[0]} and {named[1]}")
    # A drawing that has gone may still have its project.
    drawings = [each for each in others if each.suffix.lower() != MODEL_SUFFIX]
    project = named[0] if named else _beside(drawings[0] if drawings else Path("partwise"))
    if others and not os.path.exists(project) and not any(map(os.path.exists, others)):
        raise PartwiseError(f"cannot read {others[0]}: there is no such file")
    return project, others


def _beside(drawing: Path) -> Path:
    """Or in the working folder, if the drawing's cannot be written to."""
    drawing = drawing.resolve() if drawing.name in ("", "..") else drawing
    folder = drawing.parent if os.access(drawing.parent, os.W_OK) else Path()
    return folder / f"{drawing.name if os.path.isdir(drawing) else drawing.stem}{SUFFIX}"


def _open_all(studio: "Studio", inputs: list[Path]) -> None:
    def attempt(path: Path) -> None:
        try:
            if os.path.isdir(path):
                for file in files_at(path):
                    attempt(file)
            else:
                studio.open(path)
        except PartwiseError as error:
            terminal.note(f"skipped: {error}")
            studio.notices.append(terminal.as_text(str(error)))

    for each in inputs:
        attempt(each)
    if not inputs and not studio.project.work.drawings:
        studio.open_demo()
