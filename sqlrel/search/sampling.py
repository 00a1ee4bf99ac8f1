"""Picks examples and tames targets, for quick looks that must be the same on every run."""

import numpy as np


def evenly(n: int, size: int) -> np.ndarray:
    """At most `size` positions, in order, with no period that sorted examples could share."""
    return np.arange(n) if n <= size else np.sort(np.random.default_rng(0).choice(n, size, replace=False))


def tamed(targets: np.ndarray) -> np.ndarray:
    """Numbers become ranks, as one huge value would look like a signal."""
    if targets.shape[1] == 1 and len(np.unique(targets)) > 2:
        return np.searchsorted(np.sort(targets[:, 0]), targets) / len(targets)
    return targets
