"""Making a class obey its marks: each ends on its side of even odds."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from partwise._geometry.boxes import Boxes, ious
from partwise._geometry.pose import Pose
from partwise._model.classes import ClassModel
from partwise._model.detector import Detector
from partwise._model.marks import StoredMark
from partwise._model.scorers import Score
from partwise._pipeline.detect import Pipeline, pyramid_for, tiles_of
from partwise._scoring.cnn import LOWEST, embed, outputs
from partwise._scoring.priors import box_log_likelihood
from partwise._scoring.roi_pooling import Features, score
from partwise._search.candidates import Candidates
from partwise._training.scorers.linear_head import changed
from partwise._training.scorers.mining import ON, features_of

# The most that the linear head is changed for one mark, in that mark's log odds, at the usual
# margin. Higher obeys marks that nearly contradict each other, and distorts the head more.
MAX_CHANGE = 30.0
# The most sweeps over all the marks. One is not enough, since fixing a mark may undo another.
MAX_SWEEPS = 30
# The CNN's log odds for a mark may differ by this, once its box has moved a little.
CNN_LEEWAY = 3.0
# The likeliest candidates that a mark keeps. Each takes 5 kB.
KEPT_ON_A_MARK = 16
# An exemplar is searched with each of these margins, as shares of its length, since it is not known
# where on the lattice its mark fell. More make the mark hold more surely, and take more room.
RIMS = (0.5, 0.54, 0.58, 0.62)
# The features, sides and scores of a mark whose class has no linear head.
NO_CANDIDATES = (
    np.empty((0, 0), np.int8),
    np.empty((0, 2), np.float32),
    np.empty((0, len(Score)), np.float32),
)


def with_candidates(detector: Detector) -> Detector:
    """Marks from before their class had a linear head get the candidates on their exemplars."""
    if all(mark.features.shape[1] for shape in detector.classes for mark in shape.marks):
        return detector
    pipeline, classes = Pipeline(detector), []
    for label, shape in enumerate(detector.classes):
        marks = (m if m.features.shape[1] else _searched(pipeline, label, m) for m in shape.marks)
        classes.append(replace(shape, marks=tuple(marks)))
    return replace(detector, classes=tuple(classes))


def _searched(pipeline: Pipeline, label: int, mark: StoredMark) -> StoredMark:
    (grey, centre), zoom = mark.exemplar.framed(), 2**mark.exemplar.octave
    height, width = zoom * np.array(grey.shape)
    full = np.array(Image.fromarray(grey).resize((width, height), Image.Resampling.BICUBIC))
    sides, own = mark.exemplar.full_sides.astype(float), []
    for rim in np.ceil(np.multiply(RIMS, sides.max())).astype(int).tolist():
        image = pyramid_for(np.pad(full, rim, "edge"), pipeline.searches)
        place = Candidates.of(Pose.of(zoom * centre + rim * (1 + 1j), 1), sides[None], 0).enclosing
        near = (pipeline.scored(image, t) for t in tiles_of(image, pipeline.searches, place[0]))
        found = Candidates.concatenate([Candidates.empty(), *near])
        own.append(likeliest_on(place, label, found)[: KEPT_ON_A_MARK // 2])
    return keeping(mark, pipeline.detector.classes[label], Candidates.concatenate(own))


def likeliest_on(place: Boxes, label: int, found: Candidates) -> Candidates:
    """The candidates of one class that a mark in this box keeps, best first."""
    found = found[(found.label == label) & (ious(found.enclosing, place)[:, 0] > ON)]
    return found[np.argsort(-found.odds, kind="stable")[:KEPT_ON_A_MARK]]


def keeping(mark: StoredMark, shape: ClassModel, own: Candidates) -> StoredMark:
    """With these candidates as its own. The class must have a linear head."""
    sides, scores = own.sides.astype(np.float32), own.scores.astype(np.float32)
    return replace(mark, features=features_of(shape, own), sides=sides, scores=scores)


def odds_on(
    shape: ClassModel, mark: StoredMark, scales: tuple[float, float]
) -> NDArray[np.float64]:
    """Of the candidates on a mark, as detection has them before the CNN."""
    scores, prior = mark.scores.astype(float), shape.box_prior
    scores[:, Score.LINEAR] = score(shape.head, mark.features)
    scores[:, Score.BOX_PRIOR] = box_log_likelihood(prior.mean, prior.deviation, mark.sides, scales)
    return shape.calibration.bias + scores @ shape.calibration.weights


def obeying(detector: Detector, shape: ClassModel, matches: Features, margin: float) -> ClassModel:
    """With about the least change to its linear head that gives every mark that margin.

    Changes are measured from the usual match, which they therefore leave almost where it is.
    """
    marks = [each for each in shape.marks if len(each.features)]
    if not marks:
        return shape
    centre = matches.mean(axis=0, dtype=np.float32)
    common = 0.1 * float(np.square(matches - centre).sum(axis=1).mean()) + 1
    signs = np.array([1 if each.right else -1 for each in marks])
    extra = _extra_margins(detector, shape, marks, signs)
    # Marks that look alike undo each other's changes, so a wider margin takes more in proportion.
    left = MAX_CHANGE * (1 + extra / margin)
    for _ in range(MAX_SWEEPS):
        before = left.sum()
        for n, mark in enumerate(marks):
            odds = odds_on(shape, mark, detector.ranges.scales)
            if (move := min(margin + extra[n] - signs[n] * odds.max(), left[n])) > 0.01:
                apart = mark.features[odds.argmax()] - centre
                step = signs[n] * move / (apart @ apart + common) / shape.calibration.linear
                head = changed(shape.head, step * apart, step * (common - apart @ centre))
                shape, left[n] = replace(shape, linear_head=head), left[n] - move
        if left.sum() == before:
            break
    return shape


def _extra_margins(
    detector: Detector, shape: ClassModel, marks: list[StoredMark], signs: NDArray[np.intp]
) -> NDArray[np.float64]:
    """The extra margin that each mark needs before the CNN, to hold after blending with it."""
    if not (head := shape.cnn_head):
        return np.zeros(len(marks))
    embeddings = embed(detector.cnns[head.cnn], np.array([each.foveated_crop for each in marks]))
    shortfall = (CNN_LEEWAY - signs * outputs(head, embeddings)[:, 0].clip(LOWEST)).clip(0)
    # The pose prior keeps its whole weight, while the rest loses some to the CNN.
    weights, prior = shape.calibration, np.array([m.scores[0, Score.POSE_PRIOR] for m in marks])
    unweighted = (-signs * weights.pose_prior * prior * (1 - weights.before_cnn)).clip(0)
    return (shortfall * weights.cnn + unweighted) / weights.before_cnn
