"""Guards and swaps in Spark's SQL scripts, which have no transactions and cannot read the catalog."""

from sqlrel.schema.tables import SCORED_AT
from sqlrel.sql.dialects.expressions import Expressions
from sqlrel.sql.dialects.objects import MARK, SCORED_ON, Objects


def list_views(dialect: Expressions, objects: Objects, temporary: bool) -> str:
    """Makes the view that tells a later script which views are ours."""
    names = ", ".join(f"({dialect.text_literal(view)})" for view in objects.views)
    rows = f"SELECT * FROM (SELECT * FROM VALUES {names} AS listed(name)) AS {MARK}"
    return f"CREATE OR REPLACE {'TEMPORARY ' * temporary}VIEW {_list_of(dialect, objects)} AS {rows}"


def guard_views(dialect: Expressions, objects: Objects) -> str:
    """It fails if one of the names is taken, and is not listed as ours."""

    def guard(view: str) -> str:
        name = dialect.text_literal(view)
        return (
            "BEGIN DECLARE EXIT HANDLER FOR TABLE_OR_VIEW_NOT_FOUND BEGIN END; "
            f"DESCRIBE TABLE {dialect.quoted(view, objects.schema)}; SET foreign_name = {name}; "
            f"SET foreign_name = (SELECT if(count(*) > 0, NULL, {name}) "
            f"FROM {_list_of(dialect, objects)} WHERE name = {name}); END; "
            "IF foreign_name IS NOT NULL THEN "
            "SELECT raise_error(foreign_name || ' was not made by sqlrel. Choose another prefix, or drop it.'); END IF;"
        )

    return f"BEGIN DECLARE foreign_name STRING; {' '.join(map(guard, objects.views))} END"


def _list_of(dialect: Expressions, objects: Objects) -> str:
    return dialect.quoted(f"{objects.views[0]}_{MARK}", objects.schema)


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
