"""Terms with as few taps as the error allows, for kernels whose time goes with their taps."""

from dataclasses import replace

import torch
from torch import Tensor

from partwise.nn._terms import Terms, cut, mass_within, support

__all__ = ["trimmed"]

# The share of mass that a term of its output channel's typical strength loses at each side: 3.4
# sigma. On noise, the output is then off by about this share of its largest value.
_TAIL = 3e-4
# A weak term may lose a larger share, up to this: its input may be far larger than the others'.
_LARGEST_TAIL = 1e-3


def trimmed(terms: Terms) -> tuple[Terms, Tensor]:
    """The terms, each moved to where its taps start to matter, and how many it then has a side."""
    tail = _tails(terms).unsqueeze(1)
    (top, bottom), (left, right) = support(terms.vertical, tail), support(terms.horizontal, tail)
    lengths, span = torch.maximum(bottom - top, right - left) + 1, terms.vertical.shape[1]
    moved = replace(
        terms,
        top=terms.top + top,
        left=terms.left + left,
        vertical=cut(mass_within(terms.vertical, top, lengths), top, span),
        horizontal=cut(mass_within(terms.horizontal, left, lengths), left, span),
    )
    return moved, lengths


def _tails(terms: Terms) -> Tensor:
    energy = (terms.vertical.double().norm(dim=1) * terms.horizontal.double().norm(dim=1)) ** 2
    typical = terms.target.bincount(energy)[terms.target] / terms.target.bincount()[terms.target]
    return (_TAIL * (typical / energy).sqrt()).clamp(max=_LARGEST_TAIL)
