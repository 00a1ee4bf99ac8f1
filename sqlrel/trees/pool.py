"""The binned columns of one fit, shared by all its nodes, trees and rounds."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from hashlib import sha1
from itertools import chain

import numpy as np

from sqlrel.language.terms import Value, length_of
from sqlrel.trees.binning import MISSING, Binned, bin_block, widen_extremes
from sqlrel.trees.block import Block
from sqlrel.trees.labels import Labels
from sqlrel.trees.thresholds import threshold_between

MAX_BINS = 64  # of a search's many columns
FINE_BINS = 255
_COARSE_EXAMPLES = 10_000


def bins_for(labels: Labels) -> int:
    """For the features that a search has found. A feature that names the likeliest class needs a bin for each."""
    n_examples, n_outputs = labels.targets.shape
    return FINE_BINS if n_examples > _COARSE_EXAMPLES or n_outputs > MAX_BINS // 2 else MAX_BINS


@dataclass(frozen=True)
class _Source:
    """What a block's columns need once their raw values are gone."""

    feature: Callable[[int], Value]
    whole: np.ndarray
    noise: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def empty(cls, block: Block, n_bins: int) -> "_Source":
        shape = len(block), n_bins
        return cls(block.feature, block.whole, block.noise, np.full(shape, np.inf), np.full(shape, -np.inf))


class Pool:
    """Features that split the examples alike share a column, which is named after the first of the shortest."""

    def __init__(self, n_examples: int, max_bins: int = MAX_BINS) -> None:
        self._max_bins = max_bins
        self._bins = np.empty((0, n_examples), dtype=np.uint8)
        self._n_bins = np.zeros(1, dtype=np.int64)
        self._lengths = np.zeros(1, dtype=np.int64)
        self._origins: list[tuple[_Source, int]] = []
        self._by_digest: dict[bytes, int] = {}
        self._features: dict[int, Value] = {}
        self._thresholds: dict[tuple[int, int], float] = {}
        self._discounts: dict[float, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._origins)

    @property
    def bins(self) -> np.ndarray:
        return self._bins[: len(self)]

    @property
    def n_bins(self) -> np.ndarray:
        return self._n_bins[: len(self)]

    @property
    def lengths(self) -> np.ndarray:
        return self._lengths[: len(self)]

    def discounts(self, per_unit: float) -> np.ndarray:
        """Each column's factor, given that for a unit of its feature's length."""
        if per_unit not in self._discounts:
            self._discounts[per_unit] = per_unit ** self.lengths.astype(float)
        return self._discounts[per_unit]

    def add(self, block: Block) -> np.ndarray:
        """The distinct columns that stand for the block's features, the constant ones aside."""
        binned = bin_block(block, self._max_bins)
        source = _Source.empty(block, max(1, int(binned.n_bins.max(initial=0))))
        widen_extremes(source.lowest, source.highest, block.values, binned.bins)
        # Refinements are too many to build, and equally long, but for one that only repeats its parent's condition.
        ends = (0, len(block) - 1) if block.parent and len(block) else ()
        return self._keep(source, binned, max((length_of(block.feature(i)) for i in ends), default=None))

    @classmethod
    def of_batches(
        cls, batches: Iterator[tuple[np.ndarray, Block]], n_examples: int, max_bins: int
    ) -> tuple["Pool", np.ndarray]:
        """For features whose values are never all in memory. Each batch has some examples' positions and values.

        The first gives the edges. If they end early, the pool has just the examples returned with it.
        """
        first = next(batches)
        sample, is_done = first[1], np.zeros(n_examples, dtype=bool)
        source = _Source.empty(sample, max_bins)
        bins, n_bins = np.empty((len(sample), n_examples), np.uint8), np.ones(len(sample), np.int64)
        for positions, block in chain([first], batches):
            binned = bin_block(block, max_bins, sample.values)
            widen_extremes(source.lowest, source.highest, block.values, binned.bins)
            is_run = positions[-1] - positions[0] + 1 == len(positions)
            bins[:, slice(positions[0], positions[-1] + 1) if is_run else positions] = binned.bins
            is_done[positions], n_bins = True, np.maximum(n_bins, binned.n_bins)
            del block
        for i in np.flatnonzero((source.highest[:, 0] < source.lowest[:, 0]) & (n_bins > 1)):  # an empty first bin
            bins[i] -= bins[i] != MISSING
            n_bins[i] -= 1
            for extremes in (source.lowest, source.highest):
                extremes[i] = np.roll(extremes[i], -1)
        pool = cls(int(is_done.sum()), max_bins)
        pool._keep(source, Binned(bins if is_done.all() else bins.compress(is_done, axis=1), n_bins), None)
        return pool, np.flatnonzero(is_done)

    def _keep(self, source: _Source, binned: Binned, shared_length: int | None) -> np.ndarray:
        self._make_room(len(binned.bins))
        self._discounts = {}
        varying = np.flatnonzero(binned.n_bins > 1).tolist()
        columns, fresh, first = [], [], len(self)
        for i in varying:
            digest = sha1(binned.bins[i].data, usedforsecurity=False).digest()
            column = self._by_digest.setdefault(digest, len(self._origins))
            length = shared_length or length_of(source.feature(i))
            if column == len(self._origins):
                self._origins.append((source, i))
                self._lengths[column] = length
                fresh.append(i)
            elif length < self._lengths[column]:
                self._origins[column], self._lengths[column] = (source, i), length
                self._features.pop(column, None)
            columns.append(column)
        binned.bins.take(fresh, axis=0, out=self._bins[first : len(self)], mode="clip")
        self._n_bins[first : len(self)] = binned.n_bins[fresh]
        return np.unique(np.array(columns, dtype=np.int64))

    def _make_room(self, n_columns: int) -> None:
        if len(self) + n_columns > len(self._bins):
            size = max(len(self) + n_columns, len(self) * 3 // 2)
            bins = np.empty((size, self._bins.shape[1]), dtype=np.uint8)
            bins[: len(self)] = self.bins
            self._bins = bins
            self._n_bins, self._lengths = np.resize(self._n_bins, size), np.resize(self._lengths, size)

    def only(self, columns: np.ndarray) -> "Pool":
        """A pool to grow trees on, with some of the columns, numbered anew."""
        pool = copy(self)
        pool._bins, pool._n_bins, pool._lengths = self._bins[columns], self._n_bins[columns], self._lengths[columns]  # noqa: SLF001
        pool._origins = [self._origins[column] for column in columns.tolist()]  # noqa: SLF001
        pool._by_digest, pool._features, pool._thresholds, pool._discounts = {}, {}, {}, {}  # noqa: SLF001
        return pool

    def feature(self, column: int) -> Value:
        if column not in self._features:
            source, i = self._origins[column]
            self._features[column] = source.feature(i)
        return self._features[column]

    def threshold(self, column: int, last_left_bin: int) -> float:
        """A constant in the gap between a bin and the next."""
        if (column, last_left_bin) not in self._thresholds:
            source, i = self._origins[column]
            below, above = source.highest[i, last_left_bin], source.lowest[i, last_left_bin + 1]
            self._thresholds[column, last_left_bin] = threshold_between(below, above, source.whole[i], source.noise[i])
        return self._thresholds[column, last_left_bin]
