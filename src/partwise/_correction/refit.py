"""Learning one class's score again, from where it stands.

The data that it was trained on is gone, so the old weights are the prior: a logistic regression
learns a small change to them. The examples, the right marks and the surest unmarked detections are
its matches. Its mistakes are the wrong marks, and the candidates that rank far below the instances.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from partwise._correction.pages import NEAR, Sightings, odds_of
from partwise._features.pyramid import Pyramid
from partwise._geometry.boxes import Boxes, ious
from partwise._model.detector import SCORE
from partwise._model.classes import ClassModel
from partwise._model.examples import Grey
from partwise._model.exemplars import Exemplar
from partwise._model.resolution import nearest_pyramid_level
from partwise._pipeline.suppression import one_for_each_object
from partwise._scoring.linear import Features, score
from partwise._training.data.examples import Example, Tones
from partwise._training.scorers.calibration import TEMPERATURE
from partwise._training.scorers.cross_validation import APART
from partwise._training.scorers.regression import logistic
from partwise._training.scorers.roi_features import Drill, joined

# Warped views: of all the examples, of each mark, of each adopted instance, and the most of a kind.
VIEWS_OF_EXAMPLES, VIEWS_OF_A_MARK, VIEWS_OF_ADOPTED, MOST_VIEWS = 40, 20, 4, 200
# Pulls the change towards none.
DECAY = 3e-4
# The weight of the wrong marks, beside 1 for the matches and 1 for the background. More would
# unlearn true instances, since a wrong mark is often a true instance with a bad box.
WRONG_WEIGHT = 0.05
# The share of the old weights that gives way at a class's first correction. It is all of this with
# up to the second count of examples, and from the third count of background candidates.
YIELDED, FEW, PLENTY = 0.5, 3, 1000
# Likewise, the share of their say that a proposal's strength and a box's oddness lose. They come
# from the first examples, and the linear head has now seen more.
DISTRUSTED = 0.6
# This many times the count of detections, and this many more for each image, are kept out of the
# background, unless another class has the third in log odds more.
SPARED, SPARED_AN_IMAGE, OUTBID = 2.5, 8, 1.0
# The share of the detections that is adopted, the most, and their least log odds.
ADOPTED, MOST_ADOPTED, SURE = 0.3, 30, 1.5
# A class adopts at its first correction alone, and with at least this many marks. Otherwise one
# that is often wrong goes on teaching itself its mistakes.
VOUCHING = 2
# The matches keep their mean log odds, give or take this much to keep the count of detections.
LEEWAY = 1.5
# Each mark is put this far on its side of even odds, by moving it no further than the second.
MARGIN, FURTHEST, PASSES = 2.0, 30.0, 30


class Pupil:
    """A class that has learned its marks, and can still learn from unmarked instances.

    `shape` has all its marks, of which it had `earlier` before. `rest` is its other candidates.
    """

    def __init__(
        self,
        shape: ClassModel,
        earlier: int,
        rest: Sightings,
        drill: Callable[[list[Example], int], Drill],
        scales: tuple[float, float],
    ) -> None:
        self._old, self._earlier, self._rest = shape, earlier, rest
        self._drill, self._scales = drill, scales
        right, wrong = (
            [example_of(each.exemplar) for each in shape.marks if each.right == verdict]
            for verdict in (True, False)
        )
        some = shape.exemplars[:: -(-len(shape.exemplars) // VIEWS_OF_EXAMPLES)]
        self._drills = [drill(list(map(example_of, some)), VIEWS_OF_EXAMPLES)]
        self._mistakes = [rest.features[:0], *(m.features for m in shape.marks if not m.right)]
        if right:
            self._drills.append(drill(right, min(VIEWS_OF_A_MARK * len(right), MOST_VIEWS)))
        if wrong:
            views = drill(wrong, min(VIEWS_OF_A_MARK * len(wrong), MOST_VIEWS))
            self._mistakes.append(views.features[views.match])
        ranked = self._ranked(shape)
        self._detected = ranked[self._odds(shape)[ranked] > 0]
        self._shape = self._fitted(shape)

    def surest(self) -> Sightings:
        """Unmarked detections that are worth taking as examples.

        The class was sure of each, and surer than of any wrong mark; and it still likes them.
        """
        old = self._old
        if self._earlier or len(old.marks) < VOUCHING:
            return self._rest.only(self._detected[:0])
        wrong = (odds_of(old, each, self._scales) for each in old.marks if not each.right)
        level = max([SURE, *(each.max(initial=0) for each in wrong)])
        sure = self._odds(old) > self._rest.rival.clip(level)
        sure &= self._odds(self._shape) > self._rest.rival.clip(0)
        rows = self._ranked(self._shape)[: round(ADOPTED * len(self._detected))]
        rows = rows[sure[rows]]
        spread = np.linspace(0, len(rows) - 1, min(len(rows), MOST_ADOPTED))
        return self._rest.only(rows[spread.astype(int)])

    def finish(self, adopted: list[Example]) -> ClassModel:
        if not adopted:
            return self._shape
        self._drills.append(self._drill(adopted, VIEWS_OF_ADOPTED * len(adopted)))
        return self._fitted(self._shape)

    def _odds(self, shape: ClassModel) -> NDArray[np.float64]:
        return odds_of(shape, self._rest, self._scales)

    def _apart(self) -> Boxes:
        return self._rest.xyxy + APART * self._rest.image[:, None]

    def _ranked(self, shape: ClassModel) -> NDArray[np.intp]:
        """The best candidate of each unmarked object, best first."""
        odds = self._odds(shape)
        return one_for_each_object(self._apart(), np.zeros(len(odds), np.int32), odds)[0]

    def _background(self, judge: ClassModel) -> Features:
        """The candidates that are not on a likely instance."""
        rest, apart = self._rest, self._apart()
        count = SPARED * len(self._detected) + SPARED_AN_IMAGE * len(np.unique(rest.image))
        top = self._ranked(judge)[: round(count)]
        top = top[rest.rival[top] < self._odds(judge)[top].clip(0) + OUTBID]
        return rest.features[ious(apart, apart[top]).max(axis=1, initial=0) <= NEAR]

    def _fitted(self, judge: ClassModel) -> ClassModel:
        """The old class, changed. `judge` says which candidates are background."""
        old, drill, background = self._old, joined(self._drills), self._background(judge)
        novelty = min(1, FEW / len(old.exemplars)) * min(1, len(background) / PLENTY)
        novelty *= not self._earlier
        matches = drill.features[drill.match]
        others = np.concatenate([drill.features[~drill.match], background])
        groups = matches, others, np.concatenate(self._mistakes)
        counts, features = np.array([len(each) for each in groups]), np.concatenate(groups)
        importance = np.repeat((1, 1, WRONG_WEIGHT) / counts.clip(1), counts)

        new = _changed(old, -YIELDED * novelty * old.trained.weights[SCORE].ravel(), 0)
        offset = TEMPERATURE * score(new.trained, features).astype(float)
        offset -= offset @ importance / importance.sum()
        match = np.arange(len(features)) < len(matches)
        new = _changed(
            new, logistic(features, match, importance, DECAY, offset)[0] / TEMPERATURE, 0
        )
        new = _trusting(new, 1 - DISTRUSTED * novelty)
        return obeying(_changed(new, 0, -self._rise(new, matches)), matches, self._scales)

    def _rise(self, new: ClassModel, matches: Features) -> float:
        """What to take off the new log odds, so that 0.5 is still a good threshold."""
        old, count = self._old.trained, len(self._detected)
        rise = float(np.mean(score(new.trained, matches) - score(old, matches)))
        if count:
            rise += (new.trained.trust - old.trust) * self._rest.strength[self._detected].mean()
            border = self._odds(new)[self._ranked(new)[count - 1 : count + 1]]
            if len(border) == 2:
                rise += np.clip(border.mean() - rise, -LEEWAY, LEEWAY)
        return rise


def obeying(
    shape: ClassModel, matches: Features, scales: tuple[float, float], more: ArrayLike = 0
) -> ClassModel:
    """With about the least change that puts every mark on its side of even odds, by `MARGIN`.

    Changes are measured from the usual match, which they therefore leave almost where it is.
    `more` is added to each mark's margin.
    """
    centre = matches.mean(axis=0, dtype=np.float32)
    common = 0.1 * float(np.square(matches - centre).sum(axis=1).mean()) + 1
    margins = np.add(np.full(len(shape.marks), MARGIN), more)
    marks = [(n, each) for n, each in enumerate(shape.marks) if len(each.features)]
    left = FURTHEST + margins - MARGIN
    for _ in range(PASSES):
        before = left.sum()
        for n, mark in marks:
            odds, sign = odds_of(shape, mark, scales), 1 if mark.right else -1
            if (move := min(margins[n] - sign * odds.max(), left[n])) > 0.01:
                apart = mark.features[odds.argmax()] - centre
                step = sign * move / (apart @ apart + common)
                shape = _changed(shape, step * apart, step * (common - apart @ centre))
                left[n] -= move
        if left.sum() == before:
            break
    return shape


def _changed(shape: ClassModel, weights: NDArray[np.floating] | float, bias: float) -> ClassModel:
    old = shape.trained
    linear_head = replace(old, weights=old.weights.copy(), bias=old.bias.copy())
    linear_head.weights[SCORE] += np.broadcast_to(weights, old.unseen.size).reshape(
        old.unseen.shape
    )
    linear_head.bias[SCORE] += bias
    return replace(shape, linear_head=linear_head)


def _trusting(shape: ClassModel, factor: float) -> ClassModel:
    linear_head = replace(shape.trained, trust=factor * shape.trained.trust)
    proportions = replace(shape.proportions, trust=factor * shape.proportions.trust)
    return replace(shape, linear_head=linear_head, proportions=proportions)


def example_of(exemplar: Exemplar) -> Example:
    """At its first size again, though without the detail that halving lost."""
    factor, coarsest = 2**exemplar.octave, int(nearest_pyramid_level(exemplar.size / 4))

    def enlarged(grey: Grey) -> Pyramid:
        size = factor * grey.shape[1], factor * grey.shape[0]
        return Pyramid(np.array(Image.fromarray(grey).resize(size)), coarsest)

    return Example(
        0,
        enlarged(exemplar.grey),
        None if exemplar.opacity is None else enlarged(exemplar.opacity),
        factor * exemplar.centre.astype(float),
        exemplar.full_sides.astype(float),
        Tones(exemplar.paper, exemplar.ink, exemplar.plain),
        exemplar.cut_out,
    )
