"""Gradient-boosted trees over a pool of columns, and the choice of how many."""

from dataclasses import dataclass, replace

import numpy as np

from sqlrel import progress
from sqlrel.learners.evidence import evidence, merit_of
from sqlrel.learners.folds import inner_folds, latest
from sqlrel.learners.growing import Fitted, Limits, SameEverywhere, assemble, grow
from sqlrel.learners.losses import Loss
from sqlrel.learners.pool import Pool
from sqlrel.models.model import Ensemble
from sqlrel.models.trees import LEAF

MIN_ROUNDS, MAX_ROUNDS = 60, 500
_TOLERANCE = 5e-4  # of the first tree's held-out loss: a smaller gain is not worth more trees
_MIN_HELD_OUT = 250  # fewer of the latest examples cannot tell when to stop, so folds are used in their place
_ENOUGH_HELD_OUT = 1000
_ROW_SHARE = 0.7
_TRIED = 2.0  # a node tries this many times the square root of the number of columns
_FAVOURED = 0.25  # tickets in that draw that are given by merit, per column
_L2 = 5.0
_THINNING = 3
_DISCOUNT = 0.97  # so that of near copies the shortest is used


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
    max_columns: int | None = None


def default_pace(
    labels: Labels, learning_rate: float | None = None, max_depth: int | None = None, min_rows: int | None = None
) -> Pace:
    """Fills in what is None. More examples bear deeper trees and finer cuts, and need longer steps."""
    size, n_outputs = np.log10(len(labels)), labels.targets.shape[1]
    # The classes share each tree, so it needs more leaves to tell more of them apart.
    depth = round(np.interp(size, (4, 5.5), (3, 6))) + int(np.log2(n_outputs))
    limits = Limits(
        max_depth or min(depth, 7),
        min_rows or int(np.clip(np.sqrt(len(labels)) / 4, 1, 50)),
        l2=min(_L2, len(labels) / 40) / n_outputs,
        thinning=round(np.interp(size, (4, 5), (_THINNING, 0))),
        discount=_DISCOUNT,
    )
    return Pace(learning_rate or float(np.interp(size, (4, 5.5), (0.06, 0.12))), limits)


