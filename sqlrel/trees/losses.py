"""The losses of gradient boosting. Targets and scores are example by output."""

import numpy as np

from sqlrel.models.model import Output, logistic, to_probabilities

_BASE_STEPS = 4
_PEAK_CURVATURE = 4.0
_MAX_LOG_STEP = 3.0
_MAX_LOG_RATIO = 30.0  # of a prediction to the usual target


class Loss:
    """Squared error."""

    output = Output.SUM

    def for_targets(self, targets: np.ndarray) -> "Loss":
        """The same loss, for targets in another unit."""
        return self

    def base(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.average(targets, axis=0, weights=weights)

    def base_beside(self, offsets: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The constant that is best added to these scores."""
        base, one_leaf = self.base(targets, weights) - offsets.mean(axis=0), np.zeros(len(targets), np.int64)
        for _ in range(_BASE_STEPS):
            sums = weights @ np.hstack(self.gradients(targets, offsets + base))
            base = base + self.steps(one_leaf, sums[None], targets, offsets + base, weights, 1e-9)[0] / len(base) ** 0.5
        return base

    def gradients(self, targets: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The direction in which each score should move, and the loss's curvature there."""
        return targets - scores, np.ones(targets.shape)

    def of(self, targets: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return (targets - scores)[:, 0] ** 2

    def steps(
        self,
        leaves: np.ndarray,
        sums: np.ndarray,
        targets: np.ndarray,
        scores: np.ndarray,
        weights: np.ndarray,
        l2: float,
    ) -> np.ndarray:
        """Node by output: the change of score in each leaf, here a Newton step.

        `sums` has each node's weighted gradients, and then its weighted curvatures.
        """
        return sums[:, : targets.shape[1]] / (sums[:, targets.shape[1] :] + l2)


class PinballLoss(Loss):
    """Twice the pinball loss, so that at the median it is the absolute error."""

    def __init__(self, share: float, targets: np.ndarray) -> None:
        self._share = share
        self._usual_error = float(np.abs(targets - np.median(targets)).mean()) or 1.0

    def for_targets(self, targets: np.ndarray) -> Loss:
        return PinballLoss(self._share, targets)

    def base(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _quantiles(np.zeros(len(targets), dtype=int), 1, targets[:, 0], weights, self._share)

    def gradients(self, targets: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The curvature falls with the error, so a split among large errors is worth more, as it is to the loss."""
        sides, sizes = np.sign(targets - scores), np.abs(targets - scores) / self._usual_error
        return sides + (2 * self._share - 1) * np.abs(sides), _PEAK_CURVATURE / (1 + sizes)

    def of(self, targets: np.ndarray, scores: np.ndarray) -> np.ndarray:
        errors = (targets - scores)[:, 0]
        return np.abs(errors) + (2 * self._share - 1) * errors

    def steps(
        self,
        leaves: np.ndarray,
        sums: np.ndarray,
        targets: np.ndarray,
        scores: np.ndarray,
        weights: np.ndarray,
        l2: float,
    ) -> np.ndarray:
        size, seen = np.bincount(leaves, weights, len(sums)), np.flatnonzero(weights)
        best = _quantiles(leaves[seen], len(sums), (targets - scores)[seen, 0], weights[seen], self._share)
        return (best * size / (size + l2))[:, None]


class Tweedie(Loss):
    """The deviance of a target whose variance is its mean to a `power` from 1, which is Poisson's, to below 2.

    Scores are logs. Amounts are measured in the usual target above 0, so that cents and euros give the same trees.
    """

    output = Output.EXP

    def __init__(self, power: float, targets: np.ndarray) -> None:
        self._power, self._unit = power, float(targets[targets > 0].mean()) if targets.any() else 1.0

    def _in_units(self, targets: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return targets / self._unit, np.exp((scores - np.log(self._unit)).clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO))

    def base(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(super().base(targets, weights).clip(self._unit * np.exp(-_MAX_LOG_RATIO)))

    def gradients(self, targets: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The curvature is the expected one, which a large target does not inflate."""
        actual, mean = self._in_units(targets, scores)
        damping = mean ** (1 - self._power)
        return (actual - mean) * damping, mean * damping

    def of(self, targets: np.ndarray, scores: np.ndarray) -> np.ndarray:
        actual, mean = self._in_units(targets[:, 0], scores[:, 0])
        log_ratio, rest = np.log(np.where(actual > 0, actual / mean, 1.0)), 1 - self._power
        gap = mean**rest * np.expm1(rest * log_ratio) / rest if rest else log_ratio
        return np.maximum(2 * (actual * gap - (actual ** (1 + rest) - mean ** (1 + rest)) / (1 + rest)), 0.0)

    def steps(
        self,
        leaves: np.ndarray,
        sums: np.ndarray,
        targets: np.ndarray,
        scores: np.ndarray,
        weights: np.ndarray,
        l2: float,
    ) -> np.ndarray:
        """A leaf's best factor is 1 plus Newton's step. Taken as a change of the log, that step would overshoot."""
        factors = 1 + super().steps(leaves, sums, targets, scores, weights, l2)
        return np.log(factors.clip(np.exp(-_MAX_LOG_STEP), np.exp(_MAX_LOG_STEP)))


class ExposedPoisson(Tweedie):
    """Poisson's, for events per exposure with the exposures as weights. Their unit is then one event."""

    def __init__(self) -> None:
        super().__init__(1.0, np.ones(1))


class LogLoss(Loss):
    def __init__(self, n_outputs: int) -> None:
        self.output = Output.LOGISTIC if n_outputs == 1 else Output.SOFTMAX

    def base(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        prior = np.average(targets, axis=0, weights=weights).clip(1e-6, 1 - 1e-6)
        return np.log(prior / (1 - prior) if self.output is Output.LOGISTIC else prior)

    def gradients(self, targets: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = logistic(scores) if self.output is Output.LOGISTIC else to_probabilities(scores, self.output)
        return targets - probabilities, np.maximum(probabilities * (1 - probabilities), 1e-9)

    def of(self, targets: np.ndarray, scores: np.ndarray) -> np.ndarray:
        if self.output is Output.LOGISTIC:
            return -np.log(np.maximum(logistic(scores * (2 * targets - 1))[:, 0], 1e-15))
        truth = to_probabilities(targets, Output.MEAN)
        return -np.log((truth * to_probabilities(scores, self.output)).sum(axis=1).clip(1e-15))


def _quantiles(group: np.ndarray, n_groups: int, values: np.ndarray, weights: np.ndarray, share: float) -> np.ndarray:
    """The weighted quantile of each group, 0 for an empty one."""
    order = np.argsort(values)
    order = order[np.argsort(group[order].astype(np.min_scalar_type(n_groups)), kind="stable")]  # a radix sort
    sizes = np.bincount(group, weights, n_groups)
    at = np.searchsorted(np.cumsum(weights[order]), np.cumsum(sizes) - sizes * (1 - share)).clip(max=len(values) - 1)
    return np.where(sizes > 0, values[order[at]], 0.0)
