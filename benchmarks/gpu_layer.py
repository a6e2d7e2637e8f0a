"""The frozen Gaussian convolution, for `benchmarks.gpu`: check it, then time it against cuDNN."""

import copy
import functools
import math
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from partwise.nn import GaussianConv2d, freeze
from partwise.nn._freeze import FrozenConv2d

LARGEST_ERROR = 1e-3
LAYOUTS = (torch.contiguous_format, torch.channels_last)


@dataclass(frozen=True)
class Case:
    """A layer with 2.4 live components a pair on average, "same" padding, and its input's size."""

    kernel_size: int
    channels: tuple[int, int] = (16, 16)
    size: tuple[int, int, int] = (8, 96, 128)
    groups: int = 1
    sigmas: tuple[float, float] = (0.5, 1.5)

    def __str__(self) -> str:
        text = "k = {}, {} to {}, {} x {} x {}".format(self.kernel_size, *self.channels, *self.size)
        if self.groups > 1:
            text += f", {self.groups} groups"
        if self.sigmas != Case.sigmas:
            text += ", sigma {:g} to {:g}".format(*self.sigmas)
        return text


CASES = (
    *(Case(kernel_size) for kernel_size in (5, 7, 9, 11, 15, 31)),
    Case(15, size=(1, 32, 32)),
    Case(15, size=(3, 97, 131)),
    Case(15, size=(1, 1024, 1024)),
    Case(15, (3, 32), (16, 224, 224)),
    Case(9, (32, 32), (100, 32, 32)),
    Case(15, (64, 64), (16, 56, 56)),
    Case(13, (128, 128), (32, 14, 14)),
    Case(31, (128, 128), (32, 56, 56), groups=128),
    Case(31, sigmas=(3.0, 6.0)),
)


@dataclass(frozen=True)
class Result:
    """Times are microseconds a call, for each of `LAYOUTS`."""

    case: str
    dtype: str
    path: str
    error: float
    estimate: float
    frozen: list[float]
    cudnn: list[float]

    @property
    def speed_up(self) -> float:
        return min(self.cudnn) / min(self.frozen)

    def __str__(self) -> str:
        times = " | ".join("{:.0f} / {:.0f}".format(*pair) for pair in (self.cudnn, self.frozen))
        return (
            f"| {self.case} | {self.dtype} | {self.path} | {times} | {self.estimate:.0f} "
            f"| {self.speed_up:.2f} | {self.error:.1e} |"
        )


def run(
    cases: Iterable[Case], report: Callable[[str], object] = print, device: str = "cuda"
) -> list[Result]:
    """Check and time every case in float32 and float16, and `report` a Markdown table by lines.

    Raises `RuntimeError` for an output that is not the CPU's.
    """
    cudnn = torch.backends.cudnn
    report(
        f"\ncuDNN {cudnn.version()}. Microseconds a call, for contiguous / channels-last input.\n"
    )
    report("| Case | dtype | Path | cuDNN | Frozen | Estimate | Speed-up | Error |")
    report("|---" * 8 + "|")
    results = []
    with cudnn.flags(enabled=True, benchmark=True, allow_tf32=True), torch.no_grad():
        for case in cases:
            for dtype in (torch.float32, torch.float16):
                results.append(measure(case, dtype, device))
                report(str(results[-1]))
    return results


def measure(case: Case, dtype: torch.dtype, device: str) -> Result:
    generator = torch.Generator().manual_seed(0)
    layer = pruned_layer(case, generator)
    batch, height, width = case.size
    input = torch.randn(batch, case.channels[0], height, width, generator=generator).to(dtype)
    inputs = [input.to(device, memory_format=layout) for layout in LAYOUTS]
    frozen = freeze(layer).to(device, dtype)
    assert isinstance(frozen, FrozenConv2d)

    # Two images are enough to catch a wrong offset between images, and keep the CPU's part short.
    checked = sorted({0, batch - 1})
    expected = layer(input[checked].float())
    difference = torch.stack([frozen(x)[checked].cpu() - expected for x in inputs])
    error = float(difference.abs().max() / expected.abs().max())
    if not error < LARGEST_ERROR:
        raise RuntimeError(f"{case}, {dtype}: off by {error:.1e} of the CPU's largest output")

    dense = dense_twin(layer)
    twins = [copy.deepcopy(dense).to(device, dtype, memory_format=layout) for layout in LAYOUTS]
    calls = [functools.partial(frozen, x) for x in inputs]
    calls += [functools.partial(twin, x) for twin, x in zip(twins, inputs, strict=True)]
    times, path = microseconds(calls, device), frozen.path(inputs[0])
    name = str(dtype).removeprefix("torch.")
    return Result(str(case), name, path.name, error, path.cost(*case.size), times[:2], times[2:])


def pruned_layer(case: Case, generator: torch.Generator) -> GaussianConv2d:
    """Four components a pair, anywhere in the window, with 40% of them pruned."""
    shape = (case.channels[1], case.channels[0] // case.groups, 4)
    count, limit = math.prod(shape), case.kernel_size / 2 - 1.5
    live = torch.randperm(count, generator=generator).view(shape) < 0.6 * count
    return GaussianConv2d.from_components(
        torch.randn(shape, generator=generator) * live,
        torch.empty(*shape, 2).uniform_(-limit, limit, generator=generator),
        torch.empty(shape).uniform_(*case.sigmas, generator=generator),
        case.kernel_size,
        padding=case.kernel_size // 2,
        groups=case.groups,
    )


def dense_twin(layer: GaussianConv2d) -> nn.Conv2d:
    """It has no bias, which would cost cuDNN a second kernel and costs the separable path none."""
    twin = nn.Conv2d(
        layer.in_channels,
        layer.out_channels,
        layer.kernel_size,
        padding=layer.padding,
        groups=layer.groups,
        bias=False,
    )
    twin.weight.copy_(layer.kernel())
    return twin


def microseconds(calls: list[Callable[[], Tensor]], device: str, rounds: int = 9) -> list[float]:
    """Each call's median wall time, Python included, over bursts of about 5 ms taken in turn."""

    synchronize = torch.get_device_module(device).synchronize

    def burst(call: Callable[[], Tensor], count: int) -> float:
        synchronize()
        start = time.perf_counter()
        for _ in range(count):
            call()
        synchronize()
        return (time.perf_counter() - start) * 1e6 / count

    for call in calls:
        burst(call, 2)
    counts = [math.ceil(5000 / burst(call, 3)) for call in calls]
    times = [list(map(burst, calls, counts)) for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]
