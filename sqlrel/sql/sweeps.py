"""Aggregates over a long history, at a cost of rows plus examples, times the logarithm of the examples.

Each owner's cutoffs are numbered in order, so a row counts for a range of those numbers, with a gap for each example
that leaves it out. All windows and conditions go through the same steps, as numbered series, and so add no joins.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

from sqlglot import exp

from sqlrel.language.functions import FUNCTIONS, Statistic
from sqlrel.language.paths import column_of, is_category, n_leading_lookups
from sqlrel.language.terms import Age, Aggregate, Attribute, Condition, Field, Own, Recency, Test, over
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes, partials
from sqlrel.sql.blocks import merge_ranges
from sqlrel.sql.clock import Moment
from sqlrel.sql.functions import SqlArithmetic, or_empty
from sqlrel.sql.history import Compile, History
from sqlrel.sql.linear_form import n_left_out, values_read
from sqlrel.sql.nodes import Node, binary, literal
from sqlrel.sql.scope import NestedScope, Scope

_SIGN = nodes.column("sign", "column1")


def join_sweeps(scope: Scope, aggregates: Sequence[Aggregate], compile: Compile) -> dict[Aggregate, Node]:
    """Aggregates that have the linear form, for the scope's example."""
    problem = scope.statement.problem
    # The last k rows are ranked with the one that an example leaves out. Where that leaves fewer, it takes k + 1.
    spares = {}
    for aggregate in (each for each in aggregates if n_left_out(problem, each.path)):
        for last_k in aggregate.conditions:
            if isinstance(last_k.test.value, Recency) and isinstance(k := last_k.test.operand, int | float):
                one_more = aggregate.without(last_k).where(Condition(last_k.position, Test(Recency(), "<=", k + 1)))
                spares[aggregate] = (over(aggregate.path).where(last_k), one_more), int(k)
    groups: dict[Hashable, list[Aggregate]] = defaultdict(list)
    for aggregate in dict.fromkeys([*aggregates, *(each for pair, _ in spares.values() for each in pair)]):
        groups[_shape(problem, aggregate)].append(aggregate)
    found = {a: node for group in groups.values() for a, node in _Sweep(scope, group, compile).join().items()}
    return found | {
        aggregate: nodes.when(binary(found[count], "<", literal(k)), found[one_more], found[aggregate])
        for aggregate, ((count, one_more), k) in spares.items()
    }


def _shape(problem: Problem, aggregate: Aggregate) -> Hashable:
    """What the aggregates of one sweep share. Those that need an x are apart, as it costs two more sorts."""
    lookups = [(at, getattr(value, "via", ())) for at, value in values_read(aggregate)]
    gaps = {(at, via[: i + 1]) for at, via in lookups for i, step in enumerate(via) if step.target == problem.table}
    table, of = aggregate.path[-1 - aggregate.back].target, aggregate.of
    type: Hashable = None
    if of is not None and is_category(problem, table, of):
        type = column_of(problem, table, of).type if isinstance(of, Field) else of
    needs_x = any("x" in partials.PARTS[each] for each in FUNCTIONS[aggregate.function].statistics)
    return aggregate.path, _equalities(aggregate), frozenset(gaps), type, needs_x


def _equalities(aggregate: Aggregate) -> tuple[tuple[Attribute, Field], ...]:
    pairs = [(Attribute(at, test.value), test.operand) for at, test in aggregate.conditions]
    return tuple((attribute, operand.field) for attribute, operand in pairs if isinstance(operand, Own))


