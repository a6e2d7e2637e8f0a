"""Detection on a GPU: check it against the CPU's, then time both.

python -m benchmarks.gpu_detection [--models DIR] [--also MODEL IMAGE] [--json FILE]
"""

import argparse
import json
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image, ImageDraw

import partwise
from partwise import Detections, Model, PartwiseError
from partwise._evidence.patches import leaf_evidence, planes, prepare
from partwise._evidence.pyramid import Pyramid, Window
from partwise._gpu.devices import detect_on
from partwise._inference import upright as on_cpu
from partwise._inference.bottom_up import bottom_up
from partwise._inference.tiles import framed, make_search
from partwise._io.images import read_image
from partwise._model.detector import SCORE, Detector, Objects
from partwise._model.hierarchy import Hierarchy
from partwise._model.patterns import no_patterns
from partwise._model.rungs import USUAL_RUNG

# Pixels across each class's symbol, and between the places where a sheet has one.
PAGE_SIZES, SHEET_SIZES, PITCH = (28, 32, 40, 48, 56, 64, 80, 96), (48,) * 10, 128
MANY = 10_000
CPU_THREADS = 8
# The two devices add a verifier's terms in different orders. Now and then that moves a bin's edge
# past a cell, and so changes a box by more than rounding.
BOX_TOLERANCE, CONFIDENCE_TOLERANCE, LEAST_SHARE_ALIKE = 0.01, 1e-4, 0.99


@dataclass(frozen=True)
class Case:
    name: str
    model: Model
    image: np.ndarray
    thresholds: tuple[float, ...] = (0.5, 0)  # all are checked, and the first is timed


@dataclass(frozen=True)
class Result:
    """Times are milliseconds a call."""

    case: str
    proposals: int
    alike: list[tuple[int, int]]  # detections that agree, and all, at each threshold
    cpu: float
    gpu: tuple[float, float, float]  # first decile, median, ninth decile
    kernels: dict[str, float]
    megabytes: float

    def __str__(self) -> str:
        alike = "; ".join("{} of {}".format(*pair) for pair in self.alike)
        return (
            f"| {self.case} | {self.proposals:,} | {alike} | {self.cpu:.0f} "
            "| {1:.2f} ({0:.2f} to {2:.2f}) ".format(*self.gpu)
            + f"| {self.megabytes:.0f} |"
        )


def draw(canvas: Image.Image, kind: int, size: float, at: np.ndarray, seed: list[int]) -> None:
    """One of an endless alphabet of symbols, each a path over a 3 x 3 grid, in an unsteady hand."""
    rng, grid = np.random.default_rng(seed), np.indices((3, 3)).reshape(2, -1).T - 1
    points = grid[np.random.default_rng(kind).permutation(9)[:7]] + rng.normal(0, 0.06, (7, 2))
    points = at + points * size / 2 * rng.uniform(0.88, 1.12) * rng.uniform(0.94, 1.06, 2)
    ImageDraw.Draw(canvas).line(points.ravel().tolist(), 30, 3, "curve")


def examples(sizes: tuple[int, ...], shots: int) -> dict[str, list[Image.Image]]:
    def crop(kind: int, shot: int) -> Image.Image:
        canvas = Image.new("L", (PITCH, PITCH), 255)
        draw(canvas, kind, sizes[kind], np.full(2, PITCH / 2), [0, kind, shot])
        return canvas.crop(canvas.point(lambda grey: 255 - grey).getbbox())

    return {str(kind): [crop(kind, shot) for shot in range(shots)] for kind in range(len(sizes))}


