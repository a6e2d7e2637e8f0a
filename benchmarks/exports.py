"""How the time of each export, and of tagging, grows with ten times the pages and matches.

python benchmarks/exports.py
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from pypdf import PdfWriter

import partwise
from partwise._io.tags import Words, tags_of

PAGES = (20, 200)
MATCHES_A_PAGE = 50
WORDS_A_MATCH = 5


def seconds(work: Callable[[], object]) -> float:
    """Of processor time."""
    start = time.process_time()
    work()
    return time.process_time() - start


def records(pages: list[tuple[Path, int]]) -> list[dict]:
    return [
        {"file_name": str(path), "page": number, "label": f"class {n % 5}", "tag": f"CD-{n % 7}"}
        | {"bbox": [10 * n, 10 * n, 30, 30], "score": 0.9}
        for path, number in pages
        for n in range(MATCHES_A_PAGE)
    ]


def exports(folder: Path, pages: int) -> dict[str, Callable[[], object]]:
    writer = PdfWriter()
    for number in range(pages):
        writer.add_blank_page(144, 144)
        Image.new("L", (600, 600), 255).save(folder / f"{number}.png")
    writer.write(plans := folder / "plans.pdf")
    of_pdf = records([(plans, number + 1) for number in range(pages)])
    of_images = records([(folder / f"{number}.png", 1) for number in range(pages)])
    names = ".xlsx", ".pdf", ".csv", ".coco.zip", ".yolo.zip"
    work = {name: partial(partwise.export, of_pdf, folder / f"out{name}") for name in names}
    return work | {".pdf of images": partial(partwise.export, of_images, folder / "bound.pdf")}


def tagging(matches: int) -> Callable[[], object]:
    """On one page, whose area grows with them."""
    random, count = np.random.default_rng(0), matches * WORDS_A_MATCH
    places = random.uniform(0, 100 * count**0.5, (count + matches, 2))
    boxes = np.hstack([places, places + np.array([60, 30])])
    texts = [f"R{n}" if n % 2 else f"{n}k" for n in range(count)]
    words = Words(texts, boxes[:count], np.ones(count, complex), np.arange(count))
    return partial(tags_of, words, boxes[count:])


def main() -> None:
    columns = []
    for pages in (1, *PAGES):  # the first imports the libraries
        with tempfile.TemporaryDirectory() as folder:
            work = exports(Path(folder), pages) | {"tags": tagging(pages * MATCHES_A_PAGE)}
            columns.append({name: seconds(each) for name, each in work.items()})
    _, few, many = columns
    print(f"{'':16}" + "".join(f"{pages:6} pages" for pages in PAGES) + "   ratio")
    for name in few:
        print(f"{name:16}{few[name]:10.2f} s{many[name]:10.2f} s{many[name] / few[name]:8.1f}")


if __name__ == "__main__":
    main()
