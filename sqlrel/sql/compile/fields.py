"""Values that need no aggregation: columns, ages and the calendar, each hidden until it is known."""

import math

from sqlglot import exp

from sqlrel.language.paths import column_of
from sqlrel.language.terms import Age, Calendar, Day, Decay, Elapsed, Field
from sqlrel.schema.tables import Kind, Type
from sqlrel.sql import nodes
from sqlrel.sql.clock import Moment
from sqlrel.sql.compile.scope import Row, Scope
from sqlrel.sql.dialect import MICROS_PER_DAY
from sqlrel.sql.nodes import Node

MAX_HALF_LIVES = 200  # older rows count as this old, as PostgreSQL refuses a number that rounds to 0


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
    return nodes.when(scope.is_known(row, name), node)


def read_elapsed(scope: Scope, row: Row, value: Elapsed) -> Node:
    ends, statement = (value.end, value.start), scope.statement
    types = [column_of(statement.problem, row.table.name, each).type for each in ends]

    def micros(day: Day, type: Type) -> Node:
        owner = scope.look_up(row, day.via)
        return nodes.when(scope.is_known(owner, day.column), statement.dialect.micros(owner.raw(day.column), type))

    if Type.DATE in types:
        return nodes.binary(read_field(scope, row, value.end), "-", read_field(scope, row, value.start))
    end, start = map(micros, ends, types)
    return nodes.divide(nodes.binary(end, "-", start), nodes.literal(MICROS_PER_DAY))


def read_decay(scope: Scope, row: Row, value: Decay) -> Node:
    return decayed(read_field(scope, row, value.age), value.half_life)


def decayed(age: Node, half_life: float) -> Node:
    oldest = nodes.literal(float(MAX_HALF_LIVES * half_life))
    capped = nodes.when(nodes.binary(age, ">", oldest), oldest, age)
    return exp.Exp(this=nodes.binary(capped, "*", nodes.literal(math.log(0.5) / half_life)))


def read_calendar(scope: Scope, value: Calendar) -> Node:
    statement = scope.statement
    if value.part == "value":
        return nodes.double(scope.cutoff())
    return nodes.double(statement.dialect.calendar(value.part, scope.cutoff(), statement.clock.cutoff_type))
