"""The trainable layer."""

import math
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, fx, nn

from partwise._errors import PartwiseError
from partwise.nn._gaussian import (
    MARGIN,
    MIN_SIGMA,
    bounded_mean,
    bounded_sigma,
    dense_kernel,
    factors,
    mean_limit,
)
from partwise.nn._geometry import Geometry, Pair, as_pair
from partwise.nn._spectral import convolve

# A new component's spread, in pixels. Wider gives smoother filters to start from.
_INITIAL_SIGMA = 0.8
# Tolerance for the rounding of components that were computed to lie on a bound.
_BOUND_SLACK = 1e-5


def _from_geometry(name: str) -> Any:
    return property(lambda self: getattr(self._geometry, name))


class Convolution(nn.Module):
    """A module with the descriptive attributes of `nn.Conv2d`, read-only."""

    in_channels: int = _from_geometry("in_channels")
    out_channels: int = _from_geometry("out_channels")
    kernel_size: Pair = _from_geometry("kernel_size")
    stride: Pair = _from_geometry("stride")
    padding: Pair | str = _from_geometry("padding")
    dilation: Pair = _from_geometry("dilation")
    groups: int = _from_geometry("groups")
    padding_mode: str = _from_geometry("padding_mode")

    def __init__(self, geometry: Geometry) -> None:
        super().__init__()
        self._geometry = geometry


