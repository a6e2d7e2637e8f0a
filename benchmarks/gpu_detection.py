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

import numpy as np
from PIL import Image, ImageDraw

import partwise
from partwise import Classification, Detections, Model

# Pixels across each class's symbol, and between the places where a sheet has one.
PAGE_SIZES, LIBRARY_SIZE, PITCH = (28, 32, 40, 48, 56, 64, 80, 96), 48, 128
FEW, MANY = 10, 10_000
PAGE, SMALL, LARGE = (
    "3400 x 1600, 8 deformable classes, 80 examples",
    f"1024 x 1024, {FEW} rigid classes",
    f"1024 x 1024, {MANY:,} rigid classes",
)


@dataclass(frozen=True)
class Case:
    name: str
    model: Model
    images: Sequence[np.ndarray]
    options: dict[str, Any] | None = field(default_factory=dict)  # of `detect`; None to classify

    def results(self, device: str) -> list:
        if self.options is None:
            return self.model.classify(list(self.images), device=device)
        return [self.model.detect(each, device=device, **self.options) for each in self.images]


@dataclass(frozen=True)
class Result:
    """Times are milliseconds for all of a case's images, transfers included."""

    case: str
    count: int  # of detections or classifications
    cpu: float
    gpu: tuple[float, float, float]  # first decile, median, ninth decile
    kernels: dict[str, float]
    megabytes: float

    def __str__(self) -> str:
        gpu = "{1:.2f} ({0:.2f} to {2:.2f})".format(*self.gpu)
        return f"| {self.case} | {self.count} | {self.cpu:.0f} | {gpu} | {self.megabytes:.0f} |"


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
    return np.array(canvas) - rng.integers(3, size=(height, width), dtype=np.uint8)


def learn_to_file(training_set: TrainingSet, path: Path) -> None:
    """Printed classes are rigid, and drawn ones deformable, so that a case measures one method."""
    sizes, shots = training_set
    examples = {
        str(kind): [crop(kind, size, [0, kind, n] if shots > 1 else []) for n in range(shots)]
        for kind, size in enumerate(sizes)
    }
    options = {"shape": "deformable"} if shots > 1 else {"shape": "rigid", "scales": (1, 1)}
    partwise.learn(examples, **options).save(path)


def learned(training_sets: Sequence[TrainingSet], folder: Path) -> list[Model]:
    """Those that the folder lacks are learned side by side."""
    paths = [folder / f"{len(each.sizes)}x{each.shots}.partwise" for each in training_sets]
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(len(paths), multiprocessing.get_context("spawn")) as pool:
        pairs = zip(training_sets, paths, strict=True)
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


def described(results: Iterable[Detections | Classification]) -> list[tuple]:
    """All that is known of each detection or classification, in a form that `==` compares."""
    rows: list[tuple] = []
    for number, result in enumerate(results):
        for each in result if isinstance(result, Detections) else [result]:
            public = (value for name, value in vars(each).items() if not name.startswith("_"))
            rows.append((number, *public, each.parse))
    return rows


def measure(case: Case, seconds: float = 2.0) -> Result:
    """It times for about so many seconds. Raises `RuntimeError` unless the devices agree."""
    import torch

    real = torch.cuda.is_available()  # and not the interpreter
    if real:
        torch.cuda.reset_peak_memory_stats()
    expected, found = (described(case.results(device)) for device in ("cpu", "cuda"))
    if found != expected:
        counts = f"the GPU's {len(found)} results differ from the CPU's {len(expected)}"
        raise RuntimeError(f"{case.name}: {counts}")
    if not found:
        raise RuntimeError(f"{case.name}: there are no results to compare")
    cpu, gpu = (milliseconds(case, device, seconds) for device in ("cpu", "cuda"))
    low, median, high = np.quantile(gpu, [0.1, 0.5, 0.9]).tolist()
    kernels = kernel_times(case) if real else {}
    megabytes = torch.cuda.max_memory_allocated() / 1e6 if real else 0
    return Result(
        case.name, len(found), statistics.median(cpu), (low, median, high), kernels, megabytes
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
    report("| Case | Results | CPU ms | GPU ms | GPU MB |")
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
