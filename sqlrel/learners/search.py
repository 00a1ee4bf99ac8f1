"""Searches the language by boosting: refinements are scored against the gradients, and the winners are refined."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sqlrel import budget, progress
from sqlrel.language.refinement import regroupings
from sqlrel.language.terms import Aggregate, Ratio, Value, aggregates_in, operands_of, over
from sqlrel.learners.confirming import confirmation
from sqlrel.learners.space import Space, in_time, windowed
from sqlrel.search.config import SEARCH
from sqlrel.trees.binning import Binned, bin_block
from sqlrel.trees.block import Block
from sqlrel.trees.boosting import Booster, BoostingParams, default_params, first_stats
from sqlrel.trees.gain import block_gains, normalised_gain, sampling_weights
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss
from sqlrel.trees.pool import Pool

_OVERFULL = 1.5  # times its capacity, at which the pool evicts


class _Bar(NamedTuple):
    gain: float  # on the examples that propose, on a chi-squared scale
    confirmation: float  # on the others, in standard errors


class Search:
    """Fills `pool` with candidate features.

    With `keep_all`, one-condition features all go in while there is room. Picking the best of them first is faster,
    but overfits unless the picks are then judged on more examples.
    """

    def __init__(self, space: Space, labels: Labels, loss: Loss, random: np.random.Generator, keep_all: bool) -> None:
        """Examples with no weight play no part."""
        self._space, self._labels, self._loss, self._random = space, labels, loss, random
        self._limits = default_params(labels).limits
        is_confirming = labels.share_of_entities(SEARCH.confirming_share, random)
        self._proposers = labels.weighted(~is_confirming)
        self._proposing, self._confirming = (
            labels.weights[:, None] * each[:, None] for each in (~is_confirming, is_confirming)
        )
        self.pool = Pool(space.n_examples)
        self._refined: set[Value] = set()
        self._alone = np.empty(0)
        self._at_start = first_stats(labels, loss)
        self._varied: set[Aggregate] = set()
        self._keep_all = keep_all
        self._latest: tuple[object, Booster] | None = None
        cells = min(SEARCH.pool_cells, SEARCH.pool_memory * budget.memory())
        self._capacity = max(SEARCH.pool_columns[0], int(cells / len(labels)))
        self._run()

    def ranked(self) -> list[Value]:
        """The features that boosting finds a use for, the most useful first."""
        trees = SEARCH.step_trees if self._keep_all else SEARCH.ranking_trees
        gains = self._boost(*trees, self._labels).gains()
        return list(map(self.pool.feature, np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)].tolist()))

    def own_columns(self, most: int) -> list[Value]:
        """Those of the example and the rows that it references, the most telling first."""
        direct = self._space.direct
        stats = self._at_start * self._labels.weights[:, None]
        gains = block_gains(direct, [stats], replace(self._limits, min_rows=1))[0]
        return list(map(direct.feature, np.argsort(-gains, kind="stable")[:most].tolist()))

    def _run(self) -> None:
        space, pool = self._space, self.pool
        progress.report("Searching features", 0, SEARCH.max_steps + 1)
        pool.add(space.direct)
        pool.add(space.summaries)
        for block in in_time(space.by_category()):
            pool.add(block)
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
        for derive in (self._derive_over_time, self._derive_combinations):
            if len(pool) and not budget.must_stop(SEARCH.search_time):
                derive(self._boost(*SEARCH.step_trees))

    def _best(self, booster: Booster) -> list[int]:
        """In turns, the columns that the trees use most and that tell most alone."""
        orders = [np.argsort(-score, kind="stable") for score in (booster.gains(), self._gain_alone())]
        return list(dict.fromkeys(np.column_stack(orders).ravel().tolist()))[: SEARCH.derived_from]

    def _derive_over_time(self, booster: Booster) -> None:
        """Each has few such forms, so all go in, if the feature itself is more than luck."""
        sound = [
            each
            for each in self._best(booster)
            if self._confirmed(self.pool.bins[each], self._at_start) > SEARCH.min_confirmation
        ]
        derived = [each for column in sound for each in self._space.over_time(self.pool.feature(column))]
        self.pool.add(self._space.evaluate(list(dict.fromkeys(derived))))

    def _derive_combinations(self, booster: Booster) -> None:
        best = {self.pool.feature(column): column for column in self._best(booster)}
        block, now = self._space.evaluate(self._space.combinations(list(best))), booster.stats()
        by_rival: dict[int, list[int]] = defaultdict(list)
        for i in range(len(block)):
            operands = [best[each] for each in operands_of(block.feature(i)) if each in best]
            by_rival[max(operands or best.values(), key=self._gain_alone().__getitem__)].append(i)
        for rival, places in by_rival.items():
            self._admit(block.take(np.array(places)), now, SEARCH.kept_refinements, self._bar(rival, is_longer=True))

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
                self._admit(variants, now, SEARCH.kept_refinements, self._bar(column, False, SEARCH.nearly_as_good))

    def _boost(self, n_trees: int, rate: float, labels: Labels | None = None) -> Booster:
        """Starts afresh, so that a refinement can take the place of the rougher feature that led to it.

        Until the pool changes, the same trees serve again.
        """
        asked = (self.pool.n_changes, n_trees, rate, labels is None)
        if self._latest and self._latest[0] == asked:
            return self._latest[1]
        sampling = sampling_weights(self.pool, self._gain_alone(), self._limits)
        params = BoostingParams(rate, replace(self._limits, cut_halvings=1))
        booster = Booster(self.pool, labels or self._proposers, self._loss, params, sampling)
        for _ in range(n_trees):
            booster.add_tree(self._random)
        self._latest = asked, booster
        return booster

    def _gain_alone(self) -> np.ndarray:
        fresh = Binned(self.pool.bins[len(self._alone) :], self.pool.n_bins[len(self._alone) :])
        self._alone = np.concatenate([self._alone, self._gain(fresh, self._at_start)])
        return self._alone

    def _gain(self, columns: Binned | Pool, stats: np.ndarray) -> np.ndarray:
        return normalised_gain(columns, stats * self._proposing, self._limits)

    def _confirmed(self, bins: np.ndarray, stats: np.ndarray) -> float:
        return confirmation(bins, stats * self._proposing, stats * self._confirming)

    def _bar(self, column: int, is_longer: bool, share: float = SEARCH.min_improvement_at_equal_length) -> _Bar:
        """What a feature must show to take the place of this column."""
        gain, confirmed = self._gain_alone()[column], max(self._confirmed(self.pool.bins[column], self._at_start), 0)
        if is_longer:
            return _Bar(
                max(gain * SEARCH.min_improvement, gain + SEARCH.min_evidence),
                np.hypot(confirmed, SEARCH.min_confirmation),
            )
        return _Bar(gain * share, max(confirmed * SEARCH.nearly_as_good, SEARCH.min_confirmation))

    def _admit(self, block: Block, now: np.ndarray, n_kept: int, bar: _Bar | None = None) -> None:
        """Adds the block's best at explaining the target, and its best at explaining what the trees still miss."""
        versions = (self._at_start, now)
        bars = (bar, bar and _Bar(SEARCH.min_new_evidence, SEARCH.min_confirmation))
        gains = block_gains(block, [stats * self._proposing for stats in versions], self._limits)
        kept: list[int] = []
        for scores, stats, least in zip(gains, versions, bars, strict=True):
            best = np.argsort(-scores, kind="stable")[:n_kept]
            best = best[scores[best] > (least.gain if least else 0)]
            if least and len(best):
                bins = bin_block(block.take(best), SEARCH.scoring_bins).bins
                best = best[[self._confirmed(each, stats) >= least.confirmation for each in bins]]
            kept += best.tolist()
        if kept:
            self.pool.add(block.take(np.unique(kept)))

    def _refine_winners(self, booster: Booster) -> None:
        now = booster.stats()
        bars, winners = self._choose_winners(booster.gains(), now)
        for block in in_time(self._space.refine(list(bars))):
            parent = block.parent
            assert parent is not None
            self._admit(block, now, SEARCH.kept_refinements, bars[parent])
            if self._has_room(block) and isinstance(parent, Aggregate) and _counts_by_category(parent):
                # Such counts are few enough to keep them all, which unlike picking the best cannot overfit.
                kept = [_counts_by_category(block.feature(i)) for i in range(len(block))]
                self.pool.add(block.take(np.flatnonzero(kept)))
        regrouped = [each for winner in winners for each in regroupings(winner)][: SEARCH.max_regrouped]
        self._admit(self._space.evaluate(regrouped), now, SEARCH.kept_refinements, min(bars.values(), default=None))
        self._vary_the_best(now)

    def _choose_winners(self, used: np.ndarray, now: np.ndarray) -> tuple[dict[Value, _Bar], list[Aggregate]]:
        """What to refine, each with the evidence that a refinement must beat; and those of them that won themselves.

        It takes in turns the features that tell most alone, that the trees use most, and that they still lack.
        """
        alone = self._gain_alone()
        orders = [np.argsort(-score, kind="stable") for score in (alone, used, self._gain(self.pool, now))]
        bars: dict[Value, _Bar] = {}
        winners: list[Aggregate] = []
        n_costly = 0
        for column in np.column_stack(orders).ravel().tolist():
            feature = self.pool.feature(column)
            for parent, is_longer in self._worth_refining(feature):
                is_costly = not self._space.has_histogram(parent)
                if parent in self._refined or (is_costly and n_costly == SEARCH.costly_per_step):
                    continue
                n_costly += is_costly
                self._refined.add(parent)
                bars[parent] = self._bar(column, is_longer)
                if parent == feature and isinstance(feature, Aggregate):
                    winners.append(feature)
            if len(bars) >= SEARCH.winners_per_step:
                break
        return bars, winners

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
