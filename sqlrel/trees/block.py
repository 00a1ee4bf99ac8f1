"""What a search hands to a learner: many features with their values."""

from collections.abc import Callable
from dataclasses import dataclass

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

    def take(self, chosen: np.ndarray) -> "Block":
        feature = self.feature
        values, whole, noise = self.values[chosen], self.whole[chosen], self.noise[chosen]
        return Block(values, lambda i: feature(int(chosen[i])), whole, noise, self.parent)
