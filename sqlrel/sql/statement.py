"""A query under construction: its named steps, and the relations that several of them share."""

import re
from collections.abc import Collection

from sqlglot import exp

from sqlrel.language.terms import Path
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.clock import Clock
from sqlrel.sql.dialect import DUCKDB, Dialect
from sqlrel.sql.names import Names


class Statement:
    """`hubs` are the paths whose aggregates are kept as running totals; the values are the same either way."""

    def __init__(self, problem: Problem, dialect: Dialect = DUCKDB, hubs: Collection[Path] = ()) -> None:
        self.problem = problem
        self.dialect = dialect
        self.hubs = hubs
        cutoff_type = problem.examples.column(problem.cutoff).type if problem.cutoff else Type.OTHER
        self.clock = Clock(dialect, cutoff_type, problem.inclusive)
        self.names = Names(dialect.max_name_length, taken=[table.stored_name for table in problem.schema.tables])
        self.reads: set[tuple[str, str]] = set()  # the stored (table, column) pairs that the query reads
        self._prepared: dict[tuple[str, str], str] = {}
        self._first: dict[str, exp.Query] = {}
        self._steps: dict[str, exp.Query | None] = {}
        self._n_aliases = 0

    def alias(self, table: str) -> str:
        self._n_aliases += 1
        return f"{_stem(table)}_{self._n_aliases}"

    def key_name(self, column: str, position: int) -> str:
        return f"k{position + 1}_{_stem(column)}"

    def reserve(self, subject: str, role: str) -> str:
        """The name and place of a step that is defined later, once the steps that read it have been built."""
        name = self.names.unique(f"{_stem(subject)}_{role}")
        self._steps[name] = None
        return name

    def define(self, name: str, query: exp.Query) -> str:
        self._steps[name] = query
        return name

    def add(self, subject: str, role: str, query: exp.Query) -> str:
        return self.define(self.reserve(subject, role), query)

    def finish(self, query: exp.Select) -> exp.Select:
        steps = {**self._first, **self._steps}.items()
        ctes = [exp.CTE(this=step, alias=exp.TableAlias(this=nodes.name(name))) for name, step in steps]
        query.set("with_", exp.With(expressions=ctes) if ctes else None)
        return query

    def own_column(self, table: Table, hint: str) -> str:
        """A name for a column that we add to a table's rows."""
        return Names(self.dialect.max_name_length, taken=table.column_names).unique(hint)

    def numbered(self, table: Table) -> str:
        """The table with a column "row_number" that tells its rows apart, for want of a key."""
        if ("numbered", table.name) not in self._prepared:
            columns = nodes.columns_of("t", self.used_columns(table))
            number = nodes.over(exp.RowNumber(), order=[nodes.ordered(column) for column in columns.values()])
            query = nodes.select({**columns, self.own_column(table, "row_number"): number}, nodes.stored(table, "t"))
            self._prepare("numbered", table, query)
        return self._prepared["numbered", table.name]

    def oriented(self, table: Table) -> str:
        """A symmetric table with each row in both directions, under one "row_number"."""
        if ("both_ways", table.name) not in self._prepared:
            row_number = self.own_column(table, "row_number")
            once = self._prepare("once", table, self._without_twins(table, row_number))
            forward = nodes.columns_of("t", [*self.used_columns(table), row_number])
            a, b = table.symmetric
            is_loop = nodes.binary(forward[a], "same", forward[b])
            source = nodes.relation(once, "t")
            backward = nodes.select({**forward, a: forward[b], b: forward[a]}, source, where=nodes.negate(is_loop))
            self._prepare("both_ways", table, nodes.union_all([nodes.select(forward, source), backward]))
        return self._prepared["both_ways", table.name]

    def used_columns(self, table: Table) -> list[str]:
        """The columns that any clause can read, in an order that the stored one does not affect."""
        names = {*table.key, *table.symmetric, table.time}
        if table.name == self.problem.table:
            names.add(self.problem.cutoff)
        for link in self.problem.schema.links:
            names.update(link.columns if link.table == table.name else ())
            names.update(link.to_columns if link.to == table.name else ())
        for column in table.columns:
            if column.kind is not Kind.NONE or column.name in names:
                names.update([column.name, column.late.column if column.late else None])
        return sorted((name for name in names if name), key=lambda name: (name not in table.key, name))

    def _without_twins(self, table: Table, row_number: str) -> exp.Select:
        """Of rows that are equal but for direction and key, keeps those in the direction that has more."""
        columns = nodes.columns_of("t", self.used_columns(table))
        a, b = (columns[end] for end in table.symmetric)
        surrogate = table.key if len(table.key) == 1 else ()
        rest = [node for name, node in columns.items() if name not in (*table.symmetric, *surrogate)]
        forward = nodes.any_of([nodes.binary(a, "<=", b), nodes.is_null(b)])
        pair = [nodes.when(forward, a, b), nodes.when(forward, b, a), *rest]
        votes = nodes.over(exp.Sum(this=nodes.when(forward, nodes.literal(1), nodes.literal(-1))), pair)
        kept = self.own_column(table, "kept")
        is_kept = nodes.binary(
            nodes.indicator(forward), "=", nodes.indicator(nodes.binary(votes, ">=", nodes.literal(0)))
        )
        marked = nodes.select({**columns, kept: nodes.indicator(is_kept)}, nodes.stored(table, "t"))
        number = nodes.over(exp.RowNumber(), order=[nodes.ordered(column) for column in columns.values()])
        where = nodes.binary(nodes.column("t", kept), "=", nodes.literal(1))
        return nodes.select({**columns, row_number: number}, nodes.subquery(marked, "t"), where=where)

    def _prepare(self, role: str, table: Table, query: exp.Query) -> str:
        name = self._prepared[role, table.name] = self.names.unique(f"{_stem(table.name)}_{role}")
        self._first[name] = query
        self.reads.update((table.name, column) for column in self.used_columns(table))
        return name


def _stem(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:30] or "t"
