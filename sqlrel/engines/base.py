"""What every engine offers. Work happens in sessions, whose temporary tables vanish with them."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any

import pyarrow as pa
from sqlglot import exp

from sqlrel.budget import Budget
from sqlrel.sql.dialect import Dialect


class Session(ABC):
    """`context` starts the message of an error that the user can cause."""

    dialect: Dialect
    is_local: bool  # whether the engine runs in this process, so that fetching rows is cheap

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

    @abstractmethod
    def drop(self, name: str) -> None:
        """Drops a table that `materialise` made."""

    @abstractmethod
    def budget(self) -> Budget:
        """What the arrays in this process may use."""


class Engine(ABC):
    @abstractmethod
    def session(self) -> AbstractContextManager[Session]: ...

    @abstractmethod
    def version(self) -> object:
        """A value that stays equal only while the data stays the same."""
