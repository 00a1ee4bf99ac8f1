"""The binned columns of one fit, shared by all its nodes, trees and rounds."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from sqlrel.language.candidates import Block
from sqlrel.language.constants import threshold_between
from sqlrel.language.terms import Value, length_of
from sqlrel.learners.binning import bin_block, extremes


@dataclass(frozen=True)
class _Source:
    """What a block's columns need once their raw values are gone."""

    feature: Callable[[int], Value]
    whole: np.ndarray
    noise: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray


class Pool:
    """Features that split the examples alike share a column, which is named after the first of the shortest."""

    def __init__(self, n_examples: int, max_bins: int = 64) -> None:
        self._max_bins = max_bins
        self._bins = np.empty((256, n_examples), dtype=np.uint8)
        self._n_bins = np.empty(256, dtype=np.int64)
        self._lengths = np.empty(256, dtype=np.int64)
        self._origins: list[tuple[_Source, int]] = []
        self._by_digest: dict[bytes, int] = {}
        self._features: dict[int, Value] = {}
        self._thresholds: dict[tuple[int, int], float] = {}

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

    def add(self, block: Block) -> np.ndarray:
        """The distinct columns that stand for the block's features, the constant ones aside."""
        binned = bin_block(block, self._max_bins)
        values = np.ascontiguousarray(block.values, dtype=np.float64)
        bounds = extremes(values, binned.bins, int(binned.n_bins.max(initial=0)))
        source = _Source(block.feature, block.whole, block.noise, *bounds)
        self._make_room(len(block))
        family_length = length_of(block.feature(0)) if block.parent and len(block) else None
        columns = []
        for i in np.flatnonzero(binned.n_bins > 1).tolist():
            column = self._by_digest.setdefault(blake2b(binned.bins[i].data, digest_size=12).digest(), len(self))
            length = family_length or length_of(block.feature(i))
            if column == len(self):
                self._origins.append((source, i))
                self._bins[column], self._n_bins[column], self._lengths[column] = (
                    binned.bins[i],
                    binned.n_bins[i],
                    length,
                )
            elif length < self._lengths[column]:
                self._origins[column], self._lengths[column] = (source, i), length
                self._features.pop(column, None)
            columns.append(column)
        return np.unique(np.array(columns, dtype=np.int64))

    def _make_room(self, n_columns: int) -> None:
        if len(self) + n_columns > len(self._bins):
            size = max(len(self) + n_columns, len(self) * 3 // 2)
            bins = np.empty((size, self._bins.shape[1]), dtype=np.uint8)
            bins[: len(self)] = self.bins
            self._bins, self._n_bins, self._lengths = (
                bins,
                np.resize(self._n_bins, size),
                np.resize(self._lengths, size),
            )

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
