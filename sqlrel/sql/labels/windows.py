"""Compiles a target or a filter over windows of time, in one grouped pass per path."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from sqlglot import exp

from sqlrel.language.paths import n_leading_lookups, repeats_rows
from sqlrel.language.terms import Field, Path
from sqlrel.language.visibility import is_latest_version, own_time
from sqlrel.schema.question import Length
from sqlrel.schema.tables import Type
from sqlrel.sql import nodes
from sqlrel.sql.clock import Moment
from sqlrel.sql.compile.compiler import PathScope
from sqlrel.sql.compile.scope import Row, Scope
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.expressions import Translator, Typed, as_number, typed_column
from sqlrel.sql.labels.references import CUTOFF, FIELD, OF_TARGETS, Expression, WrittenAggregate, awaited, dated_by
from sqlrel.sql.nodes import Node

_DECIMALS, _ROUNDED_BELOW = 9, 1e6
_BY_TIME = {"first": exp.Min, "last": exp.Max}


class Window(NamedTuple):
    """In lengths from an origin. It holds the rows that a cutoff at `end` shows, and one at `start` hides."""

    start: int | None  # None for all history
    end: int
    now: int  # what the word cutoff means in it


@dataclass(frozen=True)
class Timing:
    origin: Node | None  # None where the task has no cutoff
    length: Length | None
    windows: Sequence[Window]
    in_days: bool = False  # whether a length of time is a number, as a feature needs


def evaluate(scope: Scope, entity: Row, expression: Expression, timing: Timing) -> list[Typed]:
    """The expression in each window. Columns are read as they were known at the window's end."""
    statement = scope.statement
    by_path: dict[Path, list[WrittenAggregate]] = defaultdict(list)
    for summary in expression.summaries:
        by_path[summary.path].append(summary)
    totals: dict[tuple[WrittenAggregate, Window], Typed] = {}
    for path, summaries in by_path.items():
        totals |= WindowScope(scope, entity, path, expression, timing).join_totals(summaries)
    bound = partial(_bound, scope, timing.origin, timing.length)

    def read(window: Window, node: exp.Column) -> Typed:
        if node.table == CUTOFF:
            return _as_cutoff(scope, bound(window.now))
        if node.table != FIELD:
            return totals[expression.summaries[int(node.name)], window]
        value = expression.fields[int(node.name)]
        return _known(scope, scope.look_up(entity, value.via), value.column, bound(window.end))

    if next_time := awaited(statement.problem, expression):
        return [_wait(scope, totals[next_time, each], bound(each.now)) for each in timing.windows]
    translators = (
        Translator(statement.dialect, partial(read, each), statement.unportable, timing.in_days)
        for each in timing.windows
    )
    return [each.translate(expression.tree) for each in translators]


def _wait(scope: Scope, time: Typed, cutoff: Node | None) -> Typed:
    """In days, or in the unit of a time that is a number."""
    assert cutoff is not None
    return Typed(nodes.binary(nodes.literal(0), "-", scope.statement.clock.age(Moment(*time), cutoff)), Type.REAL)


def steady(dialect: Dialect, total: Node) -> Node:
    """Rounds off what the order of adding leaves in the last digits, so that 0.1 + 0.2 - 0.3 is 0 on every run."""
    is_small = nodes.binary(exp.Abs(this=total), "<", nodes.literal(_ROUNDED_BELOW))
    return nodes.when(is_small, dialect.rounded(total, _DECIMALS), total)


def _bound(scope: Scope, origin: Node | None, length: Length | None, n: int) -> Node | None:
    return scope.statement.clock.shifted(origin, length * n) if origin and length and n else origin


def _as_cutoff(scope: Scope, cutoff: Node | None) -> Typed:
    problem = scope.statement.problem
    assert cutoff is not None and problem.cutoff
    return typed_column(scope.statement.dialect, cutoff, problem.examples.column(problem.cutoff))


def _known(scope: Scope, row: Row, name: str, at: Node | None) -> Typed:
    node, found = typed_column(scope.statement.dialect, row.raw(name), row.table.column(name))
    return Typed(node if at is None else nodes.when(scope.is_known(row, name, lambda: at), node), found)


