"""Gradient-boosted trees over a pool of columns."""

from dataclasses import dataclass, replace

import numpy as np

from sqlrel import budget, kernels, progress
from sqlrel.models.model import Ensemble
from sqlrel.trees.gain import normalised_gain, sampling_weights
from sqlrel.trees.growing import Fitted, Grown, SameEverywhere, TreeParams, assemble, column_gains, grow
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss
from sqlrel.trees.pool import Pool
from sqlrel.trees.routing import leaf_sums
from sqlrel.trees.splitting import mix

MAX_ROUNDS = 500
_ROW_SHARE = 0.7
_TRIED = 2.0  # a node tries this many times the square root of the number of columns
_FAVOURED = 0.25  # extra entries in that draw, per column, which the sampling weights share out
_L2 = 5.0
_IN_CACHE = 16_384  # examples
_FEWEST_TREES = 10  # even when time is up
_CUT_HALVINGS = 3
_DISCOUNT = 0.97  # so that of near copies the shortest is used


@dataclass(frozen=True)
class BoostingParams:
    learning_rate: float
    limits: TreeParams
    finer_limits: TreeParams | None = None  # to use instead, if held-out examples favour them


def default_params(
    labels: Labels, learning_rate: float | None = None, max_depth: int | None = None, min_rows: int | None = None
) -> BoostingParams:
    """Fills in what is None. More examples bear deeper trees and finer cuts, and need longer steps."""
    size, n_outputs = np.log10(len(labels)), labels.targets.shape[1]
    # The classes share each tree, so it needs more leaves to tell more of them apart.
    depth = round(np.interp(size, (4, 5.5), (3, 6))) + int(np.log2(n_outputs))
    limits = TreeParams(
        max_depth or min(depth, max(7, int(np.log2(n_outputs)) + 2)),
        min_rows or int(np.clip(min(np.sqrt(len(labels)) / 4, len(labels) / n_outputs / 4), 1, 20)),
        l2=min(_L2, len(labels) / 40) / n_outputs,
        cut_halvings=round(np.interp(size, (4, 5), (_CUT_HALVINGS, 0))),
        discount=_DISCOUNT,
    )
    finer = replace(limits, max_depth=max_depth or limits.max_depth + 2, min_rows=min_rows or -(-limits.min_rows // 2))
    rate = learning_rate or float(np.interp(size, (3, 4, 5.5), (0.045, 0.06, 0.12)))
    return BoostingParams(rate, limits, None if finer == limits else finer)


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
        self.trees: list[Fitted] = []
        self._derivatives = np.empty((len(labels), 2 * len(self.base)))  # the gradients, then the curvatures
        self._advance(np.zeros(len(labels), dtype=np.int64), np.zeros((1, len(self.base))))

    def stats(self) -> np.ndarray:
        """Per example, its weight for splitting and its gradients. They are yet to be multiplied by its own weight."""
        gradients, curvatures = np.hsplit(self._derivatives, 2)
        return np.column_stack([curvatures.mean(axis=1), gradients])

    def add_tree(self, random: np.random.Generator) -> None:
        grown, leaves = self._grow(self._weights, self._row_share, random)
        self._take_step(grown, leaves, *leaf_sums(leaves, len(grown.column), self._weights, self._derivatives))

    def _grow(self, weights: np.ndarray, share: float, random: np.random.Generator) -> tuple[Grown, np.ndarray]:
        """A tree on a share of the examples that have weight, and every example's leaf."""
        rows, stats = np.empty(len(weights) + 1, np.uint32), np.empty((len(weights) + 1, 1 + len(self.base)))
        n = _draw(self._derivatives, weights, share, np.uint64(random.bit_generator.random_raw()), rows, stats)
        grown = grow(self._pool, [rows[:n]], stats[:n], self._candidates, self._limits, random)
        return grown, grown.leaves(self._pool, 0)

    def _take_step(self, grown: Grown, leaves: np.ndarray, sizes: np.ndarray, sums: np.ndarray) -> None:
        params = self._params
        steps = self._loss.steps(leaves, sums, self._labels.targets, self.scores, self._weights, params.limits.l2)
        self._advance(leaves, params.learning_rate * steps)
        self.trees.append(Fitted(grown, params.learning_rate * steps, sizes))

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

    def _offer(self, columns: np.ndarray) -> None:
        entries = np.repeat(columns, 1 + (self._sampling[columns] * _FAVOURED * len(columns)).astype(int))
        self._candidates = SameEverywhere(entries)
        n_entries = max(len(entries), 1)
        n_tried = min(n_entries, _TRIED * np.sqrt(n_entries))
        # Among few columns, skipping most cuts would often leave a node with none.
        cut_halvings = int(np.clip(np.log2(n_tried) - 1, 0, self._params.limits.cut_halvings))
        self._limits = replace(
            self._params.limits, share=min(1.0, _TRIED / np.sqrt(n_entries)), cut_halvings=cut_halvings
        )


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


def first_stats(labels: Labels, loss: Loss) -> np.ndarray:
    """The weights and gradients before any tree."""
    return Booster(Pool(len(labels)), labels, loss, default_params(labels), np.zeros(0)).stats()


def gains_alone(pool: Pool, labels: Labels, loss: Loss, params: BoostingParams) -> np.ndarray:
    return normalised_gain(pool, first_stats(labels, loss) * labels.weights[:, None], params.limits)


def new_booster(
    pool: Pool,
    labels: Labels,
    loss: Loss,
    params: BoostingParams,
    training: np.ndarray | None = None,
    kind: type[Booster] = Booster,
) -> Booster:
    """On the examples in `training`, favouring the columns that tell most alone."""
    labels = labels if training is None else labels.weighted(training)
    return kind(
        pool, labels, loss, params, sampling_weights(pool, gains_alone(pool, labels, loss, params), params.limits)
    )


def fit_boosting(
    pool: Pool, labels: Labels, loss: Loss, params: BoostingParams, n_rounds: int, random: np.random.Generator
) -> Ensemble:
    booster = new_booster(pool, labels, loss, params)
    for done in range(n_rounds if len(pool) else 0):
        if done >= _FEWEST_TREES and budget.must_stop(1):
            break
        progress.report("Boosting", done, n_rounds)
        booster.add_tree(random)
    return assemble(pool, booster.trees, booster.base, loss.output)
