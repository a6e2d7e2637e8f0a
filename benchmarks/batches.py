"""Large jobs through the command: a huge sheet, many images, two workers, and a full report."""

import argparse
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

import partwise
from benchmarks.measuring import command, machine, table, timed
from partwise._boxes import ious
from partwise._cli.demo_sheet import SYMBOLS, draw_example, draw_sheet
from tests import dask_cluster

Rows = Iterator[tuple[str, str]]
# In pixels, and the grey of the drawings' paper.
SIDE, PIECE, PAPER = 10_240, 1280, 250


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


def memory(model: Path, folder: Path) -> Rows:
    small = draw_sheet(np.random.default_rng(2), columns=1, rows=1).image
    for count in (1000, 10_000):
        images = copies(small, count, folder)
        _, peak = command("detect", model, images, "-o", folder / "many.json", "--threads", 1)
        yield f"{count:,} images of {small.width} x {small.height} px", f"{peak:,.0f} MB"


def workers(model: Path, folder: Path) -> Rows:
    """The rate leaves out the command's start-up, and the workers' first loading of kernels."""
    import distributed

    from partwise._batch.cluster import Cluster
    from partwise._batch.jobs import Job, Task
    from partwise._io.batches import read_batch

    page = draw_sheet(np.random.default_rng(3)).image
    tasks = list(map(Task, read_batch([copies(page, 200, folder)]).images))
    loaded = partwise.load(model)
    job, rates = Job(loaded, dict.fromkeys(loaded.labels, 1), None, {}, model), []
    with dask_cluster.running(folder) as there, distributed.Client(there.address) as watcher:
        for count in (1, 2):
            there.worker()
            watcher.wait_for_workers(count, timeout=60)
            with Cluster(there.address, print) as cluster:
                list(cluster.outcomes(job, tasks[:30], 1))  # each worker loads its kernels
                _, seconds = timed(lambda c=cluster: list(c.outcomes(job, tasks, 1)))
            rates.append(len(tasks) / seconds)
            arguments = model, tasks[0].source.path.parent, "--cluster", there.address
            whole, _ = command("detect", *arguments)
            yield (
                f"{count} of one thread, {len(tasks)} images of {page.width} x {page.height} px",
                f"{rates[-1]:.1f} images a second; the whole command takes {whole:.1f} s",
            )
    yield "Two workers against one", f"{rates[1] / rates[0]:.2f} times"


def report(model: Path, folder: Path) -> Rows:
    from tests.browser import chromium

    images = copies(draw_sheet(np.random.default_rng(4)).image, 350, folder)
    command("detect", model, images, "--report", page := folder / "report.html")
    steps = {
        "the slider": "threshold.value = 0.9; threshold.dispatchEvent(new Event('input'))",
        "a click": "document.querySelector('.card').click()",
        "the images": "document.getElementById('show-images').click()",
    }
    until_drawn = "; requestAnimationFrame(() => setTimeout(arguments[0]))"
    with chromium() as browser:
        _, opening = timed(lambda: browser.get(page.as_uri()))
        summary = browser.find_element("id", "summary").text
        times = [f"opens in {opening:.1f} s"]
        for name, script in steps.items():
            _, seconds = timed(lambda s=script: browser.execute_async_script(s + until_drawn))
            times.append(f"{name} {1000 * seconds:.0f} ms")
    yield f"A report of {summary}", f"{page.stat().st_size / 1e6:.0f} MB; {'; '.join(times)}"


def copies(image: Image.Image, count: int, folder: Path) -> Path:
    images = Path(tempfile.mkdtemp(dir=folder))
    image.save(images / "0.png")
    for number in range(1, count):
        shutil.copy(images / "0.png", images / f"{number}.png")
    return images


def main() -> None:
    checks = {check.__name__: check for check in (sheet, memory, workers, report)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"of {', '.join(checks)}; by default all")
    chosen = [checks[name] for name in parser.parse_args().checks or checks]
    print(machine())
    rng = np.random.default_rng(0)
    examples = {label: [draw_example(label, rng) for _ in range(3)] for label in SYMBOLS}
    with tempfile.TemporaryDirectory() as scratch:
        partwise.learn(examples).save(model := Path(scratch, "symbols.partwise"))
        table(("Job", "Measured"), (row for check in chosen for row in check(model, Path(scratch))))


if __name__ == "__main__":
    main()
