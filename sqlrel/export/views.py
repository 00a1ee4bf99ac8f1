"""A model's query as a view: its name, and the statements that make it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.export.queries import Query
from sqlrel.export.stacking import Layer, stacked
from sqlrel.schema.tables import Table
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MARK, Dialect
from sqlrel.sql.dialects.objects import Objects, ScoreTable
from sqlrel.sql.dialects.warehouse import Warehouse


@dataclass(frozen=True)
class View:
    name: str
    schema: str | None
    query: Query
    home: str | None = None  # the schema of the tables that the model knows by a bare name, if it must be named

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name

    @property
    def sql_name(self) -> str:
        return self.query.dialect.quoted(self.name, self.schema)

    @cached_property
    def layers(self) -> list[Layer]:
        """Any parts that it stands on, and then itself."""
        place_tables(self.query.tree, self.query.tables, home_of(self.query.dialect, self.schema, self.home))
        layers = stacked(self.query, self.name, lambda part: nodes.relation(part, namespace=self.schema))
        for layer in layers:
            check_name(layer.name, self.schema, self.query)
        return [Layer(name, f"SELECT * FROM (\n{text}\n) AS {MARK}") for name, text in layers]

    def statements(self, temporary: bool = False) -> list[str]:
        create = self.query.dialect.create_view
        return [statement for name, body in self.layers for statement in create(name, self.schema, body, temporary)]


def home_of(dialect: Dialect, schema: str | None, given: str | None) -> str | None:
    """The schema to write before a table's bare name. Most engines settle that themselves when a view is made."""
    return given or ((dialect.usual_home or schema) if schema and dialect.looks_beside_views else None)


def place_tables(tree: exp.Expr, tables: Iterable[Table], home: str | None) -> None:
    bare = {table.stored_name for table in tables if not table.namespace}
    for node in list(tree.find_all(exp.Table)) if home else ():
        if not node.db and node.name in bare:
            node.set("db", nodes.name(home or ""))


def name_views(queries: Sequence[Query], prefix: str, schema: str | None, home: str | None = None) -> list[View]:
    dialect = queries[0].dialect
    if not isinstance(prefix, str) or not all(isinstance(each, str | None) and each != "" for each in (schema, home)):
        raise SqlrelError("The views' prefix must be text, and their schema a name.")
    if schema and not dialect.has_schemas:
        raise SqlrelError(
            f"{dialect.title} has no schemas: a view must be in the file that holds its tables. Use a prefix."
        )
    if home and not isinstance(dialect, Warehouse):
        raise SqlrelError(f"{dialect.title} finds the tables by itself. Leave out --source-schema (source_schema=).")
    for query in queries:
        check_name(prefix + query.role, schema, query)
    return [View(prefix + query.role, schema, query, home) for query in queries]


def check_name(name: str, schema: str | None, query: Query) -> None:
    for each in (name, schema or ""):
        if len(each.encode()) > query.dialect.max_name_length:
            raise SqlrelError(f"The name {each!r} is over {query.dialect.max_name_length} bytes long. Shorten it.")
    for table in query.tables:
        if (table.namespace, table.stored_name.casefold()) == (schema, name.casefold()):
            raise SqlrelError(f"The model reads a table called {table.name!r}. Choose another prefix.")


def objects_of(views: Sequence[View], table: ScoreTable | None) -> Objects:
    if not views[0].schema and (dialect := views[0].query.dialect).needs_schema:
        raise SqlrelError(f"A view in {dialect.title} needs a dataset. Name one with --target-schema (schema=).")
    first, has_bare_names = views[0], not all(each.namespace for each in views[-1].query.tables)
    names = [layer.name for view in views for layer in view.layers]
    return Objects(first.schema, names, table, assumes_home=bool(first.schema and has_bare_names))
