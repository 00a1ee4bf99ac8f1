"""Grows several trees at once, level by level, so that a level's requests for columns form one batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np

from sqlrel import budget
from sqlrel.models.model import Ensemble, Output
from sqlrel.models.trees import LEAF, Tree
from sqlrel.trees.pool import Pool
from sqlrel.trees.routing import descend, extract_tree, link_nodes, partition
from sqlrel.trees.splitting import COLUMN, N_STRIPES, NO_SPLIT, RANK, SQRT, find_splits, workspace

MAX_TREE_DEPTH = 64


@dataclass(frozen=True)
class TreeParams:
    max_depth: int
    min_rows: int
    share: float = 1.0  # of a node's candidates that it tries, or splitting.SQRT
    l2: float = 0.0
    cut_halvings: int = 0  # a node tries each cut with chance 1 / 2**cut_halvings, which smooths an ensemble
    discount: float = 1.0  # on a split's gain, for each unit of its feature's length
    entropy: bool = False


class TestableColumns(Protocol):
    """Says which columns each node of a level may test."""

    def offer(self, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Given where each node's rows start and end: `candidates`, `ranges` and `node_ranges` for `find_splits`."""

    def descend(self, columns: np.ndarray) -> None:
        """Moves on to the children, left then right, given each node's column: a negative one for a leaf."""


class SameEverywhere:
    def __init__(self, columns: np.ndarray) -> None:
        self._offer = columns, np.array([[0, len(columns)]]), np.array([[0, 1]])

    def offer(self, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._offer

    def descend(self, columns: np.ndarray) -> None:
        pass


@dataclass(frozen=True)
class Grown:
    """The nodes of several trees, whose roots come first. They test a pool's bins, and have no values yet."""

    n_trees: int
    column: np.ndarray  # or LEAF
    cut: np.ndarray
    missing_right: np.ndarray
    left: np.ndarray
    gain: np.ndarray

    def leaves(self, pool: Pool, tree: int) -> np.ndarray:
        bins, nodes = pool.bins, (self.column, self.cut, self.missing_right, self.left)
        leaves = np.full(bins.shape[1], tree, np.int64)
        budget.in_parts(lambda a, b: descend(bins, *nodes, a, leaves[a:b]), len(leaves), 8 * len(leaves))
        return leaves


def grow(
    pool: Pool,
    samples: Sequence[np.ndarray],
    stats: np.ndarray,
    candidates: TestableColumns,
    limits: TreeParams,
    random: np.random.Generator,
    charges: np.ndarray | None = None,
    directions: np.ndarray | None = None,
) -> Grown:
    """A tree per sample of examples. `stats` has their weights and gradients, sample after sample, and is reordered."""
    rows = np.concatenate(samples, dtype=np.uint32, casting="unsafe")
    spans = np.array(list(pairwise(accumulate(map(len, samples), initial=0))))
    rules = limits.share, float(limits.min_rows), float(limits.l2), limits.cut_halvings, limits.entropy
    flat, scratch = stats.reshape(-1), (np.empty_like(rows), np.empty(stats.size))
    levels: list[np.ndarray] = []
    while len(spans):
        offered = candidates.offer(spans)
        bins, seeds = pool.bins, random.bit_generator.random_raw(len(spans))
        costs = pool.discounts(limits.discount), np.zeros(len(bins)) if charges is None else charges
        ways = np.zeros(len(bins), np.int64) if directions is None else directions
        given = (bins, pool.n_bins, *costs, ways, rows, stats, *offered, seeds, *rules)
        n_tried = len(offered[0]) ** 0.5 if limits.share == SQRT else len(offered[0]) * limits.share
        levels.append(found := _splits(spans, given, stats.shape[1], len(rows) * n_tried))
        if len(levels) == limits.max_depth:
            break
        candidates.descend(found[:, COLUMN])
        spans = _children(bins, rows, flat, spans, found, scratch)
    return Grown(len(samples), *link_nodes(np.concatenate(levels), len(samples)))


def _splits(spans: np.ndarray, given: tuple[Any, ...], width: int, n_steps: float) -> np.ndarray:
    def among(first_stripe: int, end_stripe: int, spans: np.ndarray = spans) -> np.ndarray:
        found = np.zeros((len(spans), RANK + 1))
        arguments: tuple[Any, ...] = (spans, *given, first_stripe, end_stripe, *workspace(width), found)
        find_splits(*arguments)
        return found

    best, *others = budget.in_parts(among, N_STRIPES, n_steps, per_thread=1)
    for other in others:
        is_earlier = (other[:, RANK] == best[:, RANK]) & (other[:, COLUMN] < best[:, COLUMN])
        best = np.where(((other[:, RANK] > best[:, RANK]) | is_earlier)[:, None], other, best)
    if others and (is_open := best[:, COLUMN] == NO_SPLIT).any():
        best[is_open] = among(0, 0, spans * is_open[:, None])[is_open]
    return best


def _children(
    bins: np.ndarray,
    rows: np.ndarray,
    stats: np.ndarray,
    spans: np.ndarray,
    found: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    def of(start: int, stop: int) -> np.ndarray:
        children = np.empty((2 * (stop - start), 2), np.int64)
        return children[: partition(bins, rows, stats, spans[start:stop], found[start:stop], *scratch, children)]

    parts = budget.in_parts(of, len(spans), 3 * len(rows))
    return np.concatenate(parts) if parts[1:] else parts[0]


@dataclass(frozen=True)
class ValuedTrees:
    """Grown trees with a value (node by output) and a weight at each leaf."""

    grown: Grown
    value: np.ndarray
    weight: np.ndarray


def column_gains(fitted: Sequence[ValuedTrees], n_columns: int) -> np.ndarray:
    if not fitted:
        return np.zeros(n_columns)
    columns = np.concatenate([each.grown.column for each in fitted])
    gains, is_split = np.concatenate([each.grown.gain for each in fitted]), columns != LEAF
    return np.bincount(columns[is_split], gains[is_split], n_columns).astype(float)


def assemble(pool: Pool, fitted: Sequence[ValuedTrees], base: np.ndarray, output: Output) -> Ensemble:
    """A plain model with just the features that the trees test, the most important first."""
    gains = column_gains(fitted, len(pool))
    used = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]
    place = np.full(len(pool) + 1, LEAF)  # the extra entry maps LEAF to itself
    place[used] = np.arange(len(used))
    trees = tuple(_tree(pool, each, root, place) for each in fitted for root in range(each.grown.n_trees))
    features = tuple(pool.feature(column) for column in used.tolist())
    return Ensemble(features, tuple((gains[used] / gains.sum()).tolist()), trees, tuple(base.tolist()), output)


def _tree(pool: Pool, fitted: ValuedTrees, root: int, place: np.ndarray) -> Tree:
    grown = fitted.grown
    nodes, left, value, weight = extract_tree(grown.column, grown.left, fitted.value, fitted.weight, root)
    column = grown.column[nodes]
    splits = zip(column.tolist(), grown.cut[nodes].tolist(), strict=True)
    threshold = np.array([0.0 if split[0] == LEAF else pool.threshold(*split) for split in splits], dtype=float)
    return Tree(place[column], threshold, grown.missing_right[nodes].astype(bool), left, value, weight)
