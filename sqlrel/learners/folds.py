"""Held-out examples for choosing how long to boost."""

import numpy as np


def inner_folds(strata: np.ndarray, n_folds: int, random: np.random.Generator) -> list[np.ndarray]:
    """A mask per fold. Dealing the examples in the order of `strata` gives each fold its share of every class."""
    shuffled = random.permutation(len(strata))
    fold = np.empty(len(strata), dtype=int)
    fold[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.arange(len(strata)) % n_folds
    return [fold == each for each in range(min(n_folds, len(strata)))]


def latest(times: np.ndarray, share: float) -> np.ndarray | None:
    """A mask of about that share of the examples, all later than the rest; None if their times allow no such cut."""
    distinct, counts = np.unique(times, return_counts=True)
    later = 1 - np.cumsum(counts)[:-1] / len(times)
    if not len(later):
        return None
    cut = np.abs(later - share).argmin()
    return times > distinct[cut] if share / 4 <= later[cut] <= 0.55 else None
