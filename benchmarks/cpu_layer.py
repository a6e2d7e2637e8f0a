"""The Gaussian layer on a CPU: inference against dense and FFT, and training against DCLS.

python -m benchmarks.cpu_layer [figure] [depthwise] [paths] [training]
    [--threads 1 2] [--windows 5 15] [--plot FILE]

`figure` redraws figure 5 of Tabernik et al. `depthwise` has ConvNeXt's layers, channels-last.
`paths` sets each path's estimate beside its time.
"""

import argparse
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import torch
from matplotlib.figure import Figure
from scipy.fft import next_fast_len
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.gpu_layer import LARGEST_ERROR, LAYOUTS, Case, pruned_layer
from benchmarks.measuring import machine, race, table, timed
from partwise.nn import GaussianConv2d, freeze
from partwise.nn._filters import Filters
from partwise.nn._freeze import candidate_paths

Call = Callable[[], object]

WINDOWS = (5, 7, 9, 11, 15, 21, 31)
DEPTHWISE_CASES = (
    *(Case(size, (96, 96), (8, 56, 56), groups=96) for size in (5, 7, 15, 31)),
    *(Case(size, (384, 384), (8, 14, 14), groups=384) for size in (5, 7, 15, 31)),
)
PATH_NAMES = "dense", "fft", "separable", "winograd", "depthwise"
PATH_CASES = (
    *(Case(size) for size in (3, 5, 9, 31)),
    Case(9, size=(1, 16, 16)),
    Case(15, size=(1, 32, 32)),
    Case(15, size=(1, 300, 400)),
    Case(7, (1, 16), (32, 48, 48)),
    Case(7, (3, 32), (32, 32, 32)),
    Case(15, (3, 32), (2, 224, 224)),
    Case(9, (32, 32), (32, 30, 30)),
    Case(5, (64, 64), (4, 56, 56)),
    Case(15, (64, 64), (4, 56, 56)),
    Case(13, (128, 128), (8, 14, 14)),
    Case(7, (128, 128), (4, 56, 56), groups=128),
    Case(31, (128, 128), (4, 56, 56), groups=128),
    Case(31, sigmas=(3.0, 6.0)),
)
TRAINING_CASES = (
    Case(7, (3, 32), (100, 32, 32)),
    Case(9, (32, 32), (100, 32, 32)),
    Case(5),
    Case(15),
    Case(9, size=(4, 16, 16)),
    Case(17, (64, 64), (8, 28, 28), groups=64),
)
# A way of calling dense convolution that is this much behind the best is not tried further.
HOPELESS = 2.0


def example(case: Case) -> tuple[GaussianConv2d, Tensor]:
    generator = torch.Generator().manual_seed(0)
    batch, height, width = case.size
    input = torch.randn(batch, case.channels[0], height, width, generator=generator)
    return pruned_layer(case, generator), input


def dense_calls(kernel: Tensor, input: Tensor) -> dict[str, Call]:
    """The three fastest of both layouts, padded beforehand or not, in whole or smaller batches.

    Laying out, padding and splitting the input are not timed, nor is joining the outputs.
    """
    margin, groups, found = kernel.shape[-1] // 2, input.shape[1] // kernel.shape[1], []
    for beforehand, layout in product((True, False), LAYOUTS):
        padded = functional.pad(input, [margin * beforehand] * 4).contiguous(memory_format=layout)
        weight = kernel.contiguous(memory_format=layout)
        padding = 0 if beforehand else margin
        convolve = partial(functional.conv2d, weight=weight, padding=padding, groups=groups)
        for size in (1, 2, 4, len(input)):
            parts = padded.split(size)
            seconds = len(parts) * min(timed(partial(convolve, parts[0]))[1] for _ in range(2))
            found.append((seconds, partial(_each, convolve, parts)))
            if seconds > HOPELESS * min(each for each, _ in found):
                break
    best = sorted(found, key=lambda pair: pair[0])[:3]
    return {f"dense {number}": call for number, (_, call) in enumerate(best)}


def _each(convolve: Callable[[Tensor], Tensor], parts: tuple[Tensor, ...]) -> list[Tensor]:
    return [convolve(part) for part in parts]


