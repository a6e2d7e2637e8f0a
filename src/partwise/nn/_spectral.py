"""A differentiable convolution for training on a CPU, whose time hardly depends on the window.

With X, K and E the spectra of the input, the filters and the output's gradient:

    output = X conj(K)        input's gradient = E K^T        filters' gradient = X^T conj(E)

Padding, strides and dilation are all in the positions at which the bases are sampled.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from partwise._scratch import scratch
from partwise._simd.reals import Reals
from partwise.nn._arrays import aligned_empty, as_maps, as_tensor, is_plain
from partwise.nn._costs import dense_cost, spectral_cost
from partwise.nn._dft import Bases, basis, correlate, from_spectra, mix, to_spectra
from partwise.nn._geometry import Geometry, Pair

# Spectra of up to this many values reuse a buffer. Higher saves more page faults, and holds more
# memory for the life of the thread.
_LARGEST_SCRATCH = 2**24


def convolve(geometry: Geometry, input: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    """What an `nn.Conv2d` computes, in the frequency domain where that is clearly faster."""
    if supports_spectral(geometry, input, kernel, bias):
        size = len(input), input.shape[2], input.shape[3]
        if spectral_cost(geometry, *size) < dense_cost(geometry, *size, input.device, input.dtype):
            channels_last = input.stride(1) == 1 < input.stride(3)
            return spectral_convolution(geometry, input, kernel, bias, channels_last)
    return geometry.convolve(input, kernel, bias)


def supports_spectral(
    geometry: Geometry, input: Tensor, kernel: Tensor, bias: Tensor | None
) -> bool:
    """Whether `spectral_convolution` can run: one group, a batch, and plain float32 on a CPU."""
    return (
        not (torch.compiler.is_compiling() or torch.jit.is_tracing())
        and all(is_plain(each) for each in (input, kernel, bias) if each is not None)
        and not torch.is_autocast_enabled("cpu")
        and geometry.groups == 1
        and input.ndim == 4
        and len(input) > 0
    )


def spectral_convolution(
    geometry: Geometry,
    input: Tensor,
    kernel: Tensor,
    bias: Tensor | None,
    channels_last: bool = True,
) -> Tensor:
    """`geometry.convolve`, where `supports_spectral` holds. A channels-last output saves a copy."""
    extended, zeros = geometry.extend(input)
    size = geometry.output_size(*input.shape[2:])
    return _Convolution.apply(
        extended, kernel, bias, _Sampling(geometry, zeros, size, channels_last)
    )


class _Sampling(NamedTuple):
    """How to convolve an input that needs no padding but `zeros`, which is (top, left)."""

    geometry: Geometry
    zeros: Pair
    output_size: Pair
    channels_last: bool

    def bases(self, input_size: tuple[int, ...]) -> tuple[Bases, Bases, Bases]:
        """The DFT bases of the input, the filters and the output."""
        geometry, axes = self.geometry, []
        for axis, (size, zeros) in enumerate(zip(input_size, self.zeros, strict=True)):
            count, stride = self.output_size[axis], geometry.stride[axis]
            reach = (count - 1) * stride + geometry.extent[axis]
            # Neither end of the padded input may wrap round onto a pixel of the other.
            period = 2 * math.ceil(max(size + zeros, reach - zeros) / 2)
            taps = basis(period, 0, geometry.dilation[axis], geometry.kernel_size[axis])
            axes.append((basis(period, zeros, 1, size), taps, basis(period, 0, stride, count)))
        inputs, filters, outputs = zip(*axes, strict=True)
        return inputs, filters, outputs

    def directly(self, input: Tensor, kernel: Tensor) -> Tensor:
        geometry = self.geometry
        if geometry.padding_mode == "zeros":
            return geometry.convolve(input, kernel, None)
        return functional.conv2d(input, kernel, None, geometry.stride, 0, geometry.dilation)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, input: Tensor, kernel: Tensor, bias: Tensor | None, sampling: _Sampling
    ) -> Tensor:
        inputs, filters, outputs = ctx.bases = sampling.bases(input.shape[2:])
        batch, channels = len(input), len(kernel)
        spectra = _transformed(input, inputs, None if ctx.needs_input_grad[1] else "given")
        spectrum = _transformed(kernel.transpose(0, 1), filters, "filters")
        mixed = mix(spectra, spectrum, True, _spectra_buffer("mixed", inputs, batch, channels))
        kept = torch.from_numpy(spectra) if ctx.needs_input_grad[1] else None
        ctx.sampling = sampling
        ctx.save_for_backward(input, kernel, kept)
        ctx.save_for_forward(input, kernel)
        offsets = None if bias is None else bias.detach().numpy()
        return as_tensor(_restored(mixed, outputs, offsets), sampling.channels_last)

    @staticmethod
    def backward(ctx: Any, *errors: Tensor) -> tuple[Tensor | None, ...]:
        (error,), (input, kernel, spectra) = errors, ctx.saved_tensors
        wants_input, wants_kernel, wants_bias, _ = ctx.needs_input_grad
        input_gradient = kernel_gradient = None
        bias_gradient = error.sum((0, 2, 3)) if wants_bias else None
        if torch.is_grad_enabled() or not is_plain(error):
            # Higher derivatives and batches of errors need operations that PyTorch can follow.
            pull_back = torch.func.vjp(ctx.sampling.directly, input, kernel)[1]
            return *pull_back(error), bias_gradient, None
        inputs, filters, outputs = ctx.bases
        error_spectra = _transformed(error, outputs, "given")
        if wants_input:
            buffer = _spectra_buffer("mixed", inputs, len(input), input.shape[1])
            mixed = mix(error_spectra, _transformed(kernel, filters, "filters"), False, buffer)
            input_gradient = as_tensor(_restored(mixed, inputs), ctx.sampling.channels_last)
        if wants_kernel:
            buffer = _spectra_buffer("filters", inputs, kernel.shape[1], len(kernel))
            spectrum = correlate(spectra.numpy(), error_spectra, buffer)
            kernel_gradient = as_tensor(_restored(spectrum, filters)).transpose(0, 1).contiguous()
        return input_gradient, kernel_gradient, bias_gradient, None

    @staticmethod
    def jvp(ctx: Any, *changes: Any) -> Tensor:
        (input, kernel), directly = ctx.saved_tensors, ctx.sampling.directly
        change = directly(changes[0], kernel) + directly(input, changes[1])
        return change if changes[2] is None else change + changes[2][:, None, None]


def _spectra_buffer(name: str | None, bases: Bases, items: int, channels: int) -> Reals:
    """An array for spectra: the scratch buffer of this name, or without a name a new one."""
    shape = len(bases[0]) * len(bases[1]) // 2, items, 2 * channels
    if name is None or math.prod(shape) > _LARGEST_SCRATCH:
        return aligned_empty(shape)
    return scratch(f"spectral.{name}", shape, np.float32)


def _transformed(tensor: Tensor, bases: Bases, name: str | None) -> Reals:
    return to_spectra(
        as_maps(tensor), bases, _spectra_buffer(name, bases, len(tensor), tensor.shape[1])
    )


def _restored(spectra: Reals, bases: Bases, offsets: Reals | None = None) -> Reals:
    items, channels = spectra.shape[1], spectra.shape[2] // 2
    maps = aligned_empty((items, bases[0].shape[1], bases[1].shape[1], channels))
    offsets = np.zeros(channels, np.float32) if offsets is None else offsets
    return from_spectra(spectra, bases, offsets, maps)
