"""Aggregates over a long history, at a cost of rows plus examples, times the logarithm of the examples.

Each owner's cutoffs are numbered in order, so a row counts for a range of those places, with a gap for each example
that leaves it out. All windows and conditions go through the same steps, as numbered series, and so add no joins.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from sqlglot import exp

from sqlrel.language.functions import FUNCTIONS, PICKS, Statistic
from sqlrel.language.inputs import attributes_of, comparison_of
from sqlrel.language.paths import column_of, is_category
from sqlrel.language.terms import Age, Aggregate, Attribute, Condition, Field, Recency, Test, over
from sqlrel.language.visibility import visibility_of
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes
from sqlrel.sql.compile import partials
from sqlrel.sql.compile.blocks import blocks_of, gathered
from sqlrel.sql.compile.fields import read_field
from sqlrel.sql.compile.functions import SqlArithmetic, or_empty
from sqlrel.sql.compile.histories import CUTOFF, SharedScope
from sqlrel.sql.compile.scope import NestedScope, Scope
from sqlrel.sql.compile.spans import has_spans, n_left_out, span_of
from sqlrel.sql.nodes import Node, binary, in_order, literal

_BY_VALUE = (Statistic.DISTINCT, Statistic.MODE)  # they need to know how many rows have each value


def join_sweeps(scope: Scope, aggregates: Iterable[Aggregate]) -> dict[Aggregate, Node]:
    """For the scope's example, those of the aggregates that are over a long history and have spans."""
    problem, long_histories = scope.statement.problem, scope.statement.long_histories
    swept = [each for each in dict.fromkeys(aggregates) if each.path in long_histories and has_spans(problem, each)]
    # The last k rows are ranked with the one that an example leaves out. Where that leaves fewer, it takes k + 1.
    spares = {}
    for aggregate, last_k in ((a, c) for a in swept for c in a.conditions if isinstance(c.test.value, Recency)):
        if n_left_out(visibility_of(problem, aggregate.path)):
            k = int(last_k.test.operand)  # type: ignore[arg-type]
            one_more = aggregate.without(last_k).where(Condition(last_k.position, Test(Recency(), "<=", k + 1)))
            spares[aggregate] = k, over(aggregate.path).where(last_k), one_more
    groups: dict[Hashable, list[Aggregate]] = defaultdict(list)
    for aggregate in dict.fromkeys([*swept, *(each for _, *pair in spares.values() for each in pair)]):
        groups[_shape(problem, aggregate)].append(aggregate)
    found = {aggregate: node for group in groups.values() for aggregate, node in _Sweep(scope, group).join().items()}
    return found | {
        aggregate: nodes.when(binary(found[count], "<", literal(k)), found[one_more], found[aggregate])
        for aggregate, (k, count, one_more) in spares.items()
    }


def _shape(problem: Problem, aggregate: Aggregate) -> Hashable:
    """What one sweep's aggregates share: owners, the type of y, and whether they need an x, which costs two sorts."""
    table, of = aggregate.path[-1 - aggregate.back].target, aggregate.of
    type = of if of and is_category(problem, table, of) else None
    needs_x = any("x" in partials.PARTS[each] for each in FUNCTIONS[aggregate.function].statistics)
    column_type = column_of(problem, table, type).type if isinstance(type, Field) else type
    return aggregate.path, _equalities(aggregate), column_type, needs_x


def _equalities(aggregate: Aggregate) -> tuple[tuple[Attribute, Field], ...]:
    return tuple(filter(None, (comparison_of(each.attribute) for each in aggregate.conditions)))


