"""Which rows a model scores, and as of when."""

import math
from collections.abc import Sequence
from datetime import UTC, date, datetime
from numbers import Real

from sqlglot import exp

from sqlrel.errors import SqlrelError, suggest
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Column, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import DUCKDB, Dialect
from sqlrel.sql.nodes import Node

Cutoff = str | int | float | date


def identifying_columns(problem: Problem) -> list[str]:
    """What an output row starts with: the example table's key or, with no key, all of X's columns."""
    table = problem.examples
    return list(table.key) or [name for name in table.column_names if name not in problem.outcome]


def scored_rows(problem: Problem, table: Table, cutoff: Cutoff | None, names: Sequence[str]) -> exp.Select:
    return nodes.select(scored_columns(problem, DUCKDB, table, cutoff, names), nodes.stored(table, "t"))


def scored_columns(
    problem: Problem, dialect: Dialect, table: Table, cutoff: Cutoff | None, names: Sequence[str]
) -> dict[str, Node]:
    """These columns of `table` as "t", under the example table's names, with the cutoff replaced if one is given."""
    if cutoff is not None and problem.cutoff is None:
        raise SqlrelError("This model was learned without a cutoff, so it cannot score another moment.")
    return {
        name: _moment(problem, dialect, table, cutoff)
        if cutoff is not None and name == problem.cutoff
        else _read(dialect, table.column(name), problem.examples.column(name).type)
        for name in names
    }


def names_a_column(table: Table, cutoff: Cutoff | None) -> bool:
    return isinstance(cutoff, str) and cutoff.casefold() in map(str.casefold, table.column_names)


def _read(dialect: Dialect, column: Column, wanted: Type) -> Node:
    node = dialect.read(nodes.column("t", column.name), column)
    differs = column.type.is_moment and wanted.is_moment and column.type is not wanted
    return dialect.convert(node, column.type, wanted) if differs else node


def _moment(problem: Problem, dialect: Dialect, table: Table, cutoff: Cutoff) -> Node:
    wanted = problem.examples.column(problem.cutoff or "").type
    if names_a_column(table, cutoff):
        column = table.column(str(cutoff))
        if (column.type.is_moment, column.type.is_number) != (wanted.is_moment, wanted.is_number):
            raise SqlrelError(f"The cutoff {column.name!r} is of type {column.type}, but the model's is a {wanted}.")
        return _read(dialect, column, wanted)
    try:
        if wanted.is_number:
            return _number(cutoff)
        if cutoff == "now":
            return dialect.convert(dialect.now(), Type.ZONED, wanted)
        moment = datetime.fromisoformat(cutoff.isoformat() if isinstance(cutoff, date) else cutoff)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        constant = "a number, as the model's is" if wanted.is_number else '"now", or a date such as 2024-01-31'
        raise SqlrelError(
            f"The cutoff {cutoff!r} must be {constant}, or a column of {table.name!r}; "
            f"{suggest(cutoff, table.column_names)}"
        ) from None
    in_utc = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return dialect.convert(dialect.timestamp(in_utc), Type.TIMESTAMP, wanted)


def _number(cutoff: Cutoff) -> Node:
    if not isinstance(cutoff, str | Real) or isinstance(cutoff, bool) or not math.isfinite(number := float(cutoff)):
        raise ValueError(cutoff)
    return nodes.literal(int(number) if number.is_integer() else number)
