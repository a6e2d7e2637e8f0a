"""The work that is left of some filters without their pruned components and negligible tails."""

from dataclasses import dataclass

import torch
from torch import Tensor

from partwise.nn._filters import Filters

__all__ = ["Terms", "cut", "mass_within", "split_into_terms", "support"]

# The share of a component's mass that may be lost at each of its four sides. This is 3.7 sigma,
# and keeps the loss under that of rounding to half precision.
_TAIL = 1e-4


@dataclass(frozen=True)
class Terms:
    """Small separable filters, in the order of their output channels, that add up to a layer.

    Term t adds to channel `target[t]` the correlation of channel `source[t]` with the outer
    product of `vertical[t]` and `horizontal[t]`, placed at `top[t]` and `left[t]` in the dilated
    window. The taps are (terms, span) and the rest (terms,), all on the CPU.
    """

    target: Tensor
    source: Tensor
    top: Tensor
    left: Tensor
    vertical: Tensor
    horizontal: Tensor

    def __len__(self) -> int:
        return len(self.target)

    def reads(self) -> int:
        """How many runs of terms there are that read the same place for the same output."""
        places = torch.stack([self.target, self.source, self.top, self.left])
        return min(len(self), 1) + int(places.diff(dim=1).any(dim=0).sum())


def split_into_terms(filters: Filters, span: int, alignment: int) -> Terms:
    """Cover each live component with squares of `span` taps; a narrow one needs just one.

    The components of a channel pair start at one place where they all fit from there, so that
    they can share a read. Every `left` is a multiple of `alignment`, which must divide `span`.
    """
    geometry = filters.geometry
    vertical, horizontal = (taps.to("cpu", torch.float32) for taps in filters.dilated())
    live = (vertical != 0).any(dim=-1)
    target, member, _ = live.nonzero(as_tuple=True)
    group = target // (geometry.out_channels // geometry.groups)
    source = group * (geometry.in_channels // geometry.groups) + member
    vertical, horizontal = vertical[live], horizontal[live]

    pair = target * live.shape[1] + member
    top, down = _cover(vertical, pair, span, 1)
    left, across = _cover(horizontal, pair, span, alignment)
    vertical = mass_within(vertical, top, span * down)
    horizontal = mass_within(horizontal, left, span * across)
    squares = down * across
    component = torch.repeat_interleave(squares)
    square = torch.arange(len(component)) - (squares.cumsum(0) - squares)[component]
    top = top[component] + span * (square // across[component])
    left = left[component] + span * (square % across[component])
    vertical, horizontal = (
        cut(vertical[component], top, span),
        cut(horizontal[component], left, span),
    )
    # Under a wide dilation, a square can fall between the taps.
    used = vertical.any(dim=1) & horizontal.any(dim=1)
    fields = target[component], source[component], top, left, vertical, horizontal
    return Terms(*(field[used] for field in fields))


def support(taps: Tensor, tail: Tensor | float) -> tuple[Tensor, Tensor]:
    """The first and the last tap of each row, without a `tail` of its mass at each end."""
    mass = taps.abs().cumsum(dim=-1)
    share = mass / mass[:, -1:]
    return (share <= tail).sum(dim=-1), (share < 1 - tail).sum(dim=-1)


def mass_within(taps: Tensor, start: Tensor, length: Tensor) -> Tensor:
    """Only `length` taps of each row from `start` on, scaled to the whole row's sum.

    So what is lost with the tails does not show on flat input, however bright.
    """
    position = torch.arange(taps.shape[1]) - start.unsqueeze(1)
    kept = taps * ((position >= 0) & (position < length.unsqueeze(1)))
    return kept * (taps.sum(dim=1, keepdim=True) / kept.sum(dim=1, keepdim=True))


def _cover(taps: Tensor, pair: Tensor, span: int, alignment: int) -> tuple[Tensor, Tensor]:
    """Where each row's taps start to matter, and how many spans reach to where they stop."""
    first, last = support(taps, _TAIL)
    start = first // alignment * alignment
    shared = _least_in_pair(start, pair)
    start = torch.where(-_least_in_pair(-last, pair) < shared + span, shared, start)
    return start, (last - start) // span + 1


def _least_in_pair(values: Tensor, pair: Tensor) -> Tensor:
    pairs, index = pair.unique_consecutive(return_inverse=True)
    return pairs.scatter_reduce(0, index, values, "amin", include_self=False)[index]


def cut(taps: Tensor, start: Tensor, span: int) -> Tensor:
    padded = torch.nn.functional.pad(taps, (0, span))
    return padded.gather(1, start[:, None] + torch.arange(span))
