"""Gradient-boosted trees over a pool of columns, and the choice of how many."""

from dataclasses import dataclass, replace

import numpy as np

from sqlrel import budget, kernels, progress
from sqlrel.learners.folds import Split, inner_folds, latest, latest_after_a_gap
from sqlrel.models.model import Ensemble
from sqlrel.models.trees import LEAF
from sqlrel.trees.gain import normalised_gain, sampling_weights
from sqlrel.trees.growing import Fitted, SameEverywhere, TreeParams, assemble, column_gains, grow
from sqlrel.trees.losses import Loss
from sqlrel.trees.pool import Pool
from sqlrel.trees.routing import leaf_sums
from sqlrel.trees.splitting import mix

MIN_ROUNDS, MAX_ROUNDS = 60, 500
_TOLERANCE = 5e-4  # of the first tree's held-out loss: a smaller gain is not worth more trees
_HELD_OUT_SHARE = 0.2
_MIN_HELD_OUT = 250  # fewer of the latest examples cannot tell when to stop, so folds are used in their place
_ENOUGH_HELD_OUT = 1000
_MAX_SPEED_UP, _MAX_TRIAL_RATE = 2.5, 0.2
_ROW_SHARE = 0.7
_TRIED = 2.0  # a node tries this many times the square root of the number of columns
_FAVOURED = 0.25  # extra entries in that draw, per column, which the sampling weights share out
_L2 = 5.0
_IN_CACHE = 16_384  # examples
_FEWEST_TREES = 10  # even when time is up
_CUT_HALVINGS = 3
_DISCOUNT = 0.97  # so that of near copies the shortest is used


@dataclass(frozen=True)
class Labels:
    targets: np.ndarray  # example by output
    weights: np.ndarray
    times: np.ndarray | None = None  # only their order matters
    ends: np.ndarray | None = None  # of their horizons, on the same scale

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, chosen: np.ndarray) -> "Labels":
        times, ends = (None if each is None else each[chosen] for each in (self.times, self.ends))
        return Labels(self.targets[chosen], self.weights[chosen], times, ends)

    @property
    def take_time(self) -> bool:
        """Whether they settle after several cutoffs, so that a random fold would share its future with the rest."""
        return self.ends is not None and bool(np.ptp(self.ends))

    def inner_splits(self, n_folds: int, random: np.random.Generator) -> list[Split]:
        """Folds; or where labels take time, the latest examples after a gap, and nothing if none fits."""
        if self.take_time and self.times is not None and self.ends is not None:
            return latest_after_a_gap(self.times, self.ends, _HELD_OUT_SHARE)
        strata = self.targets.argmax(axis=1) if self.targets.shape[1] > 1 else self.targets[:, 0]
        return [(~fold, fold) for fold in inner_folds(strata, n_folds, random)]


@dataclass(frozen=True)
class BoostingParams:
    learning_rate: float
    limits: TreeParams
    max_columns: int | None = None


def default_params(
    labels: Labels, learning_rate: float | None = None, max_depth: int | None = None, min_rows: int | None = None
) -> BoostingParams:
    """Fills in what is None. More examples bear deeper trees and finer cuts, and need longer steps."""
    size, n_outputs = np.log10(len(labels)), labels.targets.shape[1]
    # The classes share each tree, so it needs more leaves to tell more of them apart.
    depth = round(np.interp(size, (4, 5.5), (3, 6))) + int(np.log2(n_outputs))
    limits = TreeParams(
        max_depth or min(depth, 7),
        min_rows or int(np.clip(np.sqrt(len(labels)) / 4, 1, 50)),
        l2=min(_L2, len(labels) / 40) / n_outputs,
        cut_halvings=round(np.interp(size, (4, 5), (_CUT_HALVINGS, 0))),
        discount=_DISCOUNT,
    )
    return BoostingParams(learning_rate or float(np.interp(size, (4, 5.5), (0.06, 0.12))), limits)


