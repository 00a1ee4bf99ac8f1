"""A model's query as a view: its name, and the statements that make it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.export import postgres
from sqlrel.export.ownership import owners_query, text_literal
from sqlrel.export.queries import Query
from sqlrel.sql import nodes
from sqlrel.sql.dialect import DUCKDB, MARK, Dialect
from sqlrel.sql.printing import printed


@dataclass(frozen=True)
class View:
    name: str
    schema: str | None
    query: Query
    home: str = "main"  # on DuckDB, the schema of the tables that the model knows by a bare name

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name

    @property
    def sql_name(self) -> str:
        return sql_name(self.query.dialect, self.name, self.schema)

    @cached_property
    def body(self) -> str:
        # DuckDB looks for a bare name beside the view first. The other engines settle it when the view is made.
        if self.schema and self.query.dialect is DUCKDB:
            for node, table in self.query.references():
                node.set("db", nodes.name(table.namespace or self.home))
        return f"SELECT * FROM (\n{self.query.text}\n) AS {MARK}"

    def statements(self, temporary: bool = False) -> list[str]:
        """They make the view, or replace it and keep its grants and settings."""
        dialect, name = self.query.dialect, self.sql_name
        if dialect.name == "postgres":
            return [postgres.replace_view(name, text_literal(dialect, name), self.body)]
        if dialect.name == "sqlite":
            return [f"DROP VIEW IF EXISTS {name}", f"CREATE VIEW {name} AS {self.body}"]
        if dialect.name == "mysql":
            # A new view runs with its reader's rights, and so outlives its maker's account. ALTER keeps that setting.
            empty = f"CREATE SQL SECURITY INVOKER VIEW {name} AS SELECT NULL AS {MARK} LIMIT 0"
            exists = f"EXISTS ({owners_query(dialect, self.schema, [self.name])})"
            return [
                f"SET @{MARK} = if({exists}, 'DO 0', {text_literal(dialect, empty)})",
                f"PREPARE {MARK} FROM @{MARK}",
                f"EXECUTE {MARK}",
                f"ALTER DEFINER = CURRENT_USER VIEW {name} AS {self.body}",
            ]
        return [f"CREATE OR REPLACE {'TEMPORARY ' * temporary}VIEW {name} AS {self.body}"]


def name_views(queries: Sequence[Query], prefix: str, schema: str | None) -> list[View]:
    if not isinstance(prefix, str) or not isinstance(schema, str | None) or schema == "":
        raise SqlrelError("The views' prefix must be text, and their schema a name.")
    if schema and queries[0].dialect.name == "sqlite":
        raise SqlrelError("SQLite has no schemas: a view must be in the file that holds its tables. Use a prefix.")
    for query in queries:
        check_name(prefix + query.role, schema, query)
    return [View(prefix + query.role, schema, query) for query in queries]


def check_name(name: str, schema: str | None, query: Query) -> None:
    for each in (name, schema or ""):
        if len(each.encode()) > query.dialect.max_name_length:
            raise SqlrelError(f"The name {each!r} is over {query.dialect.max_name_length} bytes long. Shorten it.")
    for table in query.tables:
        if (table.namespace, table.stored_name.casefold()) == (schema, name.casefold()):
            raise SqlrelError(f"The model reads a table called {table.name!r}. Choose another prefix.")


def sql_name(dialect: Dialect, name: str, schema: str | None = None) -> str:
    return printed(dialect, nodes.relation(name, namespace=schema))


def create_schema(dialect: Dialect, schema: str) -> str:
    statement = printed(dialect, exp.Create(this=exp.Table(db=nodes.name(schema)), kind="SCHEMA", exists=True))
    if dialect.name != "postgres":
        return statement
    # It asks for the right to create a schema before it looks whether there is one.
    exists = f"EXISTS (SELECT FROM pg_namespace WHERE nspname = {text_literal(dialect, schema)})"
    return "DO " + postgres.dollar_quoted(f"BEGIN\n  IF NOT {exists} THEN\n    {statement};\n  END IF;\nEND")
