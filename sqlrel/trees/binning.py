"""Turns feature values into small bin numbers."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sqlrel import budget, kernels
from sqlrel.kernels import larger, smaller
from sqlrel.trees.block import Block
from sqlrel.trees.thresholds import RELATIVE_NOISE

MISSING = 255
_SAMPLE_PER_BIN = 16
_CHUNK = 1024  # values that stay in the fastest cache while every edge is compared with them


@dataclass(frozen=True)
class Binned:
    bins: np.ndarray  # feature by example
    n_bins: np.ndarray  # per feature, not counting MISSING; none of them is empty


def edge_sample(n_examples: int, max_bins: int) -> np.ndarray:
    """The examples whose values give the edges, as sorting all would cost more than computing them."""
    size = _sample_size(max_bins)
    return np.arange(n_examples) if n_examples <= size else _drawn(n_examples, size)


def _sample_size(max_bins: int) -> int:
    return max_bins * max(_SAMPLE_PER_BIN, max_bins // 4)  # fine bins need a good look at the tails


@lru_cache(maxsize=8)
def _drawn(n: int, size: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(n, size, replace=False))


def bin_block(block: Block, max_bins: int, sample: np.ndarray | None = None) -> Binned:
    """`sample` has the values that give the edges, if the block has only some of the examples.

    The first bin is then kept for values below the sample's, and may stay empty.
    """
    binned = Binned(np.empty(block.values.shape, np.uint8), np.empty(len(block), np.int64))

    def bin_some(start: int, stop: int) -> None:
        some = slice(start, stop)
        into, given = Binned(binned.bins[some], binned.n_bins[some]), None if sample is None else sample[some]
        bin_values(block.values[some], block.noise[some], max_bins, given, into)

    budget.in_parts(bin_some, len(block), 2 * block.values.size)
    return binned


def bin_values(
    values: np.ndarray, noise: np.ndarray, max_bins: int, sample: np.ndarray | None = None, into: Binned | None = None
) -> Binned:
    """`bin_block` for some of a block's features, in the calling thread."""
    values, noise = (np.ascontiguousarray(each, dtype=np.float64) for each in (values, noise))
    binned = into or Binned(np.empty(values.shape, np.uint8), np.empty(len(values), np.int64))
    ordered = values.take(edge_sample(values.shape[1], max_bins), axis=1) if sample is None else sample.copy()
    ordered.sort(axis=1)
    lowest = np.fmin.reduce(values, axis=1, initial=np.inf if sample is None else -np.inf)
    is_sample = ordered.shape[1] >= _sample_size(max_bins)
    scratch = np.empty(max_bins + 3), np.empty(_CHUNK, np.int64)
    _bin(values, ordered, lowest, is_sample, noise, *scratch, binned.bins, binned.n_bins)
    return binned


@kernels.part
def _edges(ordered: np.ndarray, lowest: float, is_sample: bool, noise: float, edges: np.ndarray) -> int:
    """Fills in ascending edges, each just above a value of the sample, and returns how many."""
    relative = RELATIVE_NOISE if noise > 0 else 1e-14
    known = len(ordered)
    while known and ordered[known - 1] != ordered[known - 1]:
        known -= 1
    n_distinct = 1
    for i in range(1, known):
        n_distinct += ordered[i] - ordered[i - 1] > noise + relative * abs(ordered[i])
    n, position, n_in_tail = 0, 0, (len(edges) + 1) // 12 * (len(edges) > 16)
    # One edge is set aside for values too rare for a sample, so that the others do not depend on whether any turn up.
    room = len(edges) - is_sample
    if is_sample and known:
        edges[0] = np.nextafter(ordered[0] - noise - relative * abs(ordered[0]), -np.inf)
        n += lowest <= edges[0]
    end = n + room
    while n < end and position < known:
        edges[n] = ordered[position] + noise + relative * abs(ordered[position])
        while position < known and ordered[position] <= edges[n]:
            position += 1
        n += 1
        if n_distinct > room:  # share what is left evenly among the remaining bins, but finer in the tails
            step = (known - position) // larger(end - n + 1 - n_in_tail, 1)
            step = smaller(smaller(step, position + 1), (known - position) // 2) if n_in_tail else step
            position += larger(step - 1, 0)
    return n


@kernels.kernel
def _bin(
    values: np.ndarray,
    ordered: np.ndarray,
    lowest: np.ndarray,
    is_sample: bool,
    noise: np.ndarray,
    edges: np.ndarray,
    below: np.ndarray,
    bins: np.ndarray,
    n_bins: np.ndarray,
) -> None:
    """`edges` is scratch with room for four spare edges, and `below` is scratch for a chunk."""
    for j in range(len(values)):
        n_edges, top = _edges(ordered[j], lowest[j], is_sample, noise[j], edges[:-4]), 0
        for k in range(n_edges, n_edges + 4):
            edges[k] = np.inf
        for start in range(0, values.shape[1], _CHUNK):
            chunk, out = values[j, start : start + _CHUNK], bins[j, start : start + _CHUNK]
            for i in range(len(chunk)):
                below[i] = 0
            # Comparing with every edge is vectorised, and beats a binary search's branches.
            for k in range(0, n_edges, 4):
                a, b, c, d = edges[k], edges[k + 1], edges[k + 2], edges[k + 3]
                for i in range(len(chunk)):
                    below[i] += (chunk[i] > a) + (chunk[i] > b) + (chunk[i] > c) + (chunk[i] > d)
            for i in range(len(chunk)):
                top = larger(top, below[i])
                out[i] = below[i] if chunk[i] == chunk[i] else MISSING
        n_bins[j] = top + 1


def widen_extremes(lowest: np.ndarray, highest: np.ndarray, values: np.ndarray, bins: np.ndarray) -> None:
    """Keeps the lowest and the highest value seen, feature by bin."""
    arrays = lowest, highest, np.ascontiguousarray(values, dtype=np.float64), bins
    budget.in_parts(lambda a, b: _widen(*(each[a:b] for each in arrays)), len(values), 2 * values.size)


@kernels.kernel
def _widen(lowest: np.ndarray, highest: np.ndarray, values: np.ndarray, bins: np.ndarray) -> None:
    for j in range(len(values)):
        low, high, mine, my_bins = lowest[j], highest[j], values[j], bins[j]
        for i in range(len(mine)):
            at = np.uint64(smaller(my_bins[i], len(low) - 1))  # a NaN changes neither
            low[at] = mine[i] if mine[i] < low[at] else low[at]
            high[at] = mine[i] if mine[i] > high[at] else high[at]
