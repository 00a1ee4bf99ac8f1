"""The true lists that a ranker learns from."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sqlrel.errors import SqlrelError
from sqlrel.ranking.pairs import codes_of


def read_lists(y: Any, n: int) -> list[Collection[Any]]:
    advice = "Call X, y = task.examples(), then fit(X, y)."
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    rows = y.to_pylist() if isinstance(y, pa.Array | pa.ChunkedArray) else y
    if not isinstance(rows, Collection) or len(rows) != n:
        raise SqlrelError(f"y must have a list of items for each of the {n:,} rows of X. {advice}")
    lists = [each.tolist() if isinstance(each, np.ndarray | pd.Series) else each for each in rows]
    for each in (each for each in lists if not isinstance(each, Collection) or isinstance(each, str | bytes | Mapping)):
        raise SqlrelError(f"A ranker needs a list of items for each row, but y holds {each!r}. {advice}")
    return lists


@dataclass(frozen=True)
class Lists:
    """The examples' different items, laid end to end."""

    items: pa.Array
    examples: np.ndarray  # the position of each one's example
    weights: np.ndarray  # of each example

    @classmethod
    def of(cls, lists: list[Collection[Any]], weights: np.ndarray) -> "Lists":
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
