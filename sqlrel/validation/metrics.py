"""scikit-learn's metrics, with NaN for those that the examples at hand leave undefined."""

from collections.abc import Callable

import numpy as np
from sklearn import metrics


def class_metrics(truth: np.ndarray, shares: np.ndarray, decided: np.ndarray | None = None) -> dict[str, float]:
    """`truth` holds positions among the columns of `shares`. So does `decided`, by default those of the likeliest."""
    present, decided = np.unique(truth), shares.argmax(axis=1) if decided is None else decided
    # balanced_accuracy_score gives the same, but warns of a class that is predicted and absent.
    balanced = metrics.recall_score(truth, decided, labels=present, average="macro")
    return {
        "accuracy": metrics.accuracy_score(truth, decided),
        "balanced_accuracy": balanced if len(present) > 1 else np.nan,
        "roc_auc": roc_auc(truth, shares),
        "average_precision": _against_the_rest(metrics.average_precision_score, truth, shares),
        "log_loss": metrics.log_loss(truth, shares.clip(1e-15, 1), labels=range(shares.shape[1])),
    }


def number_metrics(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    mae, rmse = metrics.mean_absolute_error(truth, predicted), metrics.root_mean_squared_error(truth, predicted)
    return {"mae": mae, "rmse": rmse, "r2": r2(truth, predicted)}


def roc_auc(truth: np.ndarray, shares: np.ndarray, /) -> float:
    return _against_the_rest(metrics.roc_auc_score, truth, shares)


def r2(truth: np.ndarray, predicted: np.ndarray, /) -> float:
    return float(metrics.r2_score(truth, predicted)) if np.ptp(truth) else np.nan


def _against_the_rest(metric: Callable[..., float], truth: np.ndarray, shares: np.ndarray) -> float:
    """For the second of two classes, or else the mean over those that some examples have, and some do not."""
    ranked = [k for k in ([1] if shares.shape[1] == 2 else range(shares.shape[1])) if 0 < np.mean(truth == k) < 1]
    return float(np.mean([metric(truth == k, shares[:, k]) for k in ranked])) if ranked else np.nan
