"""Turns a task's target, a column or a SQL expression, into a checked tree."""

from sqlglot import exp

from sqlrel.errors import SqlrelError, suggest
from sqlrel.schema.tables import Table
from sqlrel.sql import nodes
from sqlrel.sql.expressions import check_depth, parse, quoted

_MAX_DEPTH = 900  # DuckDB stops at 1,000
_BEYOND_THE_ROW = (exp.Query, exp.Table, exp.AggFunc, exp.Window, exp.Star, exp.Columns, exp.Placeholder)


def parse_target(table: Table, target: str, alias: str = "t") -> nodes.Node:
    """The target over `alias`. It can read the example's own row and nothing else."""
    if any(name.casefold() == target.casefold() for name in table.column_names):
        return nodes.column(alias, table.column(target).name)
    if (parsed := parse(target)) is None:
        raise SqlrelError(
            f"The target {quoted(target)} is neither a column of {table.name!r} nor a SQL expression; "
            f"{suggest(target, table.column_names)}"
        )
    check_depth(parsed, "The target", _MAX_DEPTH)
    if parsed.find(exp.AggFunc) and not parsed.find(exp.Query, exp.Window):
        raise SqlrelError(
            f"The target {target!r} may read only the example's own row, as the task has no horizon. To aggregate the "
            'rows that follow each cutoff, say for how long: --horizon "30 days" (horizon=).'
        )
    if parsed.find(*_BEYOND_THE_ROW):
        raise SqlrelError(f"The target {target!r} may read only the example's own row. Compute it in a view.")
    return parsed.transform(
        lambda node: nodes.column(alias, table.column(node.name).name) if isinstance(node, exp.Column) else node
    )


def columns_read(target: nodes.Node) -> set[str]:
    return {column.name for column in target.find_all(exp.Column)}
