"""Makes a model's views, and its stored table, in a live database."""

import itertools
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from sqlrel.errors import SqlrelError
from sqlrel.export.spark import list_views
from sqlrel.export.stored import StoredTable
from sqlrel.export.targets import Rows, Target
from sqlrel.export.verification import Sample
from sqlrel.export.views import View, create_schema, sql_name
from sqlrel.sql.dialect import MARK


def install(
    target: Target, views: Sequence[View], table: StoredTable | None = None, sample: Sample | None = None
) -> None:
    """All or nothing. Where the engine has no transaction for it, every query is tried before any view is made."""
    schema, home = views[0].schema, target.home()
    views = [replace(view, home=home) for view in views] if home else views
    temporary = any(map(target.is_temporary, views[0].query.tables))
    if temporary and schema:
        raise SqlrelError("The model reads temporary views, so its own must be temporary too. Leave the schema out.")
    with target.transaction():
        refuse_foreign(target, views, table)
        restoring = _restoring(target, views, table)
        for view in () if target.checks_views else views:
            target.run(f"{view.body} LIMIT 0", f"The view {str(view)!r} does not fit {target}")
        with _having(target, schema):
            for query in sample.queries if sample else ():
                trial = replace(views[0], name=f"trial_{secrets.token_hex(4)}_{MARK}", query=query)
                with _on_trial(target, trial, temporary):
                    assert sample
                    sample.compare(target, trial)
        writing = f"Cannot write the table {str(table)!r} in {target}"
        ahead, afterwards = table.live_statements(lambda sql: target.run(sql, writing)) if table else ([], [])
        for statement in ahead:
            target.run(statement, writing)
        for view in views:
            target.replace_view(view, temporary)
        if target.dialect.name == "spark":
            target.run(list_views(views, temporary), f"Cannot create a view in {target}")
        _drop_spare_views(target, views)
        for statement in afterwards:
            target.run(statement, writing)
        for name, statement in restoring:
            target.run(statement, f"Your {name!r} does not fit this model. Drop it, or choose another prefix")


def _restoring(target: Target, views: Sequence[View], table: StoredTable | None) -> Rows:
    additions = target.additions(views[0].schema, [each.name for each in (*views, table) if each])
    for name in (name for name, statement in additions if statement is None):
        raise SqlrelError(
            f"Replacing the table {str(table)!r} would drop your column {name!r}. "
            "Keep that in a table of your own, or choose another prefix."
        )
    return additions


def refuse_foreign(target: Target, views: Sequence[View], table: StoredTable | None) -> None:
    schema, names = views[0].schema, [view.name for view in views]
    owners = target.owners(schema, [*names, table.name], table.refresher) if table else target.owners(schema, names)
    for name in (name for name, is_ours, _ in owners if not is_ours):
        raise SqlrelError(
            f"{target} already has a {f'{schema}.{name}' if schema else name!r} that sqlrel did not make"
            " for this purpose. "
            "Choose another prefix or schema, or drop it yourself."
        )


@contextmanager
def _having(target: Target, schema: str | None) -> Iterator[None]:
    """Creates the schema if it is missing, and drops it again if the block fails."""
    if not schema or target.has_schema(schema):
        yield
        return
    target.run(create_schema(target.dialect, schema), f"Cannot create the schema {schema!r} in {target}")
    with _undoing(target, f"DROP SCHEMA {sql_name(target.dialect, schema)}"):
        yield


@contextmanager
def _on_trial(target: Target, view: View, temporary: bool) -> Iterator[None]:
    """It stands where the real view will, so the engine stores it and finds its tables in the same way."""
    drop = f"DROP VIEW IF EXISTS {view.sql_name}"
    with _undoing(target, drop):
        for statement in view.statements(temporary):
            target.run(statement, f"The SQL of the {view.query.role} fails in {target}")
        yield
    target.run(drop, f"Cannot drop the view {str(view)!r} in {target}")


@contextmanager
def _undoing(target: Target, statement: str) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(SqlrelError):  # a failed transaction takes no more statements, but undoes its own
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
