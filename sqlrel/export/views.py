"""The statements that make a model's views, and running them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.export.queries import Query
from sqlrel.export.targets import Target
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MARK, Dialect
from sqlrel.sql.printing import printed


@dataclass(frozen=True)
class View:
    name: str
    schema: str | None
    query: Query

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name

    @property
    def sql_name(self) -> str:
        return printed(self.query.dialect, nodes.relation(self.name, namespace=self.schema))

    @cached_property
    def body(self) -> str:
        return f"SELECT * FROM (\n{self.query.text}\n) AS {MARK}"

    def statements(self, in_place: bool = False, temporary: bool = False) -> list[str]:
        """SQLite cannot replace a view, and PostgreSQL only `in_place`, by one with the same columns."""
        if self.query.dialect.name in ("sqlite", "postgres") and not in_place:
            return [f"DROP VIEW IF EXISTS {self.sql_name}", f"CREATE VIEW {self.sql_name} AS {self.body}"]
        return [f"CREATE OR REPLACE {'TEMPORARY ' * temporary}VIEW {self.sql_name} AS {self.body}"]


def name_views(queries: Sequence[Query], prefix: str, schema: str | None) -> list[View]:
    if not isinstance(prefix, str) or not isinstance(schema, str | None) or schema == "":
        raise SqlrelError("The views' prefix must be text, and their schema a name.")
    views = [View(prefix + query.role, schema, query) for query in queries]
    for view in views:
        dialect = view.query.dialect
        if schema and dialect.name == "sqlite":
            raise SqlrelError("SQLite has no schemas: a view must be in the file that holds its tables. Use a prefix.")
        for name in (view.name, schema or ""):
            if len(name.encode()) > dialect.max_name_length:
                raise SqlrelError(f"The name {name!r} is over {dialect.max_name_length} bytes long. Shorten it.")
        if view.name.casefold() in (t.stored_name.casefold() for t in view.query.tables if t.namespace == schema):
            raise SqlrelError(f"The model reads a table called {str(view)!r}. Choose another prefix.")
    return views


def script(views: Sequence[View]) -> str:
    """It can be run again and again."""
    dialect, schema = views[0].query.dialect, views[0].schema
    statements = [_create_schema(dialect, schema)] if schema else []
    statements += [statement for view in views for statement in view.statements()]
    return "\n".join(f"{statement};\n" for statement in statements)


def create_views(target: Target, views: Sequence[View]) -> None:
    """All or nothing. Where the engine has no transaction for it, every query is tried before any view is made."""
    schema = views[0].schema
    temporary = any(map(target.is_temporary, views[0].query.tables))
    if temporary and schema:
        raise SqlrelError("The model reads temporary views, so its own must be temporary too. Leave the schema out.")
    with target.transaction():
        has_schema = not schema or target.has_schema(schema)
        for view in views if has_schema else ():
            definition = target.definition(view.name, schema)
            if definition is not None and MARK not in definition:
                raise SqlrelError(
                    f"{target} already has a {str(view)!r} that sqlrel did not make. "
                    "Choose another prefix or schema, or drop it yourself."
                )
        for view in () if target.checks_views else views:
            target.run(f"{view.body} LIMIT 0", f"The view {str(view)!r} does not fit {target}")
        if schema and not has_schema:
            target.run(_create_schema(target.dialect, schema), f"Cannot create the schema {schema!r} in {target}")
        for view in views:
            # In place, a view keeps its grants and the views that others have built on it.
            in_place = target.can_replace(view.name, schema, [*view.query.keys, *view.query.outputs])
            for statement in view.statements(in_place, temporary):
                target.run(statement, f"Cannot create the view {str(view)!r} in {target}")


def _create_schema(dialect: Dialect, schema: str) -> str:
    return printed(dialect, exp.Create(this=exp.Table(db=nodes.name(schema)), kind="SCHEMA", exists=True))
