"""The page of `--report`: counts of all that a run found, and pictures of as much as fits."""

import hashlib
import json
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from partwise._explanation.painting import COLOURS, IGNORED
from partwise._io.batches import Source
from partwise._io.results import Record
from partwise._report.canvas import colour
from partwise._report.html import write_page

# The budget for a page's pictures. A browser opens a page of this size in a few seconds.
MAX_BYTES = 150_000_000
# The most images that are pictured. More slow the page, however small they are.
MAX_IMAGES = 10_000
# Before the search, an image's pictures are estimated at the size of its file, up to this.
PICTURE_BYTES = 200_000
# The steps of the threshold slider, from 0 to 1.
STEPS = 100
# The most skipped images that are listed by name.
MAX_PROBLEMS = 1000

# Iterates afresh over the images: each with its records, and its pictures if it has any.
Results = Callable[[], Iterator[tuple[Source, list[Record], dict[str, Any] | None]]]


def choose_pictured(images: Sequence[Source]) -> list[bool]:
    """Whether to picture each image: all, or an even spread of as many as are likely to fit."""
    files = {image.path for image in images if os.path.isfile(image.path)}
    pages = Counter(image.path for image in images)
    guess = sum(min(file.stat().st_size, PICTURE_BYTES * pages[file]) for file in files)
    step = max(guess / MAX_BYTES, len(images) / MAX_IMAGES, 1)
    return [number % step < 1 for number in range(len(images))]


def write_report(
    path: Path, results: Results, labels: Sequence[str], threshold: float, problems: Sequence[str]
) -> None:
    """`results` is gone through twice, so that no more than one image's pictures are held."""
    least = _step_of(threshold)
    counts: dict[str, Counter[int]] = {label: Counter() for label in labels}
    sizes, total, digest, explained = [], 0, hashlib.sha256(), False
    for _, records, pictures in results():
        total += 1
        digest.update(rows := json.dumps(records).encode())
        for row in records:
            counts[row["label"]][_step_of(row["score"])] += 1
        if pictures:
            sizes.append(len(json.dumps(pictures)) + len(rows))
            explained |= "ink" in pictures
    kept = _within_budget(sizes)

    def shown() -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        pictured = (each for each in results() if each[2])
        for number, (source, records, pictures) in enumerate(pictured):
            if pictures and number in kept:
                name = source.file_name + (f", page {source.page.number}" if source.page else "")
                rows = records[: len(pictures["matches"])]
                yield {"name": name, "size": pictures.pop("size"), "records": rows}, pictures

    classes = [
        {"label": label, "colour": colour(number), "counts": list(counts[label].items())}
        for number, label in enumerate(counts)
    ]
    run = {"id": digest.hexdigest(), "images": total, "least": least, "steps": STEPS}
    run["explained"] = explained
    write_page(
        path,
        "matches.html",
        run=run | {"classes": classes, "colours": [colour(number) for number in range(8)]},
        inks=COLOURS,
        ignored=IGNORED,
        images=shown(),
        problems=problems[:MAX_PROBLEMS],
        skipped=len(problems),
    )


def _step_of(score: float) -> int:
    """The last of the slider's steps that shows a score."""
    step = math.floor(score * STEPS) + 1
    while step / STEPS > score:
        step -= 1
    return step


def _within_budget(sizes: Sequence[int]) -> set[int]:
    """The indices of an even spread of `sizes` that fits in MAX_BYTES, or else of the first."""
    step = 1.0
    while True:
        kept = {number for number in range(len(sizes)) if number % step < 1}
        if len(kept) <= 1 or sum(sizes[number] for number in kept) <= MAX_BYTES:
            return kept
        step *= 1.1
