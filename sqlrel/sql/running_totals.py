"""Additive aggregates over a hub, in time that grows with rows plus examples and not with their product.

Each row adds to its parent's totals when it becomes known, and takes that back when it leaves the window.
The cutoffs are sorted in among those events, and read the totals so far.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import exp

from sqlrel.language.terms import Aggregate, Field, Step
from sqlrel.sql import nodes
from sqlrel.sql.clock import Moment
from sqlrel.sql.fields import read_field
from sqlrel.sql.functions import compare
from sqlrel.sql.nodes import Node
from sqlrel.sql.scope import NestedScope, Row, Scope

JoinExcluded = Callable[[Scope, Sequence[Aggregate]], dict[Aggregate, Node]]
Timing = tuple[tuple[str, ...], float | None]  # the late columns that a row must wait for, and its window


def join_running_totals(
    scope: Scope, aggregates: Sequence[Aggregate], join_excluded: JoinExcluded
) -> dict[Aggregate, Node]:
    """The aggregates, all over one path, for the scope's example."""
    path, problem = aggregates[0].path, scope.statement.problem
    counts = {each: replace(each, function="count") for each in aggregates}
    sums = {each: replace(each, function="sum") for each in aggregates if each.of is not None}
    parts = list(dict.fromkeys([*counts.values(), *sums.values()]))
    by_timing: dict[Timing, list[Aggregate]] = defaultdict(list)
    for part in parts:
        by_timing[_timing(scope, part)].append(part)
    totals: dict[Aggregate, Node] = {}
    for timing, group in by_timing.items():
        totals |= _join_totals(scope, group, timing)
    if path[-1].target == problem.table or (len(path) > 1 and path[-1].target == path[-2].source):
        excluded = join_excluded(scope, parts)
        totals = {part: nodes.binary(totals[part], "-", excluded[part]) for part in parts}

    def result(aggregate: Aggregate) -> Node:
        count = totals[counts[aggregate]]
        has_rows = nodes.binary(count, ">", nodes.literal(0))
        if aggregate.function == "sum":
            return nodes.when(has_rows, totals[sums[aggregate]], nodes.literal(0))
        if aggregate.function == "avg":
            return nodes.divide(totals[sums[aggregate]], count)
        return nodes.indicator(has_rows) if aggregate.function == "exists" else count

    return {aggregate: result(aggregate) for aggregate in aggregates}


def _timing(scope: Scope, part: Aggregate) -> Timing:
    problem = scope.statement.problem
    table = problem.schema.table(part.path[-1].target)
    tests = part.clause[-1].conditions
    fields = [value for value in (part.of, *(test.value for test in tests)) if isinstance(value, Field)]
    late = {field.column for field in fields if problem.cutoff and not field.via and table.column(field.column).late}
    windows = [test.operand for test in tests if test.operator == "within" and isinstance(test.operand, int | float)]
    return tuple(sorted(late)), min(windows, default=None)


class _Timeless(Scope):
    """Reads a row as it ends up; the events say when each example gets to see it."""

    def is_known(self, row: Row, name: str) -> None:
        return None


def _join_totals(outer: Scope, parts: list[Aggregate], timing: Timing) -> dict[Aggregate, Node]:
    statement, step = outer.statement, parts[0].path[-1]
    asking = NestedScope(outer, outer.look_up(outer.example, parts[0].path[:-1]), step.target)
    parent_keys = [asking.require(asking.start.raw(name)).name for name in step.source_columns]
    is_timed = step.target in statement.problem.timed_tables
    cutoff = asking.cutoff() if is_timed else None
    asking.close()

    distinct = nodes.select(nodes.columns_of(asking.name, parent_keys), asking.source, distinct=True)
    parents = statement.add(step.target, "parents", distinct, f"The rows of {step.source} that the examples ask about")
    scope, row = _rows_of(outer, parents, dict(zip(step.source_columns, parent_keys, strict=True)), step)
    names = statement.column_names(parts, "v", [*asking.keys(), "starts", "stops", "cutoff", "tick", "turn"])
    amounts = {name: _amount(scope, row, part) for name, part in zip(names, parts, strict=True)}
    keys = nodes.columns_of(parents, parent_keys)
    if cutoff is None:
        sums: dict[str, Node] = {name: exp.Sum(this=amount) for name, amount in amounts.items()}
        query = nodes.select({**keys, **sums}, scope.source, joins=scope.joins, group=list(keys.values()))
    else:
        changes = scope.select({**keys, **_ticks(scope, row, timing), **amounts})
        name = statement.add(step.target, "changes", changes, f"What each row of {step.target} adds, and when")
        events = _events(asking, name, parent_keys, list(amounts), timing)
        query = _read_totals(asking, events, parent_keys, list(amounts))
    totals = statement.add(step.target, "totals", query, f"The totals of {step.target} per {step.source}")
    asking.join_back(totals)
    return {
        part: nodes.double(nodes.coalesce(nodes.column(totals, name), 0))
        for name, part in zip(amounts, parts, strict=True)
    }


