"""Recognition of a batch of glyphs: model selection, and then verification by alignment."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from partwise._cuda import alignment, tiles
from partwise._cuda.bottom_up import bottom_up
from partwise._cuda.leaves import Filters, leaf_evidence
from partwise._cuda.plan import stages_of
from partwise._cuda.pyramid import Pyramid
from partwise._cuda.tensors import upload
from partwise._model.examples import Grey
from partwise._recognition.glyphs import Glyph
from partwise._recognition.recogniser import (
    CONTENDING,
    SHORTLIST_STEP,
    SKETCH_UNIT,
    Recogniser,
    likeness,
    shortlist,
)
from partwise._recognition.selection import PYRAMID_LEVEL, Selector

# Pairs of glyphs that are aligned together. Each takes about 1 MB.
PAIRS = 1024


class Examples:
    """A `Recogniser`'s tables on a device. It does not refer to the recogniser, so that can die."""

    def __init__(self, recogniser: Recogniser, filters: Filters, device: torch.device) -> None:
        self._selector, self._labels = recogniser.selector, recogniser.labels
        self._filters, self._device = filters, device
        self._rig = alignment.prepare(recogniser.rig, device)
        self._glyphs = upload(recogniser.glyphs, np.float32, device)
        self._sketches = upload(recogniser.sketches.transpose(0, 1, 3, 4, 2), np.float32, device)
        rough = recogniser.rough.reshape(recogniser.sketches[:, 0].shape).transpose(0, 2, 3, 1)
        self._rough = upload(rough, np.float64, device).flatten(1)
        self._squares = upload(recogniser.squares, np.float64, device)

    def likenesses(self, glyphs: Sequence[Glyph], greys: Sequence[Grey]) -> list[NDArray]:
        """The twin of `Recogniser.likenesses`."""
        selected = selection(self._selector, self._filters, greys, self._device).argmax(axis=1)
        levels = upload([each.levels for each in glyphs], np.float64, self._device)
        own = alignment.sketches(self._rig, levels)
        rough = own[:, SHORTLIST_STEP].flatten(1) * SKETCH_UNIT
        distances = self._squares - 2 * rough @ self._rough.T + (rough**2).sum(1, keepdim=True)
        lists = [
            shortlist(self._labels, *each)
            for each in zip(distances.cpu().numpy(), selected.tolist(), strict=True)
        ]

        counts = np.array([len(each) for each in lists])
        starts, glyph = np.cumsum(counts) - counts, np.repeat(np.arange(len(lists)), counts)
        example, given, known = np.concatenate(lists), (levels, own), (self._glyphs, self._sketches)
        forth = self._unlikeness(given, glyph, self._sketches, example)
        close, back = forth <= CONTENDING * np.minimum.reduceat(forth, starts)[glyph], forth.copy()
        back[close] = self._unlikeness(known, example[close], own, glyph[close])
        pairs = zip(lists, np.split(forth + back, starts[1:]), strict=True)
        return [likeness(self._labels, *each) for each in pairs]

    def _unlikeness(
        self, bent: tuple[Tensor, Tensor], which: NDArray, targets: Tensor, towards: NDArray
    ) -> NDArray[np.float64]:
        """Of some glyphs, which come with their sketches, each towards one of the `targets`."""
        results = []
        for pairs in upload([which, towards], np.int64, self._device).split(PAIRS, dim=1):
            glyphs, own = (each[pairs[0]].double() for each in bent)
            results.append(alignment.unlikeness(self._rig, glyphs, own, targets[pairs[1]].double()))
        return torch.cat(results).cpu().numpy()


def selection(
    selector: Selector, filters: Filters, glyphs: Sequence[Grey], device: torch.device
) -> NDArray[np.float64]:
    """The twin of `Selector.evidence`."""
    stages, leaves = stages_of(selector.plan, device), len(selector.plan.parts[0])
    run = max(
        1, tiles.BATCH_BYTES // (selector.pitch**2 * tiles.bytes_a_cell(selector.plan, leaves))
    )
    at_roots = []
    for first in range(0, len(glyphs), run):
        column, window = selector.column(glyphs[first : first + run])
        pyramid = Pyramid(upload(column[None], np.uint8, device), PYRAMID_LEVEL)
        maps = bottom_up(stages, leaf_evidence(filters, pyramid, window)[1])[-1]
        at_roots.append(selector.at_roots(maps).cpu().numpy())
    return selector.by_class(np.hstack(at_roots))
