"""Checks a feature on examples that played no part in proposing it."""

import numpy as np

from sqlrel.trees.binning import MISSING


def confirmation(bins: np.ndarray, proposing: np.ndarray, confirming: np.ndarray) -> float:
    """How far the best cut on some examples holds on others, in standard errors. It is about 0 for a lucky one.

    Both have each example's weight and gradients, and zeros for the examples of the other.
    """
    first, second = (_sides(bins, stats) for stats in (proposing, confirming))
    gains = (_excess(first) ** 2).sum(axis=1) / _spread(first)
    cut = int(gains.argmax())
    direction, dispersion = _excess(first)[cut], (confirming[:, 1:] ** 2).sum() / (confirming[:, 0].sum() or 1)
    error = np.sqrt((direction**2).sum() * _spread(second)[cut] * dispersion)
    return float(direction @ _excess(second)[cut] / error) if error else 0.0


def _sides(bins: np.ndarray, stats: np.ndarray) -> np.ndarray:
    """The totals up to each cut, without the missing values and then with them. The last has all examples."""
    by_bin = np.column_stack([np.bincount(bins, column, MISSING + 1) for column in stats.T])
    known = by_bin[:MISSING].cumsum(axis=0)
    return np.vstack([known, known + by_bin[MISSING]])


def _excess(sides: np.ndarray) -> np.ndarray:
    return sides[:, 1:] - sides[:, :1] * sides[-1, 1:] / (sides[-1, 0] or 1)


def _spread(sides: np.ndarray) -> np.ndarray:
    total = sides[-1, 0] or 1
    return np.maximum(sides[:, 0] * (1 - sides[:, 0] / total), 1e-6 * total)
