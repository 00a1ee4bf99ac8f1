"""Asks a database which of some names are taken, and whether by objects that sqlrel made.

A view or a procedure of ours has MARK in its definition. A table of ours has the column SCORED_AT, and an index with
MARK in its name. The column alone would not do: a user's archive has it, and so does the history that dbt keeps.
"""

from collections.abc import Sequence

from sqlrel.schema.tables import SCORED_AT
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MARK, Dialect

_IN_DUCKDB = "database_name = current_database() AND lower(schema_name) = lower(coalesce({schema}, current_schema()))"
_IN_POSTGRES = "(SELECT oid FROM pg_namespace WHERE nspname = coalesce({schema}, current_schema()))"
_IN_MYSQL = "coalesce({schema}, database())"

SCORED_ON = "sqlrel_scored_on"  # the day, in a history that dbt keeps


def _postgres_has(column: str) -> str:
    return f"EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attname = '{column}')"


def _mysql_among(catalog: str, condition: str) -> str:
    return (
        f"table_name IN (\n  SELECT table_name FROM information_schema.{catalog}\n"
        f"  WHERE table_schema = {_IN_MYSQL} AND table_name IN ({{names}}) AND {condition})"
    )


_OWNERS = {
    "duckdb": f"""
SELECT view_name AS name, contains(sql, '{MARK}') AS is_ours, FALSE AS has_scores FROM duckdb_views()
WHERE {_IN_DUCKDB}
  AND view_name COLLATE NOCASE IN ({{names}})
UNION ALL
SELECT table_name, NOT contains(sql, '{SCORED_ON}')
  AND table_oid IN (SELECT table_oid FROM duckdb_indexes() WHERE contains(index_name, '{MARK}')),
  contains(sql, '{SCORED_AT}')
FROM duckdb_tables()
WHERE {_IN_DUCKDB}
  AND table_name COLLATE NOCASE IN ({{names}})
""",
    "sqlite": f"""
SELECT name, CASE type
  WHEN 'table' THEN NOT instr(sql, '{SCORED_ON}')
    AND name IN (SELECT tbl_name FROM sqlite_master WHERE type = 'index' AND instr(name, '{MARK}'))
  ELSE instr(sql, '{MARK}') > 0 END AS is_ours,
  type = 'table' AND instr(sql, '{SCORED_AT}') > 0 AS has_scores
FROM sqlite_master
WHERE type <> 'trigger' AND name COLLATE NOCASE IN ({{names}}, {{refresher}})
""",
    "postgres": f"""
SELECT relname AS name, CASE relkind
  WHEN 'v' THEN strpos(pg_get_viewdef(c.oid), '{MARK}') > 0
  WHEN 'r' THEN NOT {_postgres_has(SCORED_ON)}
    AND EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND strpos(indexrelid::regclass::text, '{MARK}') > 0)
  ELSE FALSE END AS is_ours,
  {_postgres_has(SCORED_AT)} AS has_scores
FROM pg_class AS c
WHERE relnamespace = {_IN_POSTGRES}
  AND relname IN ({{names}})
UNION ALL
SELECT proname, strpos(prosrc, '{MARK}') > 0, FALSE FROM pg_proc
WHERE pronamespace = {_IN_POSTGRES}
  AND proname = {{refresher}}
""",
    "mysql": f"""
SELECT table_name AS name, {_mysql_among("views", f"instr(view_definition, '{MARK}')")}
OR {_mysql_among("statistics", f"index_name = '{MARK}'")}
AND NOT {_mysql_among("columns", f"column_name = '{SCORED_ON}'")} AS is_ours,
{_mysql_among("columns", f"column_name = '{SCORED_AT}'")} AS has_scores
FROM information_schema.tables WHERE table_schema = {_IN_MYSQL} AND table_name IN ({{names}})
UNION ALL
SELECT routine_name, instr(routine_comment, '{MARK}') = 1, FALSE FROM information_schema.routines
WHERE routine_schema = {_IN_MYSQL} AND routine_name = {{refresher}}
""",
}

# What a user has added to our views and table on the engines that drop it with them, and the statement that restores
# it. A column of theirs has none.
_ADDITIONS = {
    "duckdb": f"""
SELECT index_name AS name, sql AS restoring FROM duckdb_indexes()
WHERE {_IN_DUCKDB} AND table_name IN ({{names}}) AND NOT contains(index_name, '{MARK}')
UNION ALL
SELECT 'comment on ' || name, format('COMMENT ON {{{{}}}} "{{{{}}}}"."{{{{}}}}" IS ''{{{{}}}}''',
  kind, replace(schema_name, '"', '""'), replace(name, '"', '""'), replace(comment, '''', ''''''))
FROM (
  SELECT 'TABLE' AS kind, database_name, schema_name, table_name AS name, comment FROM duckdb_tables()
  UNION ALL SELECT 'VIEW', database_name, schema_name, view_name, comment FROM duckdb_views())
WHERE {_IN_DUCKDB} AND name IN ({{names}}) AND comment <> ''
UNION ALL
SELECT column_name, NULL FROM duckdb_columns()
WHERE {_IN_DUCKDB} AND table_name IN ({{names}})
QUALIFY column_index > max(column_index) FILTER (column_name = '{SCORED_AT}') OVER (PARTITION BY table_name)
""",
    "sqlite": f"""
SELECT name, sql AS restoring FROM sqlite_master
WHERE type IN ('index', 'trigger') AND tbl_name COLLATE NOCASE IN ({{names}}) AND NOT instr(name, '{MARK}')
UNION ALL
SELECT c.name, NULL FROM sqlite_master AS t, pragma_table_xinfo(iif(t.type = 'table', t.name, NULL)) AS c
WHERE t.name IN ({{names}}) AND c.cid > (SELECT cid FROM pragma_table_xinfo(t.name) WHERE name = '{SCORED_AT}')
""",
}


def owners_query(dialect: Dialect, schema: str | None, names: Sequence[str], refresher: str | None = None) -> str:
    """It gives `name`, `is_ours` and `has_scores` for each that exists.

    `refresher` names a procedure, or on SQLite a view.
    """
    return _filled(_OWNERS[dialect.name], dialect, schema, names, refresher)


def additions_query(dialect: Dialect, schema: str | None, names: Sequence[str]) -> str | None:
    """It gives `name` and `restoring`. There is none for an engine whose own statements keep the additions."""
    return _filled(_ADDITIONS[dialect.name], dialect, schema, names) if dialect.name in _ADDITIONS else None


def _filled(
    query: str, dialect: Dialect, schema: str | None, names: Sequence[str], refresher: str | None = None
) -> str:
    return query.format(
        schema=text_literal(dialect, schema),
        names=", ".join(text_literal(dialect, name) for name in names),
        refresher=text_literal(dialect, refresher),
    )


def text_literal(dialect: Dialect, text: str | None) -> str:
    return (text and dialect.string(text)) or dialect.text(nodes.literal(text))
