"""Copies for inference, which choose the fastest path for each input."""

import copy
import importlib.util
from collections.abc import Callable
from typing import Any, Self, TypeGuard

import torch
from torch import Tensor, fx, nn

from partwise._errors import PartwiseError
from partwise.nn._arrays import is_channels_last
from partwise.nn._dense import Dense
from partwise.nn._depthwise import Depthwise
from partwise.nn._filters import Filters, Path
from partwise.nn._fourier import Fourier
from partwise.nn._gaussian import dense_kernel, factors
from partwise.nn._geometry import Geometry
from partwise.nn._layer import Convolution, GaussianConv2d
from partwise.nn._separable import Separable
from partwise.nn._winograd import Winograd

# The choice of path is cached for this many shapes of input, which bounds memory.
_CHOICES_KEPT = 1024


def freeze(network: nn.Module) -> nn.Module:
    """A copy of a layer or network for inference, in evaluation mode and with fixed parameters.

    Each `GaussianConv2d` becomes a layer that picks a method of convolution from its input's
    shape, layout, dtype and device. The pick rests on estimates and not on timings, so it is
    repeatable. Outputs differ from the original's by about 1e-3 of the largest one at most.
    """
    if not isinstance(network, nn.Module):
        raise PartwiseError(f"freeze takes a torch.nn.Module, not a {type(network).__name__}")
    frozen = {
        id(layer): FrozenConv2d(layer) for layer in network.modules() if _is_replaceable(layer)
    }
    # As deepcopy's memo, they stand in wherever the layer is referred to, so sharing survives.
    return copy.deepcopy(network, frozen).eval().requires_grad_(False)


def _is_replaceable(layer: nn.Module) -> TypeGuard[GaussianConv2d]:
    """Whether this is a Gaussian layer with no hook or override that a frozen one would lose."""
    return (
        isinstance(layer, GaussianConv2d)
        and type(layer).forward is GaussianConv2d.forward
        and type(layer).kernel is GaussianConv2d.kernel
        and not (layer._forward_hooks or layer._forward_pre_hooks)
    )


def candidate_paths(filters: Filters, dtype: torch.dtype, channels_last: bool) -> list[Path]:
    """The paths for input of this dtype and layout, on the filters' device. The first is dense."""
    device = filters.vertical.device
    paths: list[Path] = [Dense(filters, dtype)]
    if device.type in ("cpu", "cuda"):
        paths.append(Fourier(filters, dtype))
    if dtype != torch.float64 and device.type == "cpu":
        paths += [Separable(filters, dtype), Winograd(filters, dtype)]
        if channels_last:
            paths.append(Depthwise(filters, dtype))
    if dtype != torch.float64 and _runs_triton(device):
        from partwise.nn._triton_separable import TritonSeparable

        paths.append(TritonSeparable(filters, dtype))
    return paths


def _runs_triton(device: torch.device) -> bool:
    return (
        device.type == "cuda"
        and torch.version.hip is None
        and torch.cuda.get_device_capability(device) >= (8, 0)
        and importlib.util.find_spec("triton") is not None
    )


class FrozenConv2d(Convolution):
    """What `freeze` makes of a `GaussianConv2d`: its components' taps, as buffers."""

    vertical: Tensor
    horizontal: Tensor
    bias: Tensor | None
    _paths: dict[tuple[torch.dtype, torch.device, bool], list[Path]]
    _choices: dict[tuple[Any, ...], Callable[[Tensor], Tensor]]

    @torch.no_grad()
    def __init__(self, layer: GaussianConv2d) -> None:
        super().__init__(layer._geometry)
        vertical, horizontal = factors(layer.weight, layer.mean, layer.sigma, layer.kernel_size)
        self.register_buffer("vertical", vertical.to(layer.weight.dtype))
        self.register_buffer("horizontal", horizontal.to(layer.weight.dtype))
        self.register_buffer("bias", None if layer.bias is None else layer.bias.clone())
        self._clear_caches()

    def forward(self, input: Tensor) -> Tensor:
        recording = torch.compiler.is_compiling() or torch.jit.is_tracing()
        recording = recording or isinstance(input, fx.Proxy)
        if recording or (input.requires_grad and torch.is_grad_enabled()):
            return _traceable_convolution(
                self._geometry, input, self.vertical, self.horizontal, self.bias
            )
        device = input.device
        key = (input.shape, input.stride(), input.dtype, device, _autocast_dtype(device.type))
        run = self._choices.get(key)
        if run is None:
            if len(self._choices) >= _CHOICES_KEPT:
                self._choices = {}
            run = self._choices[key] = self._prepare(input)
        return run(input)

    def path(self, input: Tensor) -> Path:
        """The path that this input takes. Raises `PartwiseError` if it does not fit the layer."""
        self._geometry.check_input(input.shape)
        dtype, device = _working_dtype(input), input.device
        if dtype != _working_dtype(self.vertical) or device != self.vertical.device:
            raise PartwiseError(
                f"the input is {input.dtype} on {device}, "
                f"but the layer is {self.vertical.dtype} on {self.vertical.device}"
            )
        channels_last = is_channels_last(input)
        if (key := (dtype, device, channels_last)) not in self._paths:
            filters = Filters(self._geometry, self.vertical, self.horizontal, self.bias)
            self._paths[key] = candidate_paths(filters, dtype, channels_last)
        paths = self._paths[key]
        batch, _, height, width = input.shape if input.ndim == 4 else (1, *input.shape)
        return min(paths, key=lambda path: path.cost(batch, height, width)) if batch else paths[0]

    def _prepare(self, input: Tensor) -> Callable[[Tensor], Tensor]:
        path, dtype = self.path(input), _working_dtype(input)
        if input.ndim == 3:
            return lambda input: path(input.to(dtype).unsqueeze(0)).squeeze(0)
        if input.dtype != dtype:
            return lambda input: path(input.to(dtype))
        return path

    def extra_repr(self) -> str:
        return str(self._geometry)

    # Paths hold tables made from the buffers, so they are dropped when those move or are loaded.

    def _clear_caches(self) -> None:
        self._paths, self._choices = {}, {}

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        self._clear_caches()
        return super()._apply(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._clear_caches()
        super()._load_from_state_dict(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_paths": {}, "_choices": {}}


@fx.wrap
def _traceable_convolution(
    geometry: Geometry, input: Tensor, vertical: Tensor, horizontal: Tensor, bias: Tensor | None
) -> Tensor:
    """A dense convolution in PyTorch's own operations, which autograd and compilers can trace."""
    geometry.check_input(input.shape)
    return geometry.convolve(input, dense_kernel(vertical, horizontal).to(vertical.dtype), bias)


def _autocast_dtype(device_type: str) -> torch.dtype | None:
    if device_type != "meta" and torch.is_autocast_enabled(device_type):
        return torch.get_autocast_dtype(device_type)
    return None


def _working_dtype(tensor: Tensor) -> torch.dtype:
    """The dtype in which `conv2d` would use this tensor."""
    if tensor.dtype == torch.float64 or not tensor.is_floating_point():
        return tensor.dtype
    return _autocast_dtype(tensor.device.type) or tensor.dtype
