"""Refines the features that the trees use. One test on other examples admits a refinement."""

from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np

from sqlrel import budget
from sqlrel.language.refinement import regroupings
from sqlrel.language.terms import Aggregate, Holds, Ratio, Value, aggregates_in, over
from sqlrel.search.config import LIMITS, TUNING
from sqlrel.search.confirming import confirmation
from sqlrel.search.plan import Reach
from sqlrel.search.seeds import seeds_of
from sqlrel.search.sizing import best_first
from sqlrel.search.space import Space
from sqlrel.trees.binning import Binned, bin_block
from sqlrel.trees.block import Block
from sqlrel.trees.boosting import Booster
from sqlrel.trees.gain import SCORING_BINS, block_gains, normalised_gain
from sqlrel.trees.growing import TreeParams
from sqlrel.trees.labels import Labels
from sqlrel.trees.pool import Pool

_TESTED_PER_BLOCK = 2


class Refiner:
    """Some examples propose a refinement, and the others must confirm it: among hundreds, one always looks good.

    It must explain what the trees still miss, or else explain the target better than any feature so far.
    """

    def __init__(self, space: Space, labels: Labels, booster: Booster, limits: TreeParams) -> None:
        """The booster has no trees yet."""
        self._space, self._booster, self._limits, self._at_first = space, booster, limits, booster.weighted_stats()
        is_confirming = labels.share_of_entities(TUNING.confirming_share, np.random.default_rng(0))
        self._proposing, self._confirming = (side[:, None] * 1.0 for side in (~is_confirming, is_confirming))
        self._alone, self._refined = np.empty(0), set[Value]()

    def admitted(self, pool: Pool) -> Block:
        fresh = Binned(pool.bins[len(self._alone) :], pool.n_bins[len(self._alone) :])
        self._alone = np.append(self._alone, normalised_gain(fresh, self._at_first * self._proposing, self._limits))
        alone = self._alone * pool.discounts(self._limits.discount**0.25)
        orders = (best_first(each, 3 * TUNING.refined_per_round) for each in (alone, self._booster.gains()))
        in_use = [pool.feature(each) for each in dict.fromkeys(chain(*zip_longest(*orders))) if each is not None]
        best = int(self._alone.argmax())
        to_beat = self._alone[best], max(self._confirmed(pool.bins[best], self._at_first), 0)
        missed, kept = self._booster.weighted_stats(), []
        for block in filter(len, self._candidates(in_use)):
            kept.append(self._passing(block, [(missed, 0.0, 0.0), (self._at_first, *to_beat)]))
            if budget.must_stop(LIMITS.search_time):
                break
        return self._space.steering.allowed(Block.joined(kept, self._space.n_examples))

    def _candidates(self, in_use: list[Value]) -> Iterator[Block]:
        space, is_first = self._space, not self._refined
        parents = self._parents(in_use)
        # A condition may matter on a path whose plain features tell nothing.
        own = (over(path) for path in space.paths if is_first and space.size_of(path).reach is Reach.OWN)
        counts = [each for each in own if each not in self._refined and space.searched(each.path).windows]
        seeds = (seed for each in space.steering.own if is_first for seed in seeds_of(space.problem, each.name))
        starts = [*counts, *(each for each in seeds if each.path in space.paths and each not in self._refined)]
        self._refined.update(starts)
        yield from space.refine(list(dict.fromkeys([*parents, *starts])))
        leader = next((each for each in in_use if each in parents), None)
        if leader and (aggregate := next(aggregates_in(leader), None)):
            others = [*space.variants(aggregate), *space.earlier_windows(leader)]
            yield space.evaluate(list(dict.fromkeys([*others, *regroupings(aggregate)])))
        if is_first:
            yield space.evaluate(space.combinations(in_use))

    def _parents(self, in_use: list[Value]) -> list[Value]:
        """What to add a condition to. At most one has no histogram, as each of its refinements is computed apart."""
        found, has_costly = list[Value](), False
        for feature in in_use:
            for parent in self._worth_refining(feature):
                is_costly = not self._space.has_histogram(parent)
                if parent not in self._refined and not (is_costly and has_costly):
                    has_costly |= is_costly
                    self._refined.add(parent)
                    found.append(parent)
            if len(found) >= TUNING.refined_per_round:
                break
        return found

    def _worth_refining(self, feature: Value) -> Iterator[Value]:
        if not isinstance(feature, Aggregate | Ratio | Holds) or not (aggregate := next(aggregates_in(feature), None)):
            return
        conditions = self._space.conditions(aggregate)
        if len(conditions) < LIMITS.max_conditions:
            yield from [feature] * (not getattr(feature, "prior_rows", 0))
            yield from [aggregate] * isinstance(feature, Ratio)
            yield from self._space.extensions(aggregate)[:1]  # by the likeliest path
        # Refining each shorter form lets a constant that was chosen early be chosen again.
        yield from map(aggregate.without, conditions if conditions[1:] else ())

    def _confirmed(self, bins: np.ndarray, stats: np.ndarray) -> float:
        return confirmation(bins, stats * self._proposing, stats * self._confirming)

    def _passing(self, block: Block, bars: list[tuple[np.ndarray, float, float]]) -> Block:
        """Each bar has gradients, and the gain and the confirmation on those that a feature must clearly exceed."""
        gains = block_gains(block, [stats * self._proposing for stats, *_ in bars], self._limits)
        kept: list[int] = []
        for scores, (stats, gain, confirmed) in zip(gains, bars, strict=True):
            best = best_first(scores - gain - TUNING.confirmation**2, _TESTED_PER_BLOCK)
            for i, bins in zip(best, bin_block(block.take(np.array(best, int)), SCORING_BINS).bins, strict=True):
                kept += [i] * bool(self._confirmed(bins, stats) >= np.hypot(confirmed, TUNING.confirmation))
        return block.take(np.unique(np.array(kept, dtype=np.int64)))
