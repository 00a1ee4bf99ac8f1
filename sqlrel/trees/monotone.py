"""Keeps a tree's values in the order that its splits on constrained columns ask for."""

import numpy as np

from sqlrel.models.trees import LEAF
from sqlrel.trees.growing import Grown


def in_order(grown: Grown, directions: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Node by output. At such a split, every leaf on one side is held below a border, and every other above it."""
    splits = np.flatnonzero(grown.column != LEAF).tolist()
    totals, sizes = values[:, 0] * weights, weights.astype(float)
    for node in reversed(splits):
        children = slice(grown.left[node], grown.left[node] + 2)
        totals[node], sizes[node] = totals[children].sum(), sizes[children].sum()
    means = totals / np.maximum(sizes, 1e-300)
    low, high = np.full(len(values), -np.inf), np.full(len(values), np.inf)
    for node in splits:
        left = grown.left[node]
        low[left : left + 2], high[left : left + 2] = low[node], high[node]
        if direction := directions[grown.column[node]]:
            lower, upper = (left, left + 1) if direction > 0 else (left + 1, left)
            border = (means[lower] + means[upper]) / 2 if means[lower] <= means[upper] else means[node]
            high[lower] = low[upper] = np.clip(border, low[node], high[node])
    return values.clip(low[:, None], high[:, None])
