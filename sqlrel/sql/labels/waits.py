"""The label of a wait: the time until the next row, or minus the time that was watched with none."""

from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes
from sqlrel.sql.clock import Moment
from sqlrel.sql.compile.scope import Scope
from sqlrel.sql.labels import questions
from sqlrel.sql.labels.references import awaited
from sqlrel.sql.nodes import Node


def is_wait(problem: Problem) -> bool:
    return problem.question.computes_label and awaited(problem, questions.target_of(problem)) is not None


def label(scope: Scope, covered_until: Node | None) -> Node:
    """A row after `covered_until` is a stray, and ends no wait. It is NULL where nothing has been watched yet."""
    problem, clock, dialect = scope.statement.problem, scope.statement.clock, scope.statement.dialect
    assert problem.question.horizon
    ends = filter(None, (clock.shifted(scope.cutoff(), problem.question.horizon), covered_until))
    censored = dialect.greatest([clock.age(Moment(end, clock.cutoff_type), scope.cutoff()) for end in ends])
    wait = questions.label(scope).node
    has_ended = clock.precedes(wait, nodes.negative(censored))
    return nodes.when(nodes.binary(censored, "<", nodes.literal(0)), nodes.when(has_ended, wait, censored))