def _rows_of(outer: Scope, parents: str, keys: dict[str, str], step: Step) -> tuple[Scope, Row]:
    parent = Row(
        outer.statement.problem.schema.table(step.source), lambda name: nodes.column(parents, keys[name]), list
    )
    scope = _Timeless(outer.statement, nodes.relation(parents), outer.example)
    row, source = scope.open(step, parent)
    scope.joins.append(nodes.join(source, scope.matches(parent, step, row)))
    return scope, row


def _amount(scope: Scope, row: Row, part: Aggregate) -> Node:
    """What one row adds to a count or a sum."""
    tests = [(test.value, test) for test in part.clause[-1].conditions]
    conditions = [compare(read_field(scope, row, v), test, False) for v, test in tests if isinstance(v, Field)]
    if not isinstance(part.of, Field):
        return nodes.indicator(nodes.all_of(conditions))
    value = read_field(scope, row, part.of)
    selected = nodes.all_of([*conditions, nodes.is_known(value)])
    return nodes.when(selected, value if part.function == "sum" else nodes.literal(1), nodes.literal(0))


def _ticks(scope: Scope, row: Row, timing: Timing) -> dict[str, Node]:
    """When the row starts to count and, with a window, when it stops. Rows that never count are filtered out."""
    late, window = timing
    clock, time = scope.statement.clock, row.table.column(row.table.time or "")
    moment = Moment(row.raw(time.name), time.type)
    starts = [clock.tick(each) for each in (moment, *(scope.reveal(row, name) for name in late)) if each]
    scope.filters += map(nodes.is_known, starts)
    start = starts[0] if len(starts) == 1 else scope.statement.dialect.greatest(starts)
    if window is None:
        return {"starts": start}
    stop = clock.tick(replace(moment, delay=window * 86400 if time.type.is_moment else window))
    scope.filters.append(nodes.binary(start, "<", stop))
    return {"starts": start, "stops": stop}


def _events(asking: NestedScope, changes: str, parent_keys: list[str], amounts: list[str], timing: Timing) -> str:
    statement, cutoff = asking.statement, asking.cutoff()
    # At a tie, an inclusive cutoff sorts after the change and so sees it.
    turn = nodes.literal(1 if statement.problem.inclusive else -1)
    tick = statement.clock.cutoff_tick(cutoff)
    probe = {**nodes.columns_of(asking.name, parent_keys), "cutoff": cutoff, "tick": tick, "turn": turn}
    queries = [nodes.select({**probe, **dict.fromkeys(amounts, nodes.literal(0))}, asking.source)]
    for moment, sign in (("starts", 1), ("stops", -1))[: 1 if timing[1] is None else 2]:
        at = {**nodes.columns_of(changes, parent_keys), "tick": nodes.column(changes, moment)}
        columns = {**nodes.columns_of(changes, parent_keys), "cutoff": exp.Null(), **at, "turn": nodes.literal(0)}
        for name in amounts:
            columns[name] = nodes.binary(nodes.literal(sign), "*", exp.Sum(this=nodes.column(changes, name)))
        queries.append(nodes.select(columns, nodes.relation(changes), group=list(at.values())))
    return statement.add(changes, "and_cutoffs", nodes.union_all(queries), "The changes, with the cutoffs among them")


def _read_totals(asking: NestedScope, events: str, parent_keys: list[str], amounts: list[str]) -> exp.Select:
    keys = nodes.columns_of(events, parent_keys)
    # Only a NULL cutoff has no tick, and it adds nothing; MySQL cannot put it last.
    order = [nodes.ordered(nodes.column(events, name), nulls_first=True) for name in ("tick", "turn")]
    so_far = {name: nodes.running_sum(nodes.column(events, name), list(keys.values()), order) for name in amounts}
    cutoff = asking.cutoff().name
    columns = {**keys, cutoff: nodes.column(events, "cutoff"), **so_far}
    running = nodes.subquery(nodes.select(columns, nodes.relation(events)), "running")
    return nodes.select(
        nodes.columns_of("running", columns), running, where=nodes.is_known(nodes.column("running", cutoff))
    )
