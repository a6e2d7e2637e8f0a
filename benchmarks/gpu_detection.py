"""Detection and recognition on a GPU, for `benchmarks.gpu`: check, and then time both devices."""

import multiprocessing
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from PIL import Image, ImageDraw

import partwise
from partwise import Detections, Model, Parse
from partwise._training import fit as learn

# Pixels across each class's symbol, and between the places where a sheet has one.
PAGE_SIZES, LIBRARY_SIZE, PITCH = (28, 32, 40, 48, 56, 64, 80, 96), 48, 128
FEW, MANY = 10, 10_000
PAGE, SMALL, LARGE = (
    "3400 x 1600, 8 trained classes, 80 examples",
    f"1024 x 1024, {FEW} outlined classes",
    f"1024 x 1024, {MANY:,} outlined classes",
)
# Linear heads and fits add their terms in another order on the GPU. Now and then that moves a bin's
# edge past a cell, or a point to another edge, and so changes a box by more than rounding.
PIXELS, CONFIDENCE, LEAST_SHARE_ALIKE = 0.05, 1e-3, 0.98


@dataclass(frozen=True)
class Case:
    name: str
    model: Model
    images: Sequence[np.ndarray]
    options: dict[str, Any] | None = field(default_factory=dict)  # of `detect`; None to classify

    def results(self, device: str) -> list:
        if self.options is None:
            return self.model.classify(list(self.images), device=device)
        return self.model._detect_all(self.images, device=device, **self.options)


@dataclass(frozen=True)
class Result:
    """Times are milliseconds for all of a case's images, transfers included."""

    case: str
    alike: int
    total: int
    cpu: float
    gpu: tuple[float, float, float]  # first decile, median, ninth decile
    kernels: dict[str, float]
    megabytes: float

    def __str__(self) -> str:
        gpu = "{1:.2f} ({0:.2f} to {2:.2f})".format(*self.gpu)
        alike = f"{self.alike} of {self.total}"
        return f"| {self.case} | {alike} | {self.cpu:.0f} | {gpu} | {self.megabytes:.0f} |"


class TrainingSet(NamedTuple):
    sizes: tuple[int, ...]
    shots: int


def draw(canvas: Image.Image, kind: int, size: float, at: np.ndarray, seed: list[int]) -> None:
    """One of an endless alphabet of symbols, each a path over a 3 x 3 grid.

    With a `seed` it is drawn by an unsteady hand, and with none it is printed.
    """
    rng, grid = np.random.default_rng(seed), np.indices((3, 3)).reshape(2, -1).T - 1.0
    points = grid[np.random.default_rng(kind).permutation(9)[:7]]
    if seed:
        points += rng.normal(0, 0.06, (7, 2))
        points *= rng.uniform(0.88, 1.12) * rng.uniform(0.94, 1.06, 2)
    ImageDraw.Draw(canvas).line((at + points * size / 2).ravel().tolist(), 30, 3, "curve")


def crop(kind: int, size: int, seed: list[int]) -> np.ndarray:
    canvas = Image.new("L", (PITCH, PITCH), 255)
    draw(canvas, kind, size, np.full(2, PITCH / 2), seed)
    return np.array(canvas.crop(canvas.point(lambda grey: 255 - grey).getbbox()))


