"""The true lists that a ranker learns from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sqlrel.errors import SqlrelError
from sqlrel.ranking.pairs import codes_of


@dataclass(frozen=True)
class ListedItems:
    """The examples' different items, laid end to end."""

    items: pa.Array
    examples: np.ndarray  # the position of each one's example
    weights: np.ndarray  # of each example

    @classmethod
    def of(cls, lists: Sequence[Collection[Any]], weights: np.ndarray) -> "ListedItems":
        try:
            distinct = [set(each) - {None} for each in lists]
            items = pa.array([item for each in distinct for item in each])
        except (TypeError, OverflowError, pa.ArrowException):
            raise SqlrelError("The items in y must be values of one type, as task.examples() gives them.") from None
        return cls(items, np.repeat(np.arange(len(lists)), list(map(len, distinct))), weights)

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.examples, minlength=len(self.weights))

    def hold(self, examples: np.ndarray, items: pa.ChunkedArray) -> np.ndarray:
        """Whether each item is in its example's list."""
        try:
            true = self.items.cast(items.type)
        except pa.ArrowException:
            raise SqlrelError(f"y lists items such as {self.items[0]}, but the target's are {items.type}.") from None
        codes = codes_of(pa.chunked_array([*items.chunks, true], items.type))
        keys = np.concatenate([examples, self.examples]) * len(codes) + codes
        return np.isin(keys[: len(items)], keys[len(items) :])
