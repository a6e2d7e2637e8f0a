"""`partwise show`."""

import json
from typing import Annotated

from typer import Option

import partwise
from partwise._cli import options, terminal
from partwise._report.summary import summary


def show(
    model_file: options.ModelFile,
    size: Annotated[
        str, Option("--size", metavar="WxH", help="The image that the cost is counted for.")
    ] = "1024x1024",
    as_json: options.AsJson = False,
) -> None:
    """Describe a model's dictionaries, and what inference costs with and without sharing."""
    facts = summary(partwise.load(model_file), options.parsed_size(size))
    if as_json:
        terminal.emit(json.dumps(facts) + "\n")
        return
    cost, labels = facts["cost"], facts["labels"]
    classes = terminal.counted(len(labels), "class", "classes")
    terminal.emit(terminal.as_text(f"{classes}: {terminal.quoted(labels)}") + "\n\n")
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
