"""Picks features that do not repeat one another."""

import numpy as np

_MAX_CORRELATION = 0.95


def least_redundant(bins: np.ndarray, n_wanted: int) -> list[int]:
    """Goes down rows that are sorted best first, and skips one whose ranks nearly follow those of one taken."""
    taken: list[int] = []
    directions = np.empty((min(n_wanted, len(bins)), bins.shape[1]))
    for row, column in enumerate(bins):
        counts = np.bincount(column, minlength=256)
        ranks = (np.cumsum(counts) - counts / 2)[column]
        ranks -= ranks.mean()
        ranks /= np.linalg.norm(ranks)
        if np.abs(directions[: len(taken)] @ ranks).max(initial=0) <= _MAX_CORRELATION:
            directions[len(taken)] = ranks
            taken.append(row)
            if len(taken) == n_wanted:
                break
    return taken
