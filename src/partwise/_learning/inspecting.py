"""Training an inspector on real pages. As it learns, it helps to say which cases are matches."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._evidence.glimpses import cells_of
from partwise._inference.inspection import BATCH, traits_of
from partwise._inference.layers import forward
from partwise._learning.calibration import TEMPERATURE
from partwise._learning.cases import Cases, Roles
from partwise._learning.descent import Adam, Floats, backward
from partwise._learning.lesson import Lesson
from partwise._learning.looks import Practice, Style, random_looks
from partwise._model.detector import Detector
from partwise._model.inspector import OUTPUTS, Head, Inspector, Layer
from partwise._model.leaves import ORIENTATIONS
from partwise._progress import tracked
from partwise._threads import in_parallel

# The channels and the pool of each layer. Filters are 3 x 3.
LAYERS = ((32, 2), (64, 2), (96, 1))
# Pages with fewer matches, or fewer mistakes, teach too little for an inspector to be worth it.
FEWEST_MATCHES, FEWEST_MISTAKES = 30, 500
# Steps for each match, and the fewest and the most. A step is taken on two halves of this size.
STEPS_A_MATCH, STEPS, HALF = 10, (600, 2400), 32
# Training stops this often to look at every case, and adopts from the first of these shares of the
# unlabelled instances to the second.
ROUNDS, ADOPTED = 4, (0.5, 0.8)
RATE, DECAY, DROPPED = 4e-3, 0.1, 0.2
# The share of the looks that are at matches; the weight of an adopted one beside an example; and
# the power of its count that a class's weight is divided by.
OF_MATCHES, OF_ADOPTED, EVENING = 0.45, 0.3, 0.7
# The least weight of a mistake, beside 1 for one that is taken for a match.
EASY = 0.02
# A look at a match counts as none at the first IoU, and fully from the second. It teaches how to
# move a box from the third.
MISPLACED, PLACED, IN_SIGHT = 0.35, 0.65, 0.2
# Corrections are learned this many times their size, which suits the rate.
MAGNIFIED = 4.0
# The inspector has half the say in a class with this many matches, and at most this share. The two
# together are this much surer than either.
HALF_SAY, MOST_SAY, ACCORD = 30, 0.7, 1.4


def with_inspector(detector: Detector, lesson: Lesson, cases: Cases) -> Detector:
    """The detector as it is, if the cases are too few."""
    roles = cases.roles(cases.score, ADOPTED[0])
    real = np.array([scene.is_real for scene in lesson.scenes])[cases.scene]
    if roles.match.sum() < FEWEST_MATCHES or (roles.mistake & real).sum() < FEWEST_MISTAKES:
        return detector
    rng = np.random.default_rng([lesson.options.seed, 5])
    network = _Network(lesson, cases, rng)
    each = int(np.clip(STEPS_A_MATCH * roles.match.sum(), *STEPS)) // ROUNDS
    first = cases.score / TEMPERATURE
    own = first / 2 - 3
    for step in tracked(range(ROUNDS * each), ROUNDS * each, "Training the inspector"):
        if step % each == 0:
            if step:
                own = network.odds()
                share = np.interp(step // each, (0, ROUNDS - 1), ADOPTED)
                roles = cases.roles(own + 0.8 * first, float(share))
            chances = _chances(cases, roles, own + first / 2)
            batches = iter(rng.choice(len(cases), (each, 2, HALF), p=chances))
        done = (step + 1) / (ROUNDS * each)
        network.step(next(batches), roles, RATE * min(done / 0.05, 1, (1.01 - done) / 0.6), rng)

    matches = np.bincount(cases.label[roles.match], minlength=len(detector.classes))
    classes = (
        replace(shape, head=network.head(label, len(detector.inspectors), count) if count else None)
        for label, (shape, count) in enumerate(zip(detector.classes, matches, strict=True))
    )
    inspectors = (*detector.inspectors, network.inspector)
    return replace(detector, classes=tuple(classes), inspectors=inspectors)


def _chances(cases: Cases, roles: Roles, odds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of each case being drawn. Rare classes, and mistakes with high `odds`, get more."""
    matches = np.where(cases.example, 1, OF_ADOPTED) * roles.match
    matches /= np.bincount(cases.label, matches).clip(OF_ADOPTED)[cases.label] ** EVENING
    mistakes = roles.mistake * (special.expit(odds) + EASY)
    return OF_MATCHES * matches / matches.sum() + (1 - OF_MATCHES) * mistakes / mistakes.sum()


