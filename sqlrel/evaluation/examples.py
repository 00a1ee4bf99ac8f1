"""Brings the rows of X into a session, typed as the example table's columns are."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from sqlrel.engines.duckdb import Session
from sqlrel.errors import SqlrelError, suggest
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Column, Kind, Type
from sqlrel.sql import nodes
from sqlrel.sql.statement import Statement

_CASTS = {
    Type.REAL: exp.DType.DOUBLE,
    Type.BOOLEAN: exp.DType.BOOLEAN,
    Type.TEXT: exp.DType.TEXT,
    Type.DATE: exp.DType.DATE,
    Type.TIMESTAMP: exp.DType.TIMESTAMP,
    Type.ZONED: exp.DType.TIMESTAMPTZ,
}


@dataclass(frozen=True)
class Examples:
    """A temporary table with some of the example table's columns, and each row's place in X."""

    session: Session
    problem: Problem
    rows: pa.Table
    relation: str
    number: str

    def __len__(self) -> int:
        return self.rows.num_rows

    def take(self, positions: np.ndarray) -> "Examples":
        return (
            self
            if len(positions) == len(self)
            else load_examples(self.session, self.problem, take_rows(self.rows, positions))
        )

    def cutoff_order(self) -> np.ndarray | None:
        """Numbers that sort as the examples' cutoffs do."""
        if not self.problem.cutoff:
            return None
        rank = nodes.over(exp.DenseRank(), order=[nodes.ordered(nodes.column("t", self.problem.cutoff))])
        order = [nodes.ordered(nodes.column("t", self.number))]
        return self.session.fetch(nodes.select({"rank": rank}, nodes.relation(self.relation, "t"), order=order))[
            0
        ].to_numpy()

    def require(self, names: Collection[str]) -> None:
        require_columns(self.problem, names, self.rows.column_names)


def take_rows(rows: pa.Table, positions: np.ndarray) -> pa.Table:
    # Arrow forgets the length of a table without columns when it takes rows.
    return rows.take(positions) if rows.num_columns else rows.slice(0, len(positions))


def require_columns(problem: Problem, needed: Collection[str], present: Collection[str]) -> None:
    for name in sorted(set(needed) - set(present)):
        unknown = [str(other) for other in present if other not in problem.examples.column_names]
        fix = suggest(name, unknown) if unknown else ""
        raise SqlrelError(
            f"X needs the column {name!r} of table {problem.table!r}; "
            + (
                f"is it spelled otherwise in X: {fix}"
                if fix.startswith("did")
                else "add it, as task.examples() has it."
            )
        )


def load_examples(session: Session, problem: Problem, rows: pa.Table) -> Examples:
    """`rows` has only columns of the example table."""
    table = problem.examples
    number = Statement(problem).own_column(table, "example")
    numbered = pa.table({**dict(zip(rows.column_names, rows.columns, strict=True)), number: np.arange(rows.num_rows)})
    source = nodes.relation(session.register(numbered), "x")
    typed = {name: _typed(table.column(name), rows.schema.field(name).type) for name in rows.column_names}
    query = nodes.select({**typed, number: nodes.column("x", number)}, source)
    try:
        relation = session.materialise(query, "X does not fit the example table")
    except SqlrelError:
        for name, node in typed.items():  # finds the culprit
            context = f"Column {name!r} of X must be of type {table.column(name).type}"
            session.rows(nodes.select({"n": exp.Count(this=node)}, source), context)
        raise
    if problem.cutoff in rows.column_names:
        _refuse_null_cutoffs(problem, rows[problem.cutoff])
    return Examples(session, problem, rows, relation, number)


def _typed(column: Column, given: pa.DataType) -> nodes.Node:
    node = nodes.column("x", column.name)
    is_text = pa.types.is_string(given) or pa.types.is_large_string(given) or pa.types.is_string_view(given)
    if column.type is Type.OTHER:
        return node
    if column.type is Type.INTEGER:
        # Casting 2.5 to an integer would round it silently.
        if pa.types.is_floating(given) or (is_text and column.kind is Kind.NUMBER):
            return nodes.when(nodes.call("isfinite", nodes.double(node)), nodes.double(node))
        return node if pa.types.is_integer(given) else nodes.cast(node, exp.DType.INT128)
    if column.type.is_moment and is_text:
        node = nodes.cast(node, exp.DType.TIMESTAMPTZ)  # a cast straight to a timestamp would drop "+02:00"
    return nodes.cast(node, _CASTS[column.type])


def _refuse_null_cutoffs(problem: Problem, cutoffs: pa.ChunkedArray) -> None:
    missing = np.flatnonzero(pc.is_null(cutoffs, nan_is_null=True).to_numpy())
    if len(missing):
        raise SqlrelError(
            f"The cutoff {problem.table}.{problem.cutoff} is NULL in {len(missing):,} of the examples, first in row "
            f"{missing[0] + 1}. Fill it in or leave those rows out: without a cutoff, the future cannot be hidden."
        )
