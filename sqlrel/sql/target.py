"""Turns a task's target, a column or a SQL expression, into a checked tree."""

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from sqlrel.errors import SqlrelError, suggest
from sqlrel.schema.tables import Table
from sqlrel.sql import nodes

_BEYOND_THE_ROW = (exp.Query, exp.Table, exp.AggFunc, exp.Window, exp.Star, exp.Columns, exp.Placeholder)


def parse_target(table: Table, target: str, alias: str = "t") -> nodes.Node:
    """The target over `alias`. It can read the example's own row and nothing else."""
    if any(name.casefold() == target.casefold() for name in table.column_names):
        return nodes.column(alias, table.column(target).name)
    try:
        [parsed] = sqlglot.parse(target, dialect="duckdb")
    except (SqlglotError, ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, exp.Condition | exp.Paren | exp.Subquery):
        raise SqlrelError(
            f"The target {target!r} is neither a column of {table.name!r} nor a SQL expression; "
            f"{suggest(target, table.column_names)}"
        )
    if parsed.find(*_BEYOND_THE_ROW):
        raise SqlrelError(f"The target {target!r} may read only the example's own row. Compute it in a view.")
    return parsed.transform(
        lambda node: nodes.column(alias, table.column(node.name).name) if isinstance(node, exp.Column) else node
    )


def columns_read(target: nodes.Node) -> set[str]:
    return {column.name for column in target.find_all(exp.Column)}