class WindowScope(PathScope):
    """The rows along a path that are visible at the end of the last window."""

    def __init__(self, outer: Scope, entity: Row, path: Path, expression: Expression, timing: Timing) -> None:
        self._entity, self._expression, self._timing = entity, expression, timing
        self._n_lookups = n_leading_lookups(outer.statement.problem, path)
        self._first = min((each.start for each in timing.windows if each.start is not None), default=None)
        self._last = max(each.end for each in timing.windows)
        super().__init__(outer, entity, path, self._n_lookups)
        if self._first is not None:
            self.filters.append(nodes.negate(self._was_visible(self._first)))

    def cutoff(self) -> Node:
        until = self._bound(self._last)
        assert until is not None
        return until

    def _bound(self, n: int) -> Node | None:
        """The outermost two are computed once per example, as the join tests them on every row."""
        origin, length = self._timing.origin, self._timing.length
        if origin is None:
            return None
        if n in (self._first, self._last):
            moment = _bound(self.outer, origin, length, n) or origin
            return self.require(self.parameter(moment, "until" if n == self._last else "since"))
        return _bound(self, self.require(self.parameter(origin, "cutoff")), length, n)

    def _row(self, path: Path) -> tuple[Scope, Row]:
        """The scope that joins the one row at the end of this path, and that row."""
        shared = next((i for i, step in enumerate(path) if self.path[i : i + 1] != (step,)), len(path))
        if shared <= self._n_lookups:
            return self.outer, self.outer.look_up(self._entity, path)
        return self, self.look_up(self.rows[shared - 1], path[shared:])

    def is_latest(self, row: Row, cutoff: Node | None = None) -> Node | None:
        return None  # each window has its own latest version

    def _latest_versions(self, n: int) -> Iterator[Node | None]:
        problem = self.statement.problem
        for row in (self.rows[i] for i in range(self._n_lookups, len(self.path))):
            if is_latest_version(problem, row.place):
                yield super().is_latest(row, self._bound(n))
                yield self.have_passed(
                    filter(None, [own_time(problem, row.place)]), lambda: self._bound(n) or self.cutoff()
                )

    def _was_visible(self, n: int) -> Node:
        at, parts = self._bound(n), []
        assert at is not None
        for way in dated_by(self.statement.problem, self.path):
            _, row = self._row(way)
            time = row.table.column(row.table.time or "")
            first = row.first_version if is_latest_version(self.statement.problem, row.place) else None
            passed = self.statement.clock.has_passed(
                Moment(first() if first else row.raw(time.name), time.type), at, row.place.is_anchored
            )
            dangles = None if way == self.path[: len(way)] else nodes.is_null(row.raw(time.name))
            parts.append(nodes.any_of([dangles, passed]))
        return nodes.all_of(parts) or nodes.literal(True)

    def row_age(self) -> Node:
        """The age of a row at the end of the last window, by the latest time that dates it; 0 if none does."""
        rows = (self._row(way)[1] for way in dated_by(self.statement.problem, self.path))
        times = ((row, row.table.column(row.table.time or "")) for row in rows)
        ages = [self.age(Moment(row.raw(time.name), time.type)) for row, time in times]
        if not ages[1:]:
            return ages[0] if ages else nodes.literal(0.0)
        return self.statement.dialect.least([exp.Coalesce(this=age, expressions=ages) for age in ages])

    def existed(self, path: Path) -> Node | None:
        """Whether the row at the end of a path was there by the origin, going by its own time."""
        origin = self._bound(0)
        assert origin is not None
        return self.existed_at(self._row(path)[1], origin)

    def _read(self, window: Window, node: exp.Column) -> Typed:
        if node.table == CUTOFF:
            return _as_cutoff(self, self._bound(window.now))
        value: Field = self._expression.fields[int(node.name)]
        scope, row = self._row(value.via)
        if scope is self:
            return _known(self, row, value.column, self._bound(window.end))
        found = _known(scope, row, value.column, _bound(scope, self._timing.origin, self._timing.length, window.end))
        return Typed(self.parameter(found.node, value.column), found.type)

    def selected(self, summary: WrittenAggregate, window: Window) -> Typed:
        """What the summary takes from a row, and NULL if it leaves the row out."""
        statement, read = self.statement, partial(self._read, window)
        translate = Translator(statement.dialect, read, statement.unportable, self._timing.in_days).translate
        value = translate(summary.argument) if summary.argument else Typed(nodes.literal(1), Type.INTEGER)
        tests = [*self._latest_versions(window.end), translate(summary.condition).node if summary.condition else None]
        if window.end != self._last:
            tests.append(self._was_visible(window.end))
        if window.start != self._first and window.start is not None:
            tests.append(nodes.negate(self._was_visible(window.start)))
        taken = as_number(value)
        if summary.function in OF_TARGETS.values():
            self.statement.unportable.append(summary.function.upper())
        if summary.function in _BY_TIME:  # of rows with the same time, the first has the lowest value
            tests, taken = [*tests, nodes.is_known(taken)], _pair(self._row_time(), taken)
        return Typed(nodes.when(nodes.all_of(tests), taken), value.type)

    def _row_time(self) -> Node:
        dialect, rows = (
            self.statement.dialect,
            (self._row(way)[1] for way in dated_by(self.statement.problem, self.path)),
        )
        times = ((row.raw(row.table.time or ""), row.table.column(row.table.time or "").type) for row in rows)
        first, *others = (dialect.micros(time, type) if type.is_moment else time for time, type in times)
        return exp.Coalesce(this=first, expressions=others) if others else first

    def join_totals(self, summaries: Sequence[WrittenAggregate]) -> dict[tuple[WrittenAggregate, Window], Typed]:
        statement, dialect, subject = self.statement, self.statement.dialect, self.path[-1].target
        asked = {f"v{i + 1}": each for i, each in enumerate((s, w) for s in summaries for w in self._timing.windows)}
        values = {name: self.selected(*each) for name, each in asked.items()}
        identity = self.rows[len(self.path) - 1].identity() if repeats_rows(statement.problem, self.path) else []
        self.close()
        inputs = {name: each.node for name, each in values.items()}
        if identity:  # each row counts once, however many ways lead to it
            once = self.grouped({name: exp.Max(this=node) for name, node in inputs.items()}, identity)
            rows = statement.add(subject, "rows", once, f"Each row of {subject} in the window, once")
            keys, columns = (
                self.keys(rows),
                {n: _aggregated(dialect, asked[n][0], nodes.column(rows, n)) for n in inputs},
            )
            query = nodes.select({**keys, **columns}, nodes.relation(rows), group=list(keys.values()))
        else:
            query = self.grouped({name: _aggregated(dialect, asked[name][0], node) for name, node in inputs.items()})
        totals = statement.add(subject, "window", query, f"The totals of {subject} in the window")
        self.join_back(totals)
        return {
            each: _finished(statement.dialect, each[0], nodes.column(totals, name), values[name].type)
            for name, each in asked.items()
        }


