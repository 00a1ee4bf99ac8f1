"""A task's filter and label, and its earlier outcomes, as expressions over an example."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.language.terms import Earlier, Path, Step, Value
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Link, Type
from sqlrel.sql import nodes
from sqlrel.sql.compile.scope import NestedScope, Row, Scope, example_scope
from sqlrel.sql.expressions import Typed, as_number
from sqlrel.sql.labels.references import (
    TARGET,
    WHERE,
    Expression,
    awaited,
    column_at,
    dated_by,
    end_table,
    resolve,
    times_read,
)
from sqlrel.sql.labels.windows import Timing, Window, evaluate, steady
from sqlrel.sql.nodes import Node
from sqlrel.sql.statement import Statement
from sqlrel.toml_text import toml_key


def target_of(problem: Problem) -> Expression:
    return resolve(problem, problem.target or "", TARGET)


def filter_of(problem: Problem) -> Expression:
    return resolve(problem, problem.question.where or "", WHERE)


def entity_row(scope: Scope) -> Row:
    link = scope.statement.problem.entity_link
    return scope.look_up(scope.example, (Step(link, True),) if link else ())


def exists(scope: Scope) -> Node | None:
    """Whether a generated example's entity is there by its cutoff."""
    problem = scope.statement.problem
    if problem.question.entity not in problem.timed_tables:
        return None
    return nodes.is_known(entity_row(scope).raw(problem.candidates.key[0]))


def passes_filter(scope: Scope) -> Typed | None:
    problem = scope.statement.problem
    if not problem.question.where:
        return None
    lookback = problem.question.lookback
    timing = Timing(scope.cutoff() if problem.cutoff else None, lookback, [Window(-1 if lookback else None, 0, 0)])
    return evaluate(scope, entity_row(scope), filter_of(problem), timing)[0]


def label(scope: Scope) -> Typed:
    return _outcomes(scope, entity_row(scope), scope.cutoff(), [0])[0]


def inspect_label(problem: Problem) -> tuple[Type, bool]:
    """Its type, and whether it means the same on every engine."""
    statement = Statement(problem)
    return label(example_scope(statement, "examples")).type, not statement.unportable


def is_quantity(problem: Problem) -> bool:
    """Whether the target is a count, a sum or the like, however few values it has."""
    target = target_of(problem)
    adds_up = any(each.function in ("count", "sum", "avg", "median") for each in target.summaries)
    return adds_up and inspect_label(problem)[0].is_number and not target.tree.find(exp.Predicate)


def labels_the_absent(problem: Problem) -> bool:
    """Whether an entity with no rows in the horizon gets a label. An average or a list gives it none."""
    if not problem.question.computes_label:
        return True
    target = target_of(problem)
    is_null = all(each.function not in ("count", "sum") for each in target.summaries) and bool(target.summaries)
    return not is_null or bool(target.tree.find(exp.Coalesce, exp.Case, exp.Is, exp.If) or awaited(problem, target))


def time_columns(problem: Problem, with_filter: bool = False) -> set[tuple[str, str]]:
    """The tables and columns whose times decide the label. With no target, those of all dated tables."""
    if not problem.question.computes_label:
        found = {(table.name, table.time) for table in problem.stored_schema.tables if table.time}
        # A planned time says nothing of where the data ends.
        found = {each for each in found if problem.schema.table(each[0]).has_unplanned_time} or found
    else:
        _refuse_undated(problem, target_of(problem), "the horizon")
        found = times_read(problem, target_of(problem))
    if not found:
        raise SqlrelError(
            f"The target {problem.target!r} reads nothing that has a time, so it is the same at every cutoff. "
            "Aggregate dated rows, as in count(TABLE.*) > 0; or, if the label is prepared, name its time with --cutoff."
        )
    return found | times_read(problem, filter_of(problem)) if with_filter and problem.question.where else found


class TimeColumn(NamedTuple):
    """A time column. Rows with no time of their own reach it by the links `via`."""

    table: str
    column: str
    via: tuple[Link, ...] = ()


def label_clocks(problem: Problem) -> list[set[TimeColumn]]:
    """Those columns, grouped by the aggregate whose rows they date. With no aggregate, they are one group."""
    summaries = target_of(problem).summaries if problem.question.computes_label else ()

    def clock(path: Path, way: Path) -> TimeColumn:
        table = end_table(problem, way)
        via = tuple(step.link for step in way[len(path) :]) if way[: len(path)] == path else ()
        return TimeColumn(table.name, table.time or "", via)

    found = [{clock(each.path, way) for way in dated_by(problem, each.path)} for each in summaries]
    return found or [{TimeColumn(*each) for each in time_columns(problem)}]


def _refuse_undated(problem: Problem, expression: Expression, window: str) -> None:
    for summary in (each for each in expression.summaries if not dated_by(problem, each.path)):
        table = summary.path[-1].target
        raise SqlrelError(
            f"{summary.text} needs to know which rows fall within {window}, but table {table!r} has no time. "
            f'Name its time column in the schema file: [tables.{toml_key(table)}] time = "COLUMN".'
        )


