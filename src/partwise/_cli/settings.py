"""The lines in which `learn` and `show` say how each class is found."""

from collections.abc import Iterator
from typing import Any

from partwise._cli import terminal

# Classes that are alike share a line, which names up to this many of them.
NAMED = 3
# The groups that are listed. `show --json` has every class.
LISTED = 20


def described(settings: dict[str, Any]) -> Iterator[str]:
    """From `summary.settings`. A model without learned classes has no lines."""
    if not (search := settings.get("search")):
        return
    yield f"searched with {_options(search)}"
    groups: dict[str, list[str]] = {}
    for each in settings["classes"]:
        data = terminal.counted(each["examples"], each["kind"])
        data += f" at {each['dpi']:g} dpi" if "dpi" in each else ""
        data += f" and {terminal.counted(each['marks'], 'mark')}" * bool(each["marks"])
        scorers = (f"{name.replace('_', ' ')} {w:.2g}" for name, w in each["scorers"].items())
        line = f"{each['shape']}, from {data}; scored by {', '.join(scorers)}"
        line += f", and by {each['backbone']}" if "backbone" in each else ""
        own = [_options(each["search"])] if "search" in each else []
        own += [f"--threshold {each['threshold']:g}"] if "threshold" in each else []
        line += f"; searched with {' '.join(own)}" * bool(own)
        groups.setdefault(line, []).append(each["label"])
    for line, labels in list(groups.items())[:LISTED]:
        yield f"{terminal.quoted(labels, NAMED)}: {line}"
    if more := sum(map(len, list(groups.values())[LISTED:])):
        yield f"and {more:,} more, which 'partwise show --json' lists"


def _options(search: dict[str, Any]) -> str:
    """As the command takes them."""
    flags = (
        f"--{name.replace('_', '-')}" for name in ("mirror", "either_polarity") if search.get(name)
    )
    angles = "--quarter-turns" if search["quarter_turns"] else f"--rotate {search['rotate']:g}"
    return " ".join(["--scales {:g}:{:g}".format(*search["scales"]), angles, *flags])
