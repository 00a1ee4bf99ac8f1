"""Which examples to hold out: random folds, or the latest."""

import numpy as np


def inner_folds(strata: np.ndarray, n_folds: int, random: np.random.Generator) -> list[np.ndarray]:
    """A mask per fold. Dealing the examples in the order of `strata` gives each fold its share of every class."""
    shuffled = random.permutation(len(strata))
    fold = np.empty(len(strata), dtype=int)
    fold[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.arange(len(strata)) % n_folds
    return [fold == each for each in range(min(n_folds, len(strata)))]


def latest_near(times: np.ndarray, share: float) -> np.ndarray | None:
    """A mask of the latest examples, as near to that share as whole times allow. None if all have one time."""
    distinct, counts = np.unique(times, return_counts=True)
    later = 1 - np.cumsum(counts)[:-1] / len(times)
    return times > distinct[np.abs(np.log(later / share)).argmin()] if len(later) else None


def latest(times: np.ndarray, share: float) -> np.ndarray | None:
    """The same, but also None if they are far too few or too many."""
    mask = latest_near(times, share)
    return mask if mask is not None and share / 4 <= mask.mean() <= 0.55 else None
