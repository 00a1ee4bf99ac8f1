"""The first-order random forest of Van Assche, Vens, Blockeel and Dzeroski."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from sqlrel import budget, progress
from sqlrel.language.terms import Aggregate, Value, aggregates_in, over
from sqlrel.learners.calibration import POWERS, best_power, sharpened
from sqlrel.learners.config import BREADTH
from sqlrel.learners.in_time import in_time
from sqlrel.models.model import Ensemble, Output
from sqlrel.search.config import LIMITS
from sqlrel.search.plain import plain_features
from sqlrel.search.space import Space
from sqlrel.trees.block import Block
from sqlrel.trees.growing import TestableColumns, TreeParams, ValuedTrees, assemble, grow
from sqlrel.trees.labels import Labels
from sqlrel.trees.pool import Pool
from sqlrel.trees.routing import leaf_sums

_BATCH_EXAMPLES = 1_000_000  # times trees


class TildeCandidates:
    """At each node: the regular tests, and the refinements of what was tested on the way to it.

    An existence test is refined below its yes-branch only, where its variables are bound: "has an order, and that
    order is large". With refined aggregates, an aggregate is refined below both its branches.
    """

    def __init__(self, space: Space, pool: Pool, aggregates: str, n_trees: int) -> None:
        self._space, self._pool, self._refines_aggregates = space, pool, aggregates == "refined"
        self._columns = [_regular_tests(space, pool, aggregates)]
        self._ranges: dict[int, tuple[int, int]] = {}  # by the column whose refinements they are
        self._size = len(self._columns[0])
        self._open: list[tuple[int, ...]] = [()] * n_trees
        self._n_left = max(BREADTH.fewest_refined, min(n_trees // 2, BREADTH.refined_examples // space.n_examples))
        self._level = 0

    def offer(self, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        self._level += 1
        progress.report("Growing trees, by level", self._level)
        demand: Counter[int] = Counter()
        for columns, size in zip(self._open, (spans[:, 1] - spans[:, 0]).tolist(), strict=True):
            for column in columns:
                demand[column] += size * (column not in self._ranges)
        self._refine([column for column, size in demand.most_common() if size >= self._space.n_examples / 4])
        ranges, starts = [], [0]
        for columns in self._open:
            ranges += [(0, len(self._columns[0])), *(self._ranges[each] for each in columns if each in self._ranges)]
            starts.append(len(ranges))
        return np.concatenate(self._columns), np.array(ranges), np.array(list(pairwise(starts)))

    def descend(self, columns: np.ndarray) -> None:
        children = []
        for inherited, column in zip(self._open, columns.astype(int).tolist(), strict=True):
            if column < 0:
                continue
            feature = self._pool.feature(column)
            extended = inherited if column in inherited else (*inherited, column)
            if isinstance(feature, Aggregate) and feature.function == "exists":
                children += [inherited, extended]
            else:
                children += [extended if self._refines_aggregates and any(aggregates_in(feature)) else inherited] * 2
        self._open = children

    def _refine(self, wanted: list[int]) -> None:
        space, pool = self._space, self._pool
        cheap = [column for column in wanted if space.has_histogram(pool.feature(column))]
        costly = [column for column in wanted if column not in cheap]
        chosen = (cheap[: BREADTH.refined_per_level] + costly[: BREADTH.costly_per_level])[: self._n_left]
        if chosen and budget.must_stop(LIMITS.search_time):
            chosen = []
        self._n_left -= len(chosen)
        parents: dict[Value, list[int]] = defaultdict(list)
        found: dict[int, list[np.ndarray]] = {column: [np.empty(0, dtype=np.int64)] for column in chosen}
        n_costly = 0
        for column in chosen:
            feature = pool.feature(column)
            parents[feature].append(column)
            # Lookahead: a further link comes with each condition on its rows, as alone it seldom tells anything.
            for longer in space.extensions(feature) if isinstance(feature, Aggregate) else ():
                if space.has_histogram(longer) or (n_costly := n_costly + 1) <= BREADTH.costly_per_level:
                    parents[longer].append(column)
        for block in space.refine(list(parents)):
            columns = pool.add(space.steering.allowed(block))
            for column in parents[block.parent] if block.parent else ():
                found[column].append(columns)
        for column, parts in found.items():
            self._columns.append(np.unique(np.concatenate(parts)))
            self._ranges[column] = self._size, self._size + len(self._columns[-1])
            self._size += len(self._columns[-1])


def _regular_tests(space: Space, pool: Pool, aggregates: str) -> np.ndarray:
    """With any columns that the pool has already."""

    def add(block: Block) -> np.ndarray:
        return pool.add(space.steering.allowed(block))

    links = [over(path, "exists") for path in space.paths]
    columns = [np.arange(len(pool)), pool.add(space.direct), add(space.evaluate(links))]
    if aggregates != "none":
        columns.append(add(space.evaluate([each for path in space.paths for each in space.summaries_of(path)])))
    counts = [over(path) for path in space.paths] if aggregates == "refined" else []
    columns += map(add, in_time(space.refine([*links, *counts])))
    if aggregates == "refined" and space.bias.rich:
        columns += map(pool.add, in_time(plain_features(space)))
    return np.unique(np.concatenate(columns))


@dataclass(frozen=True)
class Forest:
    ensemble: Ensemble
    out_of_bag: np.ndarray  # example by output; NaN for an example that every tree was grown on


def in_batches(n_trees: int, n_examples: int) -> list[int]:
    """How many trees to grow at a time, as each holds its own sample of the examples."""
    size = max(1, _BATCH_EXAMPLES // n_examples)
    return [min(size, n_trees - start) for start in range(0, n_trees, size)]


def fit_forest(
    pool: Pool,
    candidates: TestableColumns,
    labels: Labels,
    batches: Sequence[int],
    limits: TreeParams,
    bootstrap: bool,
    random: np.random.Generator,
    calibrates: bool = False,
) -> Forest:
    """The targets are a number, or 1 and 0 for classes.

    Over many classes, a mean of trees is often timid. `calibrates` sharpens the leaves if out-of-bag examples show so.
    """
    powers = POWERS if calibrates else POWERS[:1]
    n, targets = len(labels), labels.targets
    per_example = np.column_stack([np.ones(n), targets if limits.entropy else targets - targets.mean(axis=0)])
    held_out, n_votes = np.zeros((len(powers), *targets.shape)), np.zeros(n)
    fitted: list[ValuedTrees] = []
    for done, n_trees in enumerate(batches):
        if done and budget.must_stop(1):
            break
        progress.report("Growing trees", done, len(batches))
        draws = [
            np.bincount(random.integers(n, size=n), minlength=n) if bootstrap else np.ones(n) for _ in range(n_trees)
        ]
        samples, weights = [np.flatnonzero(drawn) for drawn in draws], [drawn * labels.weights for drawn in draws]
        stats = np.concatenate([per_example[rows] * w[rows, None] for w, rows in zip(weights, samples, strict=True)])
        grown = grow(pool, samples, stats, candidates, limits, random)
        n_nodes = len(grown.column)
        value, weight = np.zeros((n_nodes, targets.shape[1])), np.zeros(n_nodes)
        for tree, drawn in enumerate(weights):
            leaves = grown.leaves(pool, tree)
            sizes, sums = leaf_sums(leaves, n_nodes, drawn, targets)
            reached = np.flatnonzero(sizes)
            weight[reached], value[reached] = sizes[reached], sums[reached] / sizes[reached, None]
            unseen = np.flatnonzero(drawn == 0)
            places = np.searchsorted(reached, leaves[unseen])
            for total, power in zip(held_out, powers, strict=True):
                total[unseen] += sharpened(value[reached], power)[places]
            n_votes += drawn == 0
        fitted.append(ValuedTrees(grown, value, weight))
    held_out /= np.where(n_votes, n_votes, np.nan)[:, None]
    best = best_power(held_out, labels) if calibrates else 0
    fitted = [replace(each, value=sharpened(each.value, powers[best])) for each in fitted]
    return Forest(assemble(pool, fitted, np.zeros(targets.shape[1]), Output.MEAN), held_out[best])
