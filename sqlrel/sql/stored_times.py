"""Moments that are stored as numbers or in parts. What spells no real moment is NULL."""

from collections.abc import Sequence

from sqlglot import exp

from sqlrel.schema.tables import Column, TimeUnit, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MICROS_PER_DAY, Dialect
from sqlrel.sql.nodes import Node, binary, call, literal

_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 to 9999
_MILLION = 1_000_000


def from_number(dialect: Dialect, node: Node, column: Column, unit: TimeUnit) -> Node:
    if unit is TimeUnit.YYYYMMDD:
        n = _whole(dialect, node, column, 10_000, 99_999_999)
        month, day = binary(dialect.quotient(n, 100), "%", literal(100)), binary(n, "%", literal(100))
        return _date(dialect, dialect.quotient(n, 10_000), nodes.when(_within(month, 1, 12), month), day)
    low, high = (max(min(int(each / unit.seconds), 2**63 - 1), 1 - 2**63) for each in (_FIRST_SECOND, _LAST_SECOND))
    if column.type is not Type.INTEGER:
        number = dialect.number(node, column)
        scaled = dialect.rounded(binary(number, "*", literal(float(unit.seconds * _MILLION))), 0)
        micros = nodes.when(_within(number, low, high), nodes.cast(scaled, exp.DType.BIGINT))
    elif unit is TimeUnit.NANOSECONDS:
        micros = dialect.quotient(_whole(dialect, node, column, low, high), 1000)
    else:
        micros = binary(_whole(dialect, node, column, low, high), "*", literal(round(unit.seconds * _MILLION)))
    moment = dialect.from_micros(micros)
    return dialect.convert(moment, Type.TIMESTAMP, Type.DATE) if unit is TimeUnit.DAYS else moment


def from_parts(dialect: Dialect, values: Sequence[Node], columns: Sequence[Column]) -> Node:
    """A date, or a year, a month and a day; and then perhaps a time of day."""
    if len(values) > 2:
        parts = zip(values, columns, (9999, 12, 31), strict=False)
        date = _date(dialect, *(_whole(dialect, node, column, 1, most) for node, column, most in parts))
    else:
        date = dialect.convert(dialect.finite_moment(values[0]), columns[0].type, Type.DATE)
    if len(values) == 3:
        return date
    return dialect.from_micros(binary(dialect.micros(date, Type.DATE), "+", micros_of_day(dialect, values[-1])))


def micros_of_day(dialect: Dialect, clock: Node) -> Node:
    """For 9:05, 09:05:30 and 09:05:30.25."""
    text = nodes.cast(clock, exp.DType.TEXT)
    is_short = binary(call("substr", text, literal(2), literal(1)), "=", literal(":"))
    padded = nodes.when(is_short, dialect.concat([literal("0"), text]), text)

    def part(start: int, length: int) -> Node:
        return nodes.double(call("substr", padded, literal(start), literal(length)))

    seconds = nodes.when(binary(call("length", padded), ">", literal(5)), part(7, 20), literal(0))
    total = nodes.total([binary(part(1, 2), "*", literal(3600)), binary(part(4, 2), "*", literal(60)), seconds])
    micros = nodes.cast(call("round", binary(total, "*", literal(_MILLION))), exp.DType.BIGINT)
    return nodes.when(dialect.is_time_of_day(padded), micros)


def _within(node: Node, low: int, high: int) -> Node:
    return exp.Between(this=nodes.operand(node), low=literal(low), high=literal(high))


def _whole(dialect: Dialect, node: Node, column: Column, low: int, high: int) -> Node:
    number = node if column.type is Type.INTEGER else dialect.number(node, column)
    return nodes.when(_within(number, low, high), nodes.cast(number, exp.DType.BIGINT))


def _date(dialect: Dialect, year: Node, month: Node, day: Node) -> Node:
    """It counts on from the first of the month, as most engines stop at a 30 February with an error."""
    first = dialect.micros(dialect.first_of_month(year, month), Type.DATE)
    moment = dialect.from_micros(binary(first, "+", binary(binary(day, "-", literal(1)), "*", literal(MICROS_PER_DAY))))
    is_real = binary(dialect.calendar("day", moment, Type.TIMESTAMP), "=", day)
    return nodes.when(is_real, dialect.convert(moment, Type.TIMESTAMP, Type.DATE))