class _Sweep:
    def __init__(self, outer: Scope, aggregates: list[Aggregate], compile: Compile) -> None:
        self.statement, self.aggregates, self.path = outer.statement, aggregates, aggregates[0].path
        self.add = partial(self.statement.add, self.path[-1].target)
        owner = outer.look_up(outer.example, self.path[: n_leading_lookups(self.statement.problem, self.path)])
        self.asking = NestedScope(outer, owner, self.path[-1].target)
        self.history = History(self.asking, self.path, _equalities(aggregates[0]), compile)
        self.owner = [f"owner{i + 1}" for i in range(len(self.history.asked))]
        # A series is a selection of rows with their values. The statistics that need nothing else share it.
        self.series: dict[tuple[Aggregate, Statistic | None], int] = {}
        self.parts: dict[str, set[int]] = defaultdict(set)  # with the series that need each
        for aggregate in aggregates:
            for statistic in FUNCTIONS[aggregate.function].statistics:
                for part in partials.PARTS[statistic]:
                    self.parts[part].add(self._series_of(aggregate, statistic))
        self.carried = [*self.owner, "series", "y", *["x"] * ("x" in self.parts)]

    def join(self) -> dict[Aggregate, Node]:
        statement = self.statement
        tick = statement.clock.cutoff_tick(self.asking.cutoff()) if statement.problem.cutoff else literal(0)
        spans, cutoffs = self._spans(tick), self._cutoffs(tick)
        ranges = self._ranges(self._events(spans, cutoffs))
        merged = merge_ranges(statement, ranges, cutoffs, self.owner, self._parts(partial(nodes.column, ranges)))
        keys = self.asking.keys(cutoffs)
        named = dict(zip(statement.column_names(self.aggregates, "v", keys), self.aggregates, strict=True))
        columns = dict(keys)
        for name, aggregate in named.items():
            function = FUNCTIONS[aggregate.function]
            statistics = [self._statistic(merged, cutoffs, aggregate, each) for each in function.statistics]
            columns[name] = function.finish(SqlArithmetic(), *statistics)
        joins = [nodes.join_by(merged, cutoffs, [*self.owner, "place"])]
        query = nodes.select(columns, nodes.relation(merged), joins=joins, group=list(keys.values()))
        totals = self.add("totals", statement.described(query, named), "A column per aggregate")
        self.asking.join_back(totals)
        return {aggregate: or_empty(nodes.column(totals, name), aggregate) for name, aggregate in named.items()}

    def _series_of(self, aggregate: Aggregate, statistic: Statistic) -> int:
        is_apart = statistic is Statistic.DISTINCT or "x" in partials.PARTS[statistic]
        key = replace(aggregate, function="count"), statistic if is_apart else None
        return self.series.setdefault(key, len(self.series) + 1)

    def _spans(self, tick: Node) -> str:
        history, dialect, series = self.history, self.statement.dialect, nodes.column("series", "column1")
        spans = {number: history.span(*key) for key, number in self.series.items()}
        kept = dict(zip(self.owner, history.owned_by, strict=True))
        kept |= {f"row{i}_{j}": part[0] for i, way in enumerate(history.left_out) for j, part in enumerate(way)}
        kept |= nodes.columns_of(history.name, ["first_tick", "last_tick"])
        history.close({"first_tick": exp.Min(this=tick), "last_tick": exp.Max(this=tick)})
        # Series have most of their columns in common.
        names = {node: f"{role}_{i}" for i, span in reversed(spans.items()) for role, node in span.items()}
        query = dialect.computed_once(history.select(kept | {name: node for node, name in reversed(names.items())}))
        way = " > ".join([self.path[0].source, *(step.target for step in self.path)])
        rows = self.add("history", query, f"The rows along {way}: each series' value y, and when it counts")
        columns = {**nodes.columns_of(rows, kept), "series": series}
        for role in dict.fromkeys(role for span in spans.values() for role in span):
            cases = {i: nodes.column(rows, names[span[role]]) for i, span in spans.items() if role in span}
            columns[role] = nodes.case((binary(series, "=", literal(i)), node) for i, node in cases.items())
        query = nodes.select(columns, nodes.relation(rows), joins=[nodes.join(dialect.numbers(spans, "series"), None)])
        return self.add("spans", dialect.computed_once(query), "The same with a row per series")

    def _cutoffs(self, tick: Node) -> str:
        asking, owner = self.asking, self.history.asked
        asking.close()
        # Ties are broken too, as an engine may compute this step once for each step that reads it.
        order = [*[tick] * bool(self.statement.problem.cutoff), *asking.keys().values()]
        number = nodes.over(exp.RowNumber(), owner, [nodes.ordered(each, nulls_first=True) for each in order])
        columns = {**asking.keys(), **dict(zip(self.owner, owner, strict=True)), "tick": tick}
        columns |= {"place": binary(number, "-", literal(1)), "places": nodes.over(nodes.count_rows(), owner)}
        query = nodes.select(columns, asking.source, where=nodes.all_of(map(nodes.is_known, [tick, *owner])))
        return self.add("cutoffs", query, "Each owner's cutoffs, numbered in order")

    def _events(self, spans: str, cutoffs: str) -> str:
        span, cutoff, source = partial(nodes.column, spans), partial(nodes.column, cutoffs), nodes.relation(spans)
        passed, ahead = ("<=", ">") if self.statement.problem.inclusive else ("<", ">=")
        signs, enters = (
            nodes.join(self.statement.dialect.numbers([1, -1], "sign"), None),
            binary(_SIGN, "=", literal(1)),
        )
        rows = {**nodes.columns_of(spans, self.carried), "step": _SIGN, "place": exp.Null()}
        rows["tick"] = nodes.when(enters, span("starts"), span("stops"))
        bounds = [("starts", "<", "stops"), ("starts", passed, "last_tick"), ("stops", ahead, "first_tick")]
        matters = nodes.all_of(binary(span(one), operator, span(other)) for one, operator, other in bounds)
        marks = dict.fromkeys(rows, literal(None)) | nodes.columns_of(cutoffs, [*self.owner, "tick", "place"])
        queries = [nodes.select(rows, source, joins=[signs], where=matters)]
        queries.append(nodes.select(marks | {"step": literal(0)}, nodes.relation(cutoffs)))
        counts = [binary(span("starts"), passed, cutoff("tick")), binary(span("stops"), ahead, cutoff("tick"))]
        gap = rows | {"place": binary(cutoff("place"), "+", nodes.indicator(enters))}
        for i, way in enumerate(self.history.left_out):
            own = nodes.all_of(binary(span(f"row{i}_{j}"), op, cutoff(key.name)) for j, (_, op, key) in enumerate(way))
            joins = [nodes.join_by(spans, cutoffs, self.owner, own, *counts), signs]
            queries.append(nodes.select(gap, source, joins=joins))
            counts.append(binary(nodes.indicator(own), "=", literal(0)))  # no row is left out twice
        note = "Where rows start and stop counting; the cutoffs; and a gap for any example that leaves a row out"
        return self.add("events", nodes.union_all(queries), note)

    def _ranges(self, events: str) -> str:
        read = partial(nodes.column, events)
        is_cutoff = binary(read("step"), "=", literal(0))
        # At a tie, an inclusive cutoff sorts after the event and so sees it.
        turn = nodes.when(is_cutoff, literal(1 if self.statement.problem.inclusive else -1), literal(0))
        order = [nodes.ordered(each, nulls_first=True) for each in (read("tick"), turn)]
        before = nodes.running(exp.Count(this=nodes.when(is_cutoff, literal(1))), list(map(read, self.owner)), order)
        columns = nodes.columns_of(events, [*self.carried, "step"])
        columns["place"] = exp.Coalesce(this=read("place"), expressions=[before])
        placed = self.add("placed", nodes.select(columns, nodes.relation(events)), "The first cutoff after each event")
        columns, (place, step) = (
            nodes.columns_of(placed, self.carried),
            nodes.columns_of(placed, ["place", "step"]).values(),
        )
        alike = partial(nodes.over, partition=list(columns.values()), order=[nodes.ordered(place, nulls_first=True)])
        columns |= {"n": alike(exp.Sum(this=step)), "low": place, "high": alike(exp.Lead(this=place))}
        query = nodes.select(columns, nodes.relation(placed), where=binary(step, "<>", literal(0)))
        return self.add("ranges", query, "How many rows with one value count, from one cutoff up to another")

    def _parts(self, read: partials.Read) -> dict[str, Node]:
        def among(numbers: set[int]) -> Node:
            return exp.In(this=read("series"), expressions=list(map(literal, sorted(numbers))))

        distinct = {number for (_, statistic), number in self.series.items() if statistic is Statistic.DISTINCT}
        n = nodes.double(nodes.when(among(distinct), literal(1), read("n")) if distinct else read("n"))
        return {part: nodes.when(among(s), partials.of_equal_rows(part, n, read)) for part, s in self.parts.items()}

    def _statistic(self, merged: str, cutoffs: str, aggregate: Aggregate, statistic: Statistic) -> Node:
        problem, clock = self.statement.problem, self.statement.clock
        is_mine = binary(nodes.column(merged, "series"), "=", literal(self._series_of(aggregate, statistic)))
        node: Node = exp.Max(this=nodes.when(is_mine, partials.finished(statistic, partial(nodes.column, merged))))
        if statistic is Statistic.SLOPE:
            table = self.history.last.table
            return binary(node, "*", literal(clock.steps_per_unit(table.column(table.time or "").type)))
        if isinstance(aggregate.of, Age):
            type = column_of(problem, aggregate.path[-1 - aggregate.back].target, aggregate.of).type
            now = clock.steps(Moment(nodes.column(cutoffs, self.asking.cutoff().name), clock.cutoff_type), type)
            return nodes.divide(binary(now, "+", node), literal(clock.steps_per_unit(type)))
        return nodes.coalesce(node, 0) if partials.PARTS[statistic] == ("n",) else node
