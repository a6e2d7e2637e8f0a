"""Inference by FFT, whose time does not depend on the filters' shapes."""

import math

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from partwise.nn._arrays import is_channels_last
from partwise.nn._costs import LARGEST_SPECTRUM_BYTES, fourier_cost
from partwise.nn._filters import Filters
from partwise.nn._geometry import Pair

# The filters' spectra are cached for this many sizes of input. More trade memory for speed.
_SPECTRA_KEPT = 2


class Fourier:
    """Transform the input, mix its channels at each frequency, and transform back."""

    name = "fft"

    def __init__(self, filters: Filters, dtype: torch.dtype) -> None:
        self._filters = filters
        self._real = torch.promote_types(dtype, torch.float32)
        self._spectra: dict[Pair, Tensor] = {}

    def cost(self, batch: int, height: int, width: int) -> float:
        vertical = self._filters.vertical
        rows, columns = self._period(height, width)
        pairs = vertical.shape[0] * vertical.shape[1]
        if pairs * rows * columns * self._real.itemsize > LARGEST_SPECTRUM_BYTES:
            return math.inf
        return fourier_cost(self._filters.geometry, batch, rows * columns, vertical.device)

    def __call__(self, input: Tensor) -> Tensor:
        geometry, bias = self._filters.geometry, self._filters.bias
        batch, _, height, width = input.shape
        period = self._period(height, width)
        extended, zeros = geometry.extend(input)
        spectrum = self._spectrum(period, zeros)

        spectra = torch.fft.rfft2(extended.to(self._real), period)
        if geometry.groups == geometry.in_channels:
            mixed = (spectra.unsqueeze(2) * spectrum).flatten(1, 2)
        else:
            # (frequency, group, batch, in) @ (frequency, group, in, out)
            by_frequency = (
                spectra.flatten(2).unflatten(1, (geometry.groups, -1)).permute(3, 1, 0, 2)
            )
            mixed = (by_frequency.contiguous() @ spectrum).permute(2, 1, 3, 0)
            mixed = mixed.reshape(batch, geometry.out_channels, *spectra.shape[2:])
        periodic = torch.fft.irfft2(mixed, period, norm="forward")

        (rows, columns), (down, across) = geometry.output_size(height, width), geometry.stride
        result = periodic[..., : rows * down : down, : columns * across : across]
        layout = torch.channels_last if is_channels_last(input) else torch.contiguous_format
        output = torch.empty_like(result, dtype=input.dtype, memory_format=layout)
        if bias is None:
            return output.copy_(result)
        return torch.add(result, bias[:, None, None], out=output)

    def _period(self, height: int, width: int) -> Pair:
        """The size of transform at which nothing wraps round into the output."""
        geometry = self._filters.geometry
        left, right, top, bottom = geometry.margins

        def period(size: int, before: int, after: int, extent: int) -> int:
            needed = size + before + after
            if geometry.padding_mode == "zeros":
                # One run of zeros pads both ends, since the transform is periodic.
                needed = max(size + max(before, after), needed - extent + 1, extent)
            return next_fast_len(needed, real=True)

        rows, columns = geometry.extent
        return period(height, top, bottom, rows), period(width, left, right, columns)

    def _spectrum(self, period: Pair, zeros: Pair) -> Tensor:
        spectrum = self._spectra.get(period)
        if spectrum is None:
            spectrum = self._transform_filters(period, zeros)
            self._spectra = dict([*self._spectra.items(), (period, spectrum)][-_SPECTRA_KEPT:])
        return spectrum

    def _transform_filters(self, period: Pair, zeros: Pair) -> Tensor:
        geometry = self._filters.geometry
        vertical, horizontal = (
            torch.nn.functional.pad(taps.to(self._real), (0, size - taps.shape[-1])).roll(-by, -1)
            for taps, size, by in zip(self._filters.dilated(), period, zeros, strict=True)
        )
        # Conjugated, because conv2d correlates; and it carries the inverse transform's 1 / size.
        spectrum = torch.fft.ifft(vertical).transpose(-1, -2) @ torch.fft.ihfft(horizontal)
        spectrum = spectrum.unflatten(0, (geometry.groups, -1))
        if geometry.groups == geometry.in_channels:
            return spectrum.squeeze(2)
        return spectrum.flatten(3).permute(3, 0, 2, 1).contiguous()
