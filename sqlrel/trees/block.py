"""What a search hands to a learner: many features with their values."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from sqlrel.language.terms import Value


@dataclass(frozen=True)
class Block:
    """Features are built on demand, as few of the thousands of refinements are ever used."""

    values: np.ndarray  # feature by example; NaN is NULL
    feature: Callable[[int], Value]
    whole: np.ndarray  # per feature: whether it is always a whole number
    noise: np.ndarray  # per feature: how far rounding can move a value; 0 if it is exact
    parent: Value | None = None  # the feature that these refine

    def __len__(self) -> int:
        return len(self.values)

    @staticmethod
    def joined(blocks: Iterable["Block"], n_examples: int, dtype: type = np.float64) -> "Block":
        """One after another. Each is narrowed to the type as it comes, so that the wider values are never all held."""
        with np.errstate(over="ignore"):
            parts = [replace(each, values=each.values.astype(dtype, copy=False)) for each in blocks if len(each)]
        starts, features = [0, *accumulate(map(len, parts))], [each.feature for each in parts]

        def feature(i: int) -> Value:
            part = bisect_right(starts, i) - 1
            return features[part](i - starts[part])

        values = np.concatenate([np.empty((0, n_examples), dtype), *(each.values for each in parts)])
        whole = np.concatenate([np.empty(0, bool), *(each.whole for each in parts)])
        return Block(values, feature, whole, np.concatenate([np.empty(0), *(each.noise for each in parts)]))

    def take(self, chosen: np.ndarray) -> "Block":
        feature = self.feature
        values, whole, noise = self.values[chosen], self.whole[chosen], self.noise[chosen]
        return Block(values, lambda i: feature(int(chosen[i])), whole, noise, self.parent)
