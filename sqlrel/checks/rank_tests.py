"""Whether a stored column was computed from a feature, judged by the order in which each puts the rows."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import rankdata

from sqlrel.checks.children import FEWEST_PARENTS

_UNEXPLAINED = 0.15  # of a column's ranks; counters drift, as children are deleted
_UNEXPLAINED_STATES = 0.03  # of a flag. An honest one can come close: nearly every question gets an answer.
_TIMES_BETTER = 3.5  # than any other account. For an honest cause, twice the rows are at best twice as good.
_FEW_STATES = 12
_TRADE_OFF, _SURE = -0.3, 5  # a correlation, and its standard errors


def likeness(columns: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Column by feature. It is 1 where a column only rises with a feature, however many ties the column has."""
    own, theirs = (_ranks(each) - (columns.shape[1] + 1) / 2 for each in (columns, features))
    return np.abs(own @ theirs.T) / np.maximum((own**2).sum(axis=1), 1e-9)[:, None]


def follows(column: np.ndarray, feature: np.ndarray, rivals: Iterator[np.ndarray]) -> bool:
    """Whether the feature all but explains the column, and far better than its rivals. The first is its past."""
    ranks, n = _ranks(column), len(column)
    n_unusual = n - (sizes := np.unique(ranks, return_counts=True)[1]).max()
    is_coarse, left = len(sizes) <= _FEW_STATES or n_unusual < 2 * n / 3, _unexplained(ranks, feature)
    if left > (_UNEXPLAINED_STATES if is_coarse else _UNEXPLAINED):
        return False
    luck = 2 / n_unusual if is_coarse else left * FEWEST_PARENTS / n + 1e-12  # of few rows, a rival may miss a few
    is_new = _unexplained(ranks, next(rivals)) > _TIMES_BETTER * (left + luck)
    return is_new and all(_unexplained(ranks, each) > _TIMES_BETTER * left + luck for each in rivals)


def holds_both(column: np.ndarray, past: np.ndarray, future: np.ndarray, known: list[np.ndarray]) -> bool:
    """Whether the column is made of both, however roughly, as a score of recency and frequency is.

    Among rows with the same such column, more of the past means less of the future. An honest cause leaves the two
    unrelated, or alike.
    """

    def correlation(given: list[np.ndarray]) -> float:
        terms, both = np.column_stack([np.ones(len(column)), *map(_ranks, given)]), _ranks(np.array([past, future])).T
        one, other = (both - terms @ np.linalg.lstsq(terms, both)[0]).T
        return float(one @ other / max(np.sqrt((one @ one) * (other @ other)), 1.0))

    bound = min(_TRADE_OFF, -_SURE / np.sqrt(len(column)))
    return correlation([*known, column]) < bound + min(0, correlation(known))


def _ranks(values: np.ndarray) -> np.ndarray:
    return rankdata(np.where(np.isfinite(values), values, -np.inf), axis=-1)


def _unexplained(ranks: np.ndarray, feature: np.ndarray) -> float:
    """The share of their variance. It is 0 if they only rise, or only fall, with the feature."""
    feature = np.where(np.isfinite(feature), feature, -np.inf)
    _, groups, sizes = np.unique(feature, return_inverse=True, return_counts=True)
    rising = np.sort(ranks)
    expected = (np.add.reduceat(each, np.cumsum(sizes) - sizes) / sizes for each in (rising, rising[::-1]))
    return float(min(np.mean((ranks - each[groups]) ** 2) for each in expected) / ranks.var())