class _Sweep:
    def __init__(self, outer: Scope, aggregates: list[Aggregate]) -> None:
        self.statement, self.aggregates, self.path = outer.statement, aggregates, aggregates[0].path
        self.add, problem = partial(self.statement.add, self.path[-1].target), self.statement.problem
        self.history = SharedScope(outer, self.path)
        read = [(comparison_of(each) or [each])[0] for a in aggregates for each in attributes_of(problem, a)]
        self.found, self.identity = self.history.read(each for each in read if not isinstance(each.value, Recency))
        # Equality with a column of the example only splits an owner's rows further.
        sides = [(nodes.column(self.history.name, each.name), each.outer) for each in self.history.parameters.values()]
        sides += [(self.found[at], read_field(outer, outer.example, own)) for at, own in _equalities(aggregates[0])]
        self.asking = NestedScope(outer, outer.example, self.path[-1].target)
        self.cutoff = self.asking.cutoff() if problem.cutoff else None  # the first key, so that the keys sort by it
        self.owner = {f"owner{i + 1}": inside for i, (inside, _) in enumerate(sides)}
        self.asked = [self.asking.require(self.asking.parameter(outside, "owner")) for _, outside in sides]
        ways = enumerate(self.history.marks)
        self.marks = {f"mark{i}_{j}": node for i, way in ways for j, node in enumerate(way[0])}
        # A series is a selection of rows with their values. The statistics that need nothing else share it.
        self.series: dict[tuple[Aggregate, Statistic], int] = {}
        self.parts: dict[str, set[int]] = defaultdict(set)  # with the series that need each
        for aggregate, statistic in ((a, each) for a in aggregates for each in FUNCTIONS[a.function].statistics):
            for part in partials.PARTS[statistic]:
                self.parts[part].add(self._series_of(aggregate, statistic))

    def join(self) -> dict[Aggregate, Node]:
        statement = self.statement
        (spans, carried), cutoffs = self._spans(), self._cutoffs()
        ranges = self._placed(spans, carried, cutoffs)
        is_netted = self.identity or self.history.marks or any(each in _BY_VALUE for _, each in self.series)
        if is_netted:
            ranges = self._netted(ranges, carried, cutoffs)
        parts = self._parts(ranges, carried, nodes.column(ranges, "n") if is_netted else literal(1))
        counts = [binary(nodes.column(ranges, "n"), ">", literal(0))] if is_netted else []
        blocks = blocks_of(statement, ranges, parts, list(self.owner), counts)
        merged = gathered(statement, blocks, list(parts), cutoffs, list(self.owner), list(self.asking.keys()))
        keys = self.asking.keys(merged)
        named = dict(zip(statement.column_names(self.aggregates, "v", keys), self.aggregates, strict=True))
        columns = dict(keys)
        for name, aggregate in named.items():
            function = FUNCTIONS[aggregate.function]
            statistics = [self._statistic(merged, aggregate, each) for each in function.statistics]
            columns[name] = function.finish(SqlArithmetic(), *statistics)
        query = nodes.select(columns, nodes.relation(merged), group=list(keys.values()))
        totals = self.add("totals", statement.described(query, named), "A column per aggregate")
        self.asking.join_back(totals)
        return {aggregate: or_empty(nodes.column(totals, name), aggregate) for name, aggregate in named.items()}

    def _series_of(self, aggregate: Aggregate, statistic: Statistic) -> int:
        is_plain = statistic in (Statistic.COUNT, Statistic.SUM, Statistic.MIN, Statistic.MAX)
        key = (replace(aggregate, function="count"), Statistic.COUNT) if is_plain else (aggregate, statistic)
        return self.series.setdefault(key, len(self.series) + 1)

    def _spans(self) -> tuple[str, list[str]]:
        """A step with a row per joined row and series, and those of its columns that the row's events carry."""
        history, dialect, series = self.history, self.statement.dialect, nodes.column("series", "column1")
        spans = {i: span_of(history, self.found, self.identity, *key) for key, i in self.series.items()}
        history.close({CUTOFF: exp.Max(this=history.outer.cutoff())} if self.cutoff else None)
        names = {node: f"{role}_{i}" for i, span in spans.items() for role, node in span.items()}  # each only once
        query = history.select(self.owner | self.marks | {name: node for node, name in names.items()})
        way = " > ".join([self.path[0].source, *(step.target for step in self.path)])
        note = f"The rows along {way}: each series' value y, and when it counts"
        rows = self.add("history", dialect.computed_once(query), note)
        columns = {**nodes.columns_of(rows, [*self.owner, *self.marks]), "series": series}
        for role in dict.fromkeys(role for span in spans.values() for role in span):
            columns[role] = _by_series(
                series, {i: names[span[role]] if role in span else None for i, span in spans.items()}, rows
            )
        query = nodes.select(columns, nodes.relation(rows), joins=[nodes.join(dialect.numbers(spans, "series"), None)])
        carried = [name for name in columns if name not in (*self.marks, "starts", "stops")]
        return self.add("spans", dialect.computed_once(query), "The same with a row per series"), carried

    def _cutoffs(self) -> str:
        asking = self.asking
        ways = enumerate(self.history.marks)
        marks = {f"mark{i}_{j}": asking.parameter(node, "own") for i, way in ways for j, node in enumerate(way[1])}
        asking.close()
        # Ties are broken too, as an engine may compute this step once for each step that reads it.
        order = [nodes.ordered(each, nulls_first=True) for each in asking.keys().values()]
        columns = {**asking.keys(), **dict(zip(self.owner, self.asked, strict=True)), **marks}
        columns["tick"] = self.statement.clock.cutoff_tick(self.cutoff) if self.cutoff else literal(0.0)
        columns["place"] = binary(nodes.over(exp.RowNumber(), self.asked, order), "-", literal(1))
        columns["places"] = nodes.over(nodes.count_rows(), self.asked)
        is_known = nodes.all_of(nodes.is_known(each) for each in (self.cutoff, *self.asked) if each)
        query = nodes.select(columns, asking.source, where=is_known)
        return self.add("cutoffs", query, "Each owner's cutoffs, numbered in order")

    def _placed(self, spans: str, carried: list[str], cutoffs: str) -> str:
        """A step in which each row counts from the cutoff in the place "low" up to that in the place "high"."""
        span, kept = partial(nodes.column, spans), [*carried, *self.marks]
        rows = {**nodes.columns_of(spans, [*kept, "starts", "stops"]), "is_cutoff": literal(0)}
        counts = nodes.all_of([nodes.is_known(span("y")), binary(span("starts"), "<", span("stops"))])
        asked = dict.fromkeys(rows, literal(None)) | nodes.columns_of(cutoffs, self.owner)
        asked |= {**dict.fromkeys(["starts", "stops"], nodes.column(cutoffs, "tick")), "is_cutoff": literal(1)}
        both = [nodes.select(rows, nodes.relation(spans), where=counts), nodes.select(asked, nodes.relation(cutoffs))]
        events = self.add("events", nodes.union_all(both), "The rows that count, and the cutoffs")
        read, columns = partial(nodes.column, events), nodes.columns_of(events, kept)
        # At a tie, an inclusive cutoff sorts after the row and so sees it.
        turn = in_order(read("is_cutoff"), descending=not self.statement.problem.inclusive)
        n_cutoffs, owner = (
            exp.Count(this=exp.Nullif(this=read("is_cutoff"), expression=literal(0))),
            list(map(read, self.owner)),
        )
        for name, tick in (("low", "starts"), ("high", "stops")):
            columns[name] = nodes.running(n_cutoffs, owner, [in_order(read(tick)), turn])
        query = nodes.select(columns, nodes.relation(events))
        return self.add("placed", query, "How many cutoffs come before each row starts to count, and before it stops")

    def _netted(self, placed: str, carried: list[str], cutoffs: str) -> str:
        """The same with a gap for each example that leaves a row out, and with "n" equal rows as one."""
        row, cutoff, source = partial(nodes.column, placed), partial(nodes.column, cutoffs), nodes.relation(placed)
        dialect, sign = self.statement.dialect, nodes.column("sign", "column1")
        signs, enters = nodes.join(dialect.numbers([1, -1], "sign"), None), binary(sign, "=", literal(1))
        rows = {**nodes.columns_of(placed, carried), "step": sign, "place": nodes.when(enters, row("low"), row("high"))}
        queries = [nodes.select(rows, source, joins=[signs], where=binary(row("low"), "<", row("high")))]
        counts = [binary(row("low"), "<=", cutoff("place")), binary(cutoff("place"), "<", row("high"))]
        gap = rows | {"place": binary(cutoff("place"), "+", nodes.indicator(enters))}
        for i, (inside, _, operator) in enumerate(self.history.marks):
            pairs = [(row(f"mark{i}_{j}"), cutoff(f"mark{i}_{j}")) for j in range(len(inside))]
            is_own = nodes.all_of(binary(a, "=", b) if operator == "=" else dialect.same(a, b) for a, b in pairs)
            joins = [nodes.join_by(placed, cutoffs, self.owner, is_own, *counts), signs]
            queries.append(nodes.select(gap, source, joins=joins))
            counts.append(binary(nodes.indicator(is_own), "=", literal(0)))  # no row is left out twice
        steps = self.add("steps", nodes.union_all(queries), "Where rows start and stop counting")
        columns, place = nodes.columns_of(steps, carried), nodes.column(steps, "place")
        alike = partial(nodes.over, partition=list(columns.values()), order=[in_order(place)])
        columns |= {"n": alike(exp.Sum(this=nodes.column(steps, "step"))), "low": place}
        query = nodes.select({**columns, "high": alike(exp.Lead(this=place))}, nodes.relation(steps))
        return self.add("ranges", query, "How many rows with one value count, from one cutoff up to another")

    def _parts(self, ranges: str, carried: list[str], n_equal: Node) -> dict[str, Node]:
        def among(numbers: Iterable[int]) -> Node | None:
            listed = list(map(literal, sorted(numbers)))
            return (
                exp.In(this=read("series"), expressions=listed)
                if len(listed) < len(set(self.series.values()))
                else None
            )

        def in_series_of(statistics: Iterable[Statistic], node: Node, otherwise: Node) -> Node:
            numbers = [number for (_, statistic), number in self.series.items() if statistic in statistics]
            return nodes.when(among(numbers), node, otherwise) if numbers else otherwise

        read = partial(nodes.column, ranges)
        once = set(Statistic) - {Statistic.INSTANCES} if self.identity else {Statistic.DISTINCT}
        n = nodes.double(in_series_of(once, literal(1), n_equal))
        x = in_series_of([Statistic.MODE], n, read("x") if "x" in carried else exp.Null())
        return {
            part: nodes.when(among(s), partials.of_equal_rows(part, n, x, read("y"))) for part, s in self.parts.items()
        }

    def _statistic(self, merged: str, aggregate: Aggregate, statistic: Statistic) -> Node:
        problem, clock, read = self.statement.problem, self.statement.clock, partial(nodes.column, merged)
        is_mine = binary(read("series"), "=", literal(self._series_of(aggregate, statistic)))
        node: Node = exp.Max(this=nodes.when(is_mine, partials.finished(statistic, read)))
        if statistic is Statistic.SLOPE:
            table = problem.schema.table(self.path[-1].target)
            return binary(node, "*", literal(clock.steps_per_unit(table.column(table.time or "").type)))
        if isinstance(aggregate.of, Age) and self.cutoff and statistic in PICKS:
            type = column_of(problem, self.path[-1 - aggregate.back].target, aggregate.of).type
            return clock.age_at(nodes.negative(node), type, read(self.cutoff.name))
        return nodes.coalesce(node, 0) if partials.PARTS[statistic] == ("n",) else node


def _by_series(series: Node, names: Mapping[int, str | None], step: str) -> Node:
    """For each series, its column of the step, or NULL."""
    [(usual, _)] = Counter(names.values()).most_common(1)
    values = {name: nodes.column(step, name) if name else exp.Null() for name in names.values()}
    others = [exp.If(this=literal(i), true=values[name]) for i, name in names.items() if name != usual]
    return exp.Case(this=series, ifs=others, default=values[usual]) if others else values[usual]
