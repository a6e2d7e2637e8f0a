"""Regularised linear fits to many long, sparse, 8-bit feature vectors."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from partwise._model.leaves import FULL_EVIDENCE
from partwise._scoring.roi_pooling import project
from partwise._simd import summing_kernel
from partwise._simd.arrays import zeros

Features = NDArray[np.int8]  # (n, depth)
Linear = tuple[NDArray[np.float32], float]  # weights, bias

# Of either optimiser. More fit a little closer, and take longer.
ITERATIONS = 40


def logistic(
    features: Features,
    positive: NDArray[np.bool_],
    importance: NDArray[np.float64],
    decay: float,
    offset: NDArray[np.float64] | float = 0.0,
) -> Linear:
    """Minimise the weighted logistic loss plus `decay` / 2 times the squared weights.

    The decay is for features in which full evidence is 1. `offset` is added to each row's score.
    """
    from scipy import optimize

    mean = _accumulate(features, (importance / importance.sum()).astype(np.float32)).astype(float)
    signs = np.where(positive, 1.0, -1.0)

    # Centred features, or the bias and the weights would pull against each other for long.
    def unpack(packed: NDArray[np.float64]) -> Linear:
        weights = packed[:-1] / FULL_EVIDENCE
        return weights.astype(np.float32), float(packed[-1] - weights @ mean)

    def objective(packed: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        weights, bias = unpack(packed)
        margins = signs * (project(features, weights[None])[:, 0] + bias + offset)
        slopes = -signs * importance * special.expit(-margins)
        gradient = _accumulate(features, slopes.astype(np.float32)) - slopes.sum() * mean
        loss = importance @ np.logaddexp(0, -margins) + decay / 2 * packed[:-1] @ packed[:-1]
        return loss, np.append(gradient / FULL_EVIDENCE + decay * packed[:-1], slopes.sum())

    first = np.zeros(features.shape[1] + 1)
    options = {"maxiter": ITERATIONS, "ftol": 1e-4}
    return unpack(
        optimize.minimize(objective, first, jac=True, method="L-BFGS-B", options=options).x
    )


def ridge(features: Features, target: NDArray[np.float64], decay: float) -> Linear:
    """Minimise the mean squared error plus `decay` times the squared weights."""
    from scipy.sparse.linalg import LinearOperator, cg

    count = len(features)
    mean = _accumulate(features, np.full(count, 1 / count, np.float32))
    damping = np.float32(decay * FULL_EVIDENCE**2)

    def product(direction: NDArray[np.float32]) -> NDArray[np.float32]:
        centred = project(features, direction[None])[:, 0] - mean @ direction
        return _accumulate(features, centred / count) + damping * direction

    normal = LinearOperator((len(mean), len(mean)), product, dtype=np.float32)
    right = _accumulate(features, ((target - target.mean()) / count).astype(np.float32))
    weights, _ = cg(normal, right, rtol=np.finfo(np.float32).eps, maxiter=ITERATIONS)
    return weights, float(target.mean() - weights @ mean)


@summing_kernel
def _accumulate(features: Features, shares: NDArray[np.float32]) -> NDArray[np.float32]:
    """shares @ features, without a floating-point copy of the features."""
    total = zeros(features.shape[1], np.float32)
    for n in range(len(features)):
        share = shares[n]
        for i in range(len(total)):
            total[i] += share * np.float32(features[n, i])
    return total
