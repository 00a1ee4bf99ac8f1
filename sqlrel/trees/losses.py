"""The losses of gradient boosting. Targets and scores are example by output."""

import numpy as np

from sqlrel.models.model import Output, logistic, to_probabilities


class Loss:
    """Squared error."""

    output = Output.SUM

    def base(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.average(targets, axis=0, weights=weights)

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


class AbsoluteError(Loss):
    def base(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _medians(np.zeros(len(targets), dtype=int), 1, targets[:, 0], weights)

    def gradients(self, targets: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.sign(targets - scores), np.ones(targets.shape)

    def of(self, targets: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.abs(targets - scores)[:, 0]

    def steps(
        self,
        leaves: np.ndarray,
        sums: np.ndarray,
        targets: np.ndarray,
        scores: np.ndarray,
        weights: np.ndarray,
        l2: float,
    ) -> np.ndarray:
        size, seen = sums[:, 1], np.flatnonzero(weights)
        medians = _medians(leaves[seen], len(sums), (targets - scores)[seen, 0], weights[seen])
        return (medians * size / (size + l2))[:, None]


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


def _medians(group: np.ndarray, n_groups: int, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted median of each group, 0 for an empty one."""
    order = np.argsort(values)
    order = order[np.argsort(group[order].astype(np.min_scalar_type(n_groups)), kind="stable")]  # a radix sort
    sizes = np.bincount(group, weights, n_groups)
    middle = np.searchsorted(np.cumsum(weights[order]), np.cumsum(sizes) - sizes / 2).clip(max=len(values) - 1)
    return np.where(sizes > 0, values[order[middle]], 0.0)
