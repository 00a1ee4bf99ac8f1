"""Gradient-boosted trees over a pool of columns, and the choice of how many."""

from dataclasses import dataclass

import numpy as np

from sqlrel import progress
from sqlrel.learners.folds import inner_folds, latest
from sqlrel.learners.growing import Fitted, Limits, SameEverywhere, assemble, grow
from sqlrel.learners.losses import Loss
from sqlrel.learners.pool import Pool
from sqlrel.models.model import Ensemble

MAX_ROUNDS = 600
_ROW_SHARE = 0.7
_L2 = 1.0
_SHARE = 0.2
_MIN_ROUNDS = 30
_TOLERANCE = 1e-3
_MIN_HELD_OUT = 250  # fewer examples than this cannot tell when to stop, so folds are used in their place


@dataclass(frozen=True)
class Labels:
    targets: np.ndarray  # example by output
    weights: np.ndarray
    times: np.ndarray | None = None  # only their order matters

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, chosen: np.ndarray) -> "Labels":
        return Labels(self.targets[chosen], self.weights[chosen], None if self.times is None else self.times[chosen])


@dataclass(frozen=True)
class Pace:
    learning_rate: float
    limits: Limits
    row_share: float = 0.7


def default_pace(
    n_examples: int, learning_rate: float | None = None, max_depth: int | None = None, min_rows: int | None = None
) -> Pace:
    """Fills in what is None. More examples bear deeper trees, and need longer steps to be fitted in as many."""
    size = np.log10(n_examples)
    limits = Limits(
        max_depth or int(np.clip(size + 1.5, 4, 6)),
        min_rows or int(np.clip(np.sqrt(n_examples) / 4, 1, 50)),
        share=_SHARE,
        l2=_L2,
    )
    return Pace(learning_rate or float(np.interp(size, (4, 5.5), (0.04, 0.1))), limits, _ROW_SHARE)


class Booster:
    """Boosts on the examples in `training`, and keeps the scores of all."""

    def __init__(self, pool: Pool, labels: Labels, loss: Loss, pace: Pace, training: np.ndarray | None = None) -> None:
        self._pool, self._labels, self._loss, self._pace = pool, labels, loss, pace
        self._training = np.arange(len(labels)) if training is None else np.flatnonzero(training)
        self.base = loss.base(labels.targets[self._training], labels.weights[self._training])
        self.scores = np.tile(self.base, (len(labels), 1))
        self.trees: list[Fitted] = []

    def stats(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Per example, its weight for splitting and its gradients."""
        gradient, curvature = self._loss.gradients(self._labels.targets[rows], self.scores[rows])
        return np.column_stack([curvature.mean(axis=1), gradient]) * self._labels.weights[rows, None]

    def add_tree(self, columns: np.ndarray, random: np.random.Generator) -> None:
        labels, pace, training = self._labels, self._pace, self._training
        rows = training[random.random(len(training)) < pace.row_share] if len(training) > 20 else training
        grown = grow(self._pool, [rows], self.stats(rows), SameEverywhere(columns), pace.limits, random)
        leaves, n_nodes = grown.leaves(self._pool, 0), len(grown.column)
        at, weights = leaves[training], labels.weights[training]
        steps = self._loss.steps(at, n_nodes, labels.targets[training], self.scores[training], weights, pace.limits.l2)
        value = pace.learning_rate * steps
        self.scores += value[leaves]
        self.trees.append(Fitted(grown, value, np.bincount(at, weights, n_nodes)))

    def gains(self) -> np.ndarray:
        return sum((tree.grown.gains(len(self._pool)) for tree in self.trees), np.zeros(len(self._pool)))

    def loss_on(self, rows: np.ndarray) -> float:
        return self._labels.weights[rows] @ self._loss.of(self._labels.targets[rows], self.scores[rows])


def choose_rounds(pool: Pool, labels: Labels, loss: Loss, pace: Pace, random: np.random.Generator) -> int:
    """The number of trees with the least loss on the latest examples or, with no time or few examples, on folds."""
    held_out = latest(labels.times, 0.2) if labels.times is not None else None
    if held_out is not None and held_out.sum() >= _MIN_HELD_OUT:
        folds = [held_out]
    else:
        strata = labels.targets.argmax(axis=1) if labels.targets.shape[1] > 1 else labels.targets[:, 0]
        folds = inner_folds(strata, 5, random)[: -(-5 * 4 * _MIN_HELD_OUT // len(labels))]
    boosters = [Booster(pool, labels, loss, pace, ~fold) for fold in folds]
    columns, losses = np.arange(len(pool)), []
    for done in range(MAX_ROUNDS):
        progress.report("Choosing the number of trees", done)
        for booster in boosters:
            booster.add_tree(columns, random)
        losses.append(sum(booster.loss_on(fold) for booster, fold in zip(boosters, folds, strict=True)))
        # The earliest round that is as good as any: further trees would only lengthen the model.
        best = int(np.argmax(np.array(losses) <= min(losses) + _TOLERANCE * losses[0]))
        if done - best > max(30, best // 4):
            break
    return max(int((best + 1) * 1.1), _MIN_ROUNDS)


def fit_boosting(
    pool: Pool, labels: Labels, loss: Loss, pace: Pace, n_rounds: int, random: np.random.Generator
) -> Ensemble:
    booster, columns = Booster(pool, labels, loss, pace), np.arange(len(pool))
    for done in range(n_rounds if len(pool) else 0):
        progress.report("Boosting", done, n_rounds)
        booster.add_tree(columns, random)
    return assemble(pool, booster.trees, booster.base, loss.output)
