"""How well waits are predicted. A truth is a wait, or minus the time that was watched with no event."""

from collections.abc import Callable

import numpy as np

_LEVELS = 256  # of the waits; with more, near ones count as equal


def concordance(truth: np.ndarray, rates: np.ndarray) -> Callable[[np.ndarray], float]:
    """Harrell's, as a function of the examples' weights. A higher rate should go with a sooner event."""
    has_event = truth >= 0
    # One who was watched for 5 days with no event may still have it at 5, but not before.
    times, ranks = _levels(np.where(has_event, truth, np.nextafter(-truth, 0))), _levels(rates)
    shape = (times.max(initial=0) + 1, ranks.max(initial=0) + 1)
    cells = np.ravel_multi_index((times, ranks), shape)

    def measure(weights: np.ndarray) -> float:
        events, every = (np.bincount(cells, weights * each, np.prod(shape)).reshape(shape) for each in (has_event, 1))
        later = every[::-1].cumsum(axis=0)[::-1] - every
        n_pairs = events.sum(axis=1) @ later.sum(axis=1)
        return float((events * (later.cumsum(axis=1) - later / 2)).sum() / n_pairs) if n_pairs else np.nan

    return measure


def _levels(values: np.ndarray) -> np.ndarray:
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return codes if len(distinct) <= _LEVELS else ((counts.cumsum() - counts) * _LEVELS // len(values))[codes]


def share_within(truth: np.ndarray, wait: float) -> float:
    """Kaplan and Meier's estimate of those whose wait is shorter. It is NaN if no one was watched for so long."""
    watched = np.sort(np.where(truth >= 0, truth, np.nextafter(-truth, 0)))
    times, n_events = np.unique(truth[(truth >= 0) & (truth < wait)], return_counts=True)
    left = np.prod(1 - n_events / (len(watched) - np.searchsorted(watched, times)))
    return float(1 - left) if not left or np.abs(truth).max(initial=0) >= wait else np.nan
