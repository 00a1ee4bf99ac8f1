"""Guards and swaps in Spark's SQL scripts, which have no transactions and cannot read the catalog."""

from collections.abc import Sequence

from sqlrel.export.ownership import SCORED_ON, text_literal
from sqlrel.export.views import View, sql_name
from sqlrel.schema.tables import SCORED_AT
from sqlrel.sql.dialect import MARK


def list_views(views: Sequence[View], temporary: bool = False) -> str:
    """Makes the view that tells a later script which views are ours."""
    names = ", ".join(f"({text_literal(view.query.dialect, view.name)})" for view in views)
    rows = f"SELECT * FROM (SELECT * FROM VALUES {names} AS listed(name)) AS {MARK}"
    return f"CREATE OR REPLACE {'TEMPORARY ' * temporary}VIEW {_list_of(views)} AS {rows}"


def guard_views(views: Sequence[View]) -> str:
    """It fails if one of the names is taken, and is not listed as ours."""

    def guard(view: View) -> str:
        name = text_literal(view.query.dialect, view.name)
        return (
            "BEGIN DECLARE EXIT HANDLER FOR TABLE_OR_VIEW_NOT_FOUND BEGIN END; "
            f"DESCRIBE TABLE {view.sql_name}; SET foreign_name = {name}; "
            f"SET foreign_name = (SELECT if(count(*) > 0, NULL, {name}) "
            f"FROM {_list_of(views)} WHERE name = {name}); END; "
            "IF foreign_name IS NOT NULL THEN "
            "SELECT raise_error(foreign_name || ' was not made by sqlrel. Choose another prefix, or drop it.'); END IF;"
        )

    return f"BEGIN DECLARE foreign_name STRING; {' '.join(map(guard, views))} END"


def _list_of(views: Sequence[View]) -> str:
    return sql_name(views[0].query.dialect, f"{views[0].name}_{MARK}", views[0].schema)


def guard_table(table: str) -> str:
    """It fails on a table that lacks our column, or that keeps a history."""
    refusal = "raise_error('The table of scores keeps a history, and was not made by sqlrel. Choose another prefix')"
    return (
        "BEGIN DECLARE EXIT HANDLER FOR TABLE_OR_VIEW_NOT_FOUND BEGIN END; "
        f"IF (SELECT count(DISTINCT {SCORED_AT}) FROM {table}) > 1 THEN SELECT {refusal}; END IF; "
        "BEGIN DECLARE EXIT HANDLER FOR UNRESOLVED_COLUMN BEGIN END; "
        f"IF (SELECT count({SCORED_ON}) FROM {table}) > 0 THEN SELECT {refusal}; END IF; END; END"
    )


def swap_table(table: str, draft: str, old: str) -> str:
    """The older table is dropped last, so a catalog that cannot rename still has it."""
    return (
        f"DROP TABLE IF EXISTS {old}; "
        f"BEGIN DECLARE EXIT HANDLER FOR TABLE_OR_VIEW_NOT_FOUND BEGIN END; ALTER TABLE {table} RENAME TO {old}; END; "
        f"BEGIN DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN ALTER TABLE {old} RENAME TO {table}; "
        "SELECT raise_error('The new table could not be renamed, so the older one stays'); END; "
        f"ALTER TABLE {draft} RENAME TO {table}; END; DROP TABLE IF EXISTS {old};"
    )
