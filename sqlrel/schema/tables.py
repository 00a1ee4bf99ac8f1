"""A database's structure as frozen values."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from sqlrel.errors import SqlrelError, resolve_name

SCORED_AT = "sqlrel_scored_at"  # the column that marks a stored table of scores as ours
ITEM = "sqlrel_item"  # in a table of an array's items, the document that each row is read from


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

    dialect: str  # "sqlite", "postgres", "mysql" or "spark"; the other fields say nothing about any other engine
    declared: str  # the type there, in lower case, such as "character(5)"; MySQL's "timestamp" is read in UTC
    cleaning: Cleaning | None = None  # None: the value is taken as it is
    wide: bool = False  # some integers do not fit in 64 bits


Constant = str | int | float


class TimeUnit(StrEnum):
    """What a number that stands for a moment counts. All but the last count from 1970, in UTC."""

    SECONDS = "seconds"
    MILLISECONDS = "milliseconds"
    MICROSECONDS = "microseconds"
    NANOSECONDS = "nanoseconds"
    DAYS = "days"
    YYYYMMDD = "yyyymmdd"

    @property
    def seconds(self) -> float:
        return {"seconds": 1, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}.get(self.value, 86_400)


class Computation(StrEnum):
    """How a column is computed. `sql/tables.py` spells each rule."""

    SQL = "sql"  # the constant is the user's expression
    MISSING = "missing"  # the input, unless it is among the constants
    ABOVE = "above"  # the input, if it is above the constant; a moment counts in seconds since 1970
    WHERE = "where"  # the first input, if the second is among the constants
    UNIT = "unit"  # the moment that the input counts in the constant, a TimeUnit
    PARTS = "parts"  # the moment of a date, or of a year, a month and a day; and then perhaps a time of day
    FIRST_SEEN = "first_seen"  # of an implied entity, the earliest time among its origins


@dataclass(frozen=True)
class Computed:
    """An input may be computed in turn. One with the column's own name is the stored column that it replaces."""

    rule: Computation
    inputs: tuple["Column", ...]
    constants: tuple[Constant, ...] = ()

    def __post_init__(self) -> None:
        sizes = {
            Computation.WHERE: (2,),
            Computation.PARTS: (2, 3, 4),
            Computation.FIRST_SEEN: (0,),
            Computation.SQL: (len(self.inputs),),
        }
        takes_constants = self.rule not in (Computation.PARTS, Computation.FIRST_SEEN)
        if len(self.inputs) not in sizes.get(self.rule, (1,)) or bool(self.constants) != takes_constants:
            raise ValueError(f"a computed column does not fit its rule {self.rule}")
        if self.rule is Computation.UNIT:
            TimeUnit(str(self.constants[0]))


class Role(StrEnum):
    """How a view's column depends on a table."""

    VALUE = "value"
    FILTER = "filter"  # the column chooses the rows that are read
    JOIN = "join"  # the column pairs rows of two tables
    ROWS = "rows"  # it matters which rows there are
    UNKNOWN = "unknown"  # the view cannot be traced, and may read anything there


@dataclass(frozen=True, order=True)
class Bound:
    """In the rows read, or those that the (table, column) pairs in `via` join, a column is not before the view's."""

    via: tuple[tuple[str, str], ...]
    table: str
    column: str
    not_before: str
    is_strict: bool


@dataclass(frozen=True, order=True)
class Dependency:
    table: str
    column: str = ""
    role: Role = Role.ROWS
    bounds: tuple[Bound, ...] = ()
    grouped_by: tuple[str, ...] = ()  # if these hold the table's key, the filter only chooses among the view's rows


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    kind: Kind | None = None  # None follows from the type and the keys
    late: Late | None = None
    planned: bool = False
    origins: tuple[tuple[str, str], ...] = ()  # for a view's column, the (table, column) pairs that it reads
    storage: Storage | None = None  # None unless it was copied from SQLite or a server, or is padded
    computed: Computed | None = None
    unit: TimeUnit | None = None  # a guess at what its numbers count, used if a task compares them with other times
    own_only: bool = False  # it holds another example's label, so features read it only on the example's own row
    generated_from: tuple[str, ...] = ()  # the columns that the database computes it from, directly or not
    # For a view's column, all that decides it. It serves only to define a task, and so no model holds it.
    dependencies: tuple[Dependency, ...] = field(default=(), compare=False, metadata={"is_held": False})

    @property
    def is_padded(self) -> bool:
        """Whether it is Spark's CHAR(n), whose final spaces do not count where it meets another."""
        return self.storage is not None and self.storage.dialect == "spark" and self.storage.declared[:5] == "char("

    @property
    def stored(self) -> tuple["Column", ...]:
        """The stored columns that it is read from."""
        return tuple(leaf for each in self.computed.inputs for leaf in each.stored) if self.computed else (self,)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The other columns of its table that it is computed from, directly or not."""
        direct = self.computed.inputs if self.computed else ()
        names = (name for each in direct for name in (each.name, *replace(each, generated_from=()).inputs))
        return tuple(dict.fromkeys(name for name in (*names, *self.generated_from) if name != self.name))


@dataclass(frozen=True)
class Versions:
    """Rows with the same values in `of` are versions of one thing, each in force from the row's time."""

    of: tuple[str, ...]
    until: str | None = None
    counts_once: bool = False  # as a child, a thing is its latest version; in older models, each version is a row


