"""Which view's rows a deployment keeps in a table, and under what name."""

from collections.abc import Sequence

from sqlrel.errors import SqlrelError
from sqlrel.export.queries import Query
from sqlrel.export.views import View, check_name
from sqlrel.sql.dialect import MARK
from sqlrel.sql.dialects.objects import ScoreTable

TABLE_ROLES = {"predictions": "scores", "features": "feature_table"}  # by the view whose rows it holds


def stored_name(prefix: str, query: Query) -> str:
    return prefix + TABLE_ROLES.get(query.role, TABLE_ROLES["features"])


def stored_view(views: Sequence[View]) -> View:
    """That of the predictions or, if the model makes none, of its features."""
    if (view := views[-1]).query.role not in TABLE_ROLES:
        raise SqlrelError(f"The features are more than one table can hold in {view.query.dialect.title}. Learn fewer.")
    return view


def stored_table(views: Sequence[View], prefix: str) -> ScoreTable:
    view = stored_view(views)
    query, name = view.query, stored_name(prefix, view.query)
    columns = [*query.keys, *query.outputs]
    table = ScoreTable(
        query.dialect, prefix, name, view.schema, view.name, view.layers[-1].text, columns, query.asked_by
    )
    for each in (name, table.draft, f"{name}_{MARK}"):
        check_name(each, view.schema, query)
    return table
