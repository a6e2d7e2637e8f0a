"""Recognition with a learned model: model selection, and then verification by alignment."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._evidence.leaves import Filters
from partwise._inference.verify import project
from partwise._model.detector import Detector
from partwise._model.examples import Grey
from partwise._recognition.alignment import Floats, make_rig, sketches, unlikeness
from partwise._recognition.glyphs import Glyph, Ground, as_grey, glyph_of
from partwise._recognition.selection import Selector
from partwise._results import Classification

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


class Recogniser:
    """All that it knows follows from a model's leaves and portraits."""

    def __init__(self, detector: Detector, filters: Filters) -> None:
        portraits = [each for shape in detector.classes for each in shape.portraits]
        lighter = np.mean([each.paper > each.ink for each in portraits]) >= 0.5
        plain = bool(np.mean([each.plain for each in portraits]) > 0.5)
        self._ground = Ground(plain, (1 if lighter else -1) * detector.signed)
        self._rig, self._names = make_rig(detector.signed), [s.label for s in detector.classes]
        flips = (1, -1)[: 1 + detector.ranges.mirror]
        classes = [
            [
                glyph_of(each.crop()[:, ::flip], self._ground)
                for flip in flips
                for each in shape.portraits
            ]
            for shape in detector.classes
        ]
        self._labels = np.repeat(np.arange(len(classes)), list(map(len, classes)))
        self._glyphs = [glyph.levels for glyphs in classes for glyph in glyphs]
        self._sketches = np.array([sketches(self._rig, each) for each in self._glyphs])
        rough = self._sketches[:, SHORTLIST_STEP].reshape(len(self._glyphs), -1) * SKETCH_UNIT
        self._rough = np.rint(rough).clip(0, 127).astype(np.int8)
        self._squares = np.square(self._rough, dtype=np.float32).sum(axis=1)
        greys = [[as_grey(each, self._ground) for each in glyphs] for glyphs in classes]
        self._selector = Selector(filters, greys)

    def classify(self, images: Sequence[Grey]) -> list[Classification]:
        """No result depends on the others in its batch."""
        if not images:
            return []
        glyphs = [glyph_of(image, self._ground) for image in images]
        greys = [as_grey(each, self._ground) for each in glyphs]
        results = []
        for image, glyph, grey, evidence in zip(
            images, glyphs, greys, self._selector.evidence(greys), strict=True
        ):
            odds = SHARPNESS * self._likeness(glyph, int(evidence.argmax()))
            label = int(odds.argmax())
            merged = [name == self._names[label] for name in self._names]
            confidence = min(1.0, float(special.softmax(odds)[merged].sum())) * bool(
                glyph.levels.any()
            )
            parse = partial(self._selector.parse, grey, label, glyph.frame, image.shape)
            results.append(Classification(self._names[label], confidence, parse))
        return results

    def _likeness(self, glyph: Glyph, selected: int) -> NDArray[np.float64]:
        """Each class's, as minus the logarithm of its unlikeness; -inf off the shortlist."""
        rig, own = self._rig, sketches(self._rig, glyph.levels)
        listed = self._shortlist(own, selected)
        forth = np.array([unlikeness(rig, glyph.levels, own, self._sketches[i]) for i in listed])
        both_ways = [
            one + unlikeness(rig, self._glyphs[i], self._sketches[i], own)
            if one <= CONTENDING * forth.min()
            else 2 * one
            for i, one in zip(listed, forth, strict=True)
        ]
        votes = np.full(len(self._names), -np.inf)
        np.logaddexp.at(votes, self._labels[listed], -np.log(np.add(both_ways, 1e-3)) / VOTING)
        return VOTING * votes

    def _shortlist(self, own: Floats, selected: int) -> NDArray[np.intp]:
        """The nearest examples, the nearest of the class that was selected, and one rival."""
        rough = own[SHORTLIST_STEP].reshape(1, -1) * np.float32(SKETCH_UNIT)
        distances = self._squares - 2 * project(self._rough, rough)[:, 0] + (rough**2).sum()
        order = np.argsort(distances, kind="stable")
        labels, near = self._labels[order], distances[order] <= FARTHEST * distances.min()
        near[SHORTLIST:] = False
        near[[0, np.argmax(labels == selected)]] = True
        # Where one class has them all, aligning more of its examples would change nothing.
        if (labels[near] == labels[0]).all():
            near[2:] = False
        near[np.argmax(labels != labels[0])] = True
        return order[near]
