"""A database's structure as frozen values."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from sqlrel.errors import SqlrelError, resolve_name


class Type(StrEnum):
    INTEGER = "integer"
    REAL = "real"
    BOOLEAN = "boolean"
    TEXT = "text"
    DATE = "date"
    TIMESTAMP = "timestamp"
    ZONED = "zoned"
    OTHER = "other"

    @property
    def is_number(self) -> bool:
        return self in (Type.INTEGER, Type.REAL)

    @property
    def is_moment(self) -> bool:
        return self in (Type.DATE, Type.TIMESTAMP, Type.ZONED)


class Kind(StrEnum):
    """How a column may be used as a feature."""

    NUMBER = "number"
    CATEGORY = "category"
    MOMENT = "moment"
    TEXT = "text"  # free text: only its length and its words are read
    NONE = "none"


@dataclass(frozen=True)
class Late:
    """A column is unknown until `months` and `after` seconds (or units) past the time in `column`, or the row's."""

    column: str | None = None
    after: float = 0.0
    months: int = 0


class Cleaning(StrEnum):
    """What a copy does to a stored value. `sources/cleaning.py` spells each rule in the source's own SQL."""

    TEXT = "text"  # cast to text, which also drops the padding of PostgreSQL's CHAR(n)
    HEX = "hex"  # a binary key, as lower-case hexadecimal text
    DOUBLE = "double"  # a 4-byte float, widened by the server so that no digit is lost in print
    MONEY = "money"  # PostgreSQL's money, as a number
    NOT_NAN = "not_nan"  # NaN among PostgreSQL's whole NUMERICs is NULL
    PLUS_ZERO = "plus_zero"  # MySQL's BIT and YEAR, as a number
    CALENDAR = "calendar"  # NULL unless a real day of the years 1 to 9999: infinity, BC, MySQL's zero dates
    # The rest are SQLite's, where any column can hold anything. What a rule cannot read is NULL.
    NUMBER = "number"  # numbers, and text that spells one
    TRUTH = "truth"  # 0 and 1, and words such as 'true' and 'N', as 0 and 1
    ISO_TIME = "iso_time"  # ISO 8601 text, as UTC text of one form: to the day for a DATE, else to the millisecond
    UNIX_SECONDS = "unix_seconds"  # as ISO_TIME, and numbers count seconds since 1970
    UNIX_MILLISECONDS = "unix_milliseconds"  # as ISO_TIME, and numbers count milliseconds since 1970
    JULIAN_DAYS = "julian_days"  # as ISO_TIME, and numbers are Julian days


@dataclass(frozen=True)
class Storage:
    """How the database that a column was copied from holds it. SQL run there must repeat the cleaning."""

    dialect: str  # "sqlite", "postgres" or "mysql"; the other fields say nothing about any other engine
    declared: str  # the type there, in lower case, such as "character(5)"; MySQL's "timestamp" is read in UTC
    cleaning: Cleaning | None = None  # None: the value is taken as it is
    wide: bool = False  # some integers do not fit in 64 bits


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    kind: Kind | None = None  # None follows from the type and the keys
    late: Late | None = None
    planned: bool = False
    origins: tuple[tuple[str, str], ...] = ()  # for a view's column, the (table, column) pairs that it reads
    storage: Storage | None = None  # None unless it was copied from SQLite or a server


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    time: str | None = None
    static: bool = False  # the user said that it has no time
    symmetric: tuple[str, ...] = ()
    namespace: str | None = None  # its SQL schema, where that is not the default; `name` then starts with it
    null_keys: bool = False  # some keys are NULL, so the key cannot tell all rows apart

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @property
    def column_names(self) -> list[str]:
        return list(self._by_name)

    @property
    def stored_name(self) -> str:
        return self.name.removeprefix(f"{self.namespace}.") if self.namespace else self.name

    def column(self, name: str) -> Column:
        found = self._by_name.get(name)
        return found or self._by_name[resolve_name(name, self._by_name, f"Table {self.name!r} has no column")]

    def spelled(self, names: Iterable[str]) -> tuple[str, ...]:
        """The stored spelling of these column names."""
        return tuple(self.column(name).name for name in names)

    def with_column(self, changed: Column) -> "Table":
        return replace(self, columns=tuple(changed if c.name == changed.name else c for c in self.columns))


@dataclass(frozen=True, order=True)
class Link:
    """Rows of `table` reference, by `columns`, the row of `to` with the same values in `to_columns`."""

    table: str
    columns: tuple[str, ...]
    to: str
    to_columns: tuple[str, ...]
    at_cutoff: bool = False

    def __str__(self) -> str:
        return f"{self.table}({', '.join(self.columns)}) -> {self.to}({', '.join(self.to_columns)})"


@dataclass(frozen=True)
class Schema:
    """Tables and links, kept sorted so that the order in which a source lists them changes nothing."""

    tables: tuple[Table, ...]
    links: tuple[Link, ...] = ()
    left_out: tuple[str, ...] = field(default=(), compare=False)  # in the source, but not copied from it

    def __post_init__(self) -> None:
        object.__setattr__(self, "tables", tuple(sorted(self.tables, key=lambda table: table.name)))
        object.__setattr__(self, "links", tuple(sorted(set(self.links))))

    @cached_property
    def _by_name(self) -> dict[str, Table]:
        return {table.name: table for table in self.tables}

    @property
    def table_names(self) -> list[str]:
        return list(self._by_name)

    def table(self, name: str) -> Table:
        if found := self._by_name.get(name):
            return found
        if self.is_left_out(name):
            raise SqlrelError(f"{name!r} was not copied from the database. Pass table={name!r} to connect (--table).")
        return self._by_name[resolve_name(name, [*self._by_name, *self.left_out], "The database has no table")]

    def is_left_out(self, name: str) -> bool:
        return name not in self._by_name and any(other.casefold() == str(name).casefold() for other in self.left_out)

    def links_from(self, table: str) -> list[Link]:
        return [link for link in self.links if link.table == table]

    def with_table(self, changed: Table) -> "Schema":
        return replace(self, tables=tuple(changed if t.name == changed.name else t for t in self.tables))

    def keeping(self, names: set[str]) -> "Schema":
        return Schema(
            tuple(table for table in self.tables if table.name in names),
            tuple(link for link in self.links if link.table in names and link.to in names),
        )

    def connected_to(self, table: str) -> set[str]:
        """The table and all that links lead to from it, in either direction."""
        reached = {table}
        while touching := [link for link in self.links if (link.table in reached) != (link.to in reached)]:
            reached.update(name for link in touching for name in (link.table, link.to))
        return reached