def sheet(sizes: tuple[int, ...], width: int, height: int, printed: bool = False) -> np.ndarray:
    """Ruled lines, and a grid of symbols of which half belong to none of these classes."""
    canvas, rng = Image.new("L", (width, height), 255), np.random.default_rng(1)
    for y in range(PITCH, height, PITCH):
        ImageDraw.Draw(canvas).line((0, y, width, y + rng.uniform(-9, 9)), 30, 2)
    for place in np.ndindex(width // PITCH, height // PITCH):
        kind = int(rng.integers(2 * len(sizes)))
        centre = (np.add(place, 0.5) + rng.uniform(-0.1, 0.1, 2)) * PITCH
        draw(canvas, kind, sizes[kind % len(sizes)], centre, [] if printed else [1, *place])
    # Without grain, a fit meets exact ties, which rounding settles.
    return np.array(canvas) - rng.integers(3, size=(height, width), dtype=np.uint8)


def learn_to_file(training_set: TrainingSet, path: Path) -> None:
    """Classes of one drawing are outlined whatever their count, so that one method is measured."""
    sizes, shots = training_set
    examples = {
        str(kind): [crop(kind, size, [0, kind, n] if shots > 1 else []) for n in range(shots)]
        for kind, size in enumerate(sizes)
    }
    with mock.patch.object(learn, "MOST_TRAINED_ALONE", 0):
        partwise.learn(examples, scales=None if shots > 1 else (1, 1)).save(path)


def learned(lessons: Sequence[TrainingSet], folder: Path) -> list[Model]:
    """Those that the folder lacks are learned side by side."""
    paths = [folder / f"{len(each.sizes)}x{each.shots}.partwise" for each in lessons]
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(len(paths), multiprocessing.get_context("spawn")) as pool:
        pairs = zip(lessons, paths, strict=True)
        for job in [pool.submit(learn_to_file, *pair) for pair in pairs if not pair[1].exists()]:
            job.result()
    return list(map(partwise.load, paths))


def cases(folder: Path) -> Iterator[Case]:
    libraries = (TrainingSet((LIBRARY_SIZE,) * count, 1) for count in (FEW, MANY))
    trained, few, many = learned([TrainingSet(PAGE_SIZES, 10), *libraries], folder)
    page, printed = sheet(PAGE_SIZES, 3400, 1600), sheet((LIBRARY_SIZE,) * FEW, 1024, 1024, True)
    frames = [page[y : y + 256, x : x + 256] for y, x in 256 * np.argwhere(np.ones((4, 8)))]
    yield Case(PAGE, trained, [page])
    yield Case("32 images of 256 x 256, the same classes", trained, frames)
    yield Case(SMALL, few, [printed])
    yield Case(LARGE, many, [printed])
    yield Case(f"{SMALL}, any angle", few, [printed], {"rotate": 180})
    glyphs = [crop(n % len(PAGE_SIZES), LIBRARY_SIZE, [2, n]) for n in range(256)]
    yield Case("classify, 256 glyphs of 8 classes", trained, glyphs, None)


def count_alike(expected: Any, found: Any) -> tuple[int, int]:
    """The results whose label, box, confidence and parse the other device has too; and all."""
    if not isinstance(expected, Detections):
        near = abs(expected.confidence - found.confidence) < CONFIDENCE
        return int(expected.label == found.label and near), 1
    alike = 0
    for each in expected if len(found) else ():
        near = np.abs(found.xyxy - each.xyxy).max(axis=1) < PIXELS
        near &= np.abs(found.confidence - each.confidence) < CONFIDENCE
        alike += any(_same(found[i].parse, each.parse) for i in np.flatnonzero(near))
    return alike, max(len(expected), len(found))


def _same(one: Parse, other: Parse) -> bool:
    return (
        (one.part, one.evidence, one.visible) == (other.part, other.evidence, other.visible)
        and np.abs(np.subtract(one.xy, other.xy)).max() < PIXELS
        and all(map(_same, one.children, other.children))
    )


def measure(case: Case, seconds: float = 2.0) -> Result:
    """It times for about so many seconds. Raises `RuntimeError` for results unlike the CPU's."""
    import torch

    real = torch.cuda.is_available()  # and not the interpreter
    if real:
        torch.cuda.reset_peak_memory_stats()
    pairs = map(count_alike, case.results("cpu"), case.results("cuda"))
    alike, total = map(sum, zip(*pairs, strict=True))
    if not total or alike < LEAST_SHARE_ALIKE * total:
        raise RuntimeError(f"{case.name}: {alike} of {total} results are the same on both devices")
    cpu, gpu = (milliseconds(case, device, seconds) for device in ("cpu", "cuda"))
    low, median, high = np.quantile(gpu, [0.1, 0.5, 0.9]).tolist()
    kernels = kernel_times(case) if real else {}
    megabytes = torch.cuda.max_memory_allocated() / 1e6 if real else 0
    return Result(
        case.name, alike, total, statistics.median(cpu), (low, median, high), kernels, megabytes
    )


def milliseconds(case: Case, device: str, seconds: float) -> list[float]:
    """Wall times, at least one. A call ends with its results on the host, so nothing runs on."""
    times: list[float] = []
    while not times or sum(times) < 1e3 * seconds:
        start = time.perf_counter()
        case.results(device)
        times.append(1e3 * (time.perf_counter() - start))
    return times


def kernel_times(case: Case, count: int = 5) -> dict[str, float]:
    """The device's milliseconds a call, by kernel."""
    from torch import profiler

    with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(count):
            case.results("cuda")
    times = Counter()
    for event in profile.key_averages():
        name = "copies" if event.key.startswith("Memcpy") else "other"
        name = event.key[1:] if event.key.startswith("_") else name
        times[name] += event.self_device_time_total / 1e3 / count
    return dict(times.most_common())


def run(
    all_cases: Iterable[Case], report: Callable[[str], object] = print, seconds: float = 2.0
) -> list[Result]:
    """Check and time every case, and `report` a Markdown table by lines."""
    report("| Case | Alike | CPU ms | GPU ms | GPU MB |")
    report("|---" * 5 + "|")
    results = []
    for case in all_cases:
        results.append(measure(case, seconds))
        report(str(results[-1]))
    report("\nMilliseconds on the device:")
    for result in results:
        times = ", ".join(f"{name} {time:.2f}" for name, time in result.kernels.items())
        report(f"- {result.case}: {sum(result.kernels.values()):.2f} ({times})")
    return results
