"""The query that gives a task's examples: the candidates, whether each counts, and its label."""

from collections.abc import Sequence
from datetime import datetime
from enum import IntEnum
from typing import NamedTuple

from sqlglot import exp

from sqlrel.schema.tables import Type
from sqlrel.sql import nodes
from sqlrel.sql.compile.scope import example_scope
from sqlrel.sql.labels import lists, questions, waits
from sqlrel.sql.labels.target import parse_target
from sqlrel.sql.nodes import Node
from sqlrel.sql.statement import Statement
from sqlrel.sql.tables import table_rows


class LabelStatus(IntEnum):
    EXAMPLE = 0
    NOT_YET_THERE = 1
    FILTERED_OUT = 2
    UNSETTLED = 3
    UNLABELLED = 4
    IN_A_GAP = 5


class CandidateExamples(NamedTuple):
    step: str
    label: str
    standing: str


def constant(statement: Statement, time: datetime | float) -> Node:
    """A cutoff."""
    dialect, type = statement.dialect, statement.clock.cutoff_type
    if isinstance(time, datetime):
        return dialect.convert(dialect.timestamp(time), Type.TIMESTAMP, type)
    return (
        nodes.cast(nodes.literal(int(time)), exp.DType.BIGINT) if type is Type.INTEGER else nodes.literal(float(time))
    )


def define_candidates(
    statement: Statement,
    cutoffs: Sequence[datetime | float],
    covered_until: datetime | float | None,
    is_labelled: bool,
    spoiled: Sequence[tuple[datetime | float, datetime | float]] = (),
) -> CandidateExamples:
    """Adds a step with the example table's columns, a label, and the first reason why a row is no example.

    A stored example has no label if its cutoff lies strictly between the two ends of a `spoiled` stretch.
    """
    problem, table, horizon = statement.problem, statement.problem.examples, statement.problem.question.horizon
    source = statement.add(
        problem.entities.name, "candidates", _all_rows(statement, cutoffs), "Who could be an example"
    )
    scope, faults = example_scope(statement, source), dict[LabelStatus, Node | None]()
    if (exists := questions.exists(scope)) is not None:
        faults[LabelStatus.NOT_YET_THERE] = nodes.negate(exists)
    if (passes := questions.passes_filter(scope)) is not None:
        faults[LabelStatus.FILTERED_OUT] = nodes.negate(nodes.coalesce(passes.node, False))
    label = nodes.literal(0)
    if is_labelled and waits.is_wait(problem):
        label = waits.label(scope, None if covered_until is None else constant(statement, covered_until))
        faults[LabelStatus.UNSETTLED] = nodes.is_null(label)
    elif is_labelled and problem.question.computes_label:
        label = lists.label(scope) if lists.is_ranking(problem) else questions.label(scope).node
        if not problem.question.entity and covered_until is not None and horizon:
            ends = statement.clock.shifted(scope.cutoff(), horizon)
            is_settled = nodes.binary(ends, "<=", constant(statement, covered_until))
            faults[LabelStatus.UNSETTLED] = nodes.negate(nodes.coalesce(is_settled, False))
            faults[LabelStatus.IN_A_GAP] = nodes.any_of(
                nodes.all_of(
                    nodes.binary(scope.cutoff(), sign, constant(statement, end))
                    for sign, end in zip("><", ends, strict=True)
                )
                for ends in spoiled
            )
    elif is_labelled:
        label = parse_target(problem.stored_schema.table(table.name), problem.target or "", source)
    standing = nodes.case(((test, nodes.literal(int(why))) for why, test in faults.items() if test), nodes.literal(0))
    names = statement.own_column(table, "label"), statement.own_column(table, "standing")
    query = scope.select({**nodes.columns_of(source, table.column_names), names[0]: label, names[1]: standing})
    return CandidateExamples(
        statement.add(problem.entities.name, "labels", query, "Each one's label; standing 0 counts"), *names
    )


def _all_rows(statement: Statement, cutoffs: Sequence[datetime | float]) -> exp.Select:
    problem, stored = statement.problem, statement.problem.candidates

    def read(name: str) -> Node:
        return statement.dialect.read(nodes.column("t", name), stored.column(name))

    if not problem.question.entity:
        names = problem.examples.column_names
        columns = {
            name: statement.computed_cutoff(read) if name == problem.computed_cutoff else read(name) for name in names
        }
        return nodes.select(columns, table_rows(statement.dialect, stored))
    name, keys = problem.cutoff or "", {name: read(name) for name in stored.key}
    listed = exp.Values(
        expressions=[exp.Tuple(expressions=[constant(statement, each)]) for each in cutoffs],
        alias=exp.TableAlias(this=nodes.name("cutoffs"), columns=[nodes.name(name)]),
    )
    return nodes.select(
        {**keys, name: nodes.column("cutoffs", name)},
        table_rows(statement.dialect, stored, "t", keys),
        joins=[exp.Join(this=listed, kind="CROSS")],
        where=nodes.all_of(map(nodes.is_known, keys.values())),
    )
