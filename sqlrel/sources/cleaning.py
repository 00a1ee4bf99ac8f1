"""Spells each cleaning rule in the SQL of the database that a column comes from.

A copy selects exactly these expressions, so any other SQL that uses them sees the values that were learned from.
"""

from sqlglot import exp

from sqlrel.schema.tables import Cleaning, Column, Type
from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node, binary, call, literal

TRUE_WORDS = ("1", "true", "t", "yes", "y")
FALSE_WORDS = ("0", "false", "f", "no", "n")


def cleaned(column: Column, stored: Node) -> Node:
    """The column's value as sqlrel reads it, in the dialect of `column.storage`."""
    if column.storage is None or column.storage.cleaning is None:
        return stored
    dialect = column.storage.dialect
    match column.storage.cleaning:
        case Cleaning.TEXT:
            return nodes.cast(stored, exp.DType.TEXT)
        case Cleaning.HEX if dialect == "postgres":
            return call("encode", stored, literal("hex"))
        case Cleaning.HEX:
            return nodes.when(nodes.is_known(stored), call("lower", call("hex", stored)))
        case Cleaning.DOUBLE:
            return nodes.double(stored)
        case Cleaning.MONEY:
            return _numeric(stored)
        case Cleaning.NOT_NAN:
            return exp.Nullif(this=stored, expression=literal("NaN"))
        case Cleaning.PLUS_ZERO:
            return exp.Paren(this=binary(stored, "+", literal(0)))
        case Cleaning.CALENDAR if dialect == "postgres":
            return nodes.when(between(stored, "0001-01-01", "9999-12-31 23:59:59.999999"), stored)
        case Cleaning.CALENDAR:
            parts = (binary(call(part, stored), ">", literal(0)) for part in ("year", "month", "dayofmonth"))
            return nodes.when(nodes.all_of(parts), stored)
        case Cleaning.NUMBER:
            number = nodes.double(stored) if column.type is Type.REAL else _numeric(stored)
            return nodes.when(spells_number(stored), number)
        case Cleaning.TRUTH:
            true, false = (is_word(stored, words) for words in (TRUE_WORDS, FALSE_WORDS))
            number = nodes.when(spells_number(stored), binary(_numeric(stored), "<>", literal(0)))
            return nodes.case([(true, literal(1)), (false, literal(0))], number)
        case rule:
            form = "%Y-%m-%d" if column.type is Type.DATE else "%Y-%m-%d %H:%M:%f"
            return call("strftime", literal(form), _julian_day(stored, rule))


def _julian_day(stored: Node, rule: Cleaning) -> Node:
    # The pattern keeps out text that SQLite would read as a time too, such as 'now' and '12:30'.
    branches = [(starts_with_date(stored), call("julianday", stored))]
    number = _numeric(stored)
    if rule is Cleaning.JULIAN_DAYS:
        branches.append((spells_number(stored), number))
    elif rule is not Cleaning.ISO_TIME:
        seconds = number if rule is Cleaning.UNIX_SECONDS else nodes.divide(number, literal(1000))
        branches.append((spells_number(stored), call("julianday", seconds, literal("unixepoch"))))
    return nodes.case(branches)


def _numeric(node: Node) -> Node:
    # sqlglot would turn its own DECIMAL into SQLite's REAL, which rounds large integers.
    return exp.Cast(this=node, to=exp.DataType(this=exp.DType.USERDEFINED, kind="NUMERIC"))


def spells_number(stored: Node) -> Node:
    """In this comparison SQLite converts text only if the whole of it is a number."""
    return binary(stored, "=", _numeric(stored))


def starts_with_date(stored: Node) -> Node:
    return exp.Glob(this=stored, expression=literal("[0-9][0-9][0-9][0-9]-[0-1][0-9]-[0-3][0-9]*"))


def is_word(stored: Node, words: tuple[str, ...]) -> Node:
    return exp.In(this=call("lower", call("trim", stored)), expressions=[literal(word) for word in words])


def between(node: Node, low: nodes.Scalar, high: nodes.Scalar) -> Node:
    return exp.Between(this=node, low=literal(low), high=literal(high))