def fft_call(kernel: Tensor, input: Tensor) -> Callable[[], Tensor]:
    """With the filters transformed beforehand, at the least fast size that does not wrap round."""
    margin, (height, width) = kernel.shape[-1] // 2, input.shape[2:]
    size = [next_fast_len(length + margin, real=True) for length in (height, width)]
    padded = functional.pad(kernel, (0, size[1] - kernel.shape[3], 0, size[0] - kernel.shape[2]))
    spectrum = torch.fft.rfft2(padded.roll((-margin, -margin), (2, 3))).conj().resolve_conj()
    spectrum = spectrum.permute(2, 3, 1, 0).contiguous()

    def call() -> Tensor:
        waves = torch.fft.rfft2(input, size).permute(2, 3, 0, 1).contiguous()
        mixed = (waves @ spectrum).permute(2, 3, 0, 1)
        return torch.fft.irfft2(mixed, size)[..., :height, :width]

    return call


def checked_error(output: Tensor, kernel: Tensor, input: Tensor) -> float:
    """The largest difference from `conv2d`, over its largest output. Raises if that is too much."""
    padded, groups = (
        functional.pad(input, [kernel.shape[-1] // 2] * 4),
        input.shape[1] // kernel.shape[1],
    )
    expected = functional.conv2d(padded, kernel, groups=groups)
    error = float((output - expected).abs().max() / expected.abs().max())
    if not error < LARGEST_ERROR:
        raise RuntimeError(f"k = {kernel.shape[-1]}: off by {error:.1e} of the largest output")
    return error


@torch.no_grad()
def figure_rows(
    threads: int, windows: Sequence[int], speed_ups: dict[str, list[float]]
) -> Iterator[list[object]]:
    for window in windows:
        layer, input = example(Case(window))
        frozen, kernel = freeze(layer), layer.kernel()
        calls = {"frozen": partial(frozen, input), "FFT": fft_call(kernel, input)}
        errors = [checked_error(call(), kernel, input) for call in calls.values()]
        times = race(calls | dense_calls(kernel, input), rounds=15 if window < 15 else 7)
        ours, fft = times.pop("frozen"), times.pop("FFT")
        dense = min(times.values())
        for name, seconds in (("frozen", ours), ("FFT", fft)):
            speed_ups.setdefault(name, []).append(dense / seconds)
        yield [
            threads,
            window,
            frozen.path(input).name,
            *(f"{1e3 * seconds:.1f}" for seconds in (dense, fft, ours)),
            *(f"{seconds / ours:.2f}" for seconds in (dense, fft)),
            f"{errors[0]:.1e}",
        ]


@torch.no_grad()
def depthwise_rows(threads: int, windows: Sequence[int]) -> Iterator[list[object]]:
    for case in (each for each in DEPTHWISE_CASES if each.kernel_size in windows):
        layer, input = example(case)
        frozen, kernel = freeze(layer), layer.kernel()
        input = input.contiguous(memory_format=torch.channels_last)
        error = checked_error(frozen(input), kernel, input)
        calls = {"frozen": partial(frozen, input)} | dense_calls(kernel, input)
        times = race(calls, rounds=31 if case.kernel_size < 15 else 7)
        ours, dense = times.pop("frozen"), min(times.values())
        cells = f"{1e3 * dense:.2f}", f"{1e3 * ours:.2f}", f"{dense / ours:.2f}", f"{error:.1e}"
        yield [threads, case, frozen.path(input).name, *cells]


def plot(windows: Sequence[int], speed_ups: dict[int, dict[str, list[float]]], path: Path) -> None:
    figure = Figure((4.5 * len(speed_ups), 3.6), layout="constrained")
    every = figure.subplots(1, len(speed_ups), sharey=True, squeeze=False)[0]
    for axes, (threads, lines) in zip(every, speed_ups.items(), strict=True):
        for name, values in lines.items():
            axes.plot(windows, values, "o-", label=name)
        axes.axhline(1, color="grey", linestyle=":", label="dense")
        axes.set(yscale="log", xlabel="window, k", title=f"{threads} thread{'s' * (threads > 1)}")
        axes.set_xticks(windows)
        axes.set_yticks(ticks := [0.5, 1, 2, 3, 5, 10, 20], map(str, ticks))
        axes.grid(alpha=0.3)
    every[0].set_ylabel("speed-up over the best dense call")
    every[0].legend()
    figure.savefig(path, dpi=100)


@torch.no_grad()
def path_rows(threads: int) -> Iterator[list[object]]:
    planar, last = LAYOUTS
    for case, layout in [*product(PATH_CASES, [planar]), *product(DEPTHWISE_CASES, [last])]:
        layer, input = example(case)
        frozen, input = freeze(layer), input.contiguous(memory_format=layout)
        filters = Filters(layer._geometry, frozen.vertical, frozen.horizontal, None)
        paths = {each.name: each for each in candidate_paths(filters, input.dtype, layout == last)}
        costs = {name: path.cost(*case.size) for name, path in paths.items()}
        times = race({n: partial(paths[n], input) for n in paths if costs[n] < math.inf}, 3)
        chosen, label = frozen.path(input).name, f"{case}{', channels-last' * (layout == last)}"
        cells = [
            f"{1e3 * times[n]:.1f} ({costs[n] / 1e3:.1f})" if n in times else "" for n in PATH_NAMES
        ]
        yield [threads, label, *cells, chosen, f"{times[chosen] / min(times.values()):.2f}"]


def training_rows(threads: int) -> Iterator[list[object]]:
    from DCLS.construct.modules import Dcls2d

    logging.disable(logging.WARNING)  # its notes on a CUDA kernel that is not installed
    for case in TRAINING_CASES:
        window, input = case.kernel_size, example(case)[1].requires_grad_()
        shared = {"padding": window // 2, "groups": case.groups}
        layers = {
            "DCLS": Dcls2d(
                *case.channels, 4, dilated_kernel_size=window, version="gauss", **shared
            ),
            "ours": GaussianConv2d(*case.channels, window, **shared),
        }
        inputs = [input.detach().contiguous(memory_format=each) for each in LAYOUTS]
        calls = {
            f"{name} {number}": _training_step(layer, laid_out.requires_grad_())
            for name, layer in layers.items()
            for number, laid_out in enumerate(inputs)
        }
        slowest = max(race(calls, 1).values())
        times = race(calls, 3 if slowest > 0.2 else 21)
        theirs, ours = (min(times[f"{name} {number}"] for number in (0, 1)) for name in layers)
        yield [threads, case, f"{1e3 * theirs:.1f}", f"{1e3 * ours:.1f}", f"{theirs / ours:.2f}"]


def _training_step(layer: nn.Module, input: Tensor) -> Call:
    optimiser = torch.optim.SGD(layer.parameters(), lr=1e-3)

    def step() -> None:
        optimiser.zero_grad()
        input.grad = None
        layer(input).square().mean().backward()
        optimiser.step()

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the Gaussian layer on a CPU.")
    parser.add_argument("parts", nargs="*", help="figure, depthwise, paths, training; or all")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--windows", type=int, nargs="+", default=WINDOWS, help="of the first two")
    parser.add_argument("--plot", type=Path, help="write figure 5 to this file")
    arguments = parser.parse_args()
    speed_ups: dict[int, dict[str, list[float]]] = {count: {} for count in arguments.threads}
    parts = {
        "figure": (
            ["k", "Path", "Dense", "FFT", "Frozen", "Over dense", "Over FFT", "Error"],
            lambda count: figure_rows(count, arguments.windows, speed_ups[count]),
        ),
        "depthwise": (
            ["Case", "Path", "Dense", "Frozen", "Over dense", "Error"],
            lambda count: depthwise_rows(count, arguments.windows),
        ),
        "paths": (["Case", *PATH_NAMES, "Chosen", "Over the best"], path_rows),
        "training": (["Case", "Dcls2d", "GaussianConv2d", "Speed-up"], training_rows),
    }
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")

    def rows_on_each_count(rows: Callable[[int], Iterator[list[object]]]) -> Iterator[list[object]]:
        for count in arguments.threads:
            torch.set_num_threads(count)
            yield from rows(count)

    print(f"{machine()}, PyTorch {torch.__version__}. Milliseconds; estimates are in brackets.")
    for name in arguments.parts or parts:
        table(["Threads", *parts[name][0]], rows_on_each_count(parts[name][1]))
        if name == "figure" and arguments.plot:
            plot(arguments.windows, speed_ups, arguments.plot)


if __name__ == "__main__":
    main()
