"""The cutoff "now", for times that may be local.

A time without a zone counts as UTC, so east of Greenwich a fresh row seems to lie in the future. A row that is stored
has happened, so the present is never earlier than the latest time that some zone's clocks have already shown.
"""

from sqlglot import exp

from sqlrel.schema.question import Length
from sqlrel.schema.tables import Column, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.nodes import Node
from sqlrel.sql.statement import Statement
from sqlrel.sql.tables import table_rows

_FURTHEST_EAST = Length(14, "hour")
_TICK = Length(0.001, "second")  # SQLite's clock is no finer


def present_cutoff(statement: Statement, wanted: Type) -> Node:
    dialect = statement.dialect
    if not (clocks := _unzoned_times(statement)):
        return dialect.convert(dialect.now(), Type.ZONED, wanted)

    def query() -> exp.Select:
        for table, column in clocks:
            statement.reads.add((table.name, column.name))
            statement.search(table, (column.name,))
        latest = dialect.greatest([_now(dialect), *(_after_latest(dialect, *clock) for clock in clocks)])
        return nodes.select({"moment": latest}, None)

    note = "Now in UTC or, if rows are dated in a local time that is ahead of it, just after the latest"
    step = statement.once("present", "present", query, note, kept=True)
    moment = exp.Subquery(this=nodes.select({"moment": nodes.column(step, "moment")}, nodes.relation(step)))
    return dialect.convert(moment, Type.TIMESTAMP, wanted)


def _unzoned_times(statement: Statement) -> list[tuple[Table, Column]]:
    problem = statement.problem
    # The examples' own times may be plans, such as departures.
    tables = [table for table in problem.schema.tables if table.name != problem.table]
    tables = [table for table in tables if table.has_unplanned_time or not problem.question.horizon]
    times = (
        (table, table.column(table.time))
        for table in tables
        if table.time and (table.name, table.time) in statement.feature_reads
    )
    return [(table, column) for table, column in times if column.type in (Type.TIMESTAMP, Type.DATE)]


def _now(dialect: Dialect) -> Node:
    return dialect.convert(dialect.now(), Type.ZONED, Type.TIMESTAMP)


def _after_latest(dialect: Dialect, table: Table, column: Column) -> Node:
    stored = nodes.column("dated", column.name)
    time = dialect.read(stored, column)
    tested = stored if dialect.compares_stored_times else time
    limit = dialect.shifted(dialect.now(), Type.ZONED, _FURTHEST_EAST)
    is_ahead = nodes.all_of([nodes.binary(tested, ">=", _now(dialect)), nodes.binary(tested, "<=", limit)])
    after = exp.Coalesce(this=dialect.shifted(exp.Max(this=time), column.type, _TICK), expressions=[_now(dialect)])
    rows = table_rows(dialect, table, "dated", [column.name])
    return exp.Subquery(this=nodes.select({"moment": after}, rows, where=is_ahead))
