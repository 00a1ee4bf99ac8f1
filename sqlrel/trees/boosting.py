"""Gradient-boosted trees over a pool of columns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from sqlrel import budget, kernels, progress
from sqlrel.language.terms import Value
from sqlrel.models.trees import LEAF
from sqlrel.trees.gain import SKETCH, normalised_gain, sampling_weights, sketched
from sqlrel.trees.growing import SameEverywhere, TreeParams, ValuedTrees, column_gains, grow
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss
from sqlrel.trees.monotone import in_order
from sqlrel.trees.pool import Pool
from sqlrel.trees.routing import leaf_sums
from sqlrel.trees.splitting import mix

_ROW_SHARE = 0.7
_FAVOURED = 0.25  # extra entries in a node's draw, per column, which the sampling weights share out
_IN_CACHE = 16_384  # examples
_FEWEST_TREES = 10  # even when time is up


@dataclass(frozen=True)
class BoostingParams:
    learning_rate: float
    limits: TreeParams
    tried: float  # a node tries this many times the square root of the number of columns
    directions: Mapping[Value, int] = field(default_factory=dict)  # 1 where the score may only rise, -1 only fall


class Booster:
    """Boosts on the examples that have weight, and keeps the scores of all.

    Each node tries a few columns at random. That steadies the trees, but would bury one decisive column among
    thousands, so the weights in `sampling` (per column, adding up to at most 1) give extra entries in that draw.
    """

    def __init__(
        self,
        pool: Pool,
        labels: Labels,
        loss: Loss,
        params: BoostingParams,
        sampling: np.ndarray,
    ) -> None:
        self._pool, self._labels, self._loss, self._params, self._sampling = pool, labels, loss, params, sampling
        self._weights = labels.weights
        seen = np.flatnonzero(self._weights)
        self._row_share = _ROW_SHARE if len(seen) > 20 else 1.0
        self._offer(np.arange(len(sampling)))
        self.base = loss.base(labels.targets[seen], labels.weights[seen])
        self.scores = np.tile(self.base, (len(labels), 1))
        if labels.offsets is not None:
            self.base = loss.base_beside(labels.offsets[seen], labels.targets[seen], labels.weights[seen])
            self.scores = labels.offsets + self.base
        self.trees: list[ValuedTrees] = []
        self.charges: np.ndarray | None = None  # what a split on each column must pay
        self._derivatives = np.empty((len(labels), 2 * len(self.base)))  # the gradients, then the curvatures
        self._advance(np.zeros(len(labels), dtype=np.int64), np.zeros((1, len(self.base))))

    def weighted_stats(self) -> np.ndarray:
        """Per example, its weight for splitting and its gradients."""
        gradients, curvatures = np.hsplit(self._derivatives, 2)
        return (
            np.column_stack([curvatures.mean(axis=1), sketched(gradients, np.random.default_rng(0))])
            * self._weights[:, None]
        )

    def add_trees(self, n: int, random: np.random.Generator, until: float = math.inf, stage: str = "") -> None:
        """Fewer, once the share `until` of the time is gone."""
        for done in range(n if len(self._pool) else 0):
            if len(self.trees) >= _FEWEST_TREES and budget.must_stop(until):
                break
            if stage:
                progress.report(stage, done, n)
            self.add_tree(random)

    def add_tree(self, random: np.random.Generator) -> np.ndarray:
        """It grows on a random share of the examples that have weight. Gives the columns that it tests."""
        weights, params, seed = self._weights, self._params, np.uint64(random.bit_generator.random_raw())
        derivatives = self._derivatives
        if len(self.base) > SKETCH:
            gradients, curvatures = np.hsplit(derivatives, 2)
            derivatives = np.hstack(
                [sketched(gradients, random), curvatures.mean(axis=1, keepdims=True).repeat(SKETCH, 1)]
            )
        rows, stats = np.empty(len(weights) + 1, np.uint32), np.empty((len(weights) + 1, 1 + derivatives.shape[1] // 2))
        n = _draw(derivatives, weights, self._row_share, seed, rows, stats)
        grown = grow(
            self._pool, [rows[:n]], stats[:n], self._candidates, self._limits, random, self.charges, self._directions
        )
        leaves = grown.leaves(self._pool, 0)
        sizes, sums = leaf_sums(leaves, len(grown.column), weights, self._derivatives)
        steps = self._loss.steps(leaves, sums, self._labels.targets, self.scores, weights, params.limits.l2)
        steps = steps if self._directions is None else in_order(grown, self._directions, steps, sizes)
        self._advance(leaves, params.learning_rate * steps)
        self.trees.append(ValuedTrees(grown, params.learning_rate * steps, sizes))
        return grown.column[grown.column != LEAF]

    def _advance(self, leaves: np.ndarray, values: np.ndarray) -> None:
        def advance(first: int, end: int) -> None:
            for start in range(first, end, _IN_CACHE):
                some = slice(start, min(start + _IN_CACHE, end))
                scores, derivatives = self.scores[some], self._derivatives[some]
                scores += values.take(leaves[some], axis=0)
                found = self._loss.gradients(self._labels.targets[some], scores)
                derivatives[:, : len(self.base)], derivatives[:, len(self.base) :] = found

        budget.in_parts(advance, len(leaves), 10 * self.scores.size)

    def gains(self) -> np.ndarray:
        return column_gains(self.trees, len(self._pool))

    def favour(self, favoured: np.ndarray) -> None:
        """Takes in the columns that the pool has gained. These get extra entries in the draw, to catch up."""
        self._sampling = np.append(self._sampling, np.zeros(len(self._pool) - len(self._sampling)))
        self._sampling[favoured] = 1 / len(favoured)
        self._offer(np.arange(len(self._pool)))

    def _offer(self, columns: np.ndarray) -> None:
        entries = np.repeat(columns, 1 + (self._sampling[columns] * _FAVOURED * len(columns)).astype(int))
        self._candidates, given = SameEverywhere(entries), self._params.directions
        self._directions = np.array([given.get(self._pool.feature(i), 0) for i in columns], np.int64) if given else None
        n_entries = max(len(entries), 1)
        n_tried = min(n_entries, self._params.tried * np.sqrt(n_entries))
        # Among few columns, skipping most cuts would often leave a node with none.
        cut_halvings = int(np.clip(np.log2(n_tried) - 1, 0, self._params.limits.cut_halvings))
        self._limits = replace(self._params.limits, share=n_tried / n_entries, cut_halvings=cut_halvings)


@kernels.kernel
def _draw(
    derivatives: np.ndarray, weights: np.ndarray, share: float, seed: np.uint64, rows: np.ndarray, stats: np.ndarray
) -> int:
    """Fills in and counts a random share of the examples with weight, and their weighted curvatures and gradients."""
    n_outputs, n = derivatives.shape[1] // 2, 0
    for i in range(len(weights)):
        rows[n], curvature = i, 0.0
        for k in range(n_outputs):
            curvature += derivatives[i, n_outputs + k]
            stats[n, 1 + k] = derivatives[i, k] * weights[i]
        stats[n, 0] = curvature * weights[i] * (1 / n_outputs)
        n += (weights[i] > 0) & (np.int64(mix(seed + np.uint64(i)) >> np.uint64(32)) < share * 2**32)
    return n


def gains_alone(pool: Pool, labels: Labels, loss: Loss, params: BoostingParams) -> np.ndarray:
    """Each column's best split before any tree, on a chi-squared scale."""
    stats = Booster(Pool(len(labels)), labels, loss, params, np.zeros(0)).weighted_stats()
    return normalised_gain(pool, stats, params.limits)


def new_booster(
    pool: Pool,
    labels: Labels,
    loss: Loss,
    params: BoostingParams,
    training: np.ndarray | None = None,
) -> Booster:
    """On the examples in `training`, favouring the columns that tell most alone."""
    labels = labels if training is None else labels.weighted(training)
    return Booster(
        pool, labels, loss, params, sampling_weights(pool, gains_alone(pool, labels, loss, params), params.limits)
    )
