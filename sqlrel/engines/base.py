"""What every engine offers. Work happens in sessions, whose temporary tables vanish with them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from sqlglot import exp

from sqlrel.budget import Budget
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect


class Count(NamedTuple):
    """Asks how many rows a query has."""

    query: exp.Select
    context: str


class Session(ABC):
    """`context` starts the message of an error that the user can cause."""

    dialect: Dialect
    is_local: bool  # whether the engine runs in this process, so that fetching rows is cheap
    _n_temporary = 0

    @property
    def local(self) -> "Session":
        """A DuckDB session in this process, for work on rows that are already here."""
        return self

    def adopt(self, name: str) -> str:
        """The name here of a temporary table of `local`."""
        return name

    def fetch_alike(self, queries: Sequence[exp.Select]) -> list[pa.Table]:
        """The results of queries that have the same columns, from one query."""
        if len(queries) == 1:
            return [self.fetch(queries[0])]
        numbered = [
            nodes.select(
                {"part": nodes.literal(i), **nodes.columns_of("t", query.named_selects)}, nodes.subquery(query, "t")
            )
            for i, query in enumerate(queries)
        ]
        rows = self.fetch(nodes.union_all(numbered))
        parts = rows["part"].to_numpy()
        return [rows.filter(parts == i).drop_columns("part") for i in range(len(queries))]

    def numbers(self, query: exp.Query, context: str) -> dict[str, np.ndarray]:
        """A small result as doubles, with NaN for NULL."""
        return {name: column.to_numpy(dtype=float) for name, column in self.fetch(query, context).to_pandas().items()}

    def counts(self, questions: Sequence[Count]) -> list[int]:
        """Where queries are slow to start, these are asked together."""
        return [
            self.rows(nodes.select({"n": nodes.count_rows()}, nodes.subquery(query, "counted")), context)[0][0]
            for query, context in questions
        ]

    @abstractmethod
    def fetch(self, query: exp.Query, context: str = "A query failed") -> pa.Table: ...

    @abstractmethod
    def rows(self, query: exp.Query, context: str = "A query failed") -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def materialise(self, query: exp.Query, context: str = "A query failed") -> str:
        """Stores the query's rows in a temporary table, and returns its name."""

    @abstractmethod
    def register(self, rows: pa.Table) -> str:
        """Makes Arrow data readable under the name returned."""

    def unregister(self, name: str) -> None:
        self.drop(name)

    @abstractmethod
    def drop(self, name: str) -> None:
        """Drops a table that `materialise` made."""

    @abstractmethod
    def budget(self) -> Budget:
        """What the arrays in this process may use."""

    def _temporary_name(self) -> str:
        self._n_temporary += 1
        return f"__sqlrel_{self._n_temporary}"


class Engine(ABC):
    dialect: Dialect

    @abstractmethod
    def session(self) -> AbstractContextManager[Session]: ...

    @abstractmethod
    def version(self) -> object:
        """A value that stays equal only while the data stays the same."""
