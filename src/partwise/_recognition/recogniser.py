"""Recognition with a learned model: model selection proposes, and alignment scores."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._model.detector import Detector
from partwise._model.examples import Grey
from partwise._model.poses import TURNS
from partwise._recognition.alignment import alignment_tables, descriptors, distance
from partwise._recognition.glyphs import Glyph, Ground, glyph_pixels, glyphs_of
from partwise._recognition.selection import Selector
from partwise._results import Classification
from partwise._scoring.roi_pooling import project
from partwise._search.backend import Backend

# A glyph is aligned with up to this many exemplars: those nearest to it before any warping.
SHORTLIST = 12
# None is more than this many times as far as the nearest. More are slower, and find little.
FARTHEST = 2.6
# The step of the alignment whose descriptors make the shortlist.
SHORTLIST_STEP = 1
# Those descriptors are stored in 8 bits, multiplied by this.
DESCRIPTOR_UNIT = 64
# An exemplar is bent to fit the glyph too, if the glyph fits it within this factor of its best fit.
CONTENDING = 1.5
# A class's exemplars vote together if their distances are within about this share.
VOTING = 0.15
# The log odds between two classes, for a factor of e in their distances.
SHARPNESS = 6.5


class Recogniser:
    """All that it knows follows from a model's leaves, exemplars and ranges."""

    def __init__(self, detector: Detector) -> None:
        exemplars = [each for shape in detector.classes for each in shape.exemplars]
        lighter = np.mean([each.paper > each.ink for each in exemplars]) >= 0.5
        plain = bool(np.mean([each.plain for each in exemplars]) > 0.5)
        self._ground = ground = Ground(plain, (1 if lighter else -1) * detector.signed)
        self._tables = alignment_tables(detector.signed)
        self._names = [each.label for each in detector.classes]
        self._angles = [turn * 360 / TURNS for turn in detector.ranges.turns]
        flips = (1, -1)[: 1 + detector.ranges.mirror]
        classes = [
            [glyphs_of(e.crop()[:, ::flip], ground)[0] for flip in flips for e in shape.exemplars]
            for shape in detector.classes
        ]
        self._labels = np.repeat(np.arange(len(classes)), list(map(len, classes)))
        self._glyphs = [glyph.levels for glyphs in classes for glyph in glyphs]
        self._descriptors = np.array([descriptors(self._tables, each) for each in self._glyphs])
        self._rough = np.rint(_rough(self._descriptors)).clip(0, 127).astype(np.int8)
        self._squares = np.square(self._rough, dtype=np.float32).sum(axis=1)
        pixels = [[glyph_pixels(each, ground) for each in glyphs] for glyphs in classes]
        self._selector = Selector(detector.leaves, pixels)

    def classify(self, images: Sequence[Grey], backend: Backend) -> list[Classification]:
        """No result depends on the others in its batch."""
        if not images:
            return []
        queries = [_Query(self, glyphs_of(each, self._ground, self._angles)) for each in images]
        nearest = [glyph_pixels(each.nearest(), self._ground) for each in queries]
        selected = self._selector.evidence(backend, nearest).argmax(axis=1).tolist()
        return list(map(self._classified, images, queries, selected))

    def _classified(self, image: Grey, query: "_Query", selected: int) -> Classification:
        listed = shortlist(self._labels, query.distances, selected)
        both_ways = self._aligned_distances(query, listed)
        odds = SHARPNESS * class_scores(self._labels, listed, both_ways)
        label = int(odds.argmax())
        best = listed[np.where(self._labels[listed] == label, both_ways, np.inf).argmin()]
        glyph, merged = query.nearest(best), [name == self._names[label] for name in self._names]
        confidence = min(1.0, float(special.softmax(odds)[merged].sum())) * bool(glyph.levels.any())
        pixels = glyph_pixels(glyph, self._ground)
        parse = partial(self._selector.parse, pixels, label, glyph.frame, image.shape)
        return Classification(self._names[label], confidence, parse)

    def _aligned_distances(self, query: "_Query", listed: NDArray[np.intp]) -> NDArray[np.float64]:
        """To some exemplars after alignment, summed over warping the query and the exemplar."""
        tables, theirs = self._tables, self._descriptors
        own = query.descriptors[query.angle[listed]]
        pairs = list(zip(listed.tolist(), own, strict=True))
        forth = [distance(tables, query.nearest(i).levels, mine, theirs[i]) for i, mine in pairs]
        back = [
            distance(tables, self._glyphs[i], theirs[i], mine)
            if one <= CONTENDING * min(forth)
            else one
            for (i, mine), one in zip(pairs, forth, strict=True)
        ]
        return np.add(forth, back)


class _Query:
    """One image's glyph at each angle, and the angle at which each exemplar is nearest to it."""

    def __init__(self, known: Recogniser, glyphs: list[Glyph]) -> None:
        self._glyphs = glyphs
        self.descriptors = np.array([descriptors(known._tables, each.levels) for each in glyphs])
        rough = _rough(self.descriptors)
        table = known._squares[:, None] - 2 * project(known._rough, rough) + (rough**2).sum(axis=1)
        self.angle, self.distances = table.argmin(axis=1), table.min(axis=1)

    def nearest(self, exemplar: int | None = None) -> Glyph:
        """To one exemplar, or to any."""
        return self._glyphs[self.angle[self.distances.argmin() if exemplar is None else exemplar]]


def _rough(of_glyphs: NDArray[np.float32]) -> NDArray[np.float32]:
    """Of each glyph's descriptors, the one that makes the shortlist, as a row in 8-bit units."""
    return of_glyphs[:, SHORTLIST_STEP].reshape(len(of_glyphs), -1) * np.float32(DESCRIPTOR_UNIT)


def shortlist(
    of_exemplars: NDArray[np.intp], distances: NDArray, selected: int
) -> NDArray[np.intp]:
    """The nearest exemplars, the nearest of the class that was selected, and one rival."""
    order = np.argsort(distances, kind="stable")
    labels, near = of_exemplars[order], distances[order] <= FARTHEST * distances.min()
    near[SHORTLIST:] = False
    near[[0, np.argmax(labels == selected)]] = True
    # Where one class has them all, aligning more of its exemplars would change nothing.
    if (labels[near] == labels[0]).all():
        near[2:] = False
    near[np.argmax(labels != labels[0])] = True
    return order[near]


def class_scores(labels: NDArray[np.intp], listed: NDArray[np.intp], both_ways: NDArray) -> NDArray:
    """Minus the log of each class's soft minimum distance; -inf off the shortlist."""
    votes = np.full(labels[-1] + 1, -np.inf)
    np.logaddexp.at(votes, labels[listed], -np.log(both_ways + 1e-3) / VOTING)
    return VOTING * votes
