"""Arguments and options that several commands share."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import partwise
from partwise._cuda.devices import backend_for
from partwise._errors import PartwiseError
from partwise._io.overwriting import check_output
from partwise._options import (
    Box,
    checked_box,
    checked_count,
    checked_scales,
    checked_threshold,
    checked_thresholds,
)
from partwise.compose import Edges, learn_edges

# Paths are `readable=False` to turn off Typer's check, which would stop a batch at one bad file.
ModelFile = Annotated[
    Path, Argument(metavar="MODEL", readable=False, help="A learned or discovered model.")
]
NewModelFile = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")]
Inputs = Annotated[
    list[Path],
    Argument(metavar="INPUT", readable=False, help="Images, PDFs and folders, or one COCO file."),
]
ResultsFile = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write .json, .jsonl or .csv, instead of printing JSON Lines.",
    ),
]
MatchesFile = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write .json (COCO results), .jsonl, .csv, .xlsx (counts and matches) or .pdf (the "
        "pages, marked up), instead of printing JSON Lines.",
    ),
]
Thresholds = Annotated[
    list[str] | None,
    Option(
        "--threshold",
        metavar="[LABEL=]P",
        help="The least confidence, from 0 (a long ranked list) to 1. The default is 0.5, "
        "or the model's own. Repeat it with labels to give classes their own.",
    ),
]
MaxCount = Annotated[
    int | None, Option("--max-count", metavar="N", help="Keep the best N of each image.")
]
Pages = Annotated[
    str | None,
    Option("--pages", metavar="1,3-5", help="Search only these pages of each PDF or TIFF."),
]
Scales = Annotated[
    str | None,
    Option(
        "--scales",
        metavar="MIN:MAX",
        help="Search from MIN times the smallest example's size to MAX times the largest's.",
    ),
]
Rotate = Annotated[
    float | None,
    Option("--rotate", metavar="DEG", help="Search this many degrees each way; 180 is any angle."),
]
QuarterTurns = Annotated[
    bool, Option("--quarter-turns", help="Search at 0, 90, 180 and 270 degrees only.")
]
Region = Annotated[
    str | None,
    Option(
        "--region", metavar="L,T,R,B", help="Search only there: left, top, right, bottom in pixels."
    ),
]
Exact = Annotated[
    bool,
    Option("--exact", help="Screen nothing, and rank posed templates by their evidence."),
]
Mirror = Annotated[bool, Option("--mirror", help="The shapes also occur flipped left to right.")]
EitherPolarity = Annotated[
    bool, Option("--either-polarity", help="The shapes occur dark on light and light on dark.")
]
Color = Annotated[bool, Option("--color", help="The same shape in another colour is not a match.")]
EdgesFolder = Annotated[
    Path | None,
    Option(
        "--edges",
        metavar="DIR",
        help="Use edge leaves, learned from DIR/images and their marks in DIR/boundaries.",
    ),
]
Shape = Annotated[
    str | None,
    Option(
        "--shape",
        metavar="rigid|deformable",
        help="Match the examples' ink, or train on them. By default the examples decide.",
    ),
]
Seed = Annotated[
    int, Option("--seed", metavar="N", help="The same input, options and seed give the same model.")
]
Threads = Annotated[
    int | None, Option("--threads", metavar="N", help="The default is one a core, up to 8.")
]
Device = Annotated[
    str,
    Option("--device", metavar="cpu|cuda", help="Where to compute; cuda needs the 'gpu' extra."),
]
Dpi = Annotated[
    float | None,
    Option(
        "--dpi", metavar="N", help="For PDFs. By default a scan keeps its own, and others get 300."
    ),
]
Report = Annotated[
    Path | None,
    Option("--report", metavar="PAGE.html", help="Also write a page to check the results by eye."),
]
Resume = Annotated[
    bool, Option("--resume", help="Finish the stopped run that had the same -o and options.")
]
Overwrite = Annotated[
    bool,
    Option(
        "--overwrite",
        help="Replace the output even if it has marks or edits, or partwise did not write it.",
    ),
]
Cluster = Annotated[
    str | None,
    Option(
        "--cluster",
        metavar="ADDRESS",
        help="Run on the workers of this Dask scheduler; needs the 'cluster' extra.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]


def parsed_thresholds(
    texts: list[str] | None, labels: Sequence[str]
) -> float | dict[str, float] | None:
    """As `Model.detect` takes them. Of two for the same classes, the later stands."""
    default, by_label = None, {}
    for text in texts or ():
        label, equals, number = text.rpartition("=")  # a label may hold one too
        try:
            value = float(number)
        except ValueError:
            raise PartwiseError(
                f"--threshold must be P or LABEL=P, such as 0.8 or valve=0.8, not {text!r}"
            ) from None
        if equals:
            by_label[label if label in labels else label.strip()] = value
        else:
            default = checked_threshold(value)
    if not by_label:
        return default
    every = checked_thresholds(by_label, labels, default or 0.0)
    # Without a bare P, the other classes keep the model's own thresholds.
    return every if default is not None else {label: every[label] for label in by_label}


def parsed_max_count(count: int | None) -> int | None:
    return None if count is None else checked_count("--max-count", count, 1)


def parsed_pages(text: str | None) -> list[range] | None:
    if text is None:
        return None
    pages = []
    for part in re.split(r"[,\s]+", re.sub(r"\s*-\s*", "-", text).strip(", ")):
        if not (match := re.fullmatch(r"(\d{1,9})(-(\d{0,9}))?", part)):
            raise PartwiseError(f"--pages must be pages and ranges, such as 1,3-5,8-; not {text!r}")
        first = int(match[1])
        last = int(match[3] or sys.maxsize - 1) if match[2] else first
        if not 1 <= first <= last:
            cause = "pages count from 1" if first == 0 else "a range must rise"
            raise PartwiseError(f"--pages cannot take {part}: {cause}")
        pages.append(range(first, last + 1))
    return pages


def parsed_scales(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        least, most = map(float, text.split(":"))
    except ValueError:
        raise PartwiseError(f"--scales must be MIN:MAX, such as 0.5:2, not {text!r}") from None
    return checked_scales((least, most))


def parsed_box(option: str, text: str | None) -> Box | None:
    if text is None:
        return None
    try:
        left, top, right, bottom = map(float, re.split(r"\s*,\s*|\s+", text.strip("()[] ")))
    except ValueError:
        raise PartwiseError(
            f"{option} must be LEFT,TOP,RIGHT,BOTTOM in pixels, such as 40,10,90,60, not {text!r}"
        ) from None
    return checked_box(option, (left, top, right, bottom))


def parsed_size(text: str) -> tuple[int, int]:
    try:
        width, height = map(int, text.lower().split("x"))
    except ValueError:
        raise PartwiseError(f"--size must be WxH, such as 640x480, not {text!r}") from None
    return width, height


def check_device(device: str) -> None:
    """Fail now, rather than after learning."""
    backend_for(device)


def check_report(path: Path | None, inputs: Iterable[Path], overwrite: bool) -> None:
    if path is None:
        return
    # `--report scans/*.png` would otherwise replace the first scan.
    if path.suffix.lower() not in (".html", ".htm"):
        raise PartwiseError(f"cannot write the report to {path}: its suffix must be .html")
    check_output(path, inputs, overwrite)


def use_threads(count: int | None) -> None:
    if count is not None:
        partwise.set_num_threads(count)


def learned_edges(folder: Path | None) -> Edges | None:
    return None if folder is None else learn_edges(folder / "images", folder / "boundaries")