def check_question(problem: Problem) -> None:
    """Refuses expressions that have no meaning under the schema, before any of them is run."""
    question, scope = problem.question, example_scope(Statement(problem), "examples")
    if question.cutoff_expression:
        scope.statement.computed_cutoff(scope.example.raw)
    if question.computes_label:
        time_columns(problem)
        if label(scope).type.is_moment:
            raise SqlrelError(f"The target {problem.target!r} is a time. Compare it with one, or subtract the cutoff.")
    if not question.where:
        return
    if question.lookback:
        _refuse_undated(problem, filter_of(problem), "the lookback")
    advice = "To leave rows unlabelled, make the target NULL for them: CASE WHEN ... THEN ... END."
    refuse_own_outcome(problem, filter_of(problem), WHERE, advice)
    if (found := passes_filter(scope)) and found.type not in (Type.BOOLEAN, Type.OTHER):
        raise SqlrelError(f"{WHERE} must be true or false. Compare it with something: {question.where} > 0.")


def refuse_own_outcome(problem: Problem, expression: Expression, role: str, advice: str) -> None:
    for value in (each for each in expression.fields if each.column in problem.outcome):
        is_own, column = not value.via, column_at(problem, value)
        if end_table(problem, value.via).name == problem.table and (is_own or not column.late):
            raise SqlrelError(
                f"{role} reads {value.column!r}, which is part of the outcome and so unknown when scoring. {advice}"
            )


def _outcomes(scope: Scope, entity: Row, cutoff: Node, lags: Iterable[int]) -> list[Typed]:
    """The label as of so many horizons before the cutoff."""
    problem = scope.statement.problem
    timing = Timing(cutoff, problem.question.horizon, [Window(-lag, 1 - lag, -lag) for lag in lags])
    return evaluate(scope, entity, target_of(problem), timing)


def join_earlier(scope: Scope, wanted: Iterable[Earlier]) -> dict[Value, Node]:
    by_parent: dict[Path, list[Earlier]] = defaultdict(list)
    for each in dict.fromkeys(wanted):
        by_parent[each.via].append(each)
    found: dict[Value, Node] = {}
    for via, some in by_parent.items():
        values = _among_peers(scope, some) if via else settled_outcomes(scope, entity_row(scope), some)
        found.update(zip(some, values, strict=True))
    return found


def settled_outcomes(scope: Scope, entity: Row, wanted: Sequence[Earlier]) -> list[Node]:
    """Each one's average for this entity, over the outcomes that are known by the scope's cutoff."""
    statement = scope.statement
    problem, clock, horizon = statement.problem, statement.clock, statement.problem.question.horizon
    assert horizon is not None and problem.cutoff
    if not problem.question.entity:  # a stored example has one outcome, after its own cutoff
        [outcome] = _outcomes(scope, entity, own := entity.raw(problem.cutoff), [0])
        is_settled = nodes.binary(clock.shifted(own, horizon), "<=", scope.cutoff())
        return [nodes.when(is_settled, _counted(outcome, each)) for each in wanted]
    lags = range(1, max(each.n_horizons for each in wanted) + 1)
    outcomes = _outcomes(scope, entity, scope.cutoff(), lags)
    existed = [scope.existed_at(entity, clock.shifted(scope.cutoff(), horizon * -lag)) for lag in lags]
    averages = []
    for each in wanted:
        values = [nodes.when(was, _counted(outcome, each)) for was, outcome in zip(existed, outcomes, strict=True)]
        values = values[: each.n_horizons]
        total = nodes.total([nodes.coalesce(value, 0) for value in values])
        n_known = nodes.total([nodes.indicator(nodes.is_known(value)) for value in values])
        averages.append(nodes.divide(total, n_known) if values[1:] else values[0])
    return averages


def _counted(outcome: Typed, earlier: Earlier) -> Node:
    if earlier.label is not None:
        outcome = Typed(nodes.binary(outcome.node, "=", nodes.literal(earlier.label)), Type.BOOLEAN)
    return nodes.double(as_number(outcome))


def peers_of(scope: Scope, via: Path) -> tuple[NestedScope, Row]:
    """The entities that share the example's parent. Its own is among them, so that they can all share the work."""
    parent = scope.look_up(scope.example, via)
    parent = replace(parent, place=parent.place._replace(previous=None))
    down = Step(via[-1].link, False)
    peers = NestedScope(scope, parent, down.target)
    for name in down.source_columns:
        peers.require(peers.start.raw(name))
    return peers, peers.follow(peers.start, down)


def _among_peers(scope: Scope, wanted: Sequence[Earlier]) -> list[Node]:
    statement = scope.statement
    peers, peer = peers_of(scope, wanted[0].via)
    columns = {f"v{i + 1}": exp.Avg(this=node) for i, node in enumerate(settled_outcomes(peers, peer, wanted))}
    peers.close()
    totals = statement.add(peer.table.name, "outcomes", peers.grouped(columns), "Their average earlier outcomes")
    peers.join_back(totals)
    return [steady(statement.dialect, nodes.column(totals, name)) for name in columns]
