"""The statements that deploy a model, as a script for the engine's own client."""

from collections.abc import Sequence

from sqlglot import exp

from sqlrel.export import spark
from sqlrel.export.ownership import additions_query, owners_query
from sqlrel.export.postgres import dollar_quoted
from sqlrel.export.stored import StoredTable
from sqlrel.export.views import View, create_schema, sql_name
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MARK
from sqlrel.sql.printing import comment

_NOT_OURS = " was not made by sqlrel. Choose another prefix, or drop it."
_ADDED = " is yours, and this script would drop it. Use --apply, or drop it first."


def script(views: Sequence[View], table: StoredTable | None = None) -> str:
    """It can be run again and again. It replaces only what is ours, and is one transaction where there are any."""
    dialect, schema = views[0].query.dialect, views[0].schema
    statements = [create_schema(dialect, schema)] if schema else []
    statements += [spark.list_views(views)] if dialect.name == "spark" else []
    statements += [statement for view in views for statement in view.statements()]
    statements += table.script() if table else []
    text = joined(_guarded(views, table, statements))
    return "\n".join([comment(f"To refresh {table}, run:"), comment(f"  {table.refresh};"), text]) if table else text


def joined(statements: Sequence[str]) -> str:
    return "\n".join(f"{statement};\n" for statement in statements)


def _guarded(views: Sequence[View], table: StoredTable | None, statements: list[str]) -> list[str]:
    dialect = views[0].query.dialect
    if dialect.name == "spark":
        guards = [spark.guard_table(sql_name(dialect, table.name, views[0].schema))] if table else []
        return [spark.guard_views(views), *guards, *statements]
    refusal = _refusal(views, table)
    if dialect.name == "mysql":
        # Outside a procedure nothing can raise an error, but a wrong setting is refused with its text.
        return [f"SET SESSION sql_mode = coalesce(replace(({refusal}), ',', ''), @@sql_mode)", *statements]
    if dialect.name == "postgres":
        guard = (
            f"DECLARE refusal text := ({refusal});\n"
            "BEGIN\n  IF refusal IS NOT NULL THEN RAISE EXCEPTION '%', refusal; END IF;\nEND"
        )
        return ["BEGIN", f"DO {dollar_quoted(guard)}", *statements, "COMMIT"]
    if dialect.name == "duckdb":
        return ["BEGIN", f"SELECT error(message) AS refusal FROM ({refusal})", *statements, "COMMIT"]
    made = [view.sql_name for view in views] + ([sql_name(dialect, table.name)] if table else [])
    return _checked_last(refusal, statements, made)


def _checked_last(refusal: str, statements: list[str], made: list[str]) -> list[str]:
    """SQLite's shell goes on after an error, so the check comes last, and undoes the whole transaction."""
    checks = (
        'CONSTRAINT "An object of one of these names, or an addition to it, was not made by sqlrel. '
        'Choose another prefix, or use --apply"\n'
        "    CHECK (NOT is_over OR refusal IS NULL),\n"
        '  CONSTRAINT "A statement failed, so nothing was changed" CHECK (NOT is_over OR is_made)'
    )
    # A view that cannot run is refused only when it is read.
    run = " AND ".join(f"NOT EXISTS (SELECT * FROM (SELECT * FROM {name} LIMIT 0))" for name in made)
    return [
        "BEGIN",
        f"CREATE TEMPORARY TABLE {MARK} (\n  refusal, is_made DEFAULT 0, is_over DEFAULT 0,\n  {checks}\n)",
        f"INSERT INTO {MARK} (refusal) SELECT ({refusal})",
        *statements,
        f"UPDATE {MARK} SET is_made = {run}",
        f"UPDATE OR ROLLBACK {MARK} SET is_over = 1",
        f"DROP TABLE IF EXISTS temp.{MARK}",
        "COMMIT",
    ]


def _refusal(views: Sequence[View], table: StoredTable | None) -> str:
    """A query for the message about the first object in the way."""
    dialect, schema = views[0].query.dialect, views[0].schema
    names = [each.name for each in (*views, table) if each]

    def message(text: str) -> str:
        return dialect.text(dialect.concat([exp.Var(this="name"), nodes.literal(text)]))

    owners = owners_query(dialect, schema, names, table.refresher if table else None)
    queries = [f"SELECT {message(_NOT_OURS)} AS message FROM ({owners}) AS o WHERE NOT is_ours"]
    if additions := additions_query(dialect, schema, names):
        queries.append(f"SELECT {message(_ADDED)} FROM ({additions}) AS a")
    if dialect.name == "duckdb" and schema and not all(each.namespace for each in views[-1].query.tables):
        wrong_home = "These views would read the schema main, which is not the current one. Use --apply, or USE main."
        queries.append(f"SELECT '{wrong_home}' WHERE current_schema() <> 'main'")
    return "\nUNION ALL\n".join(queries) + " LIMIT 1"
