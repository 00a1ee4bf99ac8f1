"""Checks the user's own features before any learning: their names, and what they read."""

import re
from collections.abc import Iterable, Mapping

import pyarrow as pa
from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.findings import Finding
from sqlrel.language.terms import Field
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind, Type
from sqlrel.sql import nodes
from sqlrel.sql.compile.scope import example_scope
from sqlrel.sql.labels.references import column_at, end_table
from sqlrel.sql.labels.user_features import definition_of, role_of, user_features, user_value
from sqlrel.sql.statement import Statement
from sqlrel.task.database import Database
from sqlrel.task.samples import refuse_inexact
from sqlrel.wording.identifiers import MAX_NAME_LENGTH

_MOST_FEATURES = 200
_NAME = re.compile(r"[^\W\d]\w*( \w+)*")
_NUMBERS = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean, pa.types.is_null)


def read_features(given: object) -> tuple[tuple[str, str], ...]:
    """By name, so that the order in which they were written changes nothing."""
    if given is None:
        return ()
    if not isinstance(given, Mapping):
        raise SqlrelError(f'features must be names with their SQL, as in {{"n": "count(TABLE.*)"}}; not {given!r}.')
    if len(given) > _MOST_FEATURES:
        raise SqlrelError(f"features lists {len(given):,}, over the limit of {_MOST_FEATURES}. Store them in a table.")
    seen = set()
    for name, text in given.items():
        if not (isinstance(name, str) and _NAME.fullmatch(name) and len(name.encode()) <= MAX_NAME_LENGTH):
            raise SqlrelError(
                f"{name!r} cannot name a feature, as it becomes a column. Use letters, digits, underscores and spaces, "
                f"with a letter first, and at most {MAX_NAME_LENGTH} bytes."
            )
        if not (isinstance(text, str) and text.strip()):
            raise SqlrelError(f"{role_of(name)} must be a SQL expression, such as count(TABLE.*); not {text!r}.")
        if name.casefold() in seen:
            raise SqlrelError(f"Two features are named {name!r}, but for their letters' case. Rename one.")
        seen.add(name.casefold())
    return tuple(sorted(given.items()))


def check_user_features(db: Database, problem: Problem, findings: Iterable[Finding]) -> None:
    keys = {name.casefold() for name in (*problem.examples.key, *problem.example_identity, problem.cutoff or "")}
    features, findings = user_features(problem), list(findings)
    for name in (each.name for each in features):
        if name.casefold() in keys:
            raise SqlrelError(f"{role_of(name)} has the name of a column that identifies the examples. Rename it.")
        definition = definition_of(problem, name)
        for value in (each for each in definition.fields if _is_withheld(db, problem, each)):
            read = f"{end_table(problem, value.via).name}.{value.column}"
            raise _leaks(name, read, (each for each in findings if read in each.columns))
        for table in (
            end_table(problem, (step,)) for each in definition.summaries for step in each.path if not step.up
        ):
            if table.uncounted:
                why = (
                    each for each in findings if repr(table.name) in each.evidence or f"{table.name}." in each.evidence
                )
                raise _leaks(name, f"the rows of {table.name}", why)
        _try_out(db, problem, name)
    if features:
        refuse_inexact(problem, features)


def _is_withheld(db: Database, problem: Problem, value: Field) -> bool:
    """A key, an identifier or an ignored column gives no features of its own, but is no leak."""
    table, column = end_table(problem, value.via), column_at(problem, value)
    ends = ((k.table, k.columns, k.to, k.to_columns) for k in problem.schema.links)
    linked = {(name, each) for a, own, b, theirs in ends for name, some in ((a, own), (b, theirs)) for each in some}
    if column.kind is not Kind.NONE or column.name in (*table.key, table.time) or (table.name, column.name) in linked:
        return False
    guessed = db.discovery.schema
    is_stored = table.name in guessed.table_names and column.name in guessed.table(table.name).column_names
    is_unused = column.type is Type.OTHER or (
        is_stored and guessed.table(table.name).column(column.name).kind is Kind.NONE
    )
    return not is_unused or (table.name == problem.table and column.name in problem.outcome)


def _leaks(name: str, read: str, findings: Iterable[Finding]) -> SqlrelError:
    why = next(map(str, findings), "Take it out of the feature.")
    return SqlrelError(f"{role_of(name)} reads {read}, which may give the outcome away, and so no feature may. {why}")


def _try_out(db: Database, problem: Problem, name: str) -> None:
    """On no rows, as only the engine knows every function and its type."""
    with db.engine.session() as session:
        statement = Statement(problem, session.dialect)
        relation, columns = statement.reserve("the", "example"), problem.examples.columns
        own = {
            each.name: nodes.cast(exp.Null(), nodes.SQL_TYPES[each.type])
            for each in columns
            if each.type is not Type.OTHER
        }
        statement.define(relation, nodes.select(own, None, limit=0), "No example")
        scope = example_scope(statement, relation)
        query = statement.finish(scope.select({"value": user_value(scope, name).node}))
        [found] = session.fetch(query, f"Cannot compute the feature {name!r}").schema.types
    if not any(test(found) for test in _NUMBERS):
        raise SqlrelError(f"{role_of(name)} is of type {found}. Make it a number, or a comparison.")
