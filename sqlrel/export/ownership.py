"""Asks a database which of some names are taken, and whether by objects that sqlrel made.

A view or a procedure of ours has MARK in its definition, and a table has the column SCORED_AT.
"""

from collections.abc import Sequence

from sqlrel.schema.tables import SCORED_AT
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MARK, Dialect

_IN_DUCKDB = "database_name = current_database() AND lower(schema_name) = lower(coalesce({schema}, current_schema()))"
_IN_POSTGRES = "(SELECT oid FROM pg_namespace WHERE nspname = coalesce({schema}, current_schema()))"
_IN_MYSQL = "coalesce({schema}, database())"

_OWNERS = {
    "duckdb": f"""
SELECT view_name AS name, contains(sql, '{MARK}') AS is_ours FROM duckdb_views()
WHERE {_IN_DUCKDB}
  AND view_name COLLATE NOCASE IN ({{names}})
UNION ALL
SELECT table_name, contains(sql, '{SCORED_AT}') FROM duckdb_tables()
WHERE {_IN_DUCKDB}
  AND table_name COLLATE NOCASE IN ({{names}})
""",
    "sqlite": f"""
SELECT name, instr(sql, iif(type = 'table', '{SCORED_AT}', '{MARK}')) > 0 AS is_ours FROM sqlite_master
WHERE type <> 'trigger' AND name COLLATE NOCASE IN ({{names}}, {{refresher}})
""",
    "postgres": f"""
SELECT relname AS name, CASE relkind
  WHEN 'v' THEN strpos(pg_get_viewdef(c.oid), '{MARK}') > 0
  WHEN 'r' THEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = '{SCORED_AT}')
  ELSE FALSE END AS is_ours
FROM pg_class AS c
WHERE relnamespace = {_IN_POSTGRES}
  AND relname IN ({{names}})
UNION ALL
SELECT proname, strpos(prosrc, '{MARK}') > 0 FROM pg_proc
WHERE pronamespace = {_IN_POSTGRES}
  AND proname = {{refresher}}
""",
    "mysql": f"""
SELECT table_name AS name, table_name IN (
  SELECT table_name FROM information_schema.views
  WHERE table_schema = {_IN_MYSQL} AND table_name IN ({{names}})
    AND instr(view_definition, '{MARK}')
) OR table_type <> 'VIEW' AND table_name IN (
  SELECT table_name FROM information_schema.columns
  WHERE table_schema = {_IN_MYSQL} AND table_name IN ({{names}})
    AND column_name = '{SCORED_AT}'
) AS is_ours
FROM information_schema.tables WHERE table_schema = {_IN_MYSQL} AND table_name IN ({{names}})
UNION ALL
SELECT routine_name, routine_comment = '{MARK}' FROM information_schema.routines
WHERE routine_schema = {_IN_MYSQL} AND routine_name = {{refresher}}
""",
}


def owners_query(dialect: Dialect, schema: str | None, names: Sequence[str], refresher: str | None = None) -> str:
    """It gives `name` and `is_ours` for each that exists. `refresher` names a procedure, or on SQLite a view."""
    return _OWNERS[dialect.name].format(
        schema=text_literal(dialect, schema),
        names=", ".join(text_literal(dialect, name) for name in names),
        refresher=text_literal(dialect, refresher),
    )


def text_literal(dialect: Dialect, text: str | None) -> str:
    return (text and dialect.string(text)) or dialect.text(nodes.literal(text))
