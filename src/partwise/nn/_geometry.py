"""The arguments of a 2-D convolution, checked once, and the sizes that follow from them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from numbers import Integral
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from partwise._errors import PartwiseError

Pair = tuple[int, int]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")
# With more padding than this, PyTorch's CPU convolution can fall back to a far slower kernel.
_MAX_CPU_PADDING = 3


def as_pair(name: str, value: int | Sequence[int], least: int) -> Pair:
    """Read one integer, or two, as (vertical, horizontal)."""
    pair = tuple(value) if isinstance(value, Sequence) else (value, value)
    if len(pair) != 2 or not all(isinstance(v, Integral) and v >= least for v in pair):
        raise PartwiseError(
            f"{name} must be one or two integers of at least {least}, not {value!r}"
        )
    return int(pair[0]), int(pair[1])


@dataclass(frozen=True)
class Geometry:
    """A convolution's arguments, without its weights. The fields mean what `nn.Conv2d`'s do."""

    in_channels: int
    out_channels: int
    kernel_size: Pair
    stride: Pair
    padding: Pair | str
    dilation: Pair
    groups: int
    padding_mode: str

    @classmethod
    def checked(
        cls,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int],
        padding: int | Sequence[int] | str,
        dilation: int | Sequence[int],
        groups: int,
        padding_mode: str,
    ) -> Self:
        """Accept the forms that `nn.Conv2d` does, and raise `PartwiseError` for any other."""
        counts = {"groups": groups, "in_channels": in_channels, "out_channels": out_channels}
        for name, count in counts.items():
            if not isinstance(count, Integral) or count < 1:
                raise PartwiseError(f"{name} must be a positive integer, not {count!r}")
            if count % groups:
                raise PartwiseError(f"{name}={count} is not divisible by groups={groups}")
        if padding_mode not in _PADDING_MODES:
            raise PartwiseError(
                f"padding_mode must be one of {_PADDING_MODES}, not {padding_mode!r}"
            )
        strides = as_pair("stride", stride, 1)
        if not isinstance(padding, str):
            padding = as_pair("padding", padding, 0)
        elif padding not in ("same", "valid"):
            raise PartwiseError(f"padding must be 'same', 'valid' or integers, not {padding!r}")
        elif padding == "same" and strides != (1, 1):
            raise PartwiseError(f"padding='same' needs a stride of 1, not {stride!r}")
        return cls(
            int(in_channels),
            int(out_channels),
            as_pair("kernel_size", kernel_size, 1),
            strides,
            padding,
            as_pair("dilation", dilation, 1),
            int(groups),
            padding_mode,
        )

    @classmethod
    def of(cls, layer: Any) -> Self:
        """That of an `nn.Conv2d`, or of anything with its attributes."""
        return cls.checked(*(getattr(layer, field.name) for field in fields(cls)))

    def arguments(self) -> dict[str, Any]:
        """The keywords that give an `nn.Conv2d` this geometry."""
        return asdict(self)

    def __str__(self) -> str:
        defaults = {
            "stride": (1, 1),
            "padding": (0, 0),
            "dilation": (1, 1),
            "groups": 1,
            "padding_mode": "zeros",
        }
        text = f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}"
        for name, default in defaults.items():
            if getattr(self, name) != default:
                text += f", {name}={getattr(self, name)!r}"
        return text

    @property
    def extent(self) -> Pair:
        """The (rows, columns) of input that the dilated window covers."""
        (rows, columns), (down, across) = self.kernel_size, self.dilation
        return (rows - 1) * down + 1, (columns - 1) * across + 1

    @property
    def margins(self) -> tuple[int, int, int, int]:
        """The padding as (left, right, top, bottom), the order of `functional.pad`."""
        if self.padding == "same":
            rows, columns = self.extent
            return (columns - 1) // 2, columns // 2, (rows - 1) // 2, rows // 2
        rows, columns = (0, 0) if isinstance(self.padding, str) else self.padding
        return columns, columns, rows, rows

    def output_size(self, height: int, width: int) -> Pair:
        left, right, top, bottom = self.margins
        return (
            (height + top + bottom - self.extent[0]) // self.stride[0] + 1,
            (width + left + right - self.extent[1]) // self.stride[1] + 1,
        )

    def check_input(self, shape: Sequence[int]) -> None:
        """Raise `PartwiseError` unless an input of this shape gives an output."""
        if torch.jit.is_tracing():  # sizes are then tensors, and each comparison warns
            return
        if len(shape) not in (3, 4) or shape[-3] != self.in_channels:
            raise PartwiseError(
                f"the layer takes {self.in_channels} channels, as ([batch,] {self.in_channels}, "
                f"height, width), but the input has shape {tuple(shape)}"
            )
        if min(*shape[-2:], *self.output_size(*shape[-2:])) < 1:
            raise PartwiseError(
                f"an input of {shape[-2]} x {shape[-1]} with padding={self.padding!r} is too small "
                f"for a window of {self.extent[0]} x {self.extent[1]}"
            )

    def extend(self, input: Tensor) -> tuple[Tensor, Pair]:
        """Apply reflect, replicate or circular padding. Zero padding is left to the caller.

        Returns the input, and the (top, left) zeros that it still needs.
        """
        left, _, top, _ = margins = self.margins
        if self.padding_mode == "zeros":
            return input, (top, left)
        return functional.pad(input, margins, self.padding_mode), (0, 0)

    def convolve(self, input: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        """What an `nn.Conv2d` with these arguments, filter and bias computes."""
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = self.extend(input)
        elif input.is_cpu and max(self.margins) > _MAX_CPU_PADDING:
            input, padding = functional.pad(input, self.margins), (0, 0)
        return functional.conv2d(
            input, kernel, bias, self.stride, padding, self.dilation, self.groups
        )
