"""Ranks columns by what they are worth to a model, with no two that are nearly the same."""

from collections import Counter

import numpy as np

from sqlrel.features.config import SEARCH
from sqlrel.features.sampling import evenly
from sqlrel.language.terms import aggregates_in
from sqlrel.trees.binning import MISSING
from sqlrel.trees.pool import Pool

_COMPARED_EXAMPLES = 20_000
_FEWEST_IN_COMMON = 20
_MAX_PATH_CHARGE = 1 / 3  # of a column's worth, so that a useless column never wins by needing no join


def distinct(pool: Pool, gains: np.ndarray, alone: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns that were used, but for near copies of a better one, which gets their gain. The best come first.

    The shorter of two near copies stands for both, unless it tells less `alone`.
    """
    order = np.argsort(-gains, kind="stable")[: min(np.count_nonzero(gains), 2 * most)]
    alike = _correlations(pool.bins[order][:, evenly(pool.bins.shape[1], _COMPARED_EXAMPLES)]) > SEARCH.near_copy
    leaders: list[int] = []
    totals: list[float] = []
    for i, column in enumerate(order.tolist()):
        copies = np.flatnonzero(alike[i, leaders])
        if not len(copies):
            leaders.append(i)
            totals.append(gains[column])
            continue
        totals[copies[0]] += gains[column]
        leader = order[leaders[copies[0]]]
        is_as_good = len(copies) == 1 and alone[column] >= SEARCH.nearly_as_good * alone[leader]
        if is_as_good and pool.lengths[column] < pool.lengths[leader]:
            leaders[copies[0]] = i
    best = np.argsort(-np.array(totals), kind="stable")[:most]
    return order[leaders][best], np.array(totals)[best]


def most_worth(pool: Pool, gains: np.ndarray, n: int) -> np.ndarray:
    """The n columns with the most gain once each has paid for its length, and for its share of joining its path."""
    worth = gains / (1 + SEARCH.length_charge * pool.lengths)
    paths = [{each.path for each in aggregates_in(pool.feature(column))} for column in range(len(pool))]
    best = np.argsort(-worth, kind="stable")[:n]
    n_sharing = Counter(path for column in best.tolist() for path in paths[column])
    path_charge = SEARCH.path_charge * worth[best[-1]]
    charges = [sum(path_charge / max(n_sharing[path], 1) for path in each) for each in paths]
    worth -= np.minimum(charges, _MAX_PATH_CHARGE * worth)
    return np.sort(np.argsort(-worth, kind="stable")[:n])


def _correlations(bins: np.ndarray) -> np.ndarray:
    """Of ranks, over the examples where both are known."""
    ranks, known = np.empty(bins.shape, np.float32), (bins != MISSING).astype(np.float32)
    for row, column in zip(ranks, bins, strict=True):
        counts = np.bincount(column, minlength=MISSING + 1)[:MISSING]
        row[:] = np.append((np.cumsum(counts) - counts / 2) / max(counts.sum(), 1) - 0.5, 0)[column]
    n, sums, squares = known @ known.T, ranks @ known.T, ranks**2 @ known.T
    means = sums / np.maximum(n, 1)
    variances = np.maximum(squares - sums * means, 1e-6)
    found = np.abs(ranks @ ranks.T - sums * means.T) / np.sqrt(variances * variances.T)
    return found * (n >= min(_FEWEST_IN_COMMON, bins.shape[1]))
