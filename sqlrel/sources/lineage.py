"""Traces each column of a view to the columns behind it, so that hiding an outcome reaches them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema

from sqlrel.schema.tables import Dependency, Role, Schema, Table
from sqlrel.sources.tracing import Relation, Sources, Tracer, UntraceableError

# Tracing is slow for the very wide views that hold exported models, which nobody learns from.
_MAX_TRACED_CHARACTERS = 50_000

_WITHOUT_QUOTES = str.maketrans("", "", "\"'`[]")


def with_origins(schema: Schema, views: Mapping[str, str | None], dialect: str) -> Schema:
    """`views` maps a view's name to its CREATE VIEW statement or its query, or to None if that is unknown."""
    lineage = _Lineage(schema, views, dialect)
    for view in (table for table in schema.tables if table.name in views):
        columns = []
        for column, found in zip(view.columns, lineage.of(view), strict=True):
            origins = sorted({(each.table, each.column) for each in found if each.role is Role.VALUE})
            columns.append(replace(column, origins=tuple(origins), dependencies=tuple(sorted(found))))
        schema = schema.with_table(replace(view, columns=tuple(columns)))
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
    near = {table.stored_name.lower() for table in tables if table.namespace in (None, view.namespace)}
    plain = (text or "").lower().translate(_WITHOUT_QUOTES)
    return [
        table
        for table in tables
        if table.namespace in (None, view.namespace)
        or table.stored_name.lower() not in near
        or _occurs(table.name, plain)
    ]


class _Lineage:
    def __init__(self, schema: Schema, views: Mapping[str, str | None], dialect: str) -> None:
        self._schema, self._views, self._dialect = schema, views, dialect
        self._parsed = cache(self._parse)
        self._open: list[str] = []  # the views being followed, each inside the one before

    def of(self, view: Table) -> list[set[Dependency]]:
        def opened(name: str) -> Relation:
            tables = self._parsed(self._open[-1])[1]
            found = [each for each in tables if each.stored_name.lower() == name and each.name not in self._open]
            if found[1:]:
                raise UntraceableError
            return Relation() if not found else tracer.scan(found[0], behind(found[0]))

        def behind(table: Table) -> Relation | None:
            if table.name not in self._views:
                return None
            query, tables = self._parsed(table.name)
            self._open.append(table.name)
            try:
                with suppress(UntraceableError, RecursionError):
                    if (
                        query
                        and tables
                        and len((found := tracer.query(query, Sources(), {})).columns) == len(table.columns)
                    ):
                        return found
                return tracer.unknown(self._guessed(table)) if tables else None
            finally:
                self._open.pop()

        tracer = Tracer(opened)
        try:
            traced = behind(view)
        except UntraceableError:
            return self._guessed(view)
        names = view.column_names

        def named(each: Dependency) -> Dependency:
            return replace(each, bounds=tuple(replace(b, not_before=names[int(b.not_before)]) for b in each.bounds))

        return [set(map(named, found)) for found in traced.dependencies()] if traced else [set() for _ in names]

    def _guessed(self, view: Table) -> list[set[Dependency]]:
        """A view that cannot be traced may read anything in its tables, and shows the columns of the same name."""
        tables, waiting = dict[str, Table](), [view]
        while waiting:
            name = waiting.pop().name
            new = [each for each in self._parsed(name)[1] if each.name not in tables] if name in self._views else []
            tables |= {each.name: each for each in new}
            waiting += new
        tables.pop(view.name, None)
        alike: dict[str, set[Dependency]] = {}
        for name, column in ((name, column) for name, table in tables.items() for column in table.column_names):
            alike.setdefault(column.lower(), set()).add(Dependency(name, column, Role.VALUE))
        anything = {Dependency(name, role=Role.UNKNOWN) for name in tables}
        return [anything | alike.get(name.lower(), set()) for name in view.column_names]

    def _parse(self, name: str) -> tuple[exp.Query | None, list[Table]]:
        """The view's query, in lower case and with each column's table named; and the tables that it may read."""
        text = self._views[name]
        tables = _candidates(self._schema, self._schema.table(name), text)
        if not text or len(text) > _MAX_TRACED_CHARACTERS:
            return None, tables
        with suppress(SqlglotError, RecursionError):
            statement = sqlglot.parse_one(text, dialect=self._dialect)
            query = statement.expression if isinstance(statement, exp.Create) else statement
            if isinstance(query, exp.Query):
                for identifier in query.find_all(exp.Identifier):
                    identifier.set("this", identifier.name.lower())
                    identifier.set("quoted", True)
                for named in query.find_all(exp.Table, exp.Column):
                    named.set("db", None)
                    named.set("catalog", None)
                read = {each.name for each in query.find_all(exp.Table)}
                tables = [each for each in tables if each.stored_name.lower() in read]
                layout: dict[str, object] = {
                    each.stored_name.lower(): {column.lower(): "unknown" for column in each.column_names}
                    for each in tables
                }
                known = MappingSchema(layout, dialect=self._dialect, normalize=False)
                return qualify(query, dialect=self._dialect, schema=known, validate_qualify_columns=False), tables
        return None, tables
