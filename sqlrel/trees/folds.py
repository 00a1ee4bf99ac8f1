"""The pieces that `Labels.splits` is made of: random folds, and the latest examples."""

from warnings import catch_warnings

import numpy as np

Split = tuple[np.ndarray, np.ndarray]  # masks of the training and the held-out examples

HELD_OUT_SHARE = 0.2  # of the examples, in a single split
_MAX_STRATA = 256  # StratifiedKFold passes over all examples for each


def inner_folds(strata: np.ndarray, n_folds: int, random: np.random.Generator) -> list[np.ndarray]:
    """A mask per fold, each with its share of every class or range of numbers. No fold is empty."""
    from sklearn.model_selection import StratifiedKFold  # slow to import, and scoring needs no folds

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


def settled_before(times: np.ndarray, ends: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """A mask of the examples whose horizons have ended by the first held-out cutoff."""
    return ends <= times[held_out].min()


def latest_stretches(times: np.ndarray, earliest: float, n: int, share: float) -> list[np.ndarray]:
    """A mask for each of at most n stretches of whole times, from `earliest` on. One alone has about that share."""
    if n == 1:
        latest = latest_near(times, share)
        return [] if latest is None or not (latest := latest & (times >= earliest)).any() else [latest]
    distinct, places = np.unique(times, return_inverse=True)
    if not (n := min(n, n_usable := int((distinct >= earliest).sum()))):
        return []
    size = max(1, min(n_usable // n, round(len(distinct) * min(share, 0.5 / n))))
    return [
        (places >= start) & (places < start + size) for start in range(len(distinct) - n * size, len(distinct), size)
    ]
