"""Which examples to hold out: random folds, or the latest."""

from warnings import catch_warnings

import numpy as np
from sklearn.model_selection import StratifiedKFold

Split = tuple[np.ndarray, np.ndarray]  # masks of the training and the held-out examples

_MAX_STRATA = 256  # StratifiedKFold passes over all examples for each


def inner_folds(strata: np.ndarray, n_folds: int, random: np.random.Generator) -> list[np.ndarray]:
    """A mask per fold, each with its share of every class or range of numbers. No fold is empty."""
    order = np.lexsort((random.random(n := len(strata)), strata))  # rare values are dealt out in this order
    distinct, classes = np.unique(strata[order], return_inverse=True)
    if len(distinct) > _MAX_STRATA:
        classes = np.arange(n) * _MAX_STRATA // n
    # StratifiedKFold warns of a class with fewer examples than folds, and refuses if all are so: one is added.
    classes, fold = np.append(classes, [-1] * n_folds), np.empty(n, dtype=int)
    splitter = StratifiedKFold(n_folds, shuffle=True, random_state=int(random.integers(2**32)))
    with catch_warnings(action="ignore", category=UserWarning):
        for each, (_, held_out) in enumerate(splitter.split(classes, classes)):
            fold[order[held_out[held_out < n]]] = each
    return [fold == each for each in range(min(n_folds, n))]


def latest_near(times: np.ndarray, share: float) -> np.ndarray | None:
    """A mask of the latest examples, as near to that share as whole times allow. None if all have one time."""
    distinct, counts = np.unique(times, return_counts=True)
    later = 1 - np.cumsum(counts)[:-1] / len(times)
    return times > distinct[np.abs(np.log(later / share)).argmin()] if len(later) else None


def latest(times: np.ndarray, share: float) -> np.ndarray | None:
    """The same, but also None if they are far too few or too many."""
    mask = latest_near(times, share)
    return mask if mask is not None and share / 4 <= mask.mean() <= 0.55 else None


def settled_before(times: np.ndarray, ends: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """A mask of the examples whose horizons have ended by the first held-out cutoff."""
    return ends <= times[held_out].min()


def latest_after_a_gap(times: np.ndarray, ends: np.ndarray, share: float) -> list[Split]:
    """The latest examples and those that settle before them, if there are any."""
    held_out = latest_near(times, share)
    if held_out is None or not (held_out := held_out & (times >= ends.min())).any():
        return []
    return [(settled_before(times, ends, held_out), held_out)]
