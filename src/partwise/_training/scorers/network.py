"""A CNN and the heads of its classes, while they are trained."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._model.cnn import OUTPUTS, Cnn, Head, Layer
from partwise._model.leaves import ORIENTATIONS
from partwise._scoring.cnn import BATCH, traits_of
from partwise._scoring.cnn_layers import forward
from partwise._scoring.foveated_crops import FoveatedCrops, Looks, cells_of
from partwise._threads import in_parallel
from partwise._training.scorers.backpropagation import Adam, Floats, backward
from partwise._training.scorers.cnn_augmentation import Practice, Style, random_looks, transplanted
from partwise._training.scorers.cnn_data import Cases, Roles

# The pool of each layer. Filters are 3 x 3.
POOLS = (2, 2, 1)
# Of the weights at each step, times the rate; and the share of the last layer that a look lacks.
DECAY, DROPPED = 0.2, 0.2
# A look at a match counts as none at the first IoU, and fully from the second. It teaches how to
# move a box from the third.
MISPLACED, PLACED, IN_SIGHT = 0.35, 0.65, 0.2
# Corrections are learned at four times their size, where they are about as large as log odds.
MAGNIFIED = np.array([1, 4, 4, 4, 4], np.float32)
# The weight of an adopted box beside a labelled one. It is only as good as the linear head made it.
ADOPTED_BOX = 0.5


class Network:
    def __init__(self, cnn: Cnn, weights: Floats, bias: Floats) -> None:
        """It changes its arguments. A class has `OUTPUTS` rows of `weights` and of `bias`."""
        self.cnn, self._weights, self._bias = cnn, weights, bias
        values = [value for each in cnn.layers for value in (each.weights, each.bias)]
        self._adam = Adam([*values, weights, bias], DECAY)

    @classmethod
    def fresh(
        cls, widths: Sequence[int], classes: int, signed: bool, rng: np.random.Generator
    ) -> "Network":
        layers, depth = [], ORIENTATIONS
        for channels, pool in zip(widths, POOLS, strict=True):
            weights = rng.normal(0, (2 / 9 / depth) ** 0.5, (channels, 3, 3, depth))
            layers.append(Layer(weights.astype(np.float32), np.zeros(channels, np.float32), pool))
            depth = channels
        heads = rng.normal(0, 0.02, (classes * OUTPUTS, depth)).astype(np.float32)
        bias = np.tile(np.array([-3, 0, 0, 0, 0], np.float32), classes)
        return cls(Cnn(tuple(layers), signed), heads, bias)

    @classmethod
    def copy_of(cls, cnn: Cnn, heads: Sequence[Head]) -> "Network":
        layers = (replace(e, weights=e.weights.copy(), bias=e.bias.copy()) for e in cnn.layers)
        return cls(
            replace(cnn, layers=tuple(layers)),
            np.concatenate([each.weights * MAGNIFIED[:, None] for each in heads]),
            np.concatenate([each.bias * MAGNIFIED for each in heads]),
        )

    def head(self, label: int) -> tuple[Floats, Floats]:
        """Its weights and its bias."""
        rows = slice(label * OUTPUTS, (label + 1) * OUTPUTS)
        return self._weights[rows] / MAGNIFIED[:, None], self._bias[rows] / MAGNIFIED

    def odds(self, foveated_crops: FoveatedCrops, label: NDArray[np.intp]) -> NDArray[np.float64]:
        batches = np.split(foveated_crops, range(BATCH, len(foveated_crops), BATCH))
        traits = np.concatenate(list(in_parallel(partial(traits_of, self.cnn), batches)))
        rows = OUTPUTS * label
        return (traits * self._weights[rows]).sum(axis=1, dtype=float) + self._bias[rows]

    def step(
        self,
        cases: Cases,
        roles: Roles,
        shares: NDArray[np.intp],
        style: Style,
        rate: float,
        rng: np.random.Generator,
    ) -> None:
        """Learn from a random look at each case in `shares`. A thread takes a row of them."""

        def gradients(work: tuple[NDArray[np.intp], np.random.Generator]) -> list[Floats]:
            rows, own = work
            foveated_crops = cases.foveated_crops[rows]
            if style.photographic or style.cropped:
                foveated_crops = transplanted(
                    foveated_crops, cases.foveated_crops, style.cropped, own
                )
            seen = foveated_crops, cases.xyxy[rows], roles.match[rows]
            practice = random_looks(*seen, style, own)
            kept = (own.random((len(rows), self.cnn.depth)) > DROPPED) / (1 - DROPPED)
            errors = partial(errors_of, practice, cases, roles, rows)
            return self.gradients(practice.looks, kept.astype(np.float32), errors)

        every = in_parallel(gradients, zip(shares, rng.spawn(len(shares)), strict=True))
        means = [np.sum(each, axis=0) / shares.size for each in zip(*every, strict=True)]
        self._adam.step(means, rate)

    def gradients(
        self, looks: Looks, kept: Floats, errors: Callable[[Floats], Floats]
    ) -> list[Floats]:
        """`errors` is the gradient of the loss by the outputs, as (looks, classes, OUTPUTS)."""
        layers, winners = self.cnn.layers, []
        activity = [cells_of(looks, self.cnn.signed)]
        for layer in layers:
            above, which = forward(layer, activity[-1])
            activity.append(above)
            winners.append(which)
        traits = activity[-1][:, 0, 0] * kept
        said = (traits @ self._weights.T + self._bias).reshape(len(looks), -1, OUTPUTS)
        slopes = errors(said).reshape(len(looks), -1)

        gradients = [slopes.T @ traits, slopes.sum(axis=0)]
        slopes = (slopes @ self._weights * kept)[:, None, None]
        for n in reversed(range(len(layers))):
            slopes *= activity[n + 1] > 0
            *own, slopes = backward(layers[n], activity[n], winners[n], slopes, further=n > 0)
            gradients = own + gradients
        return gradients


def errors_of(
    practice: Practice, cases: Cases, roles: Roles, rows: NDArray[np.intp], said: Floats
) -> Floats:
    """The gradient of each class's logistic loss, and of Huber's loss for a match's box."""
    look, label, match = np.arange(len(rows)), cases.label[rows], roles.match[rows]
    truth, errors = np.zeros(said.shape[:2]), np.zeros_like(said)
    truth[look, label] = match * np.interp(practice.overlap, (MISPLACED, PLACED), (0, 1))
    errors[..., 0] = (special.expit(said[..., 0]) - truth) * roles.known[rows]
    weight = match * (practice.overlap > IN_SIGHT) * np.where(cases.example[rows], 1, ADOPTED_BOX)
    wrong = said[look, label, 1:] - MAGNIFIED[1:] * practice.moves
    errors[look, label, 1:] = wrong.clip(-0.5, 0.5) * weight[:, None]
    return errors
