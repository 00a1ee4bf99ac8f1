"""A SELECT of features for the rows of a relation shaped like the example table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from sqlrel.language.inputs import attributes_of
from sqlrel.language.paths import is_category
from sqlrel.language.terms import Aggregate, Earlier, Ratio, UserFeature, Value, aggregates_in, operands_of, walk
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes
from sqlrel.sql.compile.compiler import compile_values
from sqlrel.sql.compile.many_cutoffs import join_many_cutoffs
from sqlrel.sql.compile.scope import Scope, example_scope
from sqlrel.sql.compile.sweeps import join_sweeps
from sqlrel.sql.labels.questions import join_earlier, passes_filter
from sqlrel.sql.labels.user_features import join_user_features
from sqlrel.sql.nodes import Node
from sqlrel.sql.statement import Statement


def select_features(scope: Scope, carried: Mapping[str, Node], features: Mapping[str, Value]) -> exp.Select:
    return scope.select({**carried, **feature_columns(scope, features)})


def feature_columns(scope: Scope, features: Mapping[str, Value]) -> dict[str, Node]:
    """Each feature is a double, unless it is a category."""
    problem = scope.statement.problem
    columns = {}
    aggregates = [each for feature in features.values() for each in aggregates_in(feature)]
    joined = join_sweeps(scope, aggregates)
    if scope.statement.has_many_cutoffs:
        joined |= join_many_cutoffs(scope, (each for each in aggregates if each not in joined))
    written = _written_by_the_user(scope, features.values())
    compiled = compile_values(scope, scope.example, list(features.values()), written | joined)
    for (name, feature), node in zip(features.items(), compiled, strict=True):
        is_double = isinstance(node, exp.Div) or (isinstance(node, exp.Cast) and node.is_type(exp.DType.DOUBLE))
        columns[name] = node if is_double or is_category(problem, problem.table, feature) else nodes.double(node)
    return columns


def _written_by_the_user(scope: Scope, features: Iterable[Value]) -> dict[Value, Node]:
    """The target's earlier outcomes, and the user's own features."""
    direct = (each for feature in features for each in operands_of(feature) if not any(aggregates_in(each)))
    terms = [term for feature in direct for term in walk(feature)]
    earlier = join_earlier(scope, (each for each in terms if isinstance(each, Earlier)))
    return earlier | join_user_features(scope, (each for each in terms if isinstance(each, UserFeature)))


@dataclass(frozen=True)
class Reads:
    own: set[str]  # columns of the example's row
    stored: set[tuple[str, str]]  # (table, column) pairs in the database


def columns_read(problem: Problem, features: Sequence[Value]) -> Reads:
    statement = Statement(problem)
    own = {problem.cutoff} if problem.cutoff else set()
    scope = example_scope(statement, "examples", own)
    compile_values(scope, scope.example, _witnesses(problem, features), _written_by_the_user(scope, features))
    passes_filter(example_scope(statement, "chosen"))  # it is applied to stored rows, and never to X
    if problem.question.entity:
        own.update(problem.candidates.key)
        statement.reads.update((problem.entities.name, name) for name in problem.candidates.key)
    return Reads(own, statement.reads)


def _witnesses(problem: Problem, features: Sequence[Value]) -> list[Value]:
    """A few of the features that read all that the rest do, as most differ only in their constants."""
    first: dict[object, Value] = {}
    for feature in features:
        parts = list(aggregates_in(feature))
        reads = [(part.path, each) for part in parts for each in (None, *attributes_of(problem, part))]
        for read in reads if isinstance(feature, Aggregate | Ratio) else [feature]:
            first.setdefault(read, feature)
    return list(dict.fromkeys(first.values()))
