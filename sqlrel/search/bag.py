"""What each example has of a many-valued category, a parent or a text's words: all that fitting their weights needs."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sqlrel.language.terms import Attribute, Condition, Constant, Contains, Path, Test, Value, Words, over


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

    def with_word(self, word: Contains) -> tuple[Value, np.ndarray]:
        """Whether the example's text has it, or else the number of its rows that do; and that feature's values."""
        counts = np.round(self.shares[:, [self.values.index(word.word)]].toarray()[:, 0] * self.sizes)
        if not self.path:
            return word, np.where(self.is_known, counts, np.nan)
        return over(self.path).where(Condition(len(self.path) - 1, Test(word, ">", 0))), counts