@dataclass(frozen=True)
class Nested:
    """A value inside a stored column of structs, arrays, maps or JSON, which is its `document`."""

    name: str
    document: Column
    keys: tuple[str, ...]
    type: Type  # OTHER for an array
    declared: Type | None = None  # its type in a struct that declares one; None if it is read as JSON


@dataclass(frozen=True)
class Shard:
    """A stored table that holds one period's rows."""

    name: str
    last_day: str
    lacks: tuple[str, ...] = ()  # the columns that only other shards have


@dataclass(frozen=True)
class Layout:
    """Where a table's rows and columns are, if they are not simply stored under their names."""

    fields: tuple[Nested, ...] = ()
    shards: tuple[Shard, ...] = ()
    shard_date: str | None = None  # the column of each shard's last day; rows with dates of their own go without
    # The rows are the items of this array of the parent. Any column that is no field is the parent's.
    parent: "Table | None" = None
    array: Nested | None = None


@dataclass(frozen=True)
class Origin:
    """A column whose values are the keys of an implied entity, and the time of its rows if that dates the entity."""

    table: str
    namespace: str | None
    column: Column
    time: Column | None = None
    layout: Layout = Layout()

    def as_table(self) -> "Table":
        columns = (self.column, self.time) if self.time else (self.column,)
        return Table(self.table, columns, namespace=self.namespace, layout=self.layout)


@dataclass(frozen=True)
class CopiedShare:
    """Which of a table's rows a copy holds, where that has only a share of the entities."""

    share: float
    hashed: str | None  # all rows with a drawn value in this column
    owners: tuple["Link", ...]  # all rows that reference a copied row by one of these
    found: tuple["Link", ...]  # those of them by which every copied row finds its parent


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
    versions: Versions | None = None
    implied_by: tuple[Origin, ...] = ()  # it is stored nowhere, and has a row for each value in these columns
    uncounted: bool = False  # nothing says which of its rows a cutoff hides, so they are only looked up or crossed
    layout: Layout = Layout()
    sample: CopiedShare | None = field(default=None, metadata={"is_held": False})  # of the copy, so no model holds it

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

    def computed_from(self, names: Iterable[str]) -> set[str]:
        """The columns that read one of these."""
        wanted = set(names)
        return {column.name for column in self.columns if not wanted.isdisjoint(column.inputs)}

    def awaited_by(self, name: str) -> list[str]:
        """The columns that must be known before a computed one is. The row's time is known with the row."""
        waiting, found = [self.column(name)], dict[str, None]()
        while waiting:
            column = waiting.pop()
            found[column.name] = None
            waiting += column.computed.inputs if column.computed and column.name != self.time else ()
            waiting += [self.column(n) for n in column.generated_from if column.name != self.time and n not in found]
        return [each for each in found if each != name]

    def is_planned(self, name: str) -> bool:
        """Whether the user said so of the column, or of all that it is computed from."""
        column = self.column(name)
        inputs = column.computed.inputs if column.computed else ()
        return column.planned or (bool(inputs) and all(each.planned for each in inputs))

    @property
    def has_unplanned_time(self) -> bool:
        """Whether its time says when a row became known, and not when something is due."""
        return self.time is not None and not self.is_planned(self.time)

    def as_stored(self) -> "Table":
        """With the columns that the database holds, and no others."""
        stored = (next((s for s in column.stored if s.name == column.name), None) for column in self.columns)
        return replace(self, columns=tuple(filter(None, stored)))

    @property
    def repeats_others(self) -> bool:
        """Whether it is a view of other tables, or holds a model's scores. Either may sum up the target."""
        return any(column.origins or column.name == SCORED_AT for column in self.columns)

    @property
    def sources(self) -> list["Table"]:
        """The stored tables that its rows come from."""
        return [origin.as_table() for origin in self.implied_by] or [self]

    @property
    def holders(self) -> list["Table"]:
        """The tables that SQL names to read it: its sources, with shards for their whole and a parent for its items."""
        if self.implied_by:
            return [holder for each in self.sources for holder in each.holders]
        if self.layout.parent:
            return self.layout.parent.holders
        return [Table(each.name, self.columns, namespace=self.namespace) for each in self.layout.shards] or [self]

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

    def reaches_versions(self, link: Link) -> bool:
        """Whether the link leads to the version in force, out of several rows with its values."""
        versions = self.table(link.to).versions
        return versions is not None and set(versions.of) == set(link.to_columns)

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

    def within_reach(self, table: str, has_horizon: bool) -> set[str]:
        """What a task on the table may read. With a horizon, planned rows and what they reference need no link."""
        planned = {each.name for each in self.tables if has_horizon and any(c.planned for c in each.columns)}
        while parents := {link.to for link in self.links if link.table in planned} - planned:
            planned |= parents
        return self.connected_to(table) | planned
