"""Searches the language by boosting: refinements are scored against the gradients, and the winners are refined."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sqlrel import budget, progress
from sqlrel.features.block import Block
from sqlrel.features.config import SEARCH
from sqlrel.language.refinement import regroupings
from sqlrel.language.terms import Aggregate, Ratio, Value, aggregates_in, over
from sqlrel.learners.boosting import Booster, BoostingParams, Labels, default_params, first_stats
from sqlrel.learners.selection import least_redundant
from sqlrel.learners.space import Space, in_time, windowed
from sqlrel.trees.binning import Binned, bin_block
from sqlrel.trees.gain import normalised_gain, sampling_weights
from sqlrel.trees.losses import Loss
from sqlrel.trees.pool import Pool

_OVERFULL = 1.5  # times its capacity, at which the pool evicts


class Search:
    """Fills `pool` with candidate features.

    With `keep_all`, one-condition features all go in while there is room. Picking the best of them first is faster,
    but overfits unless the picks are then judged on more examples.
    """

    def __init__(self, space: Space, labels: Labels, loss: Loss, random: np.random.Generator, keep_all: bool) -> None:
        self._space, self._labels, self._loss, self._random = space, labels, loss, random
        self._limits = default_params(labels).limits
        self.pool = Pool(space.n_examples)
        self._refined: set[Value] = set()
        self._alone = np.empty(0)
        self._at_start = first_stats(self.pool, labels, loss, default_params(labels))
        self._varied: set[Aggregate] = set()
        self._keep_all = keep_all
        cells = min(SEARCH.pool_cells, SEARCH.pool_memory * budget.memory())
        self._capacity = max(SEARCH.pool_columns[0], int(cells / len(labels)))
        self._run()

    def ranked(self) -> list[Value]:
        """The features that boosting finds a use for, the most useful first."""
        gains = self._boost(*SEARCH.ranking_trees).gains()
        return [
            self.pool.feature(each) for each in np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)].tolist()
        ]

    def least_redundant(self, n: int) -> tuple[tuple[Value, ...], tuple[float, ...]]:
        """The best features that do not repeat one another, with their shares of the gain."""
        pool, gains = self.pool, self._boost(*SEARCH.ranking_trees).gains()
        order = np.lexsort((-self._gain_alone(), -gains))
        chosen = order[least_redundant(pool.bins[order], n)]
        return tuple(map(pool.feature, chosen.tolist())), tuple((gains[chosen] / (gains[chosen].sum() or 1)).tolist())

    def _run(self) -> None:
        space, pool = self._space, self.pool
        progress.report("Searching features", 0, SEARCH.max_steps + 1)
        pool.add(space.direct)
        pool.add(space.summaries)
        counts = [over(path) for path in space.paths]
        self._refined.update(counts)
        now = self._boost(*SEARCH.step_trees).stats()
        for blocks, n_kept in ((space.refine(counts), SEARCH.kept_per_path), (windowed(space), SEARCH.kept_windows)):
            for block in in_time(blocks):
                if self._has_room(block):
                    pool.add(block)
                else:
                    self._admit(block, now, n_kept)
        for step in range(SEARCH.max_steps):
            if budget.must_stop(SEARCH.search_time):
                break
            progress.report("Searching features", step + 1, SEARCH.max_steps + 1)
            self._evict()
            size = len(pool)
            self._refine_winners(self._boost(*SEARCH.step_trees))
            if len(pool) == size and step:
                break

    def _has_room(self, block: Block) -> bool:
        return self._keep_all and len(self.pool) + len(block) <= min(SEARCH.pool_columns[1], self._capacity)

    def _evict(self) -> None:
        """Past its capacity, the pool keeps the columns that the trees use, and then those that tell most alone."""
        if len(self.pool) > _OVERFULL * self._capacity:
            best = np.lexsort((-self._gain_alone(), -self._boost(*SEARCH.step_trees).gains()))
            kept = np.sort(best[: self._capacity])
            self.pool.evict_all_but(kept)
            self._alone = self._alone[kept]

    def _vary_the_best(self, now: np.ndarray) -> None:
        alone = self._gain_alone()
        for column in np.argsort(-alone, kind="stable")[: SEARCH.varied_per_step].tolist():
            aggregate = next(aggregates_in(self.pool.feature(column)), None)
            if aggregate and aggregate not in self._varied:
                self._varied.add(aggregate)
                variants = self._space.evaluate(self._space.variants(aggregate))
                self._admit(variants, now, SEARCH.kept_refinements, SEARCH.nearly_as_good * alone[column])

    def _boost(self, n_trees: int, rate: float) -> Booster:
        """Starts afresh, so that a refinement can take the place of the rougher feature that led to it."""
        sampling = sampling_weights(self.pool, self._gain_alone(), self._limits)
        booster = Booster(
            self.pool, self._labels, self._loss, BoostingParams(rate, replace(self._limits, cut_halvings=1)), sampling
        )
        for _ in range(n_trees):
            booster.add_tree(self._random)
        return booster

    def _gain_alone(self) -> np.ndarray:
        fresh = Binned(self.pool.bins[len(self._alone) :], self.pool.n_bins[len(self._alone) :])
        self._alone = np.concatenate([self._alone, normalised_gain(fresh, self._at_start, self._limits)])
        return self._alone

    def _admit(self, block: Block, now: np.ndarray, n_kept: int, to_beat: float | None = None) -> None:
        """Adds the block's best at explaining the target, and its best at explaining what the trees still miss."""
        binned = bin_block(block, SEARCH.scoring_bins)
        kept = []
        least_gains = (0.0, 0.0) if to_beat is None else (to_beat, SEARCH.min_new_evidence)
        for stats, least_gain in zip((self._at_start, now), least_gains, strict=True):
            scores = normalised_gain(binned, stats, self._limits)
            best = np.argsort(-scores, kind="stable")[:n_kept]
            kept.append(best[scores[best] > least_gain])
        if len(chosen := np.unique(np.concatenate(kept))):
            self.pool.add(block.take(chosen))

    def _refine_winners(self, booster: Booster) -> None:
        now = booster.stats()
        least_gains, winners = self._choose_winners(booster.gains(), now)
        for block in in_time(self._space.refine(list(least_gains))):
            parent = block.parent
            assert parent is not None
            self._admit(block, now, SEARCH.kept_refinements, least_gains[parent])
            if self._has_room(block) and isinstance(parent, Aggregate) and _counts_by_category(parent):
                # Such counts are few enough to keep them all, which unlike picking the best cannot overfit.
                kept = [_counts_by_category(block.feature(i)) for i in range(len(block))]
                self.pool.add(block.take(np.flatnonzero(kept)))
        regrouped = [each for winner in winners for each in regroupings(winner)][: SEARCH.max_regrouped]
        self._admit(
            self._space.evaluate(regrouped), now, SEARCH.kept_refinements, min(least_gains.values(), default=0.0)
        )
        self._vary_the_best(now)

    def _choose_winners(self, used: np.ndarray, now: np.ndarray) -> tuple[dict[Value, float], list[Aggregate]]:
        """What to refine, each with the evidence that a refinement must beat; and those of them that won themselves.

        It takes in turns the features that tell most alone, that the trees use most, and that they still lack.
        """
        alone = self._gain_alone()
        orders = [
            np.argsort(-score, kind="stable") for score in (alone, used, normalised_gain(self.pool, now, self._limits))
        ]
        least_gains: dict[Value, float] = {}
        winners: list[Aggregate] = []
        n_costly = 0
        for column in np.column_stack(orders).ravel().tolist():
            feature = self.pool.feature(column)
            least_if_longer = max(alone[column] * SEARCH.min_improvement, alone[column] + SEARCH.min_evidence)
            for parent, is_longer in self._worth_refining(feature):
                is_costly = not self._space.has_histogram(parent)
                if parent in self._refined or (is_costly and n_costly == SEARCH.costly_per_step):
                    continue
                n_costly += is_costly
                self._refined.add(parent)
                least_gains[parent] = (
                    least_if_longer if is_longer else alone[column] * SEARCH.min_improvement_at_equal_length
                )
                if parent == feature and isinstance(feature, Aggregate):
                    winners.append(feature)
            if len(least_gains) >= SEARCH.winners_per_step:
                break
        return least_gains, winners

    def _worth_refining(self, feature: Value) -> Iterator[tuple[Value, bool]]:
        """What is worth refining given that this feature is useful, and whether that makes it longer."""
        if (aggregate := next(aggregates_in(feature), None)) is None:
            return
        conditions = self._space.conditions(aggregate)
        if len(conditions) < SEARCH.max_conditions:
            yield feature, True
            if isinstance(feature, Ratio):
                yield aggregate, True
            yield from ((longer, True) for longer in self._space.extensions(aggregate)[:1])  # by the likeliest path
        # Refining each shorter form lets a constant that was chosen early be chosen again.
        if len(conditions) > 1:
            yield from ((aggregate.without(condition), False) for condition in conditions)


def _counts_by_category(feature: Value) -> bool:
    aggregate = next(aggregates_in(feature), None)
    if aggregate is None or aggregate.function != "count":
        return False
    return all(test.operator == "=" for _, test in aggregate.conditions)
