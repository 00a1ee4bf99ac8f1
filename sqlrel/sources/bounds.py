"""Reads, from a query's conditions, the values that a table's columns cannot be below."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from sqlglot import exp

Form = Hashable  # two expressions of one form have one value

_MAX_JOINS = 3
_CONVERSIONS = (exp.Alias, exp.Paren, exp.Cast, exp.TsOrDsToDate, exp.TsOrDsToTimestamp)
_TRUNCATIONS = (exp.DateTrunc, exp.TimestampTrunc)


class Cell(NamedTuple):
    """The form of a stored column, in one scan of its table."""

    scan: int
    table: str
    column: str


class _Constant(NamedTuple):
    value: float
    is_moment: bool


class _Later(NamedTuple):
    """A form with something positive added."""

    start: Form
    amount: str


class Floor(NamedTuple):
    """The column of the row, or of the one that these (table, column) pairs join it to, is at least the form."""

    via: tuple[tuple[str, str], ...]
    table: str
    column: str
    form: Form
    is_strict: bool


def conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    while isinstance(condition, exp.Paren):
        condition = condition.this
    if isinstance(condition, exp.And):
        return [each for part in condition.flatten(unnest=False) for each in conjuncts(part)]
    return [condition] if condition else []


def form_of(node: exp.Expr, of_column: Callable[[exp.Column], Form], unique: Callable[[], Form]) -> Form:
    def form(node: exp.Expr) -> Form:
        if isinstance(node, exp.Column):
            return of_column(node)
        if isinstance(node, exp.Query | exp.AggFunc | exp.Window):
            return unique()
        if isinstance(node, exp.Literal):
            return _constant(node.name)
        parts = list(node.iter_expressions())
        is_date = isinstance(node, exp.Date) or (isinstance(node, exp.Anonymous) and node.name.lower() == "datetime")
        if isinstance(node, _CONVERSIONS) or (is_date and len(parts) == 1):
            return form(node.this if isinstance(node, _CONVERSIONS) else parts[0])
        if isinstance(node, exp.Add | exp.DateAdd) and _is_positive(node.expression):
            return _Later(form(node.this), " ".join(each.sql() for each in parts if each is not node.this))
        if is_date and len(parts) == 2 and parts[1].is_string and parts[1].name.startswith("+"):  # as in SQLite
            return _Later(form(parts[0]), parts[1].name)
        return (node.key, node.name, *map(form, parts)) if parts else node.sql()

    return form(node)


def _constant(text: str) -> Form:
    with suppress(ValueError):
        return _Constant(float(text), False)
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return _Constant(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), True)
    return "text", text


def _is_positive(node: exp.Expr) -> bool:
    """DuckDB and ClickHouse store an interval as a call, such as to_days(CAST(trunc(1) AS INTEGER))."""
    while isinstance(node, (*_CONVERSIONS, exp.Interval, exp.Trunc)) or (
        isinstance(node, exp.Func) and node.sql().lower().startswith(("to_", "tointerval"))
    ):
        node = node.this if isinstance(node.this, exp.Expr) else node.expressions[0]
    return isinstance(node, exp.Literal) and "-" not in node.name and not set(node.name).isdisjoint("123456789")


def is_not_before(form: Form, other: Form) -> Literal["at", "after"] | None:
    if form == other:
        return "at"
    if isinstance(form, _Constant) and isinstance(other, _Constant):
        return "after" if form.is_moment == other.is_moment and form.value > other.value else None
    return "after" if isinstance(form, _Later) and is_not_before(form.start, other) else None


def _comparisons(condition: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Expr, bool]]:
    """The greater side, the lesser, and whether they must differ."""
    if isinstance(condition, exp.Between) and not condition.args.get("symmetric"):
        yield condition.this, condition.args["low"], False
    if isinstance(condition, exp.GT | exp.GTE | exp.EQ):
        yield condition.left, condition.right, isinstance(condition, exp.GT)
    if isinstance(condition, exp.LT | exp.LTE | exp.EQ):
        yield condition.right, condition.left, isinstance(condition, exp.LT)


def floors_of(
    conditions: list[exp.Expr], form: Callable[[exp.Expr], Form]
) -> Callable[[int, frozenset[Floor]], frozenset[Floor]]:
    """What gives the floors of a scan's rows where all the conditions hold, from those known so far."""
    own: dict[int, set[Floor]] = defaultdict(set)
    equal: dict[Form, set[Form]] = defaultdict(set)
    for condition in conditions:
        for greater, lesser, is_strict in _comparisons(condition):
            high, low = form(greater), form(lesser)
            if isinstance(condition, exp.EQ):
                equal[high].add(low)
            if isinstance(start := greater.unnest(), _TRUNCATIONS):  # a time is not before the start of its month
                high = form(start.this)
            if isinstance(high, Cell):
                own[high.scan].add(Floor((), high.table, high.column, low, is_strict))
    joins = [(a, b) for a, others in equal.items() for b in others if isinstance(a, Cell) and isinstance(b, Cell)]

    def reached(scan: int, passed: tuple[int, ...]) -> Iterator[Floor]:
        yield from own.get(scan, ())
        for near, far in joins if len(passed) < _MAX_JOINS else ():
            if near.scan == scan and far.scan not in (scan, *passed):
                for each in reached(far.scan, (*passed, scan)):
                    yield each._replace(via=((near.table, near.column), *each.via))

    def floors(scan: int, known: frozenset[Floor]) -> frozenset[Floor]:
        found = known.union(reached(scan, ()))
        return found.union(each._replace(form=other) for each in found for other in equal.get(each.form, ()))

    return floors
