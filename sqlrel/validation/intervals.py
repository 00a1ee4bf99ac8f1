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
    ranked = [1] if predicted.shape[1] == 2 else range(predicted.shape[1])
    # scikit-learn would sort the scores again for every resample.
    ranks = [(truth == k, np.unique(predicted[:, k], return_inverse=True)[1]) for k in ranked]

    def auc(weights: np.ndarray) -> float:
        areas = []
        for is_of_class, rank in ranks:
            hits, others = (np.bincount(rank, weights * side) for side in (is_of_class, ~is_of_class))
            if hits.any() and others.any():
                areas.append(hits @ (others.cumsum() - others / 2) / (hits.sum() * others.sum()))
        return float(np.mean(areas)) if areas else np.nan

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
