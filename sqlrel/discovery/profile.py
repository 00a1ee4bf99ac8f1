"""The questions that discovery asks of the data. Each runs only when asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlglot import exp

from sqlrel.engines.base import Session
from sqlrel.schema.tables import Column, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.tables import table_rows

SAMPLE_ROWS = 100_000
_HASHED_COLUMNS = 6


@dataclass(frozen=True)
class Spread:
    """A whole column's known values, as numbers; moments are in seconds."""

    n_known: int
    low: float
    high: float

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def width(self) -> float:
        return self.high - self.low + 1


@dataclass(frozen=True)
class Variety:
    """A column's known values in the sample."""

    n_known: int
    n_distinct: int
    mean_length: float

    @property
    def repeats(self) -> bool:
        return 2 * self.n_distinct <= self.n_known


def as_text(node: nodes.Node) -> nodes.Node:
    return nodes.cast(node, exp.DType.VARCHAR)


def as_number(dialect: Dialect, node: nodes.Node, type_: Type) -> nodes.Node:
    """A finite double, or NULL."""
    if type_.is_moment:
        return nodes.divide(dialect.micros(node, type_), nodes.literal(1_000_000))
    number = dialect.try_double(as_text(node)) if type_ is Type.TEXT else nodes.double(node)
    return number if type_ is Type.INTEGER else dialect.finite(number)


def _one_in(dialect: Dialect, n: int, values: list[nodes.Node]) -> nodes.Node:
    remainder = exp.Mod(this=dialect.hash(values), expression=nodes.literal(n))
    return nodes.binary(remainder, "=", nodes.literal(0))


def _context(table: Table) -> str:
    return f"Cannot examine table {table.name!r} (skip = true in the schema file leaves it out)"


