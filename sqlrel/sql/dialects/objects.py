"""What a deployment makes in a database, as a dialect needs to know it."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlrel.schema.tables import SCORED_AT
from sqlrel.sql.dialects.expressions import Expressions

# In a view it is an alias, as that is the one mark that every engine keeps in a definition.
MARK = "made_by_sqlrel"
SCORED_ON = "sqlrel_scored_on"  # the day, in a history that dbt keeps


@dataclass(frozen=True)
class ScoreTable:
    """It holds a view's rows, and then the column SCORED_AT."""

    dialect: Expressions
    prefix: str
    name: str
    schema: str | None
    view: str
    body: str  # the view's query
    columns: Sequence[str]  # the view's
    asked_by: Sequence[str]  # those that a row is looked up by

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name

    @property
    def refresher(self) -> str:
        return f"{self.prefix}refresh"

    @property
    def draft(self) -> str:
        """With the mark in its name, it is nobody else's."""
        return f"{self.prefix}new_{MARK}"

    @property
    def old(self) -> str:
        return f"{self.prefix}old_{MARK}"

    @property
    def sql_name(self) -> str:
        return self.beside(self.name)

    @property
    def indexed(self) -> Sequence[str]:
        return self.asked_by or [SCORED_AT]

    @property
    def all_columns(self) -> str:
        return self.listed([*self.columns, SCORED_AT])

    def beside(self, name: str) -> str:
        return self.dialect.quoted(name, self.schema)

    def listed(self, columns: Sequence[str], alias: str = "") -> str:
        return ", ".join(alias + self.dialect.quoted(column) for column in columns)

    def rows(self, by_name: bool = False) -> str:
        """`by_name`, the query fails once the view has other columns, and so cannot put them in the wrong places."""
        columns = self.listed(self.columns, "v.") if by_name else "v.*"
        now = self.dialect.text(self.dialect.stamp())
        return f"SELECT {columns}, {now} AS {SCORED_AT} FROM {self.beside(self.view)} AS v"

    def index(self) -> str:
        """It also marks the table as ours. It is not unique, as a scored table's keys may repeat."""
        name = self.dialect.quoted(f"{self.name}_{MARK}")
        return f"CREATE INDEX {name} ON {self.sql_name} ({self.listed(self.indexed)})"


@dataclass(frozen=True)
class Objects:
    """All that one deployment makes or replaces."""

    schema: str | None
    views: Sequence[str]  # the features' first
    table: ScoreTable | None
    assumes_home: bool = False  # whether the views name a schema for tables that the model knows by a bare name

    @property
    def names(self) -> list[str]:
        return [*self.views, *([self.table.name] if self.table else [])]

    @property
    def refresher(self) -> str | None:
        return self.table.refresher if self.table else None
