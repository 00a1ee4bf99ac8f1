"""Ranks columns by what they are worth to a model, with no two that are nearly the same."""

from collections import Counter

import numpy as np
from scipy.stats import rankdata

from sqlrel.language.terms import Age, Decay, Literal, Value, aggregates_in, walk
from sqlrel.search.config import SEARCH
from sqlrel.search.sampling import evenly
from sqlrel.trees.binning import MISSING
from sqlrel.trees.pool import Pool

_COMPARED_EXAMPLES = 20_000
_FEWEST_IN_COMMON = 20
_FADED_SHARE = 0.2  # a smaller tie lowers a correlation by under .005
_MAX_PATH_CHARGE = 1 / 3  # of a column's worth, so that a useless column never wins by needing no join


def distinct(pool: Pool, gains: np.ndarray, alone: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns that were used, but for near copies of a better one, which gets their gain. The best come first.

    The shorter of two near copies stands for both, unless it tells less `alone`.
    """
    order = np.argsort(-gains, kind="stable")[: min(np.count_nonzero(gains), 2 * most)]
    alike = _near_copies(pool, order)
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


def _near_copies(pool: Pool, columns: np.ndarray) -> np.ndarray:
    """For each pair of the columns, whether they put the examples in nearly the same order."""
    bins = pool.bins[columns][:, evenly(pool.bins.shape[1], _COMPARED_EXAMPLES)]
    correlations, features = _correlations(bins), [pool.feature(column) for column in columns.tolist()]
    alike = correlations > SEARCH.near_copy
    for i in np.flatnonzero((bins == 0).mean(axis=1) > _FADED_SHARE):
        if any(isinstance(term, Decay) for term in walk(features[i])):
            for j in np.flatnonzero((correlations[i] > 0.5) & ~alike[i]):
                if _follows_recency(features[j]) and _clauses(features[i]) == _clauses(features[j]):
                    alike[i, j] = alike[j, i] = _correlation_with_faded(bins[i], bins[j]) > SEARCH.near_copy
    return alike


def _clauses(feature: Value) -> set[tuple[Literal, ...]]:
    return {each.clause for each in aggregates_in(feature)}


def _follows_recency(feature: Value) -> bool:
    measures = [each.of for each in aggregates_in(feature) if each.of]
    return any(isinstance(term, Age) for measure in measures for term in walk(measure))


def _correlation_with_faded(faded: np.ndarray, other: np.ndarray) -> float:
    """Totals that have all but decayed share the first bin. Within it, their true order is that of recency."""
    known = (faded != MISSING) & (other != MISSING)
    faded, ranks = faded[known], rankdata(other[known])
    direction = np.sign(np.corrcoef(faded, ranks)[0, 1])
    restored = np.where(faded == 0, direction * ranks - len(ranks), faded)
    return float(abs(np.corrcoef(rankdata(restored), ranks)[0, 1]))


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
