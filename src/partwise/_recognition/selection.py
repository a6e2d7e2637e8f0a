"""Model selection (equation 9) on glyphs: which class's objects have the most evidence.

The objects are learned from the examples' glyphs as detection's are from their boxes, with the
same leaves. A batch of glyphs is laid in a column, and one bottom-up pass serves for all.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise._features.leaves import Filters, leaf_evidence
from partwise._features.patches import planes
from partwise._features.pyramid import Pyramid, Window
from partwise._model.examples import Grey
from partwise._model.hierarchy import UNITS_PER_NAT
from partwise._model.patterns import PITCH
from partwise._model.resolution import cell_size
from partwise._recognition.glyphs import SIDE
from partwise._search.bottom_up import bottom_up
from partwise._search.parses import Forest
from partwise._search.plan import make_plan
from partwise._search.top_down import top_down
from partwise._simd.emitting import LANES
from partwise._training.templates.composition import compose
from partwise._training.templates.config import TemplateConfig

PYRAMID_LEVEL = 4
CELL = round(cell_size(PYRAMID_LEVEL))
# An object has this many leaves each way.
SITES = 5
# A leaf's evidence depends on pixels up to this many cells away.
SEEN = 5
# A glyph's place is known, so its lattices need not coarsen, and its parts move little.
STRIDES, SPREADS = ((1, 1),) * 3, (0.35, 0.3, 0.2)
# The evidence that a place may lose by taking a shared part, at the first two levels.
LOSS = (25.0, 50.0)


class Selector:
    def __init__(self, filters: Filters, classes: Sequence[Sequence[Grey]]) -> None:
        """`classes` has the glyphs of each class."""
        self._filters = filters
        profiles, labels = [], []
        for label, glyphs in enumerate(classes):
            some = glyphs[:: -(-len(glyphs) // TemplateConfig.per_class)]
            profiles += [self._profile(each) for each in some]
            labels += [label] * len(some)
        hierarchy, centres, _ = compose(profiles, STRIDES, LOSS)
        levels = zip(hierarchy.levels, SPREADS, strict=True)
        stiff = tuple(replace(level, spread=np.full_like(level.spread, s)) for level, s in levels)
        self.plan = make_plan(replace(hierarchy, levels=stiff), range(len(labels)))
        self._labels = np.array(labels)
        # Each glyph has a square of its own, too large for any part to reach a neighbour's.
        self._root = self.plan.margin + SEEN
        self.pitch = LANES * -(-int(2 * self._root.max() + 1) // LANES)
        middle = self._root + centres[0] + 0.5
        self._corner = np.rint(middle * CELL - SIDE / 2).astype(int)

    def evidence(self, glyphs: Sequence[Grey]) -> NDArray[np.float64]:
        """The nats of each class's best object, as (glyphs, classes)."""
        return self.by_class(self.at_roots(bottom_up(self.plan, self._leaves(glyphs))[-1]))

    def column(self, glyphs: Sequence[Grey]) -> tuple[Grey, Window]:
        """The glyphs as one image, and the window over it."""
        pads = np.column_stack([self._corner, self.pitch * CELL - SIDE - self._corner])
        column = np.pad(np.array(glyphs), [(0, 0), *pads], "edge").reshape(-1, self.pitch * CELL)
        return column, Window(PYRAMID_LEVEL, 0, 0, len(glyphs) * self.pitch, self.pitch)

    def at_roots(self, maps: Any) -> Any:
        """From the objects' maps of a column, on any device, to (objects, glyphs)."""
        return maps[:, int(self._root[0]) :: self.pitch, int(self._root[1])]

    def by_class(self, at_roots: NDArray[np.integer]) -> NDArray[np.float64]:
        firsts = np.flatnonzero(np.diff(self._labels, prepend=-1))
        return np.maximum.reduceat(at_roots, firsts).T / UNITS_PER_NAT

    def parse(
        self, glyph: Grey, label: int, frame: NDArray[np.float64], shape: tuple[int, ...]
    ) -> Forest:
        """The best parse as one class, in the image that `frame` maps the glyph to."""
        evidence = bottom_up(self.plan, self._leaves([glyph]))
        templates = np.flatnonzero(self._labels == label)
        best = templates[evidence[-1][templates, *self._root].argmax()]
        levels = top_down(self.plan, evidence, np.array([best]), self._root[None])
        to_glyph = np.vstack([np.column_stack([CELL * np.eye(2), -self._corner]), (0, 0, 1)])
        return Forest(self.plan.parts, frame @ to_glyph, shape, levels)

    def _profile(self, glyph: Grey) -> NDArray[np.float32]:
        span = (SITES - 1) * PITCH + 1
        rim = ((span + 2 * SEEN) * CELL - SIDE) // 2
        pyramid = Pyramid(np.pad(glyph, rim, "edge"), PYRAMID_LEVEL)
        leaves = leaf_evidence(
            self._filters, pyramid, Window(PYRAMID_LEVEL, SEEN, SEEN, span, span)
        )
        return leaves[::PITCH, ::PITCH].astype(np.float32)

    def _leaves(self, glyphs: Sequence[Grey]) -> NDArray[np.int8]:
        column, window = self.column(glyphs)
        return planes(leaf_evidence(self._filters, Pyramid(column, PYRAMID_LEVEL), window))