class Profile:
    def __init__(self, session: Session) -> None:
        self.session, self.dialect = session, session.dialect
        self._temporary: list[str] = []
        self._n_rows: dict[str, int] = {}
        self._samples: dict[object, str] = {}
        self._spreads: dict[tuple[str, str], Spread] = {}
        self._unique: dict[tuple[str, tuple[str, ...], bool], int | None] = {}

    def rows(self, table: Table, query: exp.Query) -> list[tuple[Any, ...]]:
        return self.session.rows(query, _context(table))

    def materialise(self, query: exp.Query, context: str) -> str:
        self._temporary.append(self.session.materialise(query, context))
        return self._temporary[-1]

    def drop_temporary_tables(self) -> None:
        while self._temporary:
            self.session.drop(self._temporary.pop())
        self._samples.clear()

    def whole(self, table: Table, alias: str = "t") -> exp.Table:
        return table_rows(self.dialect, table, alias)

    def n_rows(self, table: Table) -> int:
        if table.name not in self._n_rows:
            self._n_rows[table.name] = self._count(table, self.whole(table))
        return self._n_rows[table.name]

    def _count(self, table: Table, source: nodes.Node) -> int:
        return self.rows(table, nodes.select({"n": nodes.count_rows()}, source))[0][0]

    def sample(self, table: Table) -> exp.Table:
        """The table as `t`, or about SAMPLE_ROWS of its rows, chosen by their content."""
        step = self.n_rows(table) // SAMPLE_ROWS
        layout = table.name, *((c.name, c.computed) for c in table.columns if c.computed)  # guesses may add to them
        if step > 1 and layout not in self._samples:
            columns = nodes.columns_of("t", (c.name for c in table.columns if c.type is not Type.OTHER))
            chosen = _one_in(self.dialect, step, list(columns.values())[:_HASHED_COLUMNS])
            name = self.materialise(nodes.select(columns, self.whole(table), where=chosen), _context(table))
            # Equal rows are taken or left together, so a table of few different rows may give next to none.
            is_fair = self._count(table, nodes.relation(name)) >= SAMPLE_ROWS / 2
            self._samples[layout] = name if is_fair else ""
        sampled = self._samples.get(layout)
        return nodes.relation(sampled, "t") if sampled else self.whole(table)

    def n_unique(self, table: Table, names: tuple[str, ...], as_numbers: bool = False) -> int | None:
        """The number of rows in which the columns are all known; None if a value repeats. This is exact."""
        if (table.name, names, as_numbers) not in self._unique:
            values = [nodes.column("t", name) for name in names]
            if as_numbers:
                values = [
                    as_number(self.dialect, value, table.column(name).type)
                    for name, value in zip(names, values, strict=True)
                ]
            step = self.n_rows(table) // SAMPLE_ROWS
            # Equal values hash alike, so a slice by hash shows most failures at a fraction of the cost.
            fails_early = step > 1 and self._n_unique(table, values, _one_in(self.dialect, step, values)) is None
            self._unique[table.name, names, as_numbers] = None if fails_early else self._n_unique(table, values, None)
        return self._unique[table.name, names, as_numbers]

    def _n_unique(self, table: Table, values: list[nodes.Node], where: nodes.Node | None) -> int | None:
        row = values[0] if len(values) == 1 else self.dialect.record(values)
        counts = {"n": nodes.count_rows(), "n_distinct": nodes.count_distinct(row)}
        known = nodes.all_of([*map(nodes.is_known, values), where])
        [(n, n_distinct)] = self.rows(table, nodes.select(counts, self.whole(table), where=known))
        return n if n == n_distinct else None

    def are_unique(self, table: Table, values: list[nodes.Node]) -> bool:
        return self._n_unique(table, values, None) is not None

    def identifies_rows(self, table: Table, names: tuple[str, ...]) -> bool:
        return self.n_unique(table, names) == self.n_rows(table)

    def spread(self, table: Table, name: str) -> Spread:
        if (table.name, name) not in self._spreads:
            value = as_number(self.dialect, nodes.column("t", name), table.column(name).type)
            measures = {function: nodes.call(function, value) for function in ("count", "min", "max")}
            [(n, low, high)] = self.rows(table, nodes.select(measures, self.whole(table)))
            self._spreads[table.name, name] = Spread(n, low or 0.0, high or 0.0)
        return self._spreads[table.name, name]

    def highest(self, table: Table, columns: Sequence[Column]) -> list[float]:
        """Of each column in the sample, or 0 where it is empty."""
        if not columns:
            return []
        numbers = (as_number(self.dialect, nodes.column("t", column.name), column.type) for column in columns)
        highest = {f"m{i}": nodes.call("max", number) for i, number in enumerate(numbers)}
        return [each or 0.0 for each in self.rows(table, nodes.select(highest, self.sample(table)))[0]]

    def some_numbers(self, table: Table, column: Column, most: int) -> list[float]:
        """Different values of the sample, drawn by their hash."""
        number = as_number(self.dialect, nodes.column("t", column.name), column.type)
        different = nodes.select({"v": number}, self.sample(table), where=nodes.is_known(number), distinct=True)
        order = [exp.Ordered(this=self.dialect.hash([nodes.column("d", "v")]))]
        query = nodes.select(
            {"v": nodes.column("d", "v")}, different.subquery(nodes.name("d")), order=order, limit=most
        )
        return [value for (value,) in self.rows(table, query)]

    def first_numbers(
        self, table: Table, columns: Sequence[Column], n_rows: int, order: Sequence[str] = ()
    ) -> list[np.ndarray]:
        """Each column's finite values in the first rows: by these columns, or else as they are stored."""
        if not columns:
            return []
        values = nodes.columns_of("t", (column.name for column in columns))
        source = table_rows(self.dialect, table, "t", [*values, *order])
        by = [nodes.ordered(nodes.column("t", name)) for name in order]
        rows = self.session.fetch(nodes.select(values, source, order=by, limit=n_rows), _context(table))
        numbers = (each.cast("float64", safe=False).to_numpy() for each in rows.columns)
        return [each[np.isfinite(each)] for each in numbers]

    def varieties(self, table: Table, columns: Sequence[Column]) -> dict[str, Variety]:
        if not columns:
            return {}
        measures = []
        for value in (nodes.column("t", column.name) for column in columns):
            length = nodes.call("sum", nodes.call("length", as_text(value)))
            measures += [nodes.call("count", value), nodes.count_distinct(value), nodes.coalesce(length, 0)]
        [row] = self.rows(table, nodes.select({f"m{i}": m for i, m in enumerate(measures)}, self.sample(table)))
        counts = zip(columns, row[::3], row[1::3], row[2::3], strict=True)
        return {column.name: Variety(n, distinct, length / max(n, 1)) for column, n, distinct, length in counts}
