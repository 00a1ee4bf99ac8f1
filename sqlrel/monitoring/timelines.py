"""Counts a table's rows, and a column's values, along time. The engine does the counting."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sqlglot import exp

from sqlrel.engines.base import Count, Session
from sqlrel.monitoring.distributions import as_constant
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind, Link, Table
from sqlrel.sql import nodes
from sqlrel.sql.joins import linked
from sqlrel.sql.nodes import Node
from sqlrel.sql.tables import names_in, table_rows
from sqlrel.task.coverage import Time, tick_of

GRAINS_PER_STEP, REMEMBERED_STEPS = 7, 260
BINS_PER_E = 25  # of a number's size, so that neighbouring bins differ by 4%
_MAX_GROUPS = 1_000_000


@dataclass(frozen=True)
class Dated:
    """A table's rows, with the links up to the row that dates them."""

    table: str
    to_time: tuple[Link, ...] = ()


def dated(problem: Problem, name: str) -> Dated | None:
    stored = problem.stored_schema
    ways = [Dated(name)] if name in problem.timed_tables and name in stored.table_names else []
    for way in ways:
        passed = [name, *(link.to for link in way.to_time)]
        if stored.table(passed[-1]).time:
            return way
        links = problem.dating_links(passed[-1])
        ways += [Dated(name, (*way.to_time, link)) for link in links if link.to not in passed]
    return None


def clock_of(problem: Problem, rows: Dated) -> Table:
    return problem.stored_schema.table(rows.to_time[-1].to if rows.to_time else rows.table)


def count_rows(session: Session, table: Table, where: Node | None = None, limit: int | None = None) -> int:
    source = table_rows(session.dialect, table, "t", names_in([where]))
    query = nodes.select({"one": nodes.literal(1)}, source, where=where, limit=limit)
    return session.counts([Count(query, f"Cannot read table {table.name!r}")])[0]


def has_rows(session: Session, table: Table, where: Node | None = None) -> bool:
    return bool(count_rows(session, table, where, limit=1))


def has_category(session: Session, table: Table, name: str, category: str | int | float) -> bool:
    dialect, column = session.dialect, table.column(name)
    value = dialect.category(dialect.read(nodes.column("t", name), column), column)
    return has_rows(session, table, nodes.binary(value, "=", dialect.constant(category)))


