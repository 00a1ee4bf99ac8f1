"""A user's SQL expression: parsed, checked, and spelled so that it means the same on every engine."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from sqlrel.errors import SqlrelError
from sqlrel.schema.problem import Problem
from sqlrel.schema.question import Length, read_length
from sqlrel.schema.tables import Column, Kind, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.nodes import Node

_MAX_DEPTH = 100
_MAX_QUOTED = 120
_MICROS_PER_DAY = 86_400e6
_BEYOND_THE_DATA = (exp.Query, exp.Table, exp.Window, exp.Columns, exp.Placeholder, exp.Parameter, exp.Lambda)
_CHANGING = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentTime, exp.Localtimestamp, exp.Rand, exp.Uuid)
_CHANGING_NAMES = ("now", "today", "get_current_timestamp", "transaction_timestamp", "nextval")
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Between, exp.In)
_LOGIC = (exp.And, exp.Or, exp.Not, exp.Is, exp.Boolean)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Neg, exp.Abs)
# Each gives one of its arguments.
_CHOICES: dict[type, str] = {exp.Paren: "this", exp.Coalesce: "this expressions", exp.Nullif: "this"}
_CHOICES |= {exp.If: "true false", exp.Case: "ifs default"}


class Typed(NamedTuple):
    node: Node
    type: Type = Type.OTHER  # where it is not known


def parse(text: str) -> Node | None:
    """None unless the text is one expression."""
    try:
        [parsed] = sqlglot.parse(text, dialect="duckdb")
    except (SqlglotError, ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, exp.Condition | exp.Paren | exp.Subquery | exp.Filter | exp.Window) else None


def checked(text: str, role: str) -> Node:
    """An expression that reads only columns, and gives the same on every day."""
    if (parsed := parse(text)) is None:
        raise SqlrelError(f"{role} {quoted(text)} is not a SQL expression. Put a name with spaces in double quotes.")
    check_depth(parsed, role)
    if parsed.find(*_BEYOND_THE_DATA):
        raise SqlrelError(f"{role} {quoted(text)} may hold no subquery or window. Write count(TABLE.*), or use a view.")
    for node in parsed.walk():
        if isinstance(node, _CHANGING) or (isinstance(node, exp.Anonymous) and node.name.lower() in _CHANGING_NAMES):
            raise SqlrelError(
                f"{role} reads {node.sql('duckdb')}, which changes. For the example's time, write cutoff."
            )
    return parsed


def quoted(text: str) -> str:
    """An expression for a message."""
    return repr(text if len(text) <= _MAX_QUOTED else f"{text[:_MAX_QUOTED]}...")


def check_depth(parsed: Node, role: str, most: int = _MAX_DEPTH) -> None:
    level = [parsed]
    for _ in range(most + 1):
        if not (level := [child for node in level for child in node.iter_expressions()]):
            return
    raise SqlrelError(f"{role} is nested over {most} levels deep. Use IN (...), or compute it in a view.")


def typed_column(dialect: Dialect, raw: Node, column: Column) -> Typed:
    """Read as features read it: NaN is NULL, text compares by its bytes, and time is in UTC."""
    if column.type is Type.REAL or (column.type is Type.TEXT and column.kind is Kind.NUMBER):
        return Typed(dialect.number(raw, column), Type.REAL)
    if column.type is Type.ZONED:
        return Typed(dialect.convert(raw, Type.ZONED, Type.TIMESTAMP), Type.TIMESTAMP)
    return Typed(dialect.category(raw, column) if column.type is Type.TEXT else raw, column.type)


def as_number(value: Typed) -> Node:
    return nodes.truth_as_number(value.node) if value.type is Type.BOOLEAN else value.node


class Translator:
    """`unportable` collects the parts that are left to sqlglot, and so may mean something else outside DuckDB.

    With `in_days`, an interval and the time between two moments are numbers of days.
    """

    def __init__(
        self, dialect: Dialect, read: Callable[[exp.Column], Typed], unportable: list[str], in_days: bool = False
    ) -> None:
        self._dialect, self._read, self.unportable, self._in_days = dialect, read, unportable, in_days

    def translate(self, node: Node) -> Typed:
        if isinstance(node, exp.Column):
            found = self._read(node)
            return Typed(nodes.operand(found.node), found.type)
        if isinstance(node, exp.Literal):
            return Typed(node.copy(), Type.TEXT if node.is_string else Type.INTEGER if node.is_int else Type.REAL)
        if isinstance(node, exp.Cast) and _type_of(node.to).is_moment and (moment := self._moment(node.this)):
            return self._cast(node, moment) or moment
        if isinstance(node, exp.Add | exp.Sub) and (length := length_in(node.expression)):
            start = self._moment(node.this) or self.translate(node.this)
            if start.type.is_moment:
                return self._shifted(start, length * (1 if isinstance(node, exp.Add) else -1))
        if self._in_days and (length := length_in(node)):
            return Typed(self._dialect.real(length.in_ages), Type.REAL)
        parts = {key: [self.translate(each) for each in _children(held)] for key, held in node.args.items()}
        every = [each for some in parts.values() for each in some]
        if isinstance(node, (*_COMPARISONS, exp.Coalesce)) and any(each.type.is_moment for each in every):
            parts = {key: [self._moment(each.node) or each for each in some] for key, some in parts.items()}
        return self._special(node, parts) or self._plain(node, parts)

    def _moment(self, node: Node) -> Typed | None:
        """Text that spells a moment."""
        if node.is_string:
            with suppress(ValueError):
                moment = datetime.fromisoformat(node.name)
                in_utc = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
                return Typed(self._dialect.timestamp(in_utc), Type.TIMESTAMP)
        return None

    def _shifted(self, start: Typed, length: Length) -> Typed:
        return Typed(nodes.operand(self._dialect.shifted(*start, length)), Type.TIMESTAMP)

    def _cast(self, node: exp.Cast, value: Typed) -> Typed | None:
        wanted = _type_of(node.to)
        if value.type.is_moment and wanted.is_moment:
            wanted = Type.DATE if wanted is Type.DATE else Type.TIMESTAMP
            return Typed(nodes.operand(self._dialect.convert(value.node, value.type, wanted)), wanted)
        if wanted is Type.INTEGER and value.type in (Type.BOOLEAN, Type.INTEGER):
            return Typed(as_number(value), wanted)
        if node.to.is_type(exp.DType.DOUBLE) and (value.type.is_number or value.type is Type.BOOLEAN):
            return Typed(nodes.double(as_number(value)), Type.REAL)
        return None

    def _special(self, node: Node, parts: dict[str, list[Typed]]) -> Typed | None:
        """What engines spell or mean differently."""
        dialect = self._dialect
        if isinstance(node, exp.Cast):
            return self._cast(node, parts["this"][0])
        if isinstance(node, exp.Round) and (digits := node.args.get("decimals") or nodes.literal(0)).is_int:
            value, n = parts["this"][0], int(digits.to_py())
            return Typed(dialect.rounded(value.node, n), Type.REAL) if value.type is Type.REAL and 0 <= n < 16 else None
        counts_days = isinstance(node, exp.DateDiff) and node.text("unit").lower() in ("day", "days")
        if not (counts_days or isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Div)):
            return None
        [left], [right] = parts["this"], parts["expression"]
        if left.type.is_number and right.type.is_number:
            if isinstance(node, exp.Div):
                divisor = exp.Nullif(this=right.node, expression=nodes.literal(0))
                return Typed(exp.Paren(this=nodes.divide(left.node, divisor)), Type.REAL)
            if isinstance(node, exp.Mul):  # whole numbers overflow at different sizes
                return Typed(nodes.binary(nodes.double(left.node), "*", right.node), Type.REAL)
        if (counts_days or isinstance(node, exp.Sub)) and left.type.is_moment and right.type.is_moment:
            if counts_days or left.type is right.type is Type.DATE:
                return Typed(exp.Paren(this=nodes.binary(dialect.day(*left), "-", dialect.day(*right))), Type.INTEGER)
            if self._in_days:
                micros = exp.Paren(this=nodes.binary(dialect.micros(*left), "-", dialect.micros(*right)))
                return Typed(exp.Paren(this=nodes.divide(micros, dialect.real(_MICROS_PER_DAY))), Type.REAL)
        if isinstance(node, exp.Add | exp.Sub) and left.type is Type.DATE and node.expression.is_int:
            length = Length(int(node.expression.to_py()) * (1 if isinstance(node, exp.Add) else -1), "day")
            return Typed(dialect.convert(*self._shifted(left, length), Type.DATE), Type.DATE)
        return None

    def _plain(self, node: Node, parts: dict[str, list[Typed]]) -> Typed:
        def rebuilt(key: str, held: object) -> object:
            if not parts[key]:
                return held.copy() if isinstance(held, exp.Expr) else held
            return [each.node for each in parts[key]] if isinstance(held, list) else parts[key][0].node

        types = {each.type for some in parts.values() for each in some if not isinstance(each.node, exp.Null)}
        found, is_portable = Type.OTHER, isinstance(node, exp.Null)
        if isinstance(node, _COMPARISONS):
            found, is_portable = Type.BOOLEAN, _common(types) is not Type.OTHER
        elif isinstance(node, _LOGIC):
            found, is_portable = Type.BOOLEAN, isinstance(node, exp.Is) or types <= {Type.BOOLEAN}
        elif isinstance(node, _ARITHMETIC) and _common(types).is_number:
            found, is_portable = _common(types), True
        elif keys := _CHOICES.get(type(node)):
            results = [each for key in keys.split() for each in parts.get(key, ())]
            found, is_portable = _common({e.type for e in results if not isinstance(e.node, exp.Null)}), True
        elif isinstance(node, exp.Predicate | exp.Cast):
            found = _type_of(node.to) if isinstance(node, exp.Cast) else Type.BOOLEAN
        if not is_portable:
            self._leave_to_sqlglot(node, types)
        return Typed(type(node)(**{key: rebuilt(key, held) for key, held in node.args.items()}), found)

    def _leave_to_sqlglot(self, node: Node, types: set[Type]) -> None:
        dialect = self._dialect
        name = node.name if isinstance(node, exp.Anonymous) else node.key.upper()
        self.unportable.append(name)
        # SQLite's moments are read as plain numbers, and a function that sqlglot does not know could do anything.
        is_misread = not dialect.has_moments and any(each.is_moment for each in types)
        if is_misread or (isinstance(node, exp.Anonymous) and not dialect.is_native):
            raise SqlrelError(
                f"The task uses {name} in a way that sqlrel cannot translate for {dialect.title}. "
                "Write it with comparisons, arithmetic and CASE, or compute it in a view."
            )


def _children(held: object) -> list[Node]:
    listed = held if isinstance(held, list) else [held]
    return [e for e in listed if isinstance(e, exp.Expr) and not isinstance(e, exp.DataType | exp.Var | exp.Identifier)]


def _common(types: set[Type]) -> Type:
    widest = {frozenset({Type.INTEGER, Type.REAL}): Type.REAL, frozenset({Type.DATE, Type.TIMESTAMP}): Type.TIMESTAMP}
    return next(iter(types)) if len(types) == 1 else widest.get(frozenset(types), Type.OTHER)


def _type_of(wanted: exp.DataType) -> Type:
    groups = (
        (Type.DATE, {exp.DType.DATE}),
        (Type.TIMESTAMP, exp.DataType.TEMPORAL_TYPES - {exp.DType.TIME, exp.DType.TIMETZ}),
        (Type.BOOLEAN, {exp.DType.BOOLEAN}),
        (Type.INTEGER, exp.DataType.INTEGER_TYPES),
        (Type.REAL, exp.DataType.REAL_TYPES),
        (Type.TEXT, exp.DataType.TEXT_TYPES),
    )
    return next((found for found, members in groups if wanted.this in members), Type.OTHER)


def length_in(node: Node) -> Length | None:
    if isinstance(node, exp.Interval) and isinstance(node.this, exp.Literal):
        with suppress(SqlrelError):
            length = read_length("", f"{node.name} {node.text('unit')}")
            return length if length.unit else None
    return None


def row_expression(
    dialect: Dialect, table: Table, text: str, raw: Callable[[str], Node], unportable: list[str]
) -> Typed:
    """A cutoff that is computed from the example's own row."""
    parsed = checked(text, "The cutoff")
    if parsed.find(exp.AggFunc, exp.Star):
        raise SqlrelError(f"The cutoff {text!r} may read only the example's own row. Compute it in a view.")
    read: list[Type] = []

    def read_column(node: exp.Column) -> Typed:
        column = table.column(node.name)
        read.append(column.type)
        return typed_column(dialect, raw(column.name), column)

    node, found = Translator(dialect, read_column, unportable).translate(parsed)
    if found is Type.OTHER:
        found = Type.REAL if read and all(each.is_number for each in read) else Type.TIMESTAMP
        node = nodes.cast(node, nodes.SQL_TYPES[found])
    if not (found.is_moment or found.is_number):
        raise SqlrelError(f"The cutoff {text!r} is of type {found}. It must give a date, a timestamp or a number.")
    return Typed(nodes.operand(node), found)


def cutoff_inputs(problem: Problem) -> tuple[str, ...]:
    """The columns that a computed cutoff reads."""
    text = problem.question.cutoff_expression
    return problem.examples.spelled(e.name for e in checked(text, "The cutoff").find_all(exp.Column)) if text else ()
