"""`partwise edit`."""

from typing import Annotated

from typer import Option

import partwise
from partwise._cli import options, terminal
from partwise._errors import PartwiseError
from partwise._io.overwriting import check_output, unless_model


def edit(
    model_file: options.ModelFile,
    output: options.NewModelFile,
    rename: Annotated[
        list[str] | None,
        Option("--rename", metavar="OLD=NEW", help="Classes that end with one name are merged."),
    ] = None,
    drop: Annotated[
        list[str] | None, Option("--drop", metavar="LABEL", help="Leave this class out.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Rename, merge and drop a model's classes. Each option may be given many times."""
    if not (rename or drop):
        raise PartwiseError("there is nothing to change; give --rename or --drop")
    check_output(output, [], overwrite, unless_model)
    model = partwise.load(model_file)
    names: dict[str, str] = {}
    for old, new in (_old_and_new(each, model.labels) for each in rename or ()):
        if old in (drop or ()) or names.setdefault(old, new) != new:
            raise PartwiseError(f"the class {old!r} is changed in two ways")
    model = model.drop(drop or ()).rename(names)
    model.save(output)
    terminal.note(f"{terminal.counted(len(model.labels), 'class', 'classes')} written to {output}")


def _old_and_new(text: str, labels: list[str]) -> tuple[str, str]:
    """Split OLD=NEW after the longest known label, since a label may contain an equals sign."""
    if "=" not in text:
        raise PartwiseError(f"--rename takes OLD=NEW, not {text!r}")
    known = (each for each in labels if text.startswith(f"{each}="))
    old = max(known, key=len, default=text.partition("=")[0])
    return old, text[len(old) + 1 :]
