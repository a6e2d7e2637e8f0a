"""`partwise show`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

import partwise
from partwise._cli import options, terminal
from partwise._cli.settings import described
from partwise._errors import PartwiseError
from partwise._io.overwriting import check_output
from partwise._report.summary import summary


def show(
    model_file: options.ModelFile,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="PAGE.html", help="Also picture the dictionaries."),
    ] = None,
    size: Annotated[
        str, Option("--size", metavar="WxH", help="The image that the cost is counted for.")
    ] = "1024x1024",
    as_json: options.AsJson = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Describe a model's classes and dictionaries, and what inference costs."""
    if output is not None:
        if output.suffix.lower() not in (".html", ".htm"):
            raise PartwiseError(f"the page {output} must end in .html")
        check_output(output, [model_file], overwrite)
    model = partwise.load(model_file)
    facts = summary(model, options.parsed_size(size))
    if output is not None:
        from partwise._report.dictionaries import write_dictionaries

        write_dictionaries(output, model, model_file.name, facts)
        terminal.note(f"the dictionaries are pictured in {output}")
    if as_json:
        terminal.emit(json.dumps(facts) + "\n")
        return
    cost, labels = facts["cost"], facts["labels"]
    classes = terminal.counted(len(labels), "class", "classes")
    lines = classes + f": {terminal.quoted(labels)}" * bool(labels), *described(facts), ""
    terminal.emit("".join(terminal.as_text(line) + "\n" for line in lines))
    keys = "shared", "unshared", "nodes", "connections"
    rows = [
        (height, f"{parts:,}", *(f"{level[key]:,}" for key in keys))
        for height, (parts, level) in enumerate(zip(facts["levels"], cost["by_level"], strict=True))
    ]
    total = "all", f"{sum(facts['levels']):,}", *(f"{cost[key]:,}" for key in keys)
    header = "level", "parts", "operations", "without sharing", "nodes", "connections"
    terminal.emit_table([header, *rows, total])
    terminal.emit(
        "\nFor an image of {} x {} px. ".format(*cost["size"])
        + f"Without sharing, one object takes {cost['one_object']:,} operations on average.\n"
        f"Selection takes {cost['selection']:,}, and the top-down pass at most "
        f"{cost['top_down']:,}.\n"
    )
