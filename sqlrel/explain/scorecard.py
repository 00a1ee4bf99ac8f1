"""Fits the amounts of a few given rules: a ridge regression, linear or logistic, on columns of 0 and 1."""

from dataclasses import dataclass

import numpy as np

from sqlrel.models.model import Output, to_probabilities

_RIDGE = 1.0  # in examples; it keeps the amount of a rule with few or pure examples finite
_MAX_STEPS = 50


@dataclass(frozen=True)
class Scorecard:
    design: np.ndarray  # example by rule, after a column of ones
    ridge: np.ndarray  # per column of the design
    amounts: np.ndarray  # column of the design by output
    residuals: np.ndarray  # example by output
    curvature: np.ndarray
    loss: float  # 0 where the scores give the targets


def ridge_of(output: Output) -> float:
    return _RIDGE if output is Output.SUM else _RIDGE / 4


def fit_scorecard(design: np.ndarray, targets: np.ndarray, output: Output) -> Scorecard:
    """`targets` are numbers or probabilities, example by output. Newton's method takes each output on its own."""
    # Examples under the same rules get the same score, so each such group is fitted as one, by its mean.
    codes = design @ 2.0 ** np.arange(design.shape[1])
    _, first, group, counts = np.unique(codes, return_index=True, return_inverse=True, return_counts=True)
    patterns, weights = design[first], counts[:, None]
    means = np.column_stack([np.bincount(group, column) for column in targets.T]) / weights
    ridge = np.array([1e-9, *[ridge_of(output)] * (design.shape[1] - 1)])

    def loss(amounts: np.ndarray) -> float:
        return float(
            counts @ _losses(means, _predict(patterns @ amounts, output)[0], output)
            + ridge @ (amounts**2).sum(axis=1) / 2
        )

    amounts = np.zeros((design.shape[1], targets.shape[1]))
    for _ in range(_MAX_STEPS):
        predicted, curvature = _predict(patterns @ amounts, output)
        gradients = patterns.T @ (weights * (means - predicted)) - ridge[:, None] * amounts
        hessians = (patterns.T * (weights * curvature).T[:, None]) @ patterns + np.diag(ridge)
        step = np.linalg.solve(hessians, gradients.T[..., None])[..., 0].T
        # A step that overshoots is halved.
        goal, tries = loss(amounts) * (1 - 1e-6) - 1e-12, (amounts + step / 2**i for i in range(6))
        if (better := next((each for each in tries if loss(each) < goal), None)) is None:
            break
        amounts = better
    predicted, curvature = (each[group] for each in _predict(patterns @ amounts, output))
    total = _losses(targets, predicted, output).sum() + ridge @ (amounts**2).sum(axis=1) / 2
    return Scorecard(design, ridge, amounts, targets - predicted, curvature, float(total))


def _predict(scores: np.ndarray, output: Output) -> tuple[np.ndarray, np.ndarray]:
    """The predictions, and the loss's second derivative there."""
    if output is Output.SUM:
        return scores, np.ones_like(scores)
    shares = to_probabilities(scores, output)[:, -scores.shape[1] :]
    return shares, shares * (1 - shares) + 1e-9


def _losses(targets: np.ndarray, predicted: np.ndarray, output: Output) -> np.ndarray:
    if output is Output.SUM:
        return np.square(targets - predicted).sum(axis=1) / 2
    wanted, shares = (to_probabilities(each, Output.MEAN) for each in (targets, predicted))
    return (wanted * (np.log(wanted.clip(1e-300)) - np.log(shares.clip(1e-300)))).sum(axis=1)