class _Network:
    """An inspector and the heads of all classes, while they change."""

    def __init__(self, lesson: Lesson, cases: Cases, rng: np.random.Generator) -> None:
        self._cases, self._glimpses = cases, cases.glimpses(lesson)
        sides = cases.xyxy[:, 2:] - cases.xyxy[:, :2]
        self._aspects = sides[:, 1] / sides[:, 0]
        self._style = Style(lesson.textured, lesson.on_dark, lesson.options.ranges.mirror)
        layers, depth = [], ORIENTATIONS
        for channels, pool in LAYERS:
            weights = rng.normal(0, (2 / 9 / depth) ** 0.5, (channels, 3, 3, depth))
            layers.append(Layer(weights.astype(np.float32), np.zeros(channels, np.float32), pool))
            depth = channels
        self.inspector, count = Inspector(tuple(layers), lesson.signed), len(cases.instances)
        self._weights = rng.normal(0, 0.02, (count * OUTPUTS, depth)).astype(np.float32)
        self._bias = np.tile(np.array([-3, 0, 0, 0, 0], np.float32), count)
        values = [value for each in layers for value in (each.weights, each.bias)]
        self._adam = Adam([*values, self._weights, self._bias], DECAY)

    def step(
        self, halves: NDArray[np.intp], roles: Roles, rate: float, rng: np.random.Generator
    ) -> None:
        work = zip(halves, rng.spawn(len(halves)), strict=True)
        gradients = in_parallel(lambda each: self._gradients(roles, *each), work)
        self._adam.step([sum(each) for each in zip(*gradients, strict=True)], rate)  # type: ignore[misc]

    def odds(self) -> NDArray[np.float64]:
        """Of each case, for its own class."""
        batches = np.split(self._glimpses, range(BATCH, len(self._glimpses), BATCH))
        traits = np.concatenate(list(in_parallel(partial(traits_of, self.inspector), batches)))
        rows = OUTPUTS * self._cases.label
        return (traits * self._weights[rows]).sum(axis=1, dtype=float) + self._bias[rows]

    def head(self, label: int, inspector: int, matches: int) -> Head:
        rows = slice(label * OUTPUTS, (label + 1) * OUTPUTS)
        scale = np.array([1, *[1 / MAGNIFIED] * 4], np.float32)
        say = min(matches / (matches + HALF_SAY), MOST_SAY)
        weights, bias = self._weights[rows] * scale[:, None], self._bias[rows] * scale
        return Head(inspector, weights, bias, ACCORD * say, ACCORD * (1 - say))

    def _gradients(
        self, roles: Roles, rows: NDArray[np.intp], rng: np.random.Generator
    ) -> list[Floats]:
        seen = self._glimpses[rows], self._aspects[rows], roles.match[rows]
        practice = random_looks(*seen, self._style, rng)
        layers, winners = self.inspector.layers, []
        activity = [cells_of(practice.looks, self.inspector.signed)]
        for layer in layers:
            above, which = forward(layer, activity[-1])
            activity.append(above)
            winners.append(which)
        traits = activity[-1][:, 0, 0]
        kept = (rng.random(traits.shape) > DROPPED) / np.float32(1 - DROPPED)
        said = ((traits * kept) @ self._weights.T + self._bias).reshape(len(rows), -1, OUTPUTS)
        errors = self._errors(said, practice, roles, rows).reshape(len(rows), -1) / (2 * HALF)

        gradients = [errors.T @ (traits * kept), errors.sum(axis=0)]
        slopes = (errors @ self._weights * kept)[:, None, None]
        for n in reversed(range(len(layers))):
            slopes *= activity[n + 1] > 0
            *own, slopes = backward(layers[n], activity[n], winners[n], slopes, further=n > 0)
            gradients = own + gradients
        return gradients

    def _errors(
        self, said: Floats, practice: Practice, roles: Roles, rows: NDArray[np.intp]
    ) -> Floats:
        """The gradient of the logistic loss of each class, and of Huber's for a match's box."""
        own, match = (np.arange(len(rows)), self._cases.label[rows]), roles.match[rows]
        truth, errors = np.zeros(said.shape[:2]), np.zeros_like(said)
        truth[own] = match * np.interp(practice.overlap, (MISPLACED, PLACED), (0, 1))
        errors[..., 0] = (special.expit(said[..., 0]) - truth) * roles.known[rows]
        # An adopted box is only as good as the verifier made it.
        weight = match * (practice.overlap > IN_SIGHT) * np.where(self._cases.example[rows], 1, 0.5)
        wrong = said[*own, 1:] - MAGNIFIED * practice.moves
        errors[*own, 1:] = wrong.clip(-0.5, 0.5) * weight[:, None]
        return errors
