"""Reads PostgreSQL through the user's connection, with the catalog and the types that a URL gives."""

from dataclasses import replace

from sqlrel.schema.tables import Table
from sqlrel.sources.postgres import PostgresReader
from sqlrel.sources.reader import Catalog, Hints
from sqlrel.sources.warehouses.base import OpenReader, low_bits
from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node, call, literal


class OpenPostgresReader(OpenReader, PostgresReader):
    dialect = "postgres"

    def catalog(self) -> Catalog:
        return replace(PostgresReader.catalog(self), is_large=True)

    def definition(self, view: Table) -> str | None:
        return PostgresReader.definition(self, view)

    def settle(self, table: Table, hints: Hints) -> Table:
        return PostgresReader.settle(self, table, hints)

    def hides_rows(self, table: Table) -> bool:
        name = literal(self.text(nodes.stored(table)))  # type: ignore[arg-type]
        return bool(self.rows(nodes.select({"is_active": call("row_security_active", name)}, None))[0][0])

    def bucket(self, text: Node) -> Node:
        return low_bits(call("hashtextextended", text, literal(0)))
