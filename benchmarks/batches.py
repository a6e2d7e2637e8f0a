"""Large jobs through the command: a huge sheet, many images, and two workers."""

import argparse
import itertools
import json
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

import partwise
from benchmarks.measuring import command, machine, table
from partwise._cli.demo_sheet import SYMBOLS, draw_example, draw_sheet
from partwise._geometry.boxes import ious
from tests import dask_cluster

Rows = Iterator[tuple[str, str]]
# In pixels, and the grey of the drawings' paper.
SIDE, PIECE, PAPER = 10_240, 1280, 250
A0 = 19_866, 28_087


def sheet(model: Path, folder: Path) -> Rows:
    """Each piece holds a drawing of its own, and the tiles' seams fall anywhere."""
    rng, whole, expected = np.random.default_rng(1), Image.new("L", (SIDE, SIDE), PAPER), []
    drawings = [draw_sheet(rng).image for _ in range(4)]
    loaded = partwise.load(model)
    for top, left in PIECE * np.argwhere(np.ones((SIDE // PIECE,) * 2)):
        piece = Image.new("L", (PIECE, PIECE), PAPER)
        for y in (60, 680):
            piece.paste(drawings[rng.integers(4)], (int(rng.integers(20, 60)), y))
        whole.paste(piece, (int(left), int(top)))
        found = loaded.detect(piece)
        expected += zip(found.labels, found.xyxy + (left, top) * 2, strict=True)
    labels, boxes = map(np.array, zip(*expected, strict=True))
    forms = {
        "8-bit grey PNG": ("grey.png", lambda: whole),
        "RGBA PNG": ("colour.png", lambda: whole.convert("RGBA")),
        "16-bit TIFF": ("deep.tif", lambda: Image.fromarray(np.array(whole, np.uint16) * 257)),
    }
    for form, (name, image) in forms.items():
        image().save(folder / name, compress_level=1)
        _, peak = command("detect", model, folder / name, "-o", folder / "sheet.json")
        records = json.loads((folder / "sheet.json").read_text())
        xywh = np.array([each["bbox"] for each in records])
        same = ious(boxes, np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])) > 0.5
        same &= labels[:, None] == np.array([each["label"] for each in records])
        counts = same.any(axis=1).sum(), len(labels), len(records) - same.any(axis=1).sum()
        yield (
            f"{SIDE**2 / 1e6:.0f} megapixels, {form}",
            f"{peak:,.0f} MB; "
            + "{:,} of its pieces' {:,} detections, and {} more".format(*counts),
        )


def a0(model: Path, folder: Path) -> Rows:
    """841 x 1189 mm at 600 dpi, as a scanner writes it, with a drawing in each corner."""
    drawing = draw_sheet(np.random.default_rng(5))
    ink, whole = drawing.image.point(lambda grey: 255 * (grey > 160), "1"), Image.new("1", A0, 1)
    for corner in itertools.product(*((0, a - b) for a, b in zip(A0, ink.size, strict=True))):
        whole.paste(ink, corner)
    whole.save(folder / "a0.tif", compression="group4")
    _, peak = command("detect", model, folder / "a0.tif", "-o", folder / "a0.json")
    found, alone = json.loads((folder / "a0.json").read_text()), partwise.load(model).detect(ink)
    yield (
        f"A0 at 600 dpi, {A0[0] * A0[1] / 1e6:.0f} megapixels, 1-bit TIFF",
        f"{peak:,.0f} MB; {len(found)} detections, where its drawings alone have {4 * len(alone)}",
    )


def memory(model: Path, folder: Path) -> Rows:
    small = draw_sheet(np.random.default_rng(2), columns=1, rows=1).image
    for count in (1000, 10_000):
        images = copies(small, count, folder)
        _, peak = command("detect", model, images, "-o", folder / "many.json", "--threads", 1)
        yield f"{count:,} images of {small.width} x {small.height} px", f"{peak:,.0f} MB"


def workers(model: Path, folder: Path) -> Rows:
    """Whole commands, start-up included, on workers that have loaded their kernels.

    Two commands side by side, with no cluster, show what this machine's second core can give.
    """
    import distributed

    page, count = draw_sheet(np.random.default_rng(3)).image, 1000
    few, half, other = (copies(page, each, folder) for each in (30, count // 2, count // 2))
    job, seconds = f"{count:,} images of {page.width} x {page.height} px", []
    with dask_cluster.running(folder) as there, distributed.Client(there.address) as watcher:
        for number, name in enumerate(("one worker", "two workers"), start=1):
            there.worker()
            watcher.wait_for_workers(number, timeout=60)
            command("detect", model, few, "--cluster", there.address)
            seconds.append(command("detect", model, half, other, "--cluster", there.address)[0])
            yield f"{job}, {name}", f"{seconds[-1]:.1f} s"
    yield "Two workers against one", f"{seconds[0] / seconds[1]:.2f} times the throughput"

    def local(*images: Path) -> float:
        return command("detect", model, *images, "--threads", 1)[0]

    with ThreadPoolExecutor(2) as pool:
        alone, paired = local(half, other), max(pool.map(local, (half, other)))
    yield "The same with no cluster: one command; two, on halves", f"{alone:.1f} s; {paired:.1f} s"


def copies(image: Image.Image, count: int, folder: Path) -> Path:
    images = Path(tempfile.mkdtemp(dir=folder))
    image.save(images / "0.png")
    for number in range(1, count):
        shutil.copy(images / "0.png", images / f"{number}.png")
    return images


def main() -> None:
    checks = {check.__name__: check for check in (sheet, a0, memory, workers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"of {', '.join(checks)}; by default all")
    parser.add_argument("--model", type=Path, help="the demo's, to save learning it again")
    given = parser.parse_args()
    chosen = [checks[name] for name in given.checks or checks]
    print(machine())
    rng = np.random.default_rng(0)
    examples = {label: [draw_example(label, rng) for _ in range(3)] for label in SYMBOLS}
    with tempfile.TemporaryDirectory() as scratch:
        if (model := given.model) is None:
            partwise.learn(examples).save(model := Path(scratch, "symbols.partwise"))
        table(("Job", "Measured"), (row for check in chosen for row in check(model, Path(scratch))))


if __name__ == "__main__":
    main()
