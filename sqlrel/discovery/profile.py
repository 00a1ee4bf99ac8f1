"""The questions that discovery asks of the data. Each runs only when asked."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlglot import exp

from sqlrel.engines.base import Session
from sqlrel.findings import setting
from sqlrel.schema.tables import Column, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.tables import names_in, table_rows

SAMPLE_ROWS = 100_000
_HASHED_COLUMNS = 6
_COLUMNS_PER_QUERY = 100  # planning takes more than twice as long for twice as many aggregates
_DATE_OR_AMOUNT = re.compile(r"\d{4}[-/.]\d\d?($|[-/.]\d\d?($|T))|\d\d?[-/.:]\d\d?($|[-/.:])|\W?[\d,]*\.\d+\W?$")


_Measures = Callable[[Dialect, Column], list[nodes.Node]]


@dataclass(frozen=True)
class NumberRange:
    """A column's known values, as numbers; moments are in seconds."""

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
class TextRange:
    """A column's known texts in the sample: the first and the last in order of their letters."""

    n_known: int
    first: str
    last: str
    mean_length: float

    @property
    def looks_generated(self) -> bool:
        """Whether the texts are spelled as identifiers are: single words of about one length, with digits."""
        ends = (self.first, self.last)
        is_even = all(abs(len(each) - self.mean_length) <= 2 and len(each.split()) == 1 for each in ends)
        has_digits = all(re.search(r"\d", each) for each in ends)
        return is_even and has_digits and not any(_DATE_OR_AMOUNT.match(each) for each in ends)


@dataclass(frozen=True)
class Variety:
    """A column's known values in the sample."""

    n_known: int
    n_distinct: int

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
    section, line = setting(table.name, "skip", True).split("\n")
    return f"Cannot examine table {table.name!r} (to leave it out, put {line} under {section} in the schema file)"


