"""Which rows a model scores, and as of when."""

import math
from collections.abc import Sequence
from datetime import UTC, date, datetime
from numbers import Real

from sqlglot import exp

from sqlrel.errors import SqlrelError, suggest
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node

Cutoff = str | int | float | date


def identifying_columns(problem: Problem) -> list[str]:
    """What an output row starts with: the example table's key or, with no key, all of X's columns."""
    table = problem.examples
    return list(table.key) or [name for name in table.column_names if name not in problem.outcome]


def scored_rows(problem: Problem, table: Table, cutoff: Cutoff | None, names: Sequence[str]) -> exp.Select:
    """These columns of `table`, under the example table's names, with the cutoff replaced if one is given."""
    if cutoff is not None and problem.cutoff is None:
        raise SqlrelError("This model was learned without a cutoff, so it cannot score another moment.")
    columns = {
        name: _moment(problem, table, cutoff)
        if cutoff is not None and name == problem.cutoff
        else nodes.column("t", table.column(name).name)
        for name in names
    }
    return nodes.select(columns, nodes.stored(table, "t"))


def _moment(problem: Problem, table: Table, cutoff: Cutoff) -> Node:
    wanted = problem.examples.column(problem.cutoff or "").type
    if isinstance(cutoff, str) and cutoff.casefold() in map(str.casefold, table.column_names):
        column = table.column(cutoff)
        if (column.type.is_moment, column.type.is_number) != (wanted.is_moment, wanted.is_number):
            raise SqlrelError(f"The cutoff {column.name!r} is of type {column.type}, but the model's is a {wanted}.")
        node = nodes.column("t", column.name)
        return node if wanted.is_number or column.type is wanted else _as_type(node, column.type, wanted)
    try:
        if wanted.is_number:
            return _number(cutoff)
        if cutoff == "now":
            return _as_type(exp.CurrentTimestamp(), Type.ZONED, wanted)
        moment = datetime.fromisoformat(cutoff.isoformat() if isinstance(cutoff, date) else cutoff)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        constant = "a number, as the model's is" if wanted.is_number else '"now", or a date such as 2024-01-31'
        raise SqlrelError(
            f"The cutoff {cutoff!r} must be {constant}, or a column of {table.name!r}; "
            f"{suggest(cutoff, table.column_names)}"
        ) from None
    in_utc = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return _as_type(nodes.cast(nodes.literal(in_utc.isoformat(" ")), exp.DType.TIMESTAMP), Type.TIMESTAMP, wanted)


def _number(cutoff: Cutoff) -> Node:
    if not isinstance(cutoff, str | Real) or isinstance(cutoff, bool) or not math.isfinite(number := float(cutoff)):
        raise ValueError(cutoff)
    return nodes.literal(int(number) if number.is_integer() else number)


def _as_type(node: Node, given: Type, wanted: Type) -> Node:
    """Goes through UTC, whatever the time zone of the connection that runs it."""
    if given is Type.ZONED and wanted is not Type.ZONED:
        node = nodes.call("timezone", nodes.literal("UTC"), node)
    elif wanted is Type.ZONED and given is not Type.ZONED:
        return nodes.call("timezone", nodes.literal("UTC"), nodes.cast(node, exp.DType.TIMESTAMP))
    return nodes.cast(node, exp.DType.DATE) if wanted is Type.DATE else node
