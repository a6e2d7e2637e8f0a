"""Recognition with a learned model: model selection, and then verification by alignment."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._features.leaves import Filters
from partwise._model.detector import Detector
from partwise._model.examples import Grey
from partwise._recognition.alignment import make_rig, sketches, unlikeness
from partwise._recognition.glyphs import Glyph, Ground, as_grey, glyph_of
from partwise._recognition.selection import Selector
from partwise._results import Classification
from partwise._scoring.linear import project

# A glyph is aligned with up to this many examples: those whose sketches are nearest as they
# stand, and no more than so many times as far as the nearest. More are slower, and find little.
SHORTLIST, FARTHEST = 12, 2.6
# The step of the alignment whose sketches make the shortlist, and their integer for 1.
SHORTLIST_STEP, SKETCH_UNIT = 1, 64
# An example is bent to fit the glyph too, if the glyph fits it within this factor of its best fit.
CONTENDING = 1.5
# A class's examples vote together if their unlikenesses are within about this share.
VOTING = 0.15
# The log odds between two classes, for a factor of e in their unlikenesses.
SHARPNESS = 6.5

Likenesses = Callable[[Sequence[Glyph], Sequence[Grey]], list[NDArray[np.float64]]]


class Recogniser:
    """All that it knows follows from a model's leaves and exemplars."""

    def __init__(self, detector: Detector, filters: Filters) -> None:
        exemplars = [each for shape in detector.classes for each in shape.exemplars]
        lighter = np.mean([each.paper > each.ink for each in exemplars]) >= 0.5
        plain = bool(np.mean([each.plain for each in exemplars]) > 0.5)
        self._ground = Ground(plain, (1 if lighter else -1) * detector.signed)
        self.rig, self._names = make_rig(detector.signed), [s.label for s in detector.classes]
        flips = (1, -1)[: 1 + detector.ranges.mirror]
        classes = [
            [
                glyph_of(each.crop()[:, ::flip], self._ground)
                for flip in flips
                for each in shape.exemplars
            ]
            for shape in detector.classes
        ]
        self.labels = np.repeat(np.arange(len(classes)), list(map(len, classes)))
        self.glyphs = [glyph.levels for glyphs in classes for glyph in glyphs]
        self.sketches = np.array([sketches(self.rig, each) for each in self.glyphs])
        rough = self.sketches[:, SHORTLIST_STEP].reshape(len(self.glyphs), -1) * SKETCH_UNIT
        self.rough = np.rint(rough).clip(0, 127).astype(np.int8)
        self.squares = np.square(self.rough, dtype=np.float32).sum(axis=1)
        greys = [[as_grey(each, self._ground) for each in glyphs] for glyphs in classes]
        self.selector = Selector(filters, greys)

    def classify(
        self, images: Sequence[Grey], likenesses: Likenesses | None = None
    ) -> list[Classification]:
        """No result depends on the others in its batch. `likenesses` is another device's."""
        if not images:
            return []
        glyphs = [glyph_of(image, self._ground) for image in images]
        greys = [as_grey(each, self._ground) for each in glyphs]
        results = []
        for image, glyph, grey, alike in zip(
            images, glyphs, greys, (likenesses or self.likenesses)(glyphs, greys), strict=True
        ):
            odds = SHARPNESS * alike
            label = int(odds.argmax())
            merged = [name == self._names[label] for name in self._names]
            confidence = min(1.0, float(special.softmax(odds)[merged].sum())) * bool(
                glyph.levels.any()
            )
            parse = partial(self.selector.parse, grey, label, glyph.frame, image.shape)
            results.append(Classification(self._names[label], confidence, parse))
        return results

    def likenesses(self, glyphs: Sequence[Glyph], greys: Sequence[Grey]) -> list[NDArray]:
        """Each glyph's `likeness`."""
        selected = self.selector.evidence(greys).argmax(axis=1).tolist()
        return list(map(self._likeness, glyphs, selected))

    def _likeness(self, glyph: Glyph, selected: int) -> NDArray[np.float64]:
        rig, own = self.rig, sketches(self.rig, glyph.levels)
        rough = own[SHORTLIST_STEP].reshape(1, -1) * np.float32(SKETCH_UNIT)
        distances = self.squares - 2 * project(self.rough, rough)[:, 0] + (rough**2).sum()
        listed = shortlist(self.labels, distances, selected)
        forth = np.array([unlikeness(rig, glyph.levels, own, self.sketches[i]) for i in listed])
        both_ways = [
            one + unlikeness(rig, self.glyphs[i], self.sketches[i], own)
            if one <= CONTENDING * forth.min()
            else 2 * one
            for i, one in zip(listed, forth, strict=True)
        ]
        return likeness(self.labels, listed, np.array(both_ways))


def shortlist(of_examples: NDArray[np.intp], distances: NDArray, selected: int) -> NDArray[np.intp]:
    """The nearest examples, the nearest of the class that was selected, and one rival."""
    order = np.argsort(distances, kind="stable")
    labels, near = of_examples[order], distances[order] <= FARTHEST * distances.min()
    near[SHORTLIST:] = False
    near[[0, np.argmax(labels == selected)]] = True
    # Where one class has them all, aligning more of its examples would change nothing.
    if (labels[near] == labels[0]).all():
        near[2:] = False
    near[np.argmax(labels != labels[0])] = True
    return order[near]


def likeness(labels: NDArray[np.intp], listed: NDArray[np.intp], both_ways: NDArray) -> NDArray:
    """Each class's, as minus the logarithm of its unlikeness; -inf off the shortlist."""
    votes = np.full(labels[-1] + 1, -np.inf)
    np.logaddexp.at(votes, labels[listed], -np.log(both_ways + 1e-3) / VOTING)
    return VOTING * votes
