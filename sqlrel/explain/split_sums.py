"""Sums over the examples on the right of each of many splits, at the cost of a histogram for each feature."""

from collections.abc import Sequence

import numpy as np

from sqlrel import kernels
from sqlrel.models.rule_trees import Branch


class SplitSums:
    """A feature's thresholds cut it into bins, and its missing values have one more."""

    def __init__(self, splits: Sequence[Branch], values: np.ndarray) -> None:
        features = sorted({split.feature for split in splits})
        self._bins = np.empty((values.shape[1], len(features)), dtype=np.uint32)
        owners, members = list[int](), list[int]()  # each bin's feature, and one of its examples
        for place, feature in enumerate(features):
            thresholds = np.unique([split.threshold for split in splits if split.feature == feature])
            codes = np.where(np.isnan(values[feature]), -1, np.searchsorted(thresholds, values[feature]))
            _, first, bins = np.unique(codes, return_index=True, return_inverse=True)
            self._bins[:, place] = len(members) + bins
            owners, members = owners + [feature] * len(first), members + first.tolist()
        typical, owner = values[:, members], np.array(owners)
        is_right = [split.holds(typical) & (owner == split.feature) for split in splits]
        self._is_right = np.array(is_right, dtype=float).reshape(len(splits), len(members))

    def of(self, columns: np.ndarray, examples: np.ndarray) -> np.ndarray:
        """Split by column, over the examples at those positions. `columns` is example by column."""
        histogram = np.zeros((self._is_right.shape[1], columns.shape[1]))
        _add_up(self._bins, columns, examples, histogram)
        return self._is_right @ histogram


@kernels.kernel
def _add_up(bins: np.ndarray, columns: np.ndarray, examples: np.ndarray, histogram: np.ndarray) -> None:
    for i in range(len(examples)):
        example = np.uint64(examples[i])
        for feature in range(bins.shape[1]):
            row = bins[example, feature]
            for column in range(columns.shape[1]):
                histogram[row, column] += columns[example, column]