class GaussianConv2d(Convolution):
    """A drop-in for `nn.Conv2d` whose filters are sums of Gaussians.

    Every pair of an output and an input channel has its own components, each with a learned
    weight, mean and spread. `components` is the (rows, columns) of the grid that their means start
    on; one integer stands for both. The other arguments are those of `nn.Conv2d`.

    Whatever an optimiser does, means stay 1.5 pixels inside the window's edge and spreads stay at
    0.5 or more: `mean` and `sigma` are the parameters `raw_mean` and `raw_sigma`, reflected at
    those bounds.

    Raises `PartwiseError` for arguments that `nn.Conv2d` refuses, for a window too small for its
    components, and, when called, for an input of the wrong shape.
    """

    bias: nn.Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] | str = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
        *,
        components: int | Sequence[int] = (2, 2),
    ) -> None:
        super().__init__(
            Geometry.checked(
                in_channels,
                out_channels,
                kernel_size,
                stride,
                padding,
                dilation,
                groups,
                padding_mode,
            )
        )
        self.components = as_pair("components", components, 1)
        _check_room(self.components, self.kernel_size)

        def parameter(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(shape, device=device, dtype=dtype))

        shape = (out_channels, in_channels // groups, math.prod(self.components))
        self.weight = parameter(*shape)
        self.raw_mean = parameter(*shape, 2)
        self.raw_sigma = parameter(*shape)
        self.register_parameter("bias", parameter(out_channels) if bias else None)
        self.reset_parameters()

    @classmethod
    def from_components(
        cls,
        weight: Tensor,
        mean: Tensor,
        sigma: Tensor,
        kernel_size: int | Sequence[int],
        stride: int | Sequence[int] = 1,
        padding: int | Sequence[int] | str = 0,
        dilation: int | Sequence[int] = 1,
        groups: int = 1,
        bias: Tensor | None = None,
        padding_mode: str = "zeros",
    ) -> Self:
        """A layer with copies of these components, in the dtype and on the device of `weight`.

        `weight` and `sigma` are (out, in / groups, n). `mean` is (out, in / groups, n, 2), as
        (dy, dx) in pixels from the window's centre. `bias` is (out,), or None for no bias.

        A zero weight is a pruned component, whose mean and spread may be anything. Any other
        component outside the bounds raises `PartwiseError`, as do shapes that disagree.
        """
        weight = torch.as_tensor(weight).detach()
        if not weight.is_floating_point():
            weight = weight.to(torch.get_default_dtype())
        if weight.ndim != 3 or weight.numel() == 0:
            raise PartwiseError(
                f"weight must have shape (out, in / groups, n), not {tuple(weight.shape)}"
            )
        out_channels, fan_in, count = weight.shape
        mean = _like(weight, "mean", mean, (*weight.shape, 2))
        sigma = _like(weight, "sigma", sigma, tuple(weight.shape))
        layer = cls(
            fan_in * groups,
            out_channels,
            kernel_size,
            stride,
            padding,
            dilation,
            groups,
            False,
            padding_mode,
            "meta",
            components=1,
        )
        pruned = weight == 0
        # Bounds are checked for live components alone, but 0 * NaN would still reach the filter.
        mean = torch.where(pruned.unsqueeze(-1) & ~mean.isfinite(), 0.0, mean)
        sigma = torch.where(pruned & ~sigma.isfinite(), _INITIAL_SIGMA, sigma)
        _check_bounds(weight[~pruned], mean[~pruned], sigma[~pruned], layer.kernel_size)

        def parameter(values: Tensor) -> nn.Parameter:
            return nn.Parameter(values.clone(memory_format=torch.contiguous_format))

        layer.components = (1, count)
        layer.weight, layer.raw_mean, layer.raw_sigma = map(parameter, (weight, mean, sigma))
        if bias is not None:
            layer.bias = parameter(_like(weight, "bias", bias, (out_channels,)))
        return layer

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Put the means on their grid, and draw weights as `nn.Conv2d` would for n taps."""
        bound = self.weight[0].numel() ** -0.5
        self.weight.uniform_(-bound, bound)
        if self.bias is not None:
            self.bias.uniform_(-bound, bound)
        rows, columns = (
            [mean_limit(size) * ((2 * cell + 1) / count - 1) for cell in range(count)]
            for count, size in zip(self.components, self.kernel_size, strict=True)
        )
        self.raw_mean.copy_(self.raw_mean.new_tensor([(y, x) for y in rows for x in columns]))
        self.raw_sigma.fill_(_INITIAL_SIGMA)

    @property
    def mean(self) -> Tensor:
        """(out, in / groups, n, 2): each component's (dy, dx) from the window's centre."""
        return bounded_mean(self.raw_mean, self.kernel_size)

    @property
    def sigma(self) -> Tensor:
        """(out, in / groups, n): each component's standard deviation, in pixels."""
        return bounded_sigma(self.raw_sigma)

    def kernel(self) -> Tensor:
        """The dense (out, in / groups, kh, kw) filter, differentiable."""
        return _summed(self.weight, self.mean, self.sigma, self.kernel_size)

    def forward(self, input: Tensor) -> Tensor:
        return _convolved(self._geometry, input, self.kernel(), self.bias)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Also take a pruned layer's state, which may have fewer components a pair."""
        weight = state.get(prefix + "weight")
        if isinstance(weight, Tensor) and weight.shape[:-1] == self.weight.shape[:-1]:
            missing = max(self.weight.shape[2] - weight.shape[2], 0)
            for name, filler in (("weight", 0), ("raw_mean", 0), ("raw_sigma", _INITIAL_SIGMA)):
                if missing and (values := state.get(prefix + name)) is not None:
                    more = values.new_full((*values.shape[:2], missing, *values.shape[3:]), filler)
                    state[prefix + name] = torch.cat([values, more], dim=2)
        super()._load_from_state_dict(state, prefix, *rest)

    def extra_repr(self) -> str:
        bias = ", bias=False" if self.bias is None else ""
        return f"{self._geometry}, components={self.components}{bias}"


def with_components(
    geometry: Geometry, weight: Tensor, mean: Tensor, sigma: Tensor, bias: Tensor | None
) -> GaussianConv2d:
    """`GaussianConv2d.from_components`, with the other arguments from a geometry."""
    arguments = geometry.arguments()
    del arguments["in_channels"], arguments["out_channels"]
    return GaussianConv2d.from_components(weight, mean, sigma, bias=bias, **arguments)


def kernel_of(layer: GaussianConv2d | nn.Conv2d) -> Tensor:
    """The dense (out, in / groups, kh, kw) filter of either kind of layer."""
    return layer.kernel() if isinstance(layer, GaussianConv2d) else layer.weight


def _summed(weight: Tensor, mean: Tensor, sigma: Tensor, kernel_size: Pair) -> Tensor:
    return dense_kernel(*factors(weight, mean, sigma, kernel_size)).to(weight.dtype)


def _convolved(geometry: Geometry, input: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
    geometry.check_input(input.shape)
    return convolve(geometry, input, kernel, bias)


# These branch on shapes and dtypes, which `torch.fx` does not know, so it records each as one call.
for _name in ("bounded_mean", "bounded_sigma", "_summed", "_convolved"):
    fx.wrap(_name)


def _check_room(components: Pair, kernel_size: Pair) -> None:
    """Refuse a grid whose means could not lie a pixel apart."""
    for count, size in zip(components, kernel_size, strict=True):
        if count - 1 > 2 * mean_limit(size):
            raise PartwiseError(
                f"kernel_size={kernel_size} is too small for components={components}: "
                f"{count} in a line need a window of {count - 1 + 2 * MARGIN:g}, not {size}"
            )


def _like(weight: Tensor, name: str, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    values = torch.as_tensor(values, dtype=weight.dtype, device=weight.device).detach()
    if values.shape != shape:
        raise PartwiseError(
            f"{name} must have shape {shape}, to go with a weight of shape {tuple(weight.shape)}, "
            f"not {tuple(values.shape)}"
        )
    return values


def _check_bounds(weight: Tensor, mean: Tensor, sigma: Tensor, kernel_size: Pair) -> None:
    for name, values in (("weight", weight), ("mean", mean), ("sigma", sigma)):
        if not values.isfinite().all():
            raise PartwiseError(f"{name} must be finite, not {values[~values.isfinite()][0]:g}")
    if (sigma < MIN_SIGMA - _BOUND_SLACK).any():
        raise PartwiseError(f"sigma must be at least {MIN_SIGMA}, not {sigma.min():g}")
    limits = tuple(mean_limit(size) for size in kernel_size)
    outside = (mean.abs() > mean.new_tensor(limits) + _BOUND_SLACK).any(dim=-1)
    if outside.any():
        dy, dx = mean[outside][0].tolist()
        raise PartwiseError(
            f"a mean of ({dy:g}, {dx:g}) is too far out for kernel_size={kernel_size}: "
            f"means lie within {limits} of the centre, {MARGIN} pixels inside the window"
        )
