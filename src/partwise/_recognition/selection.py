"""Model selection (equation 9) on glyphs: which class's templates have the most evidence.

The templates are learned from the exemplars' glyphs as detection's are from their boxes, with the
same leaves. A batch of glyphs is laid in a column, and one bottom-up pass serves for all.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from partwise._features.patches import planes
from partwise._features.pyramid import Pyramid, Window
from partwise._model.edges import Edges
from partwise._model.examples import Grey
from partwise._model.hierarchy import UNITS_PER_NAT
from partwise._model.leaves import Leaves
from partwise._model.patterns import PITCH
from partwise._model.resolution import cell_size
from partwise._recognition.glyphs import SIDE
from partwise._search.backend import CPU, Backend
from partwise._search.bottom_up import Evidence
from partwise._search.parses import Forest
from partwise._search.plan import make_plan
from partwise._search.top_down import top_down
from partwise._simd.emitting import LANES
from partwise._training.templates.composition import compose

PYRAMID_LEVEL = 4
CELL = round(cell_size(PYRAMID_LEVEL))
# The glyphs of a class that become templates. More select better, and take longer.
MOST_TEMPLATES = 10
# A template has this many leaves each way.
SITES = 5
# A leaf's evidence depends on pixels up to this many cells away.
SEEN = 5
# A glyph's place is known, so its lattices need not coarsen, and its parts move little.
STRIDES = ((1, 1),) * 3
SPREADS = (0.35, 0.3, 0.2)
# The evidence that a place may lose by taking a shared part, at the first two levels.
LOSS = (25.0, 50.0)


class Selector:
    def __init__(self, leaves: Leaves | Edges, classes: Sequence[Sequence[Grey]]) -> None:
        """`classes` has the glyphs of each class."""
        self._leaves = leaves
        profiles, labels = [], []
        for label, glyphs in enumerate(classes):
            some = glyphs[:: -(-len(glyphs) // MOST_TEMPLATES)]
            profiles += [self._profile(each) for each in some]
            labels += [label] * len(some)
        hierarchy, centres, _ = compose(profiles, STRIDES, LOSS)
        levels = zip(hierarchy.levels, SPREADS, strict=True)
        stiff = tuple(replace(level, spread=np.full_like(level.spread, s)) for level, s in levels)
        self._plan = make_plan(replace(hierarchy, levels=stiff), range(len(labels)))
        self._labels = np.array(labels)
        # Each glyph has a square of its own, too large for any part to reach a neighbour's.
        self._root = self._plan.margin + SEEN
        self._pitch = LANES * -(-int(2 * self._root.max() + 1) // LANES)
        middle = self._root + centres[0] + 0.5
        self._corner = np.rint(middle * CELL - SIDE / 2).astype(int)

    def evidence(self, backend: Backend, glyphs: Sequence[Grey]) -> NDArray[np.float64]:
        """The nats of each class's best template, as (glyphs, classes)."""
        at_roots = self._maps(backend, glyphs).roots[:, self._root[0] :: self._pitch, self._root[1]]
        firsts = np.flatnonzero(np.diff(self._labels, prepend=-1))
        return np.maximum.reduceat(at_roots, firsts).T / UNITS_PER_NAT

    def parse(
        self, glyph: Grey, label: int, frame: NDArray[np.float64], shape: tuple[int, ...]
    ) -> Forest:
        """The best parse as one class, in the image that `frame` maps the glyph to."""
        evidence = self._maps(CPU, [glyph])
        templates = np.flatnonzero(self._labels == label)
        best = templates[evidence.roots[templates, *self._root].argmax()]
        levels = top_down(self._plan, evidence, np.array([best]), self._root[None])
        to_glyph = np.vstack([np.column_stack([CELL * np.eye(2), -self._corner]), (0, 0, 1)])
        return Forest(self._plan.parts, frame @ to_glyph, shape, levels)

    def _profile(self, glyph: Grey) -> NDArray[np.float32]:
        span = (SITES - 1) * PITCH + 1
        rim = ((span + 2 * SEEN) * CELL - SIDE) // 2
        pyramid = Pyramid(np.pad(glyph, rim, "edge"), PYRAMID_LEVEL)
        leaves = CPU.leaf_evidence(
            self._leaves, pyramid, Window(PYRAMID_LEVEL, SEEN, SEEN, span, span)
        )
        return leaves[::PITCH, ::PITCH].astype(np.float32)

    def _maps(self, backend: Backend, glyphs: Sequence[Grey]) -> Evidence:
        side = self._pitch * CELL
        pads = np.column_stack([self._corner, side - SIDE - self._corner])
        column = Pyramid(np.pad(glyphs, [(0, 0), *pads], "edge").reshape(-1, side), PYRAMID_LEVEL)
        window = Window(PYRAMID_LEVEL, 0, 0, len(glyphs) * self._pitch, self._pitch)
        leaves = backend.leaf_evidence(self._leaves, column, window)
        return backend.bottom_up(self._plan, planes(leaves))
