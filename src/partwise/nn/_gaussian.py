"""A filter as a sum of Gaussians, and the bounds on their means and spreads.

    g_k(p) = exp(-|p - mean_k|^2 / (2 sigma_k^2))     p runs over the window
    G_k    = g_k / sum_p g_k(p)
    W      = sum_k weight_k G_k

G_k is the outer product of a vertical and a horizontal softmax, which cannot give 0 / 0.
"""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from partwise.nn._geometry import Pair

# Pixels between a mean and the window's edge. Closer in, the window cuts off much of the Gaussian.
MARGIN = 1.5
# A narrower Gaussian falls between pixels, and its mean gets no gradient.
MIN_SIGMA = 0.5


def mean_limit(size: int) -> float:
    """How far a mean may lie from the centre of a window that is `size` pixels across."""
    return max(size / 2 - MARGIN, 0.0)


# Parameters are reflected at their bounds, not clamped. Within the bounds both are the identity,
# but beyond them a reflection has a slope of -1 or 1, so a component never loses its gradient.


def bounded_mean(raw: Tensor, kernel_size: Pair) -> Tensor:
    """Reflect (..., 2) offsets, as often as it takes, into the limits for this window."""
    axes = []
    for axis, size in enumerate(kernel_size):
        limit, offset = mean_limit(size), _widened(raw[..., axis])
        if limit == 0:
            axes.append(offset * 0)
            continue
        phase = torch.remainder(offset + limit, 4 * limit)
        reflected = torch.where(phase <= 2 * limit, phase - limit, 3 * limit - phase)
        axes.append(torch.where(offset.abs() <= limit, offset, reflected))
    return torch.stack(axes, dim=-1)


def bounded_sigma(raw: Tensor) -> Tensor:
    """Reflect spreads that are under the least one."""
    raw = _widened(raw)
    return torch.where(raw >= MIN_SIGMA, raw, 2 * MIN_SIGMA - raw)


def factors(
    weight: Tensor, mean: Tensor, sigma: Tensor, kernel_size: Pair
) -> tuple[Tensor, Tensor]:
    """Each component's vertical (..., n, kh) and horizontal (..., n, kw) taps.

    The vertical ones carry the weight.
    """
    vertical = _taps(mean[..., 0], sigma, kernel_size[0])
    return weight.unsqueeze(-1) * vertical, _taps(mean[..., 1], sigma, kernel_size[1])


def dense_kernel(vertical: Tensor, horizontal: Tensor) -> Tensor:
    """Sum the components' outer products into (..., kh, kw), in at least single precision."""
    with _without_autocast(vertical.device.type):
        return _widened(vertical).transpose(-1, -2) @ _widened(horizontal)


def _taps(mean: Tensor, sigma: Tensor, size: int) -> Tensor:
    position = torch.arange(size, dtype=mean.dtype, device=mean.device) - (size - 1) / 2
    distance = (position - mean.unsqueeze(-1)) / sigma.unsqueeze(-1)
    taps = torch.softmax(-0.5 * distance * distance, dim=-1)
    # The products of far tails are subnormal, and those slow a CPU's convolution many times over.
    return taps.masked_fill(taps <= torch.finfo(taps.dtype).eps ** 1.5, 0.0)


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _without_autocast(device_type: str) -> AbstractContextManager:
    if device_type == "meta":
        return nullcontext()
    return torch.autocast(device_type, enabled=False)