def sheet(sizes: tuple[int, ...], width: int, height: int) -> np.ndarray:
    """Ruled lines, and a grid of symbols of which half belong to no class."""
    canvas, rng = Image.new("L", (width, height), 255), np.random.default_rng(1)
    for y in range(PITCH, height, PITCH):
        ImageDraw.Draw(canvas).line((0, y, width, y + rng.uniform(-9, 9)), 30, 2)
    for place in np.ndindex(width // PITCH, height // PITCH):
        kind = int(rng.integers(2 * len(sizes)))
        centre = (np.add(place, 0.5) + rng.uniform(-0.1, 0.1, 2)) * PITCH
        draw(canvas, kind, sizes[kind % len(sizes)], centre, [1, *place])
    return np.array(canvas)


def learned(sizes: tuple[int, ...], shots: int, folder: Path | None) -> Model:
    path = folder / f"{len(sizes)}x{shots}.partwise" if folder else None
    if path and path.exists():
        return partwise.load(path)
    model = partwise.learn(examples(sizes, shots))
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        model.save(path)
    return model


def with_stand_ins(few: Detector, classes: int, image: np.ndarray) -> Detector:
    """`few`, and copies of its classes whose objects are made of other parts from its dictionary.

    A stand-in is above its floor at as many places of `image` as a learned object is on average.
    Its verifier is its original's, with a bias that rejects everything after the same work.
    """
    copies, top = classes // len(few.classes), few.hierarchy.levels[-1]
    links = len(top.child)
    drawn = np.random.default_rng(2).integers(links, size=copies * links)
    drawn[:links] = np.arange(links)
    top = replace(
        top,
        mixture=np.arange(copies * len(top) + 1, dtype=np.int32),
        first=np.cumsum([0, *np.tile(np.diff(top.first), copies)], dtype=np.int32),
        prior=np.tile(top.prior, copies),
        least=np.tile(top.least, copies),
        miss=top.miss[drawn],
        child=top.child[drawn],
        spread=top.spread[drawn],
        offset=np.tile(top.offset, (copies, 1)),
    )
    hierarchy = replace(few.hierarchy, levels=(*few.hierarchy.levels[:-1], top))

    arrays = {name: each for name, each in vars(few.objects).items() if name != "patterns"}
    fields = {name: np.concatenate([each] * copies) for name, each in arrays.items()}
    fields["patterns"] = no_patterns(len(top))
    fields["label"] += np.repeat(np.arange(copies) * len(few.classes), len(few.objects))
    evidence = _evidence(few, hierarchy, Objects(**fields), image)
    share = np.mean(evidence[: len(few.objects)] > few.objects.floor[:, None])
    rank = int((1 - share) * (evidence.shape[1] - 1))
    fields["floor"][len(few.objects) :] = np.partition(evidence, rank)[len(few.objects) :, rank]

    rejecting = []
    for each in few.classes:
        bias = each.verifier.bias.copy()
        bias[SCORE] = -1e6
        rejecting.append(replace(each, verifier=replace(each.verifier, bias=bias)))
    more = (replace(each, label=f"{n}") for n, each in enumerate(rejecting * (copies - 1), 10**6))
    return replace(
        few, hierarchy=hierarchy, objects=Objects(**fields), classes=(*few.classes, *more)
    )


def _evidence(
    few: Detector, hierarchy: Hierarchy, objects: Objects, image: np.ndarray
) -> np.ndarray:
    """Each object's evidence at each root, at the usual rung."""
    pyramid = Pyramid(image, USUAL_RUNG)
    search = make_search(hierarchy, objects, USUAL_RUNG, np.arange(len(objects)))
    whole = Window(USUAL_RUNG, 0, 0, *pyramid.extent(USUAL_RUNG))
    window, (top, bottom, left, right) = framed(whole, search.plan.steps[-1], search.margin)
    maps = bottom_up(search.plan, planes(leaf_evidence(prepare(few.leaves), pyramid, window)))
    return maps[-1][:, top:bottom, left:right].reshape(len(objects), -1)


def cases(folder: Path | None) -> Iterator[Case]:
    page = sheet(PAGE_SIZES, 3400, 1600)
    yield Case("3400 x 1600, 8 classes, 80 examples", learned(PAGE_SIZES, 10, folder), page)

    few, image = learned(SHEET_SIZES, 1, folder), sheet(SHEET_SIZES, 1024, 1024)
    yield Case("1024 x 1024, 10 classes", few, image)
    many = with_stand_ins(few._data, MANY, image)
    floor = many.objects.floor.copy()
    floor[len(few._data.objects) :] = np.iinfo(np.int16).max
    quiet = replace(many, objects=replace(many.objects, floor=floor))
    yield Case(f"1024 x 1024, {MANY:,} classes, 10 proposing", Model(quiet), image, (0.5,))
    yield Case(f"1024 x 1024, {MANY:,} classes, all proposing", Model(many), image, (0.5,))


def count_alike(expected: Detections, found: Detections) -> int:
    """The detections whose label, box, confidence and whole parse the other device has too."""
    alike = 0
    for each in expected if len(found) else ():
        near = np.abs(found.xyxy - each.xyxy).max(axis=1) < BOX_TOLERANCE
        near &= np.abs(found.confidence - each.confidence) < CONFIDENCE_TOLERANCE
        alike += any(found[i].parse == each.parse for i in np.flatnonzero(near))
    return alike


def measure(case: Case) -> Result:
    """Raises `RuntimeError` for results that are not the CPU's."""
    import torch

    from partwise._gpu import detect as on_gpu

    def on(device: str, threshold: float = case.thresholds[0]) -> Detections:
        return case.model.detect(case.image, threshold, device=device)

    torch.cuda.reset_peak_memory_stats()
    alike = []
    for threshold in case.thresholds:
        on_host, on_device = [], []
        with (
            _noting(on_cpu, "propose", lambda proposals: len(proposals.label), on_host),
            _noting(on_gpu, "verify", len, on_device),
        ):
            start = time.perf_counter()
            expected = on("cpu", threshold)
            cpu = [1e3 * (time.perf_counter() - start)]
            found = on("cuda", threshold)
        same, total = count_alike(expected, found), max(len(expected), len(found))
        if sum(on_host) != sum(on_device) or same < LEAST_SHARE_ALIKE * total:
            raise RuntimeError(
                f"{case.name}, threshold {threshold}: {same} of {total} detections agree; "
                f"the CPU has {sum(on_host)} proposals and the GPU {sum(on_device)}"
            )
        alike.append((same, total))

    if cpu[0] < 10_000:
        cpu = milliseconds(lambda: on("cpu"), 3)
    deciles = statistics.quantiles(milliseconds(lambda: on("cuda"), 60)[10:], n=10)
    return Result(
        case.name,
        sum(on_device),
        alike,
        statistics.median(cpu),
        (deciles[0], deciles[4], deciles[8]),
        kernel_times(lambda: on("cuda")),
        torch.cuda.max_memory_allocated() / 1e6,
    )


def _noting(module: object, name: str, size: Callable, notes: list[int]) -> object:
    """A context in which the size of each of a function's results is noted."""
    function = getattr(module, name)

    def noted(*arguments: object) -> object:
        result = function(*arguments)
        notes.append(size(result))
        return result

    return mock.patch.object(module, name, noted)


def milliseconds(call: Callable[[], object], count: int) -> list[float]:
    """Wall times. `detect` ends with its results on the host, so nothing is left running."""
    times = []
    for _ in range(count):
        start = time.perf_counter()
        call()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def kernel_times(call: Callable[[], object], count: int = 5) -> dict[str, float]:
    """The device's milliseconds a call, by kernel."""
    from torch import profiler

    with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
        milliseconds(call, count)
    times = Counter()
    for event in profile.key_averages():
        name = "copies" if event.key.startswith("Memcpy") else "other"
        name = event.key[1:] if event.key.startswith("_") else name
        times[name] += event.self_device_time_total / 1e3 / count
    return dict(times.most_common())


def main() -> None:
    parser = argparse.ArgumentParser(description="Check and time detection on a GPU.")
    parser.add_argument("--models", type=Path, help="keep the learned models in this folder")
    parser.add_argument("--also", nargs=2, metavar=("MODEL", "IMAGE"), help="one more case")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    arguments = parser.parse_args()
    try:
        detect_on("cuda")
        own = []
        if arguments.also:
            model, image = arguments.also
            own.append(Case(Path(image).name, partwise.load(model), read_image(image).grey))
    except PartwiseError as error:
        raise SystemExit(str(error)) from None

    import torch
    import triton

    partwise.set_num_threads(CPU_THREADS)
    name = torch.cuda.get_device_name()
    print(f"{name}, PyTorch {torch.__version__}, Triton {triton.__version__}\n")
    print(f"| Case | Proposals | Alike | CPU ms, {CPU_THREADS} threads | GPU ms | GPU MB |")
    print("|---" * 6 + "|")
    results = []
    for group in (cases(arguments.models), own):
        for case in group:
            results.append(measure(case))
            print(results[-1], flush=True)
    print("\nMilliseconds on the device:")
    for result in results:
        times = ", ".join(f"{name} {time:.2f}" for name, time in result.kernels.items())
        print(f"- {result.case}: {sum(result.kernels.values()):.2f} ({times})")
    if arguments.json:
        arguments.json.write_text(json.dumps([asdict(result) for result in results], indent=1))


if __name__ == "__main__":
    main()
