"""The span of cutoffs for which an aggregate takes a row of a shared history, and which aggregates have one."""

from collections.abc import Iterable, Mapping
from functools import reduce

from sqlglot import exp

from sqlrel.language.functions import FUNCTIONS, Statistic
from sqlrel.language.inputs import attributes_of, branches_of, can_share, time_attribute
from sqlrel.language.paths import column_of, repeats_rows
from sqlrel.language.terms import Age, Aggregate, Attribute, Own, Recency
from sqlrel.language.visibility import Visibility, Wait, visibility_of
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Type
from sqlrel.sql import nodes
from sqlrel.sql.compile.functions import compare
from sqlrel.sql.compile.histories import SharedScope
from sqlrel.sql.compile.scope import example_equality
from sqlrel.sql.nodes import Node, literal

_NEVER = 1e308  # a tick after every cutoff


def has_spans(problem: Problem, aggregate: Aggregate) -> bool:
    """Whether each row counts, with one value, for one span of its owner's cutoffs."""
    path, seen = aggregate.path, visibility_of(problem, aggregate.path)
    tests, repeats = [test for _, test in aggregate.conditions], repeats_rows(problem, path)
    n_last_k = sum(isinstance(test.value, Recency) for test in tests)
    ages = [column_of(problem, path[at].target, t.value) for at, t in aggregate.conditions if isinstance(t.value, Age)]
    is_held = (
        seen.is_common and can_share(problem, aggregate) and all(map(seen.can_hold, attributes_of(problem, aggregate)))
    )
    return is_held and not (
        (not problem.inclusive and any(each.inclusive for each in seen.waits))
        or any(isinstance(test.operand, Own) and test.operator != "=" for test in tests)
        or (repeats and Statistic.MODE in FUNCTIONS[aggregate.function].statistics)
        # The last k are a span only where rows become visible in the order of their times.
        or (n_last_k and (n_last_k > 1 or repeats or len(seen.waits) > 1 or n_left_out(seen) > 1))
        # With fractions, adding a window to a time rounds otherwise than subtracting the time from the cutoff.
        or any(Type.REAL in (column.type, problem.examples.column(problem.cutoff or "").type) for column in ages)
    )


def n_left_out(seen: Visibility) -> int:
    """How many visible rows an example may have to leave out, where 2 stands for several."""
    problem, n = seen.problem, 0
    is_never_visible = problem.examples.time == problem.cutoff in problem.example_identity and not problem.inclusive
    for place, other in seen.exclusions:
        is_by_key = other.arrival or example_equality(problem) == "="
        if is_by_key or not is_never_visible:
            n += 1 if is_by_key and place == seen.joined[0] == seen.places[-1] else 2
    return n


def span_of(
    scope: SharedScope, found: Mapping[Attribute, Node], identity: list[Node], aggregate: Aggregate, wanted: Statistic
) -> dict[str, Node]:
    """A row's value y, the x that the statistic may need, and the ticks at which the row starts and stops counting."""
    problem, clock, dialect = scope.statement.problem, scope.statement.clock, scope.statement.dialect

    def last_of(waits: Iterable[Wait], *others: Node) -> Node:
        ticks = [nodes.coalesce(clock.tick(*scope.instant(each)), -_NEVER) for each in waits]
        ticks = list(dict.fromkeys([*ticks, *others])) or [literal(-_NEVER)]
        return dialect.greatest(ticks) if len(ticks) > 1 else ticks[0]

    def by_recency(function: Node) -> Node:
        order = [nodes.ordered(key, descending=True) for key in scope.recency_keys(identity)]
        return nodes.over(function, list(scope.keys().values()), order)

    seen, needed = scope.visibility, [each for each in (aggregate.measure, *branches_of(aggregate)) if each]
    factors = [found[each] for each in needed] or [literal(1.0)]
    y = reduce(lambda one, other: nodes.binary(one, "*", other), factors)
    holds, starts, stops = [], list[Node](), list[Node]()
    for position, test in aggregate.conditions:
        if isinstance(test.value, Recency):  # a row stops counting when the kth after it starts
            stops.append(by_recency(exp.Lag(this=last_of(seen.waits), offset=literal(test.operand))))  # type: ignore[arg-type]
            continue
        node = found[attribute := Attribute(position, test.value)]
        if test.operator == "missing":
            stops.append(nodes.when(nodes.is_known(node), last_of(seen.awaited(attribute))))
            continue
        needed.append(attribute)
        is_constant = not isinstance(test.value, Age) and not isinstance(test.operand, Own)
        holds.append(compare(node, test, problem.inclusive) if is_constant else nodes.is_known(node))
        if isinstance(test.value, Age):
            type = column_of(problem, aggregate.path[position].target, test.value).type
            (starts if test.operator == ">" else stops).append(clock.outgrows(nodes.negative(node), type, test))
    stops = [nodes.coalesce(each, _NEVER) for each in stops] or [literal(_NEVER)]
    span = {
        "y": nodes.when(nodes.all_of(holds), y),
        "starts": last_of([*seen.waits, *(wait for each in needed for wait in seen.awaited(each))], *starts),
        "stops": dialect.least(stops) if len(stops) > 1 else stops[0],
    }
    if wanted not in (Statistic.DISTINCT, Statistic.INSTANCES):  # the ways to one row are merged by these
        span |= {f"row{i + 1}": node for i, node in enumerate(identity)}
    if time := time_attribute(problem, aggregate, wanted):
        age = nodes.double(found.get(time) or by_recency(exp.DenseRank()))
        span["x"] = age if wanted is Statistic.FIRST else nodes.negative(age)
    return span | {"x": y} if wanted is Statistic.VARIANCE else span