class Booster:
    """Boosts on the examples in `training`, and keeps the scores of all.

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
        training: np.ndarray | None = None,
    ) -> None:
        self._pool, self._labels, self._loss, self._params, self._sampling = pool, labels, loss, params, sampling
        self._weights = labels.weights if training is None else labels.weights * training
        seen = np.flatnonzero(self._weights)
        self._row_share = _ROW_SHARE if len(seen) > 20 else 1.0
        self._used: set[int] = set()
        self._is_full = False
        self._offer(np.arange(len(sampling)))
        self.base = loss.base(labels.targets[seen], labels.weights[seen])
        self.scores = np.tile(self.base, (len(labels), 1))
        self.trees: list[Fitted] = []
        self._derivatives = np.empty((len(labels), 2 * len(self.base)))  # the gradients, then the curvatures
        self._advance(np.zeros(len(labels), dtype=np.int64), np.zeros((1, len(self.base))))

    def stats(self) -> np.ndarray:
        """Per training example, its weight for splitting and its gradients."""
        return _draw(self._derivatives, self._weights, 1.0, np.uint64(0))[1]

    def add_tree(self, random: np.random.Generator) -> None:
        params = self._params
        self._keep_within_max_columns()
        seed = np.uint64(random.bit_generator.random_raw())
        rows, stats = _draw(self._derivatives, self._weights, self._row_share, seed)
        grown = grow(self._pool, [rows], stats, self._candidates, self._limits, random)
        leaves = grown.leaves(self._pool, 0)
        sizes, sums = leaf_sums(leaves, len(grown.column), self._weights, self._derivatives)
        steps = self._loss.steps(leaves, sums, self._labels.targets, self.scores, self._weights, params.limits.l2)
        self._advance(leaves, params.learning_rate * steps)
        self.trees.append(Fitted(grown, params.learning_rate * steps, sizes))
        self._used.update(grown.column[grown.column != LEAF].tolist())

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

    def loss_on(self, rows: np.ndarray) -> float:
        return (self._labels.weights[rows] * self._loss.of(self._labels.targets[rows], self.scores[rows])).sum()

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

    def _keep_within_max_columns(self) -> None:
        """Once another tree could pass the limit, the best unused columns fill the room and the rest are withdrawn."""
        most = self._params.max_columns
        if most and not self._is_full and len(self._used) + 2**self._limits.max_depth > most:
            ranked = np.argsort(-self._sampling, kind="stable").tolist()
            unused = (column for column in ranked if column not in self._used)
            self._offer(np.array(sorted([*self._used, *unused][:most]), dtype=np.int64))
            self._is_full = True


@kernels.kernel
def _draw(derivatives: np.ndarray, weights: np.ndarray, share: float, seed: np.uint64) -> tuple[np.ndarray, np.ndarray]:
    """A random share of the examples that have weight, and for each its weighted mean curvature and gradients."""
    n_outputs, n = derivatives.shape[1] // 2, 0
    rows, stats = np.empty(len(weights) + 1, np.uint32), np.empty((len(weights) + 1, 1 + n_outputs))
    for i in range(len(weights)):
        rows[n], curvature = i, 0.0
        for k in range(n_outputs):
            curvature += derivatives[i, n_outputs + k]
            stats[n, 1 + k] = derivatives[i, k] * weights[i]
        stats[n, 0] = curvature * weights[i] * (1 / n_outputs)
        n += (weights[i] > 0) & (np.int64(mix(seed + np.uint64(i)) >> np.uint64(32)) < share * 2**32)
    return rows[:n], stats[:n]


def first_stats(pool: Pool, labels: Labels, loss: Loss, params: BoostingParams) -> np.ndarray:
    """The weights and gradients before any tree."""
    return Booster(pool, labels, loss, params, np.zeros(len(pool))).stats()


def _choose_rounds(
    pool: Pool, labels: Labels, loss: Loss, params: BoostingParams, sampling: np.ndarray, random: np.random.Generator
) -> int:
    """The number of trees with the least loss on the latest examples or, with no time or few examples, on folds."""
    if len(labels) < 2 or not len(pool):
        return 1
    held_out = latest(labels.times, _HELD_OUT_SHARE) if labels.times is not None and not labels.take_time else None
    if held_out is not None and held_out.sum() >= _MIN_HELD_OUT:
        folds = [(~held_out, held_out)]
    elif not (folds := labels.inner_splits(4, random)[: -(-4 * _ENOUGH_HELD_OUT // len(labels))]):
        return MIN_ROUNDS
    # Longer steps find the same point with fewer trees.
    speed_up = float(np.clip(_MAX_TRIAL_RATE / params.learning_rate, 1, _MAX_SPEED_UP))
    trial = replace(params, learning_rate=speed_up * params.learning_rate)
    boosters = [Booster(pool, labels, loss, trial, sampling, training) for training, _ in folds]
    losses, held_rows = [], [np.flatnonzero(fold) for _, fold in folds]
    until = (len(folds) + budget.time_used()) / (len(folds) + 1)  # leaves time for as many trees on all examples
    most = int(MAX_ROUNDS / speed_up)
    for done in range(most):
        progress.report("Choosing the number of trees", done, most)
        for booster in boosters:
            booster.add_tree(random)
        losses.append(sum(booster.loss_on(rows) for booster, rows in zip(boosters, held_rows, strict=True)))
        best = int(np.argmax(np.array(losses) <= min(losses) + _TOLERANCE * losses[0]))
        if done - best > max(30 / speed_up, best // 4) or budget.must_stop(until):
            break
    # The final trees see more examples than these did, and so can go on for longer.
    return int(np.clip(1.25 * speed_up * (best + 1), MIN_ROUNDS, MAX_ROUNDS))


def fit_boosting(
    pool: Pool, labels: Labels, loss: Loss, params: BoostingParams, n_rounds: int | None, random: np.random.Generator
) -> Ensemble:
    """Without `n_rounds`, early stopping chooses it."""
    gains_alone = normalised_gain(pool, first_stats(pool, labels, loss, params), params.limits)
    sampling = sampling_weights(pool, gains_alone, params.limits)
    n_rounds = n_rounds or _choose_rounds(pool, labels, loss, params, sampling, random)
    booster = Booster(pool, labels, loss, params, sampling)
    for done in range(n_rounds if len(pool) else 0):
        if done >= _FEWEST_TREES and budget.must_stop(1):
            break
        progress.report("Boosting", done, n_rounds)
        booster.add_tree(random)
    return assemble(pool, booster.trees, booster.base, loss.output)
