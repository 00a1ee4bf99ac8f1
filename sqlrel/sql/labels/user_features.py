"""The user's own features, as expressions over an example. They see what its filter sees, with no lookback."""

from collections.abc import Iterable

from sqlrel.errors import SqlrelError
from sqlrel.language.terms import UserFeature, Value
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Type
from sqlrel.sql import nodes
from sqlrel.sql.compile.scope import Scope, example_scope
from sqlrel.sql.expressions import Typed, as_number
from sqlrel.sql.labels.questions import entity_row, refuse_own_outcome
from sqlrel.sql.labels.references import Expression, resolve
from sqlrel.sql.labels.windows import Timing, Window, evaluate
from sqlrel.sql.nodes import Node
from sqlrel.sql.statement import Statement


def role_of(name: str) -> str:
    return f"The feature {name!r}"


def definition_of(problem: Problem, name: str) -> Expression:
    return resolve(problem, dict(problem.question.features)[name], role_of(name))


def all_history(scope: Scope) -> Timing:
    return Timing(scope.cutoff() if scope.statement.problem.cutoff else None, None, [Window(None, 0, 0)], in_days=True)


def user_value(scope: Scope, name: str) -> Typed:
    definition = definition_of(scope.statement.problem, name)
    return evaluate(scope, entity_row(scope), definition, all_history(scope))[0]


def join_user_features(scope: Scope, wanted: Iterable[UserFeature]) -> dict[Value, Node]:
    return {each: nodes.double(as_number(user_value(scope, each.name))) for each in dict.fromkeys(wanted)}


def user_features(problem: Problem) -> list[UserFeature]:
    """Refuses one that has no meaning under the schema."""
    found = []
    for name, text in problem.question.features:
        refuse_own_outcome(problem, definition_of(problem, name), role_of(name), "Take it out of the feature.")
        type = user_value(example_scope(Statement(problem), "examples"), name).type
        if type.is_moment:
            raise SqlrelError(f"{role_of(name)} is a time. For the days since then, write cutoff - {text}.")
        if type is Type.TEXT:
            raise SqlrelError(f"{role_of(name)} is text. Compare it with a value, as in ({text}) = 'VALUE'.")
        found.append(UserFeature(name, Type.REAL if type is Type.OTHER else type))
    return found
