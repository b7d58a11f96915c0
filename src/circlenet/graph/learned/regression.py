"""Logistic regression with an L2 penalty, by Newton's method."""

import numpy as np
from numpy.typing import NDArray

from circlenet.graph.kernels.logistic import add_outer_products

type Vector = NDArray[np.float64]

# As scikit-learn's `alpha`. The intercept has no penalty.
L2_PENALTY = 10.0
_MAX_ITERATIONS = 50
# Stop once a step is predicted to lower the loss, which is a sum over rows, by less than this.
_LOSS_TOLERANCE = 1e-3


def fit_logistic(rows: Vector, labels: NDArray[np.bool_], start: Vector | None = None) -> Vector:
    """The weights that minimize the penalized log loss. Column 0 of `rows` must be all ones.

    `labels` must have both values. `np.einsum` is used since it never calls a threaded BLAS.
    """
    row_count, column_count = rows.shape
    penalties = np.full(column_count, L2_PENALTY)
    penalties[0] = 0
    # The Hessian only sets the direction of a step, so single precision costs no accuracy.
    padded_rows = np.zeros((row_count + -row_count % 4, column_count), np.float32)
    padded_rows[:row_count] = rows
    variances = np.zeros(len(padded_rows), np.float32)

    def compute_loss(logits: Vector, weights: Vector) -> float:
        log_loss = (np.logaddexp(0, logits) - labels * logits).sum()
        return float(log_loss + (penalties * weights**2).sum() / 2)

    weights = np.zeros(column_count)
    weights[0] = np.log(labels.sum() / (~labels).sum())
    weights = weights if start is None else start
    logits = np.einsum("ij,j", rows, weights)
    loss = compute_loss(logits, weights)
    for _ in range(_MAX_ITERATIONS):
        probabilities = compute_sigmoid(logits)
        gradient = np.einsum("ij,i", rows, probabilities - labels) + penalties * weights
        variances[:row_count] = probabilities * (1 - probabilities)
        hessian = np.zeros((column_count, column_count), np.float32)
        add_outer_products(padded_rows, variances, hessian)
        step = np.linalg.solve(hessian + np.diag(penalties + 1e-6), gradient)
        logit_step = np.einsum("ij,j", rows, step)
        # A full step can overshoot, so halve it until the loss falls.
        for size in 0.5 ** np.arange(20):
            if (new_loss := compute_loss(logits - size * logit_step, weights - size * step)) < loss:
                break
        weights, logits, loss = weights - size * step, logits - size * logit_step, new_loss
        if abs((gradient * step).sum()) / 2 < _LOSS_TOLERANCE:
            break
    return weights


def compute_sigmoid(logits: Vector) -> Vector:
    return 1 / (1 + np.exp(np.minimum(-logits, 700)))
