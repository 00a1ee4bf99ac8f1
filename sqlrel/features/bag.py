"""What each example has of a many-valued category, a parent or a text's words: all that fitting their weights needs."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sqlrel.language.terms import Attribute, Constant, Path, Value, Words, over


@dataclass(frozen=True)
class Bag:
    of: Value  # a category or `Words`, of the example or of the last row of `path`
    path: Path  # over whose rows the weights are averaged; empty for a value of the example
    values: list[Constant]
    shares: sparse.csr_array  # example by value. Times the weights, it gives the feature
    is_known: np.ndarray  # by example; elsewhere the feature is NULL

    @property
    def has_one_value(self) -> bool:
        return not self.path and not isinstance(self.of, Words)

    def feature(self, of_row: Value) -> Value:
        return over(self.path, "avg", Attribute(len(self.path) - 1, of_row)) if self.path else of_row