class Profiler:
    def __init__(self, session: Session) -> None:
        self.session, self.dialect = session, session.dialect
        self._temporary: list[str] = []
        self._n_rows: dict[str, int] = {}
        self._samples: dict[object, str] = {}
        self._measured: dict[tuple[object, ...], tuple[Any, ...]] = {}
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

    def whole(self, table: Table, alias: str = "t", names: Iterable[str] | None = None) -> exp.Table:
        """The table, with these columns or all. Naming them saves time if it is wide."""
        return table_rows(self.dialect, table, alias, names)

    def n_rows(self, table: Table) -> int:
        if table.name not in self._n_rows:
            self._n_rows[table.name] = self._count(table, self.whole(table, names=()))
        return self._n_rows[table.name]

    def _count(self, table: Table, source: nodes.Node) -> int:
        return self.rows(table, nodes.select({"n": nodes.count_rows()}, source))[0][0]

    def sample(self, table: Table, names: Iterable[str] | None = None) -> exp.Table:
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
        return nodes.relation(sampled, "t") if sampled else self.whole(table, names=names)

    def _is_sampled(self, table: Table) -> bool:
        return self.n_rows(table) // SAMPLE_ROWS > 1

    def n_unique(self, table: Table, names: tuple[str, ...], as_numbers: bool = False) -> int | None:
        """The number of rows in which the columns are all known; None if a value repeats. This is exact."""
        if len(names) == 1 and self._is_known_to_repeat(table, table.column(*names)):
            return None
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

    def _is_known_to_repeat(self, table: Table, column: Column) -> bool:
        """By what was measured before: there are fewer values than rows, or no room for as many."""
        for is_exact in (False, True):
            n, n_distinct = self._measured.get((table.name, column.name, column.computed, _variety, is_exact), (0, 0))
            m, low, high = self._measured.get((table.name, column.name, column.computed, _spread, is_exact), (0, 0, 0))
            if n > n_distinct or (m and column.type is Type.INTEGER and abs(high) < 2**53 and m > high - low + 1):
                return True
        return False

    def _n_unique(self, table: Table, values: list[nodes.Node], where: nodes.Node | None) -> int | None:
        row = values[0] if len(values) == 1 else self.dialect.record(values)
        counts = {"n": nodes.count_rows(), "n_distinct": nodes.count_distinct(row)}
        known = nodes.all_of([*map(nodes.is_known, values), where])
        [(n, n_distinct)] = self.rows(
            table, nodes.select(counts, self.whole(table, names=names_in(values)), where=known)
        )
        return n if n == n_distinct else None

    def are_unique(self, table: Table, values: list[nodes.Node]) -> bool:
        return self._n_unique(table, values, None) is not None

    def identifies_rows(self, table: Table, names: tuple[str, ...]) -> bool:
        return self.n_unique(table, names) == self.n_rows(table)

    def _measure(
        self, table: Table, columns: Sequence[Column], measures: _Measures, is_exact: bool = False
    ) -> list[tuple[Any, ...]]:
        """Some aggregates of each column, in the sample or in all rows. None is computed twice."""
        if not columns:
            return []
        is_exact = is_exact or not self._is_sampled(table)
        places = [(table.name, column.name, column.computed, measures, is_exact) for column in columns]
        new = [(place, column) for place, column in zip(places, columns, strict=True) if place not in self._measured]
        for start in range(0, len(new), _COLUMNS_PER_QUERY):
            asked = {place: measures(self.dialect, column) for place, column in new[start : start + _COLUMNS_PER_QUERY]}
            names = [name for _, name, *_ in asked]
            source = self.whole(table, names=names) if is_exact else self.sample(table, names)
            selected = {f"m{i}": node for i, node in enumerate(node for each in asked.values() for node in each)}
            row = iter(self.rows(table, nodes.select(selected, source))[0])
            self._measured |= {place: tuple(next(row) for _ in each) for place, each in asked.items()}
        return [self._measured[place] for place in places]

    def spread(self, table: Table, name: str) -> NumberRange:
        return self.spreads(table, [table.column(name)], is_exact=True)[name]

    def spreads(self, table: Table, columns: Sequence[Column], is_exact: bool = False) -> dict[str, NumberRange]:
        found = zip(columns, self._measure(table, columns, _spread, is_exact), strict=True)
        return {column.name: NumberRange(n, low or 0.0, high or 0.0) for column, (n, low, high) in found}

    def text_ranges(self, table: Table, columns: Sequence[Column], is_exact: bool = False) -> dict[str, TextRange]:
        found = zip(columns, self._measure(table, columns, _text_range, is_exact), strict=True)
        return {
            column.name: TextRange(n, first or "", last or "", length or 0.0)
            for column, (n, first, last, length) in found
        }

    def text_range(self, table: Table, name: str) -> TextRange:
        return self.text_ranges(table, [table.column(name)])[name]

    def constants(self, table: Table, columns: Sequence[Column], is_exact: bool = False) -> dict[str, int]:
        """Those of the columns that have at most one value, each with the number of rows in which it is known."""
        texts = self.text_ranges(table, [each for each in columns if each.type is Type.TEXT], is_exact)
        numbers = self.spreads(table, [each for each in columns if each.type not in (Type.TEXT, Type.OTHER)], is_exact)
        found = {name: each.n_known for name, each in texts.items() if each.first == each.last}
        return found | {name: each.n_known for name, each in numbers.items() if each.low == each.high}

    def some_numbers(self, table: Table, column: Column, most: int) -> list[float]:
        """Different values of the sample, drawn by their hash."""
        number = as_number(self.dialect, nodes.column("t", column.name), column.type)
        different = nodes.select(
            {"v": number}, self.sample(table, [column.name]), where=nodes.is_known(number), distinct=True
        )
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
        found = zip(columns, self._measure(table, columns, _variety), strict=True)
        return {column.name: Variety(*counts) for column, counts in found}


def _spread(dialect: Dialect, column: Column) -> list[nodes.Node]:
    value = nodes.column("t", column.name)
    if column.type is Type.INTEGER:  # converting two results is quicker than converting every row
        return [nodes.call("count", value), *(nodes.double(nodes.call(end, value)) for end in ("min", "max"))]
    return [nodes.call(function, as_number(dialect, value, column.type)) for function in ("count", "min", "max")]


def _text_range(_: Dialect, column: Column) -> list[nodes.Node]:
    value = as_text(nodes.column("t", column.name))
    ends = (nodes.call(function, value) for function in ("count", "min", "max"))
    return [*ends, nodes.call("avg", nodes.call("length", value))]


def _variety(_: Dialect, column: Column) -> list[nodes.Node]:
    value = nodes.column("t", column.name)
    return [nodes.call("count", value), nodes.count_distinct(value)]
