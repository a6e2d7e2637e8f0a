"""How the time grows with a file's pages: a TIFF and a PDF of 200, and of 2,000."""

import argparse
import io
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pypdf
import tifffile
from PIL import Image

import partwise
from benchmarks.measuring import command, machine, table
from tests.drawing import crop, grid

COUNTS = 200, 2000
DPI = 200


def write_tiff(path: Path, pixels: np.ndarray, count: int) -> None:
    with tifffile.TiffWriter(path) as file:
        for _ in range(count):
            file.write(pixels, compression="zlib", resolution=(DPI, DPI), metadata=None)


def write_pdf(path: Path, pixels: np.ndarray, count: int) -> None:
    """Each page has its own copy of the scan."""
    Image.fromarray(pixels).save(scan := io.BytesIO(), "PDF", resolution=DPI)
    writer = pypdf.PdfWriter()
    for reader in [pypdf.PdfReader(scan) for _ in range(count)]:
        writer.add_page(reader.pages[0])
    writer.write(path)


def processor_seconds(work: Callable[[], object]) -> float:
    """Of this process and its children."""

    def spent() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = spent()
    work()
    return spent() - start


def rows(folder: Path) -> Iterator[tuple[str, ...]]:
    pixels, model = grid(["valve"], columns=1).pixels, folder / "valve.partwise"
    partwise.learn({"valve": [crop("valve")]}).save(model)
    ways = {
        "`partwise detect`": (1, lambda path: command("detect", model, path, "-o", f"{path}.csv")),
        "`read_pages`": (3, lambda path: sum(1 for _ in partwise.read_pages(path))),
    }
    for kind, write in (("TIFF", write_tiff), ("PDF", write_pdf)):
        paths = {count: folder / f"{count}.{kind.lower()}" for count in (2, *COUNTS)}
        for count, path in paths.items():
            write(path, pixels, count)
        for way, (rounds, run) in ways.items():
            runs = [partial(run, path) for path in paths.values()]
            # The file of two pages warms up.
            _, few, many = np.median([[*map(processor_seconds, runs)] for _ in range(rounds)], 0)
            yield kind, way, f"{few:.2f} s", f"{many:.2f} s", f"{many / few:.1f}"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"{machine()}; processor time")
    with tempfile.TemporaryDirectory() as scratch:
        header = "File", "Through", *(f"{count:,} pages" for count in COUNTS), "Ratio"
        table(header, rows(Path(scratch)))


if __name__ == "__main__":
    main()
