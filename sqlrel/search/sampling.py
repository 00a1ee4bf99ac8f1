"""Picks examples and tames targets, for quick looks that must be the same on every run."""

import numpy as np

from sqlrel.trees.labels import Labels


def evenly(n: int, size: int) -> np.ndarray:
    """At most `size` positions, in order, with no period that sorted examples could share."""
    return np.arange(n) if n <= size else np.sort(np.random.default_rng(0).choice(n, size, replace=False))


def sample_of(labels: Labels, size: int) -> np.ndarray:
    """Positions, as `evenly` gives. Sampling nearly all would save less than it costs to compute the rest apart."""
    return evenly(len(labels), len(labels) if len(labels) <= 1.25 * size else size)


def tamed(targets: np.ndarray) -> np.ndarray:
    """Numbers become ranks, as one huge value would look like a signal."""
    if targets.shape[1] == 1 and len(np.unique(targets)) > 2:
        return np.searchsorted(np.sort(targets[:, 0]), targets) / len(targets)
    return targets
