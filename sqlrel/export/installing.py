"""Makes a model's views, and its stored table, in a live database."""

import itertools
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from sqlrel.errors import SqlrelError
from sqlrel.export.stacking import PART
from sqlrel.export.targets import Rows, Target
from sqlrel.export.verification import Expectation
from sqlrel.export.views import View, objects_of
from sqlrel.sql.dialect import MARK
from sqlrel.sql.dialects.objects import Objects, ScoreTable


def install(
    target: Target, views: Sequence[View], table: ScoreTable | None = None, sample: Expectation | None = None
) -> None:
    """All or nothing. Where the engine has no transaction for it, every query is tried before any view is made."""
    dialect, objects = target.dialect, objects_of(views, table)
    temporary = any(map(target.is_temporary, views[0].query.tables))
    if temporary and objects.schema:
        raise SqlrelError("The model reads temporary views, so its own must be temporary too. Leave the schema out.")
    with target.transaction():
        refuse_foreign(target, objects)
        restoring = _restoring(target, objects)
        with _having(target, objects.schema):
            for check in dialect.checks(objects):
                target.run(check, f"Nothing was changed in {target}")
            for view in () if dialect.checks_views else views:
                _try(target, view)
            for query in sample.queries if sample else ():
                trial = _trial(replace(views[0], query=query))
                with _on_trial(target, trial, temporary, f"The SQL of the {query.role} fails in {target}"):
                    assert sample
                    sample.compare(target, trial)
        writing = f"Cannot write the table {str(table)!r} in {target}"
        ahead, afterwards = dialect.store_live(table, lambda sql: target.run(sql, writing)) if table else ([], [])
        for statement in ahead:
            target.run(statement, writing)
        for view in views:
            for statement in view.statements(temporary):
                target.run(statement, f"Cannot create the view {str(view)!r} in {target}")
        for statement in dialect.record_views(objects, temporary):
            target.run(statement, f"Cannot create a view in {target}")
        _drop_spare_views(target, views)
        _drop_spare_parts(target, views[0].name.removesuffix(views[0].query.role), objects)
        for statement in afterwards:
            target.run(statement, writing)
        for name, statement in restoring:
            target.run(statement, f"Your {name!r} does not fit this model. Drop it, or choose another prefix")


def _restoring(target: Target, objects: Objects) -> Rows:
    additions = target.additions(objects.schema, objects.names)
    for name in (name for name, statement in additions if statement is None):
        raise SqlrelError(
            f"Replacing the table {str(objects.table)!r} would drop your {target.dialect.addition} {name!r}. "
            "Keep that in a table of your own, or choose another prefix."
        )
    return additions


def refuse_foreign(target: Target, objects: Objects) -> None:
    schema = objects.schema
    for name in (name for name, is_ours, _ in target.owners(schema, objects.names, objects.refresher) if not is_ours):
        raise SqlrelError(
            f"{target} already has a {f'{schema}.{name}' if schema else name!r} that sqlrel did not make"
            " for this purpose. "
            "Choose another prefix or schema, or drop it yourself."
        )


def _try(target: Target, view: View) -> None:
    context = f"The view {str(view)!r} does not fit {target}"
    if not view.layers[1:]:
        target.run(f"{view.layers[0].text} LIMIT 0", context)
        return
    with _on_trial(target, trial := _trial(view), False, context):
        target.run(f"SELECT * FROM {trial.sql_name} LIMIT 0", context)


def _trial(view: View) -> View:
    return replace(view, name=f"trial_{secrets.token_hex(4)}_{MARK}")


@contextmanager
def _having(target: Target, schema: str | None) -> Iterator[None]:
    """Creates the schema if it is missing, and drops it again if the block fails."""
    if not schema or target.has_schema(schema):
        yield
        return
    for statement in target.dialect.create_schema(schema):
        target.run(statement, f"Cannot create the schema {schema!r} in {target}")
    with _undoing(target, [target.dialect.drop_schema(schema)]):
        yield


@contextmanager
def _on_trial(target: Target, view: View, temporary: bool, context: str) -> Iterator[None]:
    """It stands where the real view will, so the engine stores it and finds its tables in the same way."""
    drops = [f"DROP VIEW IF EXISTS {target.dialect.quoted(name, view.schema)}" for name, _ in reversed(view.layers)]
    with _undoing(target, drops):
        for statement in view.statements(temporary):
            target.run(statement, context)
        yield
    for drop in drops:
        target.run(drop, f"Cannot drop the view {str(view)!r} in {target}")


@contextmanager
def _undoing(target: Target, statements: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(SqlrelError):  # a failed transaction takes no more statements, but undoes its own
            for statement in statements:
                target.run(statement, "")
        raise


def _drop_spare_views(target: Target, views: Sequence[View]) -> None:
    """Those that held the rest of an earlier model's features."""
    first, n_kept = views[0], sum(view.query.role != "predictions" for view in views)
    for number in itertools.count(n_kept + 1):
        spare = replace(first, name=f"{first.name}_{number}")
        if not target.is_ours(spare.schema, spare.name):
            return
        target.run(f"DROP VIEW {spare.sql_name}", f"Cannot drop an earlier model's view {str(spare)!r} in {target}")


def _drop_spare_parts(target: Target, prefix: str, objects: Objects) -> None:
    """Those that an earlier model's views stood on."""
    dialect, context = target.dialect, f"Cannot drop the parts of an earlier model's views in {target}"
    if query := dialect.our_views(objects.schema):
        kept, start = set(map(dialect.catalog_name, objects.views)), re.escape(prefix)
        for (name,) in target.run(query, context):
            found = re.fullmatch(rf"(?i){start}((?:features(?:_\d+)?|predictions){PART})", name)
            if found and name == dialect.catalog_name(part := prefix + found[1].lower()) and name not in kept:
                target.run(f"DROP VIEW {dialect.quoted(part, objects.schema)}", context)