def _pair(time: Node, value: Node) -> Node:
    """It sorts by time."""
    parts = {"time": time, "value": value}
    return exp.Struct(
        expressions=[exp.PropertyEQ(this=nodes.name(name), expression=each) for name, each in parts.items()]
    )


def _aggregated(dialect: Dialect, summary: WrittenAggregate, value: Node) -> Node:
    if pick := _BY_TIME.get(summary.function):
        return exp.Dot(this=exp.Paren(this=pick(this=value)), expression=nodes.name("value"))
    if summary.function in ("median", "mode"):
        return dialect.median(value) if summary.function == "median" else dialect.mode(value)
    if summary.function == "count":
        return nodes.count_distinct(value) if summary.is_distinct else exp.Count(this=value)
    return nodes.call(summary.function, nodes.double(value) if summary.function in ("sum", "avg") else value)


def _finished(dialect: Dialect, summary: WrittenAggregate, total: Node, given: Type) -> Typed:
    if summary.function == "count":
        return Typed(nodes.coalesce(total, 0), Type.INTEGER)
    if summary.function in ("sum", "avg", "median"):
        total = steady(dialect, total)
        return Typed(nodes.coalesce(total, 0) if summary.function == "sum" else total, Type.REAL)
    return Typed(nodes.binary(total, "=", nodes.literal(1)) if given is Type.BOOLEAN else total, given)


def rows_in_window(scope: Scope, entity: Row, expression: Expression, timing: Timing) -> tuple[Scope, Row, Node]:
    """For the expression's first aggregate: a scope with the rows that it takes in, one such row, and its value."""
    summary, [window] = expression.summaries[0], timing.windows
    rows = WindowScope(scope, entity, summary.path, expression, timing)
    return rows, rows.rows[len(summary.path) - 1], rows.selected(summary, window).node
