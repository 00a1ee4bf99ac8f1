"""Turns feature values into small bin numbers."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from sqlrel.language.candidates import Block
from sqlrel.language.constants import RELATIVE_NOISE

MISSING = 255
_SAMPLE_PER_BIN = 16


@dataclass(frozen=True)
class Binned:
    bins: np.ndarray  # feature by example
    n_bins: np.ndarray  # per feature, not counting MISSING
    lowest: np.ndarray  # feature by bin: the least value in it
    highest: np.ndarray


def bin_block(block: Block, max_bins: int) -> Binned:
    values = np.ascontiguousarray(block.values, dtype=np.float64)
    n = values.shape[1]
    # Edges come from a sample, as sorting every candidate would cost more than computing it.
    size = _SAMPLE_PER_BIN * max_bins
    sample = values if n <= size else values[:, np.random.default_rng(0).choice(n, size, replace=False)]
    noise = np.ascontiguousarray(block.noise, dtype=np.float64)
    return Binned(*_bin(values, np.sort(sample, axis=1), noise, max_bins))


@njit(cache=True, nogil=True)
def _edges(row: np.ndarray, ordered: np.ndarray, noise: float, edges: np.ndarray) -> int:
    """Fills in ascending edges, each just above a value, and returns how many."""
    relative = RELATIVE_NOISE if noise > 0 else 1e-14
    known = len(ordered)
    while known and np.isnan(ordered[known - 1]):
        known -= 1
    least, most = np.inf, -np.inf
    for value in row:
        least = value if value < least else least
        most = value if value > most else most
    n_distinct = 1
    for i in range(1, known):
        n_distinct += ordered[i] - ordered[i - 1] > noise + relative * abs(ordered[i])
    n, value, position = 0, least, 0
    while n < len(edges):
        edge = value + noise + relative * abs(value)
        if not edge < most:
            break
        edges[n] = edge
        n += 1
        while position < known and ordered[position] <= edge:
            position += 1
        if n_distinct > len(edges):  # share what is left evenly among the remaining bins
            position += max((known - position) // (len(edges) - n + 1) - 1, 0)
        if position >= known:
            break
        value = ordered[position]
    return n


@njit(cache=True, nogil=True)
def _bin(
    values: np.ndarray, ordered: np.ndarray, noise: np.ndarray, max_bins: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    m, n = values.shape
    bins = np.empty((m, n), np.uint8)
    n_bins = np.empty(m, np.int64)
    lowest, highest = np.full((m, max_bins), np.inf), np.full((m, max_bins), -np.inf)
    edges = np.empty(max_bins - 1)
    for j in range(m):
        n_edges = _edges(values[j], ordered[j], noise[j], edges)
        n_bins[j] = n_edges + 1
        for i in range(n):
            value = values[j, i]
            if np.isnan(value):
                bins[j, i] = MISSING
                continue
            low, size = 0, n_edges
            while size > 1:
                half = size >> 1
                low += half * (edges[low + half - 1] < value)
                size -= half
            low += size > 0 and edges[low] < value
            bins[j, i] = low
            lowest[j, low] = min(lowest[j, low], value)
            highest[j, low] = max(highest[j, low], value)
    return bins, n_bins, lowest, highest
