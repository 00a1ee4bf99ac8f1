"""Searches the language by boosting: families are scored against the gradients, and the winners are refined."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from sqlrel import progress
from sqlrel.language.candidates import Block
from sqlrel.language.refinement import regroupings
from sqlrel.language.terms import Aggregate, Ratio, Value, aggregates_in, over
from sqlrel.learners.binning import bin_block
from sqlrel.learners.boosting import Booster, Labels, Pace, default_pace
from sqlrel.learners.losses import Loss
from sqlrel.learners.pool import Pool
from sqlrel.learners.selection import least_redundant
from sqlrel.learners.space import Space, windowed
from sqlrel.learners.splitting import root_gains

_SCORING_BINS = 16
_MAX_CONDITIONS = 4
_N_WINNERS = 12
_SHARE = 0.2
_RATE = 0.15
_LAST_RATE = 0.08
_LAST_TREES = 100
_KEPT_PER_FAMILY = 6
_KEPT_WINDOWS = 1
_KEPT_PER_PATH = 24
_TREES_PER_STEP = 20
_N_STEPS = 4


class Search:
    def __init__(self, space: Space, labels: Labels, loss: Loss, random: np.random.Generator) -> None:
        pace = default_pace(len(labels))
        self._space, self._labels, self._loss, self._pace, self._random = space, labels, loss, pace, random
        self.pool = Pool(space.n_examples)
        self._refined: set[Value] = set()
        self._at_start = Booster(self.pool, labels, loss, pace).stats()

    def run(self) -> list[Value]:
        """The features that boosting finds a use for, the most useful first."""
        space, pool = self._space, self.pool
        n_steps = _N_STEPS
        progress.report("Searching features", 0, n_steps + 1)
        pool.add(space.direct)
        pool.add(space.summaries)
        counts = [over(path) for path in space.paths]
        self._refined.update(counts)
        booster = self._boost(_TREES_PER_STEP, _RATE)
        self._admit(space.refine(counts), booster, _KEPT_PER_PATH)
        self._admit(windowed(space), booster, _KEPT_WINDOWS)
        for step in range(n_steps):
            progress.report("Searching features", step + 1, n_steps + 1)
            booster = self._boost(_TREES_PER_STEP, _RATE)
            winners = self._winners(booster)
            self._admit(space.refine(winners), booster, _KEPT_PER_FAMILY)
            regrouped = [
                each for winner in winners[:4] if isinstance(winner, Aggregate) for each in regroupings(winner)
            ]
            self._admit([space.evaluate(regrouped)], booster, _KEPT_PER_FAMILY)
        gains = self._importances = self._boost(_LAST_TREES, _LAST_RATE).gains()
        return [
            pool.feature(column) for column in np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)].tolist()
        ]

    def least_redundant(self, n: int) -> tuple[tuple[Value, ...], tuple[float, ...]]:
        """After `run`: the best features that do not repeat one another, with their shares of the gain."""
        pool = self.pool
        order = np.lexsort((-self._gains(pool.bins, pool.n_bins, self._at_start), -self._importances))
        chosen = order[least_redundant(pool.bins[order], n)]
        gains = self._importances[chosen]
        return tuple(map(pool.feature, chosen.tolist())), tuple((gains / (gains.sum() or 1)).tolist())

    def _boost(self, n_trees: int, rate: float) -> Booster:
        """Starts afresh, so that a refinement can take the place of the rougher feature that led to it."""
        limits = replace(self._pace.limits, max_depth=min(self._pace.limits.max_depth, 4), share=_SHARE)
        booster = Booster(self.pool, self._labels, self._loss, Pace(rate, limits))
        for _ in range(n_trees):
            booster.add_tree(np.arange(len(self.pool)), self._random)
        return booster

    def _gains(self, bins: np.ndarray, n_bins: np.ndarray, stats: np.ndarray) -> np.ndarray:
        return root_gains(bins, n_bins, stats, self._pace.limits.min_rows, self._pace.limits.l2)

    def _admit(self, blocks: Iterable[Block], booster: Booster, n_kept: int) -> None:
        """Adds each block's best at explaining the target, and its best at explaining what the trees still miss."""
        now = booster.stats()
        for block in blocks:
            binned = bin_block(block, _SCORING_BINS)
            ranked = [
                np.argsort(-self._gains(binned.bins, binned.n_bins, stats), kind="stable")
                for stats in (self._at_start, now)
            ]
            self.pool.add(block.take(np.unique([order[:n_kept] for order in ranked])))

    def _winners(self, booster: Booster) -> list[Value]:
        """The features to refine next: in turns, those that the trees use most and those that they still lack."""
        pool, space = self.pool, self._space
        scores = (
            booster.gains(),
            self._gains(pool.bins, pool.n_bins, self._at_start),
            self._gains(pool.bins, pool.n_bins, booster.stats()),
        )
        orders = [np.argsort(-score, kind="stable") for score in scores]
        winners: list[Value] = []
        n_listed = 0
        for column in np.column_stack([orders[0], orders[2], orders[1]]).ravel().tolist():
            for feature in self._leads(pool.feature(column)):
                if feature not in self._refined and (space.has_family(feature) or (n_listed := n_listed + 1) <= 2):
                    self._refined.add(feature)
                    winners.append(feature)
            if len(winners) >= _N_WINNERS:
                break
        return winners

    def _leads(self, feature: Value) -> list[Value]:
        """What is worth refining, given that this feature is useful."""
        parts = list(aggregates_in(feature))
        if not parts or len(parts[0].conditions) > _MAX_CONDITIONS:
            return []
        # A full clause is refined from each of its shorter forms, so that a constant chosen early can change.
        shorter = (
            [parts[0].without(condition) for condition in parts[0].conditions] if len(parts[0].conditions) > 1 else []
        )
        leads: list[Value] = [feature] if len(parts[0].conditions) < _MAX_CONDITIONS else []
        if isinstance(feature, Ratio):
            leads.append(feature.numerator)
        return [*leads, *self._space.extensions(parts[0])[:1], *shorter]
