"""Grows several trees at once, level by level, so that a level's requests for columns form one batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from sqlrel import budget
from sqlrel.learners.pool import Pool
from sqlrel.learners.routing import descend, partition
from sqlrel.learners.splitting import COLUMN, GAIN, N_STRIPES, NO_SPLIT, RANK, SQRT, find_splits
from sqlrel.models.model import Ensemble, Output
from sqlrel.models.trees import LEAF, Tree

MAX_TREE_DEPTH = 64


@dataclass(frozen=True)
class Limits:
    max_depth: int
    min_rows: int
    share: float = 1.0  # of a node's candidates that it tries, or splitting.SQRT
    l2: float = 0.0
    thinning: int = 0  # a node tries each cut with chance 1 / 2**thinning, which smooths an ensemble
    discount: float = 1.0  # on a split's gain, for each unit of its feature's length
    entropy: bool = False


class Candidates(Protocol):
    """Says which columns each node of a level may test."""

    def offer(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Given each node's number of rows: `candidates`, `ranges` and `range_starts`, as `find_splits` takes them."""

    def descend(self, split_nodes: np.ndarray, columns: np.ndarray) -> None:
        """Moves on to the children of these nodes, left then right."""


class SameEverywhere:
    def __init__(self, columns: np.ndarray) -> None:
        self._columns = columns

    def offer(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ranges = np.zeros((len(sizes), 2), dtype=np.int64)
        ranges[:, 1] = len(self._columns)
        return self._columns, ranges, np.arange(len(sizes) + 1)

    def descend(self, split_nodes: np.ndarray, columns: np.ndarray) -> None:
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
        leaves, nodes = np.empty(pool.bins.shape[1], np.int64), (self.column, self.cut, self.missing_right, self.left)
        budget.in_parts(lambda a, b: descend(pool.bins, *nodes, tree, a, leaves[a:b]), len(leaves), 8 * len(leaves))
        return leaves

    def gains(self, n_columns: int) -> np.ndarray:
        inner = self.column != LEAF
        return np.bincount(self.column[inner], self.gain[inner], minlength=n_columns)


def grow(
    pool: Pool,
    samples: Sequence[np.ndarray],
    stats: np.ndarray,
    candidates: Candidates,
    limits: Limits,
    random: np.random.Generator,
) -> Grown:
    """A tree per sample of examples. `stats` has their weights and gradients, sample after sample, and is reordered."""
    rows = np.concatenate(samples).astype(np.uint32)
    ends = np.cumsum([len(sample) for sample in samples])
    spans = np.column_stack([np.concatenate([[0], ends[:-1]]), ends])
    levels: list[tuple[np.ndarray, ...]] = []
    n_nodes = 0
    while len(spans):
        n_nodes += len(spans)
        if len(levels) < limits.max_depth:
            found = _splits(pool, rows, stats, spans, candidates, limits, random)
        else:
            found = np.full((len(spans), 5), LEAF)
        split = np.flatnonzero(found[:, COLUMN] >= 0)
        left = np.zeros(len(spans), dtype=np.int64)
        left[split] = n_nodes + 2 * np.arange(len(split))
        levels.append((found, left))
        if len(levels) >= limits.max_depth:  # the children are leaves, and need no rows
            spans = np.empty((2 * len(split), 2))
            continue
        column, cut, missing_right = found[split, :GAIN].T.astype(np.int64, order="C")
        candidates.descend(split, column)
        spans = _children(pool, rows, stats, spans[split], column, cut, missing_right)
    found, left = (np.concatenate(parts) for parts in zip(*levels, strict=True))
    column, cut, missing_right = found[:, :GAIN].T.astype(np.int64, order="C")
    return Grown(len(samples), column.clip(LEAF), cut.clip(0), missing_right > 0, left, found[:, GAIN].clip(0))


def _splits(
    pool: Pool,
    rows: np.ndarray,
    stats: np.ndarray,
    spans: np.ndarray,
    candidates: Candidates,
    limits: Limits,
    random: np.random.Generator,
) -> np.ndarray:
    offered = candidates.offer(spans[:, 1] - spans[:, 0])
    seeds = random.bit_generator.random_raw(len(spans))
    rules = (limits.share, float(limits.min_rows), float(limits.l2), limits.thinning, limits.discount, limits.entropy)

    def find(spans: np.ndarray, first_stripe: int, end_stripe: int) -> np.ndarray:
        columns = pool.bins, pool.n_bins, pool.lengths
        given: tuple[Any, ...] = (*columns, rows, stats, spans, *offered, seeds, *rules, first_stripe, end_stripe)
        return find_splits(*given)

    n_tried = len(offered[0]) ** 0.5 if limits.share == SQRT else len(offered[0]) * limits.share
    best, *others = budget.in_parts(partial(find, spans), N_STRIPES, len(rows) * n_tried)
    for other in others:
        is_earlier = (other[:, RANK] == best[:, RANK]) & (other[:, COLUMN] < best[:, COLUMN])
        best = np.where(((other[:, RANK] > best[:, RANK]) | is_earlier)[:, None], other, best)
    if (is_open := best[:, COLUMN] == NO_SPLIT).any():
        best[is_open] = find(spans * is_open[:, None], 0, 0)[is_open]
    return best


def _children(pool: Pool, rows: np.ndarray, stats: np.ndarray, *splits: np.ndarray) -> np.ndarray:
    def move(start: int, stop: int) -> np.ndarray:
        return partition(pool.bins, rows, stats, *(each[start:stop] for each in splits))

    return np.concatenate(budget.in_parts(move, len(splits[0]), 3 * len(rows)))


@dataclass(frozen=True)
class Fitted:
    """Grown trees with a value (node by output) and a weight at each leaf."""

    grown: Grown
    value: np.ndarray
    weight: np.ndarray


def assemble(pool: Pool, fitted: Sequence[Fitted], base: np.ndarray, output: Output) -> Ensemble:
    """A plain model with just the features that the trees test, the most important first."""
    gains = sum((each.grown.gains(len(pool)) for each in fitted), np.zeros(len(pool)))
    used = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]
    place = np.full(len(pool) + 1, LEAF)  # the extra entry maps LEAF to itself
    place[used] = np.arange(len(used))
    trees = tuple(_tree(pool, each, root, place) for each in fitted for root in range(each.grown.n_trees))
    features = tuple(pool.feature(column) for column in used.tolist())
    return Ensemble(features, tuple((gains[used] / gains.sum()).tolist()), trees, tuple(base.tolist()), output)


