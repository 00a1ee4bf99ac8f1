"""Corrects probabilities on examples that a model did not learn from. The correction is folded into its leaves."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit, log_softmax

from sqlrel.models.model import Ensemble, Output, logistic, to_probabilities
from sqlrel.trees.labels import Labels

POWERS = (1.0, 1.5, 2.0, 4.0)  # to try on a forest's leaves
_SURE = 2.0  # standard errors
_DECIMALS = 3  # so that the last digits of a sum cannot change the model
_MAX_LOG_SCALE = 6.0


def calibrated(ensemble: Ensemble, scores: np.ndarray, known: Labels, may_shift: bool) -> Ensemble:
    """Platt's method: a scale and a shift of the log-odds. Without the shift, every example keeps its likeliest class.

    `scores` are held out, example by output.
    """
    log_scale, *shifts = _fitted_map(scores, known, may_shift).round(_DECIMALS).tolist()
    scale = round(float(np.exp(log_scale)), 2 * _DECIMALS)
    trees = tuple(replace(tree, value=scale * tree.value) for tree in ensemble.trees)
    return replace(ensemble, trees=trees, base=tuple((scale * np.array(ensemble.base) + shifts).tolist()))


def _fitted_map(scores: np.ndarray, known: Labels, may_shift: bool) -> np.ndarray:
    """The log of the scale, and each output's shift. A standard normal prior keeps them near 0 on few examples."""
    truth, weights = to_probabilities(known.targets, Output.MEAN), (known.weights / known.weights.mean())[:, None]
    # Platt's softened targets: no number of examples proves a probability of 1.
    doubt = 1 / (truth @ truth.sum(axis=0) + 2)[:, None]
    targets = np.where(truth, 1 - doubt, doubt / (truth.shape[1] - 1))

    def loss_and_slope(point: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = np.exp(point[0]) * scores
        mapped = scaled + point[1:]
        if scores.shape[1] == 1:
            logs = log_expit(np.hstack([-mapped, mapped]))
            errors = weights * (np.exp(logs) - targets)[:, 1:]
        else:
            logs = log_softmax(log_expit(mapped), axis=1)
            errors = weights * (np.exp(logs) - targets) * logistic(-mapped)
        loss = point @ point / 2 - (weights * targets * logs).sum()
        return loss, point + np.append((errors * scaled).sum(), errors.sum(axis=0))

    bounds = [(-_MAX_LOG_SCALE, _MAX_LOG_SCALE), *[(None, None) if may_shift else (0, 0)] * scores.shape[1]]
    return minimize(loss_and_slope, np.zeros(len(bounds)), jac=True, bounds=bounds, tol=1e-12).x


def sharpened(shares: np.ndarray, power: float) -> np.ndarray:
    """Leaves' shares of many classes, raised to a power and made to add up again. A row of zeros stays so."""
    if power == 1:
        return shares
    raised = shares**power
    return raised / np.maximum(raised.sum(axis=1, keepdims=True), 1e-300)


def best_power(out_of_bag: np.ndarray, known: Labels) -> int:
    """The place of the power with the least squared error, or of the first unless that is surely worse.

    `out_of_bag` is power by example by output, and NaN for an example that every tree saw.
    """
    is_judged = ~np.isnan(out_of_bag[0, :, 0])
    known = known.take(is_judged)
    errors = np.array([((each[is_judged] - known.targets) ** 2).sum(axis=1) for each in out_of_bag])
    best = int((errors * known.weights).sum(axis=1).argmin())
    if not best:
        return 0
    gains = np.bincount(known.clusters, known.weights * (errors[0] - errors[best]))
    return best if gains.sum() > _SURE * gains.std() * len(gains) ** 0.5 else 0
