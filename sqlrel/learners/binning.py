"""Turns feature values into small bin numbers."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from sqlrel.language.candidates import Block
from sqlrel.language.constants import RELATIVE_NOISE

MISSING = 255
_SAMPLE_PER_BIN = 16
_CHUNK = 2048  # values that stay in the fastest cache while every edge is compared with them


@dataclass(frozen=True)
class Binned:
    bins: np.ndarray  # feature by example
    n_bins: np.ndarray  # per feature, not counting MISSING; none of them is empty


def bin_block(block: Block, max_bins: int) -> Binned:
    values = np.ascontiguousarray(block.values, dtype=np.float64)
    n = values.shape[1]
    # Edges come from a sample, as sorting every candidate would cost more than computing it.
    size = _SAMPLE_PER_BIN * max_bins
    sample = values if n <= size else values.take(np.random.default_rng(0).choice(n, size, replace=False), axis=1)
    noise = np.ascontiguousarray(block.noise, dtype=np.float64)
    return Binned(*_bin(values, np.sort(sample, axis=1), noise, max_bins))


@njit(cache=True, nogil=True)
def _edges(ordered: np.ndarray, noise: float, edges: np.ndarray) -> int:
    """Fills in ascending edges, each just above a value of the sample, and returns how many."""
    relative = RELATIVE_NOISE if noise > 0 else 1e-14
    known = len(ordered)
    while known and np.isnan(ordered[known - 1]):
        known -= 1
    n_distinct = 1
    for i in range(1, known):
        n_distinct += ordered[i] - ordered[i - 1] > noise + relative * abs(ordered[i])
    n, position = 0, 0
    while n < len(edges) and position < known:
        edges[n] = ordered[position] + noise + relative * abs(ordered[position])
        while position < known and ordered[position] <= edges[n]:
            position += 1
        n += 1
        if n_distinct > len(edges):  # share what is left evenly among the remaining bins
            position += max((known - position) // (len(edges) - n + 1) - 1, 0)
    return n


@njit(cache=True, nogil=True)
def _bin(values: np.ndarray, ordered: np.ndarray, noise: np.ndarray, max_bins: int) -> tuple[np.ndarray, np.ndarray]:
    m, n = values.shape
    bins, n_bins = np.empty((m, n), np.uint8), np.empty(m, np.int64)
    edges, below = np.empty(max_bins - 1), np.empty(_CHUNK, np.int64)
    for j in range(m):
        n_edges, top = _edges(ordered[j], noise[j], edges), 0
        for start in range(0, n, _CHUNK):
            chunk, out = values[j, start : start + _CHUNK], bins[j, start : start + _CHUNK]
            below[: len(chunk)] = 0
            # Comparing with every edge is vectorised, and beats a binary search's branches.
            for edge in edges[:n_edges]:
                for i in range(len(chunk)):
                    below[i] += chunk[i] > edge
            for i in range(len(chunk)):
                top = max(top, below[i])
                out[i] = below[i] if chunk[i] == chunk[i] else MISSING
        n_bins[j] = top + 1
    return bins, n_bins


@njit(cache=True, nogil=True)
def extremes(values: np.ndarray, bins: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Feature by bin: the lowest and the highest value in it."""
    lowest, highest = np.full((len(values), width), np.inf), np.full((len(values), width), -np.inf)
    for j in range(len(values)):
        for i in range(values.shape[1]):
            at = bins[j, i]
            if at != MISSING:
                lowest[j, at] = min(lowest[j, at], values[j, i])
                highest[j, at] = max(highest[j, at], values[j, i])
    return lowest, highest
