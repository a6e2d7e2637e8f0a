"""Filters as sums of small separable terms, without pruned components or negligible tails."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from partwise.nn._filters import Filters

# The share of a component's mass that may be lost at each of its four sides. This is 3.7 sigma,
# and keeps the loss under that of rounding to half precision.
_TAIL = 1e-4
# The same share after `trimmed`, for a term of typical strength in its output channel: 3.5 sigma.
# More leaves fewer taps. On noise, the output is off by about this share of its largest value.
_TRIMMED_TAIL = 2.5e-4
# A weak term may lose a larger share, but no more than this, since its input may be far larger than
# those of the other terms.
_LARGEST_TAIL = 1e-3


@dataclass(frozen=True)
class Terms:
    """Small separable filters, in the order of their output channels, that add up to a layer.

    Term t adds to channel `target[t]` the correlation of channel `source[t]` with the outer
    product of `vertical[t]` and `horizontal[t]`, placed at `top[t]` and `left[t]` in the dilated
    window. The taps are (terms, taps) and the rest (terms,), all on the CPU.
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


def whole_terms(filters: Filters) -> Terms:
    """One term for each live component, with all the taps of the window."""
    geometry = filters.geometry
    vertical, horizontal = (taps.to("cpu", torch.float32) for taps in filters.dilated())
    live = vertical.any(dim=-1) & horizontal.any(dim=-1)
    target, member, _ = live.nonzero(as_tuple=True)
    group = target // (geometry.out_channels // geometry.groups)
    source = group * (geometry.in_channels // geometry.groups) + member
    corner = torch.zeros_like(target)
    return Terms(target, source, corner, corner, vertical[live], horizontal[live])


def split_into_terms(filters: Filters, span: int, alignment: int) -> Terms:
    """Cover each live component with squares of `span` taps; a narrow one needs just one.

    The components of a channel pair start at one place where they all fit from there, so that
    they can share a read. Every `left` is a multiple of `alignment`, which must divide `span`.
    """
    whole = whole_terms(filters)
    pair = whole.target * filters.geometry.in_channels + whole.source
    top, down = _cover(whole.vertical, pair, span, 1)
    left, across = _cover(whole.horizontal, pair, span, alignment)
    vertical = _mass_within(whole.vertical, top, span * down)
    horizontal = _mass_within(whole.horizontal, left, span * across)
    squares = down * across
    component = torch.repeat_interleave(squares)
    square = torch.arange(len(component)) - (squares.cumsum(0) - squares)[component]
    top = top[component] + span * (square // across[component])
    left = left[component] + span * (square % across[component])
    vertical = _cut(vertical[component], top, span)
    horizontal = _cut(horizontal[component], left, span)
    # Under a wide dilation, a square can fall between the taps.
    used = vertical.any(dim=1) & horizontal.any(dim=1)
    fields = whole.target[component], whole.source[component], top, left, vertical, horizontal
    return Terms(*(field[used] for field in fields))


def trimmed(filters: Filters) -> tuple[Terms, Tensor]:
    """Cut the tails off each term, for kernels whose time grows with the number of taps.

    Returns the terms, shifted to start at their first kept tap, and their (terms, 2) vertical and
    horizontal lengths.
    """
    terms = whole_terms(filters)
    tail = _tails(terms, filters).unsqueeze(1)
    (top, bottom), (left, right) = _support(terms.vertical, tail), _support(terms.horizontal, tail)
    lengths = torch.stack([bottom - top, right - left], dim=1) + 1
    span = int(lengths.max()) if len(terms) else 1
    moved = replace(
        terms,
        top=terms.top + top,
        left=terms.left + left,
        vertical=_cut(_mass_within(terms.vertical, top, lengths[:, 0]), top, span),
        horizontal=_cut(_mass_within(terms.horizontal, left, lengths[:, 1]), left, span),
    )
    return moved, lengths


def _tails(terms: Terms, filters: Filters) -> Tensor:
    energy = (terms.vertical.double().norm(dim=1) * terms.horizontal.double().norm(dim=1)) ** 2
    # That of the summed filters, which is less than their components' where those cancel.
    down, across = (taps.cpu().double() for taps in filters.dilated())
    summed = ((down @ down.mT) * (across @ across.mT)).sum(dim=(1, 2, 3)).clamp(min=0)
    typical = summed[terms.target] / terms.target.bincount()[terms.target]
    return (_TRIMMED_TAIL * (typical / energy).sqrt()).clamp(max=_LARGEST_TAIL)


def _support(taps: Tensor, tail: Tensor | float) -> tuple[Tensor, Tensor]:
    """The first and the last tap of each row, without a `tail` of its mass at each end."""
    mass = taps.abs().cumsum(dim=-1)
    share = mass / mass[:, -1:]
    return (share <= tail).sum(dim=-1), (share < 1 - tail).sum(dim=-1)


def _mass_within(taps: Tensor, start: Tensor, length: Tensor) -> Tensor:
    """Zero all but `length` taps of each row from `start`, and rescale those to keep its sum.

    The response to a constant input then stays exact, however bright that is.
    """
    position = torch.arange(taps.shape[1]) - start.unsqueeze(1)
    kept = taps * ((position >= 0) & (position < length.unsqueeze(1)))
    return kept * (taps.sum(dim=1, keepdim=True) / kept.sum(dim=1, keepdim=True))


def _cover(taps: Tensor, pair: Tensor, span: int, alignment: int) -> tuple[Tensor, Tensor]:
    """Where each row's taps start to matter, and how many spans reach to where they stop."""
    first, last = _support(taps, _TAIL)
    start = first // alignment * alignment
    shared = _least_in_pair(start, pair)
    start = torch.where(-_least_in_pair(-last, pair) < shared + span, shared, start)
    return start, (last - start) // span + 1


def _least_in_pair(values: Tensor, pair: Tensor) -> Tensor:
    pairs, index = pair.unique_consecutive(return_inverse=True)
    return pairs.scatter_reduce(0, index, values, "amin", include_self=False)[index]


def _cut(taps: Tensor, start: Tensor, span: int) -> Tensor:
    padded = torch.nn.functional.pad(taps, (0, span))
    return padded.gather(1, start[:, None] + torch.arange(span))
