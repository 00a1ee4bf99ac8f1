"""Fits a weight for each value, by ridge regression. No example's training value has seen its own label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from sqlrel.language.terms import Constant, Value, Weight, WeightTable, Words
from sqlrel.search.bag import Bag
from sqlrel.search.config import LIMITS
from sqlrel.search.sampling import tamed
from sqlrel.trees.folds import Split
from sqlrel.trees.labels import Labels

_PRIORS = (1, 4, 16, 64)  # a weight is shrunk as if so many more examples showed no effect
_MAX_ITERATIONS, _TOLERANCE = 20, 0.01
_TYPICAL_POINTS = 20


@dataclass(frozen=True)
class Weighted:
    feature: Value
    values: np.ndarray  # by example, from weights that were fitted without it
    evidence: float  # in standard errors
    telling_values: tuple[Constant, ...] = ()


def fit_weights(
    bag: Bag, labels: Labels, classes: Sequence[Constant], least: float, wanted: Sequence[Constant] = ()
) -> Iterator[Weighted]:
    """A table for each output that the bag tells something about, by at least so many standard errors.

    Of many classes, it fits those that are `wanted`, or else the commonest.
    """
    if not (splits := labels.cross_fitting()):
        return
    targets, n_outputs = tamed(labels.targets), labels.targets.shape[1]
    if n_outputs > LIMITS.max_weighted_classes and bag.has_one_value:
        yield from _likeliest_classes(bag, labels, splits, least)
        return
    outputs = np.sort(np.argsort(-targets.sum(axis=0), kind="stable")[: LIMITS.max_weighted_classes])
    outputs = np.array([k for k, each in enumerate(classes) if each in wanted]) if wanted else outputs
    ridge, is_fitted = _Ridge(bag, targets[:, outputs], labels.weights), np.any([each for _, each in splits], axis=0)
    prior = ridge.best_prior(*splits[-1])
    [weights] = ridge.solve(np.ones(len(labels), dtype=bool), prior)
    if not weights.any():
        return
    unit = np.sqrt((weights**2).mean()) / _TYPICAL_POINTS
    values = np.zeros(ridge.targets.shape)
    for training, held_out in splits:
        values[held_out] = bag.shares[held_out] @ np.round(ridge.solve(training, prior)[0] / unit)
    for k, points in enumerate(np.round(weights / unit).astype(int).T):
        evidence = _evidence(values[:, k], ridge.targets[:, k], labels.clusters, is_fitted & bag.is_known)
        if evidence >= least and points.any():
            label = classes[outputs[k]] if n_outputs > 1 else None
            feature = bag.feature(Weight(bag.of, _table(bag, points), label))
            yield Weighted(feature, np.where(bag.is_known, values[:, k], np.nan), evidence, _telling(bag, points))


class _Ridge:
    def __init__(self, bag: Bag, targets: np.ndarray, weights: np.ndarray) -> None:
        self.targets, self._shares, self._weights = targets, bag.shares, weights * bag.is_known
        self._row_size = (bag.shares.data**2).sum() / bag.is_known.sum()

    def best_prior(self, training: np.ndarray, held_out: np.ndarray) -> int:
        shares, priors = self._shares[held_out], _PRIORS[::-1]
        errors = [(self.targets[held_out] - shares @ each).var(axis=0).sum() for each in self.solve(training, *priors)]
        return priors[int(np.argmin(errors))]

    def solve(self, training: np.ndarray, *priors: int) -> list[np.ndarray]:
        """For each prior, value by output."""
        shares, weights, targets = self._shares[training], self._weights[training, None], self.targets[training]
        if not weights.any():
            return [np.zeros((shares.shape[1], targets.shape[1])) for _ in priors]
        # `power` would first sort every row, which takes longer than all the rest.
        squares = sparse.csr_array((shares.data**2, shares.indices, shares.indptr), shape=shares.shape).T @ weights
        residual = shares.T @ (weights * (targets - (weights * targets).sum(axis=0) / weights.sum()))
        return [_conjugate_gradients(shares, weights, squares, residual, each * self._row_size) for each in priors]


def _conjugate_gradients(
    shares: sparse.csr_array, weights: np.ndarray, squares: np.ndarray, residual: np.ndarray, penalty: float
) -> np.ndarray:
    """On all outputs at once. Each value is scaled by its own size, so that rare ones converge with the rest."""
    scale, by_value = (squares + penalty) ** -0.5, shares.T

    def multiply(flat: np.ndarray) -> np.ndarray:
        points = scale * flat.reshape(residual.shape)
        return (scale * (by_value @ (weights * (shares @ points)) + penalty * points)).ravel()

    system = LinearOperator((residual.size, residual.size), multiply, dtype=float)
    solution, _ = cg(system, (scale * residual).ravel(), rtol=_TOLERANCE, maxiter=_MAX_ITERATIONS)
    return scale * solution.reshape(residual.shape)


def _evidence(values: np.ndarray, target: np.ndarray, clusters: np.ndarray, among: np.ndarray) -> float:
    if not among.any():
        return 0.0
    values, target = values[among] - values[among].mean(), target[among] - target[among].mean()
    agreement = np.bincount(clusters[among], values * target)
    return float(agreement.sum() / (np.sqrt((agreement**2).sum()) or 1))


def _table(bag: Bag, points: np.ndarray) -> WeightTable:
    return WeightTable(tuple(compress(bag.values, points)), tuple(points[points != 0].tolist()))


def _telling(bag: Bag, points: np.ndarray) -> tuple[Constant, ...]:
    """The values that move the most examples the furthest. Where one says it all, it reads better than a table."""
    spread = np.abs(points) * np.sqrt(np.bincount(bag.shares.indices, minlength=len(points)))
    best = np.argsort(-spread, kind="stable")[: LIMITS.telling_words if isinstance(bag.of, Words) else 1]
    return tuple(bag.values[i] for i in best)


def _likeliest_classes(bag: Bag, labels: Labels, splits: list[Split], least: float) -> Iterator[Weighted]:
    n, truth = len(labels), labels.targets.argmax(axis=1)
    votes = sparse.csr_array((labels.weights, (np.arange(n), truth)), shape=labels.targets.shape)

    def places(training: np.ndarray) -> np.ndarray:
        counts = (bag.shares[training].T @ votes[training]).toarray()
        return (counts.argmax(axis=1) + 1) * counts.any(axis=1)

    values, is_fitted = np.zeros(n), np.any([held_out for _, held_out in splits], axis=0)
    for training, held_out in splits:
        values[held_out] = bag.shares[held_out] @ places(training)
    guessed = is_fitted & (values > 0)
    by_chance = labels.targets[guessed].mean(axis=0)[values[guessed].astype(int) - 1].sum() if guessed.any() else 0.0
    evidence = ((values == truth + 1).sum() - by_chance) / np.sqrt(by_chance + 1)
    if evidence >= least:
        feature = Weight(bag.of, _table(bag, places(np.ones(n, dtype=bool))), names_class=True)
        yield Weighted(feature, np.where(bag.is_known, values, np.nan), float(evidence))