def _tree(pool: Pool, fitted: Fitted, root: int, place: np.ndarray) -> Tree:
    grown = fitted.grown
    levels = [np.array([root])]
    while len(inner := levels[-1][grown.column[levels[-1]] != LEAF]):
        levels.append((grown.left[inner][:, None] + [0, 1]).ravel())
    nodes = np.concatenate(levels)
    column = grown.column[nodes]
    inner = np.flatnonzero(column != LEAF)
    left, threshold = np.zeros(len(nodes), dtype=np.int64), np.zeros(len(nodes))
    left[inner] = 1 + 2 * np.arange(len(inner))
    threshold[inner] = [
        pool.threshold(*split) for split in zip(column[inner].tolist(), grown.cut[nodes[inner]].tolist(), strict=True)
    ]
    value, weight = fitted.value[nodes], fitted.weight[nodes].astype(float)
    end = len(nodes)
    for level in reversed(levels):
        at = inner[(inner >= end - len(level)) & (inner < end)]
        a, b = left[at], left[at] + 1
        weight[at] = weight[a] + weight[b]
        value[at] = (value[a] * weight[a, None] + value[b] * weight[b, None]) / np.maximum(weight[at, None], 1e-300)
        end -= len(level)
    return Tree(place[column], threshold, grown.missing_right[nodes], left, value, weight)
