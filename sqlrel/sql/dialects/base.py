"""All that sqlrel knows of an engine: its expressions, and the statements that deploy a model there.

sqlrel destroys only what it made. A view or a procedure of ours has MARK in its definition. A table of ours has the
column SCORED_AT, and MARK in an index's name or in a comment. The column alone would not do: a user's archive has it,
and so does the history that dbt keeps.

Catalog queries and procedures are written as text, which sqlglot cannot build; every name in them is quoted by it.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence

from sqlglot import exp

from sqlrel.sql import nodes
from sqlrel.sql.dialects.expressions import Expressions
from sqlrel.sql.dialects.objects import Objects, ScoreTable
from sqlrel.sql.printing import printed

_NOT_OURS = " was not made by sqlrel. Choose another prefix, or drop it."


class Dialect(Expressions):
    has_schemas = True
    needs_schema = False  # whether views must be given one
    looks_beside_views = False  # whether a bare name in a view means a table in the view's schema, or none at all
    usual_home: str | None = None  # the schema that such names are then taken to mean
    current_schema: str | None = None  # a query for the one that they mean on a connection
    begin: Sequence[str] = ()  # the statements that start a transaction, if there are any
    checks_views = False  # whether a view that cannot run is refused, in a transaction that undoes the rest
    is_verified_by_default = False  # for an engine that sqlrel's tests cannot run on
    wants_indexes = False
    addition = "column"  # what `additions` lists that cannot be restored
    added = " is yours, and this script would drop it. Use --apply, or drop it first."
    advice: str | None = None  # for the top of each query

    # The catalog

    @abstractmethod
    def owners(self, schema: str | None, names: Sequence[str], refresher: str | None = None) -> str:
        """A query for `name`, `is_ours` and `has_scores` of each that exists. `refresher` names a procedure."""

    def additions(self, schema: str | None, names: Sequence[str]) -> str | None:
        """A query for what a user has added to these objects, if replacing them would drop it.

        It gives `name`, and in `restoring` the statement that brings it back, or NULL.
        """
        return None

    def our_views(self, schema: str | None) -> str | None:
        """A query for the names of all our views, which an engine with `max_view_bytes` needs."""
        return None

    def finds_schema(self, schema: str) -> str:
        return f"SELECT 1 FROM information_schema.schemata WHERE schema_name = {self.listed_as(schema)}"

    def listed_as(self, name: str | None) -> str:
        return self.text_literal(name and self.catalog_name(name))

    def filled(self, query: str, schema: str | None, names: Sequence[str] = (), refresher: str | None = None) -> str:
        listed = ", ".join(map(self.listed_as, names))
        return query.format(schema=self.listed_as(schema), names=listed, refresher=self.listed_as(refresher))

    # Views

    def create_schema(self, schema: str) -> list[str]:
        return [printed(self, exp.Create(this=exp.Table(db=nodes.name(schema)), kind="SCHEMA", exists=True))]

    def drop_schema(self, schema: str) -> str:
        """For one that was just made, and is empty."""
        return f"DROP SCHEMA {self.quoted(schema)}"

    def create_view(self, name: str, schema: str | None, body: str, temporary: bool = False) -> list[str]:
        """They make the view, or replace it and keep its grants and settings."""
        return [f"CREATE OR REPLACE {'TEMPORARY ' * temporary}VIEW {self.quoted(name, schema)} AS {body}"]

    def record_views(self, objects: Objects, temporary: bool = False) -> list[str]:
        """For an engine whose scripts cannot read a view's definition."""
        return []

    def checks(self, objects: Objects) -> list[str]:
        """Statements that fail if the deployment would lose something that `additions` cannot list."""
        return []

    @abstractmethod
    def guarded(self, objects: Objects, statements: list[str]) -> list[str]:
        """As a script that changes nothing if `refusal` finds a row, and is one transaction where there are any."""

    def refusal(self, objects: Objects) -> str:
        """A query for the message about the first object in the way."""
        return "\nUNION ALL\n".join(self.refusals(objects)) + " LIMIT 1"

    def refusals(self, objects: Objects) -> list[str]:
        def message(text: str) -> str:
            return self.text(self.concat([exp.Var(this="name"), nodes.literal(text)]))

        foreign = f"FROM ({self.owners(objects.schema, objects.names, objects.refresher)}) AS o WHERE NOT is_ours"
        queries = [f"SELECT {message(_NOT_OURS)} AS message {foreign}"]
        if additions := self.additions(objects.schema, objects.names):
            # A union has no order, and dropping a part of someone else's table would be the wrong advice.
            queries.append(
                f"SELECT {message(self.added)} FROM ({additions}) AS a WHERE (SELECT count(*) {foreign}) = 0"
            )
        return queries

    # The table of scores

    @abstractmethod
    def refresh(self, table: ScoreTable) -> str:
        """One statement. Readers see the old rows until all the new ones are there, and they stay if it fails."""

    @abstractmethod
    def store(self, table: ScoreTable) -> list[str]:
        """They make or replace the table, and fill it. The view is there already."""

    def store_in_script(self, table: ScoreTable) -> list[str]:
        """The same, for the engine's own client."""
        return self.store(table)

    def store_live(self, table: ScoreTable, ask: Callable[[str], object]) -> tuple[list[str], list[str]]:
        """The same, for a database that can be asked: those to run before the views are replaced, and after."""
        return [], self.store(table)

    # dbt

    def dbt_view(self) -> dict[str, object]:
        """Further settings for a view's model."""
        return {}

    def dbt_history(self, run: str | None, keys: Sequence[str], asked_by: Sequence[str]) -> dict[str, object]:
        """The settings that replace the rows of one value of the column `run` or, with none, those of the same keys."""
        key = [run] if run else list(map(self.quoted, keys))
        return {"incremental_strategy": "delete+insert", "unique_key": key if key[1:] else key[0]}

    def dbt_merge(self, run: str | None, keys: Sequence[str]) -> dict[str, object]:
        return {"incremental_strategy": "merge", "unique_key": [*filter(None, [run]), *map(self.quoted, keys)]}

    def dbt_indexes(self, columns: Sequence[str]) -> dict[str, object]:
        return {"indexes": [{"columns": list(map(self.quoted, columns))}]} if columns else {}