class Booster:
    """Boosts on the examples in `training`, and keeps the scores of all.

    Each node tries a few columns at random. That steadies the trees, but would bury one decisive column among
    thousands, so `merit` (per column, adding up to at most 1) hands out extra tickets.
    """

    def __init__(
        self, pool: Pool, labels: Labels, loss: Loss, pace: Pace, merit: np.ndarray, training: np.ndarray | None = None
    ) -> None:
        self._pool, self._labels, self._loss, self._pace, self._merit = pool, labels, loss, pace, merit
        self._training = np.arange(len(labels)) if training is None else np.flatnonzero(training)
        self._used: set[int] = set()
        self._is_full = False
        self._offer(np.arange(len(merit)))
        self.base = loss.base(labels.targets[self._training], labels.weights[self._training])
        self.scores = np.tile(self.base, (len(labels), 1))
        self.trees: list[Fitted] = []

    def stats(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Per example, its weight for splitting and its gradients."""
        gradient, curvature = self._loss.gradients(self._labels.targets[rows], self.scores[rows])
        return np.column_stack([curvature.mean(axis=1), gradient]) * self._labels.weights[rows, None]

    def add_tree(self, random: np.random.Generator) -> None:
        labels, pace, training = self._labels, self._pace, self._training
        self._keep_within_max_columns()
        rows = training[random.random(len(training)) < _ROW_SHARE] if len(training) > 20 else training
        grown = grow(self._pool, [rows], self.stats(rows), self._candidates, self._limits, random)
        leaves, n_nodes = grown.leaves(self._pool, 0), len(grown.column)
        at, weights = leaves[training], labels.weights[training]
        steps = self._loss.steps(at, n_nodes, labels.targets[training], self.scores[training], weights, pace.limits.l2)
        value = pace.learning_rate * steps
        self.scores += value[leaves]
        self.trees.append(Fitted(grown, value, np.bincount(at, weights, n_nodes)))
        self._used.update(grown.column[grown.column != LEAF].tolist())

    def gains(self) -> np.ndarray:
        return sum((tree.grown.gains(len(self._pool)) for tree in self.trees), np.zeros(len(self._pool)))

    def loss_on(self, rows: np.ndarray) -> float:
        return self._labels.weights[rows] @ self._loss.of(self._labels.targets[rows], self.scores[rows])

    def _offer(self, columns: np.ndarray) -> None:
        tickets = np.repeat(columns, 1 + (self._merit[columns] * _FAVOURED * len(columns)).astype(int))
        self._candidates = SameEverywhere(tickets)
        n_tickets = max(len(tickets), 1)
        n_tried = min(n_tickets, _TRIED * np.sqrt(n_tickets))
        # Among few columns, skipping most cuts would often leave a node with none.
        thinning = int(np.clip(np.log2(n_tried) - 1, 0, self._pace.limits.thinning))
        self._limits = replace(self._pace.limits, share=min(1.0, _TRIED / np.sqrt(n_tickets)), thinning=thinning)

    def _keep_within_max_columns(self) -> None:
        """Once another tree could pass the limit, the best unused columns fill the room and the rest are withdrawn."""
        most = self._pace.max_columns
        if most and not self._is_full and len(self._used) + 2**self._limits.max_depth > most:
            unused = (column for column in np.argsort(-self._merit, kind="stable").tolist() if column not in self._used)
            self._offer(np.array(sorted([*self._used, *unused][:most]), dtype=np.int64))
            self._is_full = True


def first_stats(pool: Pool, labels: Labels, loss: Loss, pace: Pace) -> np.ndarray:
    """The weights and gradients before any tree."""
    return Booster(pool, labels, loss, pace, np.zeros(len(pool))).stats()


def first_merit(pool: Pool, labels: Labels, loss: Loss, pace: Pace) -> np.ndarray:
    return merit_of(pool, evidence(pool, first_stats(pool, labels, loss, pace), pace.limits), pace.limits)


def choose_rounds(
    pool: Pool, labels: Labels, loss: Loss, pace: Pace, merit: np.ndarray, random: np.random.Generator
) -> int:
    """The number of trees with the least loss on the latest examples or, with no time or few examples, on folds."""
    if len(labels) < 2 or not len(pool):
        return 1
    held_out = latest(labels.times, 0.2) if labels.times is not None else None
    if held_out is not None and held_out.sum() >= _MIN_HELD_OUT:
        folds = [held_out]
    else:
        strata = labels.targets.argmax(axis=1) if labels.targets.shape[1] > 1 else labels.targets[:, 0]
        folds = inner_folds(strata, 4, random)[: -(-4 * _ENOUGH_HELD_OUT // len(labels))]
    boosters = [Booster(pool, labels, loss, pace, merit, ~fold) for fold in folds]
    losses = []
    for done in range(MAX_ROUNDS):
        progress.report("Choosing the number of trees", done)
        for booster in boosters:
            booster.add_tree(random)
        losses.append(sum(booster.loss_on(fold) for booster, fold in zip(boosters, folds, strict=True)))
        best = int(np.argmax(np.array(losses) <= min(losses) + _TOLERANCE * losses[0]))
        if done - best > max(30, best // 4):
            break
    # The final trees see more examples than these did, and so can go on for longer.
    return int(np.clip(1.25 * (best + 1), MIN_ROUNDS, MAX_ROUNDS))


def fit_boosting(
    pool: Pool, labels: Labels, loss: Loss, pace: Pace, merit: np.ndarray, n_rounds: int, random: np.random.Generator
) -> Ensemble:
    booster = Booster(pool, labels, loss, pace, merit)
    for done in range(n_rounds if len(pool) else 0):
        progress.report("Boosting", done, n_rounds)
        booster.add_tree(random)
    return assemble(pool, booster.trees, booster.base, loss.output)
