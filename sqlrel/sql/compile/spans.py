"""The span of cutoffs for which an aggregate takes a row of a shared history, and which aggregates have one."""

from collections.abc import Iterable, Mapping
from functools import reduce

from sqlglot import exp

from sqlrel.language.functions import FUNCTIONS, Statistic
from sqlrel.language.inputs import attributes_of, branches_of, can_share, time_attribute
from sqlrel.language.paths import column_of, n_leading_lookups, repeats_rows
from sqlrel.language.terms import Age, Aggregate, Attribute, Own, Recency
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Type
from sqlrel.sql import nodes
from sqlrel.sql.compile.functions import compare
from sqlrel.sql.compile.histories import SharedScope
from sqlrel.sql.compile.scope import example_scope
from sqlrel.sql.nodes import Node, literal
from sqlrel.sql.statement import Statement

_NEVER = 1e308  # a tick after every cutoff


def has_spans(problem: Problem, aggregate: Aggregate) -> bool:
    """Whether each row counts, with one value, for one span of its owner's cutoffs."""
    path, attributes = aggregate.path, attributes_of(problem, aggregate)
    if not can_share(problem, aggregate) or any(at < n_leading_lookups(problem, path) for at, _ in attributes):
        return False
    scope = SharedScope(example_scope(Statement(problem), "examples"), path)
    tests, repeats = [test for _, test in aggregate.conditions], repeats_rows(problem, path)
    n_last_k = sum(isinstance(test.value, Recency) for test in tests)
    ages = [column_of(problem, path[at].target, t.value) for at, t in aggregate.conditions if isinstance(t.value, Age)]
    return not (
        any(each.matches_null for each in scope.parameters.values())  # an owner that few examples share
        or scope.unshareable(attributes)
        or any(inclusive != problem.inclusive for *_, inclusive in scope.visible())
        or any(isinstance(test.operand, Own) and test.operator != "=" for test in tests)
        or (repeats and Statistic.MODE in FUNCTIONS[aggregate.function].statistics)
        # The last k are a span only where rows become visible in the order of their times.
        or (n_last_k and (n_last_k > 1 or repeats or len(scope.visible()) > 1 or n_left_out(scope) > 1))
        # With fractions, adding a window to a time rounds otherwise than subtracting the time from the cutoff.
        or any(Type.REAL in (column.type, scope.statement.clock.cutoff_type) for column in ages)
    )


def n_left_out(scope: SharedScope) -> int:
    """How many visible rows an example may have to leave out, where 2 stands for several."""
    problem = scope.statement.problem
    is_never_visible = problem.examples.time == problem.cutoff in problem.example_identity and not problem.inclusive
    ways = [way for *_, way in scope.exclusions if way == "=" or not is_never_visible]
    # A match leaves out all the rows that look up a shared value in the example.
    is_one = len(scope.rows) == 1 and (not scope.path[0].is_match or scope.path[0].target == problem.table)
    return sum(1 if way == "=" and is_one else 2 for way in ways)


def span_of(
    scope: SharedScope, found: Mapping[Attribute, Node], identity: list[Node], aggregate: Aggregate, wanted: Statistic
) -> dict[str, Node]:
    """A row's value y, the x that the statistic may need, and the ticks at which the row starts and stops counting."""
    problem, clock, dialect = scope.statement.problem, scope.statement.clock, scope.statement.dialect

    def last_of(instants: Iterable[tuple[Node, bool, bool]], *others: Node) -> Node:
        ticks = [nodes.coalesce(clock.tick(then, by_day), -_NEVER) for then, by_day, _ in instants]
        ticks = list(dict.fromkeys([*ticks, *others])) or [literal(-_NEVER)]
        return dialect.greatest(ticks) if len(ticks) > 1 else ticks[0]

    def by_recency(function: Node) -> Node:
        order = [nodes.ordered(key, descending=True) for key in scope.recency_keys(identity)]
        return nodes.over(function, list(scope.keys().values()), order)

    factors = [found[each] for each in (aggregate.measure, *branches_of(aggregate)) if each] or [literal(1.0)]
    y = reduce(lambda one, other: nodes.binary(one, "*", other), factors)
    needed, holds, starts, stops = [y], [], list[Node](), list[Node]()
    for position, test in aggregate.conditions:
        if isinstance(test.value, Recency):  # a row stops counting when the kth after it starts
            stops.append(by_recency(exp.Lag(this=last_of(scope.visible()), offset=literal(test.operand))))  # type: ignore[arg-type]
            continue
        node = found[Attribute(position, test.value)]
        if test.operator == "missing":
            stops.append(nodes.when(nodes.is_known(node), last_of(scope.sources([node])[0])))
            continue
        needed.append(node)
        is_constant = not isinstance(test.value, Age) and not isinstance(test.operand, Own)
        holds.append(compare(node, test, problem.inclusive) if is_constant else nodes.is_known(node))
        if isinstance(test.value, Age):
            type = column_of(problem, aggregate.path[position].target, test.value).type
            (starts if test.operator == ">" else stops).append(clock.outgrows(nodes.negative(node), type, test))
    stops = [nodes.coalesce(each, _NEVER) for each in stops] or [literal(_NEVER)]
    span = {
        "y": nodes.when(nodes.all_of(holds), y),
        "starts": last_of([*scope.visible(), *scope.sources(needed)[0]], *starts),
        "stops": dialect.least(stops) if len(stops) > 1 else stops[0],
    }
    if wanted not in (Statistic.DISTINCT, Statistic.INSTANCES):  # the ways to one row are merged by these
        span |= {f"row{i + 1}": node for i, node in enumerate(identity)}
    if time := time_attribute(problem, aggregate, wanted):
        age = nodes.double(found.get(time) or by_recency(exp.DenseRank()))
        span["x"] = age if wanted is Statistic.FIRST else nodes.negative(age)
    return span | {"x": y} if wanted is Statistic.VARIANCE else span