class RowCounts:
    """The rows up to `end`, in steps that are numbered from 0 at `start`. Times here are ticks."""

    def __init__(self, session: Session, problem: Problem, rows: Dated, start: Time, end: Time, step: float) -> None:
        self._session, self._schema, self._rows = session, problem.stored_schema, rows
        self.start, self.end, self.step = tick_of(start), tick_of(end), step
        self._context = f"Cannot read table {rows.table!r}"
        clock = clock_of(problem, rows)
        self._tick = self._tick_in(f"t{len(rows.to_time)}", clock.name, clock.time or "")

    def _tick_in(self, alias: str, table: str, name: str) -> Node:
        dialect, column = self._session.dialect, self._schema.table(table).column(name)
        time = self._read(alias, table, name)
        if column.type.is_moment:
            return nodes.double(dialect.micros(dialect.finite_moment(time), column.type))
        return dialect.number(time, column)

    def last_update(self) -> float:
        """The latest time at which a late column was filled in, as when a ticket was closed."""
        table = self._schema.table(self._rows.table)
        names = sorted({each.late.column for each in table.columns if each.late and each.late.column})
        ticks = (self._tick_in("t0", table.name, name) for name in names)
        passed = (nodes.when(nodes.binary(tick, "<=", nodes.literal(self.end)), tick) for tick in ticks)
        lasts: dict[str, Node] = {f"last{i}": exp.Max(this=tick) for i, tick in enumerate(passed)}
        return float(self._fetch(lasts, []).fillna(-np.inf).to_numpy(float).max()) if lasts else -np.inf

    def activity(self, grain: float) -> pd.DataFrame:
        """In order, the `first` and `last` time and the number `n` of the rows in each short stretch that has any."""
        totals = {"first": exp.Min(this=self._tick), "last": exp.Max(this=self._tick), "n": nodes.count_rows()}
        return self._fetch(totals, [self._steps(grain)]).sort_values("first", ignore_index=True)

    def single_rows(self, names: list[str]) -> pd.DataFrame:
        """For each `step` in order, its `n` rows, and those that are `single` in their time and these columns."""
        same = [self._tick, *(self._read("t0", self._rows.table, name) for name in names)]
        copies = self._query({"step": exp.Min(this=self._steps(self.step)), "n": nodes.count_rows()}, same)
        step, n = nodes.column("copies", "step"), nodes.column("copies", "n")
        single = nodes.indicator(nodes.binary(n, "=", nodes.literal(1)))
        totals = {"step": step, "n": exp.Sum(this=n), "single": exp.Sum(this=single)}
        query = nodes.select(totals, nodes.subquery(copies, "copies"), group=[step])
        return pd.DataFrame(self._session.numbers(query, self._context)).sort_values("step", ignore_index=True)

    def values(self, name: str, lookup: Link | None = None) -> pd.DataFrame:
        """The number `n` of rows for each `step` and `value` of a column of the rows, or of those that they reference.

        A number's value is the bin of its size, and minus infinity for 0; its `sign` is apart. Any other column but a
        category has only 1.
        """
        dialect, table = self._session.dialect, lookup.to if lookup else self._rows.table
        column, node = self._schema.table(table).column(name), self._read("found" if lookup else "t0", table, name)
        signs: dict[str, Node] = {}
        if column.kind is Kind.CATEGORY:
            value = dialect.category(node, column)
        elif column.kind is Kind.NUMBER:
            size = exp.Abs(this=dialect.number(node, column))
            scaled = nodes.binary(exp.Ln(this=size), "*", nodes.literal(BINS_PER_E))
            is_zero = nodes.binary(size, "=", nodes.literal(0))
            value = nodes.when(is_zero, nodes.literal(-_MAX_GROUPS), exp.Floor(this=scaled))
            signs = {"sign": exp.Sign(this=dialect.number(node, column))}
        else:
            value = nodes.when(nodes.is_known(node), nodes.literal(1))
        groups = {"step": self._steps(self.step), "value": value, **signs}
        found = self._fetch({**groups, "n": nodes.count_rows()}, list(groups.values()), lookup)
        found = found.assign(sign=found["sign"].astype(float) if signs else 1.0)
        if column.kind is Kind.CATEGORY:
            return found.assign(value=pd.Series([as_constant(each) for each in found["value"]], dtype=object))
        return found.assign(value=found["value"].astype(float).replace(-_MAX_GROUPS, -np.inf))

    def _steps(self, size: float) -> Node:
        since = nodes.binary(self._tick, "-", nodes.literal(self.start))
        return exp.Floor(this=nodes.divide(since, nodes.literal(float(size))))

    def _read(self, alias: str, table: str, name: str) -> Node:
        return self._session.dialect.read(nodes.column(alias, name), self._schema.table(table).column(name))

    def _fetch(self, columns: dict[str, Node], groups: list[Node], lookup: Link | None = None) -> pd.DataFrame:
        commonest = [nodes.ordered(nodes.count_rows(), descending=True), *map(nodes.ordered, groups)]
        query = self._query(columns, groups, lookup, order=commonest, limit=_MAX_GROUPS)
        return self._session.fetch(query, self._context).to_pandas(integer_object_nulls=True)

    def _query(
        self, columns: dict[str, Node], groups: list[Node], lookup: Link | None = None, **more: Any
    ) -> exp.Select:
        steps = [(link, f"t{i}", f"t{i + 1}") for i, link in enumerate(self._rows.to_time)]
        steps += [(lookup, "t0", "found")] if lookup else []
        conditions = [linked(self._session.dialect, self._schema, *each) for each in steps]
        keys = [self._read("t0", self._rows.table, name) for name in lookup.columns] if lookup else []
        where = nodes.all_of([nodes.binary(self._tick, "<=", nodes.literal(self.end)), *map(nodes.is_known, keys)])

        def source(table: str, alias: str) -> Node:
            names = names_in([*columns.values(), *groups, *conditions, where], alias)
            return table_rows(self._session.dialect, self._schema.table(table), alias, names)

        joins = [
            nodes.join(source(link.to, alias), on, left=alias == "found")
            for (link, _, alias), on in zip(steps, conditions, strict=True)
        ]
        return nodes.select(columns, source(self._rows.table, "t0"), joins=joins, where=where, group=groups, **more)
