"""The page of `--report`: counts of all that a run found, and pictures of as much as fits."""

import hashlib
import json
import os
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from partwise._api import Model
from partwise._explanation.painting import COLOURS, IGNORED
from partwise._io.batches import Source
from partwise._io.results import Record
from partwise._model.detector import Detector
from partwise._report.html import write_page
from partwise._report.steps import STEPS, step_of
from partwise._report.tiles import MAX_SPARE_BYTES, OVERLAP, TILE, bytes_of
from partwise._web import CLASS_COLORS

# The budget for a page's pictures. A browser opens a page of this size in a few seconds.
MAX_BYTES = 150_000_000
# Of that, the most for tiles that only sharpen what lies between the matches.
MAX_ALL_SPARE_BYTES = 2 * MAX_SPARE_BYTES
# The most images that are pictured. More slow the page, however small they are.
MAX_IMAGES = 10_000
# Before the search, an image's pictures are estimated at the size of its file, up to this.
PICTURE_BYTES = 200_000
# The images share this many pictures of ink. Each takes as long as picturing 100 matches without.
EXPLAINED = 200
# A class that is learned again keeps its marks if its old first example is among its first so many.
KNOWN_BY = 32
# The most skipped images that are listed by name.
MAX_PROBLEMS = 1000
# Pages of version 0.1 keep their marks in the browser under a digest of these fields.
_FIRST_FIELDS = (
    *("image_id", "category_id", "bbox", "score", "file_name", "label"),
    *("angle", "scale", "mirrored", "corners", "page"),
)

# Iterates afresh over the images: each with its records, and its pictures if it has any.
Results = Callable[[], Iterator[tuple[Source, list[Record], dict[str, Any] | None]]]


class _Size(NamedTuple):
    """The bytes that an image takes in the page."""

    least: int
    spare: list[int]  # with each further set of its spare tiles, in all


def choose_pictured(images: Sequence[Source]) -> list[tuple[bool, int]]:
    """Whether to picture each image, and its share of the matches whose ink is pictured.

    All are pictured, or an even spread of as many as are likely to fit.
    """
    files = {image.path for image in images if os.path.isfile(image.path)}
    pages = Counter(image.path for image in images)
    guess = sum(min(file.stat().st_size, PICTURE_BYTES * pages[file]) for file in files)
    step = max(guess / MAX_BYTES, len(images) / MAX_IMAGES, 1)
    chosen = [number for number in range(len(images)) if number % step < 1]
    shares = [(False, 0)] * len(images)
    for n, number in enumerate(chosen):
        shares[number] = True, (n + 1) * EXPLAINED // len(chosen) - n * EXPLAINED // len(chosen)
    return shares


def write_report(
    path: Path,
    results: Results,
    model: Model,
    labels: Sequence[str],
    threshold: float,
    problems: Sequence[str],
) -> None:
    """`results` is gone through twice, so that no more than one image's pictures are held."""
    counts: dict[str, Counter[int]] = {label: Counter() for label in labels}
    sizes, total, digest, explained = [], 0, hashlib.sha256(), False
    for _, records, pictures in results():
        total += 1
        digest.update(json.dumps([{k: row[k] for k in _FIRST_FIELDS} for row in records]).encode())
        for row in records:
            counts[row["label"]][step_of(row["score"])] += 1
        if pictures:
            sizes.append(_size_of(records, pictures))
            explained |= "ink" in pictures
    spares = _within_budget(sizes)

    examples = _example_digests(model)
    classes = [
        {"label": label, "counts": list(each.items()), "examples": examples.get(label, ["none"])}
        for label, each in counts.items()
    ]
    run = {"digest": digest.hexdigest(), "images": total, "least": step_of(threshold)}
    run |= {"steps": STEPS, "tile": TILE, "overlap": OVERLAP, "explained": explained}
    write_page(
        path,
        "matches.html",
        run=run | {"classes": classes, "colors": CLASS_COLORS},
        inks=COLOURS,
        ignored=IGNORED,
        images=_shown(results, spares),
        problems=problems[:MAX_PROBLEMS],
        skipped=len(problems),
    )


def _shown(results: Results, spares: dict[int, int]) -> Iterator[tuple[Any, Any]]:
    """Of each image, what the page reads as it opens, and what it reads on first showing it."""
    seen = Counter[str]()
    for number, (source, records, pictures) in enumerate(each for each in results() if each[2]):
        if not pictures or number not in spares:
            continue
        # Marks are kept under this. It leaves out the file's own digest, which any saving changes.
        pixels = records and records[0]["fingerprint"].rpartition("-")[2]
        known = ascii([pixels, source.path.name, source.page_number])
        seen[known] += 1
        image = {
            "id": hashlib.sha256(f"{known} {seen[known]}".encode()).hexdigest()[:16],
            "name": source.file_name + (f", page {source.page.number}" if source.page else ""),
            "size": pictures.pop("size"),
            "records": records[: len(pictures["squares"])],
        }
        for tiles in pictures.pop("spare")[: spares[number]]:
            pictures["tiles"] |= tiles
        yield image, pictures


def _example_digests(model: Model) -> dict[str, list[str]]:
    """By label. They tell apart classes that have only a name in common, such as "example"."""
    digests: dict[str, list[str]] = {}
    for shape in model._data.classes if isinstance(model._data, Detector) else ():
        own = (f"{zlib.crc32(each.grey.tobytes()):x}" for each in shape.exemplars[:KNOWN_BY])
        digests.setdefault(shape.label, []).extend(own)
    return digests


def _size_of(records: list[Record], pictures: dict[str, Any]) -> _Size:
    rows = len(json.dumps(records[:1])) * len(pictures["squares"])
    rest = len(json.dumps(pictures | {"tiles": None, "spare": None}))
    spare = accumulate(map(bytes_of, pictures["spare"]))
    return _Size(rows + rest + bytes_of(pictures["tiles"]), list(spare))


def _within_budget(sizes: Sequence[_Size]) -> dict[int, int]:
    """The images that fit in MAX_BYTES, each with how many sets of its spare tiles do.

    They are all, or an even spread, or else the first. Sharpness is given up before any image is.
    """
    step = 1.0
    while True:
        kept = [number for number in range(len(sizes)) if number % step < 1]
        room = MAX_BYTES - sum(sizes[number].least for number in kept)
        if len(kept) <= 1 or room >= 0:
            break
        step *= 1.1

    def taken(each: int) -> int:
        """In all, if each image may have this many bytes."""
        return sum(max((n for n in sizes[k].spare if n <= each), default=0) for k in kept)

    room = min(room, MAX_ALL_SPARE_BYTES)
    each = bisect_right(range(MAX_SPARE_BYTES + 1), room, key=taken) - 1
    return {number: bisect_right(sizes[number].spare, each) for number in kept}
