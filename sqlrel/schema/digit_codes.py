"""Tells codes that are written in digits, such as phone and card numbers, from quantities. It reads no name."""

import numpy as np

SHORTEST_CODE = 8  # digits; salaries and prices often all have five, six or seven
_FEWEST_VALUES = 30
_NEARLY_ALL = 0.97
_ROUND_SHARE = 0.3  # of values that end in 0, where chance gives a tenth
_EVEN_SPREAD = 2.6  # all but 2% of the values span 2 times the middle half if they lie evenly, and 3.4 in a bell
_BUNCHED_GAPS = 0.03  # the median gap between neighbours over the mean gap, which is about 0.6 for a smooth spread
_UNIX_SECONDS = (1e9, 2.2e9)  # 2001 to 2039


def are_codes(distinct: np.ndarray) -> bool:
    """Whether these different numbers are long and whole, and spread as no measured quantity is.

    Quantities thin out towards their extremes. Codes bunch behind a few prefixes, or fill one length evenly.
    """
    values = np.sort(distinct[(distinct >= 10 ** (SHORTEST_CODE - 1)) & (distinct == np.floor(distinct))])
    if len(values) < max(_FEWEST_VALUES, _NEARLY_ALL * len(distinct)):
        return False
    lengths = np.floor(np.log10(values)).astype(int) + 1
    if _are_round(values) or _are_unix_times(values) or _start_with_dates(values, lengths):
        return False
    has_one_length = np.bincount(lengths).max() >= _NEARLY_ALL * len(values)
    return _are_bunched(values) or bool(has_one_length and _lie_evenly(values))


def _are_round(values: np.ndarray) -> bool:
    exact = values[values < 2**53]  # a larger double has lost its last digits
    return bool(np.sum(exact % 10 == 0) > _ROUND_SHARE * len(values))


def _are_unix_times(values: np.ndarray) -> bool:
    """In seconds, or in their thousandths, millionths or billionths."""
    low, high = np.quantile(values, [0.02, 0.98])
    return any(_UNIX_SECONDS[0] <= low / unit and high / unit <= _UNIX_SECONDS[1] for unit in (1, 1e3, 1e6, 1e9))


def _start_with_dates(values: np.ndarray, lengths: np.ndarray) -> bool:
    """As 20240131 does, and 20240131235959."""
    dates = values // 10.0 ** (lengths - 8)
    year, month, day = dates // 10_000, dates // 100 % 100, dates % 100
    is_date = (year >= 1900) & (year <= 2100) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    return bool(is_date.mean() >= _NEARLY_ALL)


def _are_bunched(values: np.ndarray) -> bool:
    # On a log scale and without the tails, or the wide gaps between a few large amounts would count.
    tail = len(values) // 50
    gaps = np.diff(np.log(values[tail : len(values) - tail]))
    return bool(np.median(gaps) < _BUNCHED_GAPS * gaps.mean())


def _lie_evenly(values: np.ndarray) -> bool:
    lowest, low, high, highest = np.quantile(values, [0.01, 0.25, 0.75, 0.99])
    return bool(highest - lowest < _EVEN_SPREAD * (high - low))
