"""Values that need no aggregation: columns, ages and the calendar, each hidden until it is known."""

from sqlrel.language.terms import Age, Calendar, Day, Field
from sqlrel.schema.tables import Kind
from sqlrel.sql import nodes
from sqlrel.sql.clock import Moment
from sqlrel.sql.nodes import Node
from sqlrel.sql.scope import Row, Scope


def read_field(scope: Scope, row: Row, value: Field | Age | Day) -> Node:
    statement, name = scope.statement, value.column
    row = scope.look_up(row, value.via)
    column, raw = row.table.column(name), row.raw(name)
    if isinstance(value, Age):
        node = scope.age(Moment(raw, column.type))
    elif isinstance(value, Day):
        node = nodes.double(statement.dialect.day(raw, column.type))
    elif column.kind is Kind.NUMBER:
        node = statement.dialect.number(raw, column)
    else:
        node = statement.dialect.category(raw, column)
    return nodes.when(nodes.all_of([scope.is_known(row, name), date_has_passed(scope, row, name)]), node)


def date_has_passed(scope: Scope, row: Row, name: str) -> Node | None:
    """A date is unknown until it has passed, unless it is planned or is what made the row visible."""
    problem, column = scope.statement.problem, row.table.column(name)
    if not problem.cutoff or not column.type.is_moment or column.planned:
        return None
    if name == (problem.cutoff if row.is_example else row.table.time):
        return None
    return scope.has_passed(Moment(row.raw(name), column.type))


def read_calendar(scope: Scope, value: Calendar) -> Node:
    statement = scope.statement
    if value.part == "value":
        return nodes.double(scope.cutoff())
    return nodes.double(statement.dialect.calendar(value.part, scope.cutoff(), statement.clock.cutoff_type))
