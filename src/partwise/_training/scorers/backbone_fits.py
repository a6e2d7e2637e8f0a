"""Linear fits to a backbone's tokens: the box regression, and each class's log odds."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special

from partwise._model.backbone import SIDE, BackboneHead
from partwise._scoring.backbone import OWN
from partwise._scoring.tokens import Floats, log_odds
from partwise._table import Table
from partwise._threads import in_parallel
from partwise._training.scorers.config import BackboneConfig

# The folds that rows are held out in.
FOLDS = 5
# The most sweeps over the marks. One is not enough, since fixing a mark may undo another.
MAX_SWEEPS = 30


@dataclass(frozen=True, eq=False)
class Rows(Table):
    """What the heads are fitted to."""

    rings: Floats
    truth: NDArray[np.int8]  # (n, classes) 1 for a match, -1 for a mistake, 0 if it is not known
    open: NDArray[np.bool_]  # whether it may be an instance that has no box
    fold: NDArray[np.intp]


def box_regression(lines: Floats, moves: Floats, config: BackboneConfig) -> tuple[Floats, Floats]:
    """Ridge regression, shared by the classes and the axes, and the same read from either end."""
    lines, moves = lines.reshape(-1, *lines.shape[2:]), moves.reshape(-1, 2)
    weights, bias = [], []
    for sign, target in zip((-1, 1), moves.T, strict=True):
        folded = (lines + sign * lines[:, ::-1])[:, : SIDE // 2 + 1].reshape(len(lines), -1)
        mean, usual = (each.mean(axis=0) * (sign > 0) for each in (folded, target))
        folded -= mean
        decay = config.regression_decay * len(folded) * folded.var() * lines.shape[-1]
        if len(folded) < folded.shape[1]:  # the dual problem is the smaller one
            half = folded.T @ linalg.solve(
                folded @ folded.T + decay * np.eye(len(folded), dtype=np.float32),
                target - usual,
                assume_a="pos",
            )
        else:
            half = linalg.solve(
                folded.T @ folded + decay * np.eye(folded.shape[1], dtype=np.float32),
                folded.T @ (target - usual),
                assume_a="pos",
            )
        whole = np.zeros(lines.shape[1:], np.float32)
        whole[: SIDE // 2 + 1] = half.reshape(-1, lines.shape[-1])
        weights.append(whole + sign * whole[::-1])
        bias.append(usual - mean @ half)
    return np.array(weights, np.float32), np.array(bias, np.float32)


def fitted(
    heads: list[BackboneHead], rows: Rows, config: BackboneConfig
) -> tuple[list[BackboneHead], NDArray[np.int8]]:
    """With what they took for the truth: open boxes that a first fit likes are no mistakes."""
    # A stiff fit cannot learn a few wrong labels by heart.
    stiff = logistics(heads, rows, replace(config, decay=config.stiff_decay))
    liked = log_odds(stiff, rows.rings) > config.liked
    truth = np.where(liked & rows.open[:, None], 0, rows.truth).astype(np.int8)
    return logistics(heads, replace(rows, truth=truth), config), truth


def logistics(heads: list[BackboneHead], rows: Rows, config: BackboneConfig) -> list[BackboneHead]:
    return list(in_parallel(lambda n: _logistic(heads[n], rows, n, config), range(len(heads))))


def _logistic(head: BackboneHead, rows: Rows, label: int, config: BackboneConfig) -> BackboneHead:
    """A logistic regression, whose prior is the head as it stands."""
    if not (used := rows.truth[:, label] != 0).any():  # one example on one page fills one fold
        return head
    features = rows.rings[used].reshape(used.sum(), -1)
    signs = rows.truth[used, label].astype(float)
    share = np.where(
        signs > 0, config.of_matches / max(1, (signs > 0).sum()), 1 / max(1, (signs < 0).sum())
    )
    offset, mean = log_odds([head], rows.rings[used])[:, 0], features.mean(axis=0)
    features = (features - mean) / np.float32(math.sqrt(head.weights.shape[1]))

    def objective(packed: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        weights = packed[:-1]
        margins = signs * (features @ weights.astype(np.float32) + packed[-1] + offset)
        slopes = -signs * share * special.expit(-margins)
        loss = share @ np.logaddexp(0, -margins) + config.decay / 2 * weights @ weights
        return loss, np.append(
            slopes.astype(np.float32) @ features + config.decay * weights, slopes.sum()
        )

    first = np.zeros(features.shape[1] + 1)
    packed = optimize.minimize(
        objective, first, jac=True, method="L-BFGS-B", options={"maxiter": 100, "ftol": 1e-7}
    ).x
    change = (packed[:-1] / math.sqrt(head.weights.shape[1])).astype(np.float32)
    return replace(
        head,
        weights=head.weights + change.reshape(head.weights.shape),
        bias=float(head.bias + packed[-1] - change @ mean),
    )


def obeying(
    head: BackboneHead, marks: Floats, right: NDArray[np.bool_], usual: Floats, margin: float
) -> BackboneHead:
    """With about the least change that gives each mark that margin, and spares `usual` rings."""
    signs, apart = np.where(right, 1, -1), marks - usual
    for _ in range(MAX_SWEEPS):
        for rings, sign, way in zip(marks, signs, apart, strict=True):
            odds = OWN * log_odds([head], rings[None])[0, 0] + head.offset
            if (lacking := margin - sign * odds) > 0:
                step = way * np.float32(sign * lacking / OWN / (np.square(way).sum() + 1))
                head = replace(
                    head, weights=head.weights + step, bias=head.bias - float((step * usual).sum())
                )
    return head
