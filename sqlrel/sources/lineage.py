"""Traces each column of a view to the columns behind it, so that hiding an outcome reaches them."""

from collections.abc import Mapping
from dataclasses import replace

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import lineage

from sqlrel.schema.tables import Schema, Table

Origin = tuple[str, str]

# Tracing is slow for the very wide views that hold exported models, which nobody learns from.
_MAX_TRACED_CHARACTERS = 50_000

_WITHOUT_QUOTES = str.maketrans("", "", "\"'`[]")


def with_origins(schema: Schema, views: Mapping[str, str | None], dialect: str) -> Schema:
    """`views` maps a view's name to its CREATE VIEW statement or its query, or to None if that is unknown."""
    direct: dict[Origin, set[Origin]] = {}
    for name, text in views.items():
        if name in schema.table_names:
            view = schema.table(name)
            for column, origins in zip(view.columns, _trace(schema, view, text, dialect), strict=True):
                direct[name, column.name] = origins
    for (name, column_name), origins in direct.items():
        behind = set(origins)
        while deeper := {deep for origin in behind for deep in direct.get(origin, ())} - behind:
            behind |= deeper
        view = schema.table(name)
        schema = schema.with_table(view.with_column(replace(view.column(column_name), origins=tuple(sorted(behind)))))
    return schema


def mentioned_tables(schema: Schema, text: str) -> list[Table]:
    """Every table that the SQL reads, and perhaps a few more."""
    plain = text.lower().translate(_WITHOUT_QUOTES)
    return [table for table in schema.tables if _occurs(table.stored_name, plain)]


def _occurs(name: str, text: str) -> bool:
    return name.lower().translate(_WITHOUT_QUOTES) in text


def _candidates(schema: Schema, view: Table, text: str | None) -> list[Table]:
    """The tables that a view may read. A bare name means one beside the view, if there is such a table."""
    tables = [table for table in (schema.tables if text is None else mentioned_tables(schema, text)) if table != view]
    near = {table.stored_name for table in tables if table.namespace in (None, view.namespace)}
    plain = (text or "").lower().translate(_WITHOUT_QUOTES)
    return [
        table
        for table in tables
        if table.namespace in (None, view.namespace) or table.stored_name not in near or _occurs(table.name, plain)
    ]


def _trace(schema: Schema, view: Table, text: str | None, dialect: str) -> list[set[Origin]]:
    known: dict[Origin, set[Origin]] = {}
    layout: dict[str, dict[str, str]] = {}
    for table in _candidates(schema, view, text):
        for column in table.columns:
            stored = table.stored_name.lower(), column.name.lower()
            known.setdefault(stored, set()).add((table.name, column.name))
            layout.setdefault(stored[0], {})[stored[1]] = "unknown"
    traced = _leaves(text, layout, dialect) if text and len(text) <= _MAX_TRACED_CHARACTERS else []
    if len(traced) == len(view.columns):
        return [{origin for leaf in leaves for origin in known.get(leaf, ())} for leaves in traced]
    # A view that cannot be traced is taken to read the columns of the same name in the tables that it mentions.
    return [{o for table in layout for o in known.get((table, c.name.lower()), ())} for c in view.columns]


def _leaves(text: str, layout: dict[str, dict[str, str]], dialect: str) -> list[set[Origin]]:
    """For each output column in order, the lower-cased (table, column) pairs that it reads."""
    try:
        statement = sqlglot.parse_one(text, dialect=dialect)
        query = statement.expression if isinstance(statement, exp.Create) else statement
        if not isinstance(query, exp.Query):
            return []
        for identifier in query.find_all(exp.Identifier):
            identifier.set("this", identifier.name.lower())
        for named in query.find_all(exp.Table, exp.Column):
            named.set("db", None)
            named.set("catalog", None)
        outputs = lineage(None, query, schema=layout, dialect=dialect)
    except (SqlglotError, RecursionError):
        return []
    return [
        {
            (node.expression.name, exp.to_column(node.name, dialect=dialect).name)
            for node in output.walk()
            if isinstance(node.expression, exp.Table)
        }
        for output in outputs.values()
    ]
