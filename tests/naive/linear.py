"""Regularised linear fits, with dense matrices in double precision."""

import numpy as np
from scipy import special

from partwise._model.leaves import FULL_EVIDENCE


def _design(features, decay):
    """The features with a column for the bias, and each coefficient's decay."""
    design = np.column_stack([features, np.ones(len(features))]).astype(float)
    return design, np.diag([decay * FULL_EVIDENCE**2] * features.shape[1] + [0])


def ridge(features, target, decay):
    """By the normal equations."""
    design, penalty = _design(features, decay)
    count = len(design)
    solution = np.linalg.solve(design.T @ design / count + penalty, design.T @ target / count)
    return solution[:-1], solution[-1]


def logistic(features, positive, importance, decay):
    """By Newton's method."""
    design, penalty = _design(features, decay)
    solution = np.zeros(design.shape[1])
    for _ in range(50):
        chance = special.expit(design @ solution)
        gradient = design.T @ (importance * (chance - positive)) + penalty @ solution
        hessian = design.T * (importance * chance * (1 - chance)) @ design + penalty
        solution -= np.linalg.solve(hessian, gradient)
    return solution[:-1], solution[-1]


def logistic_objective(features, positive, importance, decay, weights, bias):
    chance = special.expit(features @ weights.astype(float) + bias)
    loss = -importance @ np.log(np.where(positive, chance, 1 - chance))
    return loss + decay / 2 * np.sum((weights * FULL_EVIDENCE) ** 2)
