"""What each example has of a many-valued category, a parent or a text's words: all that fitting their weights needs."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sqlrel.language.terms import Attribute, Condition, Constant, Contains, Holds, Path, Test, Value, Words, over


@dataclass(frozen=True)
class Bag:
    of: Value  # a category or `Words`, of the example or of the last row of `path`
    path: Path  # over whose rows the weights are averaged; empty for a value of the example
    values: list[Constant]
    shares: sparse.csr_array  # example by value. Times the weights, it gives the feature
    sizes: np.ndarray  # by example, the number of its rows that have a value

    @property
    def is_known(self) -> np.ndarray:
        """By example; elsewhere the feature is NULL."""
        return self.sizes > 0

    @property
    def has_one_value(self) -> bool:
        return not self.path and not isinstance(self.of, Words)

    def feature(self, of_row: Value) -> Value:
        return over(self.path, "avg", Attribute(len(self.path) - 1, of_row)) if self.path else of_row

    def with_value(self, value: Constant) -> tuple[Value, np.ndarray]:
        """Whether the example has this word or category, or else how many of its rows do; and that feature's values."""
        counts = np.round(self.shares[:, [self.values.index(value)]].toarray()[:, 0] * self.sizes)
        word = Contains(self.of, str(value)) if isinstance(self.of, Words) else None
        test = Test(word, ">", 0) if word else Test(self.of, "=", value)
        if self.path:
            return over(self.path).where(Condition(len(self.path) - 1, test)), counts
        return (word, np.where(self.is_known, counts, np.nan)) if word else (Holds(test), counts)
