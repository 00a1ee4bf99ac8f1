"""How well waits are predicted. A truth is a wait, or minus the time that was watched with no event."""

from collections.abc import Callable

import numpy as np

_LEVELS = 256  # of the waits; with more, near ones count as equal
_N_STEPS, _N_GROUPS, _IN_A_GROUP = 20, 8, 100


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


def steps(horizon: float) -> np.ndarray:
    return np.linspace(0, horizon, _N_STEPS + 1)[1:]


def calibration(truth: np.ndarray, curves: np.ndarray, horizon: float) -> tuple[float, np.ndarray, np.ndarray]:
    """A wait for which most were watched; and by example, its group's share that was over by then, and mean chance.

    `curves` has each example's chance at each of the `steps`.
    """
    watched = np.median(-truth[truth < 0]) if (truth < 0).any() else horizon
    wait = min(float(watched), horizon)
    place = np.clip(wait / horizon * _N_STEPS, 0, _N_STEPS - 1e-9)
    before, after = np.column_stack([np.zeros(len(curves)), curves])[:, int(place) : int(place) + 2].T
    chances = before + (after - before) * (place % 1)
    happened, expected = np.empty((2, len(truth)))
    for group in np.array_split(
        np.argsort(chances, kind="stable"), int(np.clip(len(truth) // _IN_A_GROUP, 1, _N_GROUPS))
    ):
        happened[group], expected[group] = _share_within(truth[group], wait), chances[group].mean()
    return wait, happened, expected


def _share_within(truth: np.ndarray, wait: float) -> float:
    """Kaplan and Meier's estimate."""
    watched = np.sort(np.where(truth >= 0, truth, np.nextafter(-truth, 0)))
    times, n_events = np.unique(truth[(truth >= 0) & (truth < wait)], return_counts=True)
    return float(1 - np.prod(1 - n_events / (len(watched) - np.searchsorted(watched, times))))
