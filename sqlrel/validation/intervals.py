"""How far a held-out score could be off. Whole entities are resampled, as one entity's examples are alike."""

from collections.abc import Callable, Sequence

import numpy as np

_N_RESAMPLES = 400
_TAILS = (0.025, 0.975)

Metric = Callable[[np.ndarray], float]  # of the examples' weights


def weighted_metric(truth: np.ndarray, predicted: np.ndarray) -> Metric:
    """The AUC for classes, and else the mean absolute error."""
    if predicted.ndim == 1:
        errors = np.abs(truth - predicted)
        return lambda weights: weights @ errors / weights.sum() if weights.any() else np.nan
    return _weighted_auc(truth, predicted) if predicted.shape[1] != 2 else _weighted_auc(truth - 1, predicted[:, 1:])


def _weighted_auc(truth: np.ndarray, shares: np.ndarray) -> Metric:
    """The mean of each class against the rest, by rank sums. scikit-learn would sort again for every resample."""
    n_classes, order = shares.shape[1], np.argsort(shares.T, axis=1)
    members = np.flatnonzero((truth >= 0) & (truth < n_classes))
    own = truth[members].astype(np.intp)
    ties = np.empty((2, len(members)), dtype=np.intp)  # where each one's equals start and end, in its class's order
    for k in range(n_classes):
        rising, scores = shares[order[k], k], shares[members[own == k], k]
        ties[:, own == k] = [np.searchsorted(rising, scores, side) for side in ("left", "right")]

    def auc(weights: np.ndarray) -> float:
        below = np.zeros((n_classes, len(weights) + 1))
        below[:, 1:] = weights.take(order).cumsum(axis=1)
        hits = np.bincount(own, weights[members], n_classes)
        rank_sums = np.bincount(own, weights[members] * below[own, ties].sum(axis=0), n_classes) / 2
        n_pairs = hits * (below[:, -1] - hits)
        areas = (rank_sums - hits**2 / 2)[n_pairs > 0] / n_pairs[n_pairs > 0]
        return float(areas.mean()) if len(areas) else np.nan

    return auc


def resampled(metrics: Sequence[Sequence[Metric]], entities: Sequence[np.ndarray]) -> np.ndarray:
    """Resample by method. `metrics` is split by method, and each figure is a mean over the splits."""
    distinct, codes = np.unique(np.concatenate(entities), return_inverse=True)
    by_split, random = np.split(codes, np.cumsum([len(each) for each in entities])[:-1]), np.random.default_rng(0)
    found = np.empty((_N_RESAMPLES, len(metrics), len(metrics[0])))
    for draw in found:
        counts = np.bincount(random.integers(len(distinct), size=len(distinct)), minlength=len(distinct))
        draw[:] = [[metric(counts[own]) for metric in some] for some, own in zip(metrics, by_split, strict=True)]
    return np.ma.masked_invalid(found).mean(axis=1).filled(np.nan)


def interval(draws: np.ndarray) -> tuple[float, float]:
    """The middle 95%."""
    known = draws[~np.isnan(draws)]
    low, high = np.quantile(known, _TAILS) if len(known) else (np.nan, np.nan)
    return float(low), float(high)
