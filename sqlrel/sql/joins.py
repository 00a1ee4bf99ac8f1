"""Joins stored tables along their links, with no cutoff."""

from sqlrel.schema.tables import Link, Schema
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.nodes import Node


def linked(dialect: Dialect, schema: Schema, link: Link, child: str, parent: str) -> Node | None:
    """The condition, for rows with these aliases."""
    own, other = schema.table(link.table), schema.table(link.to)
    pairs = ((own.column(a), other.column(b)) for a, b in zip(link.columns, link.to_columns, strict=True))
    return nodes.all_of(
        dialect.links(dialect.read(nodes.column(child, a.name), a), a, dialect.read(nodes.column(parent, b.name), b), b)
        for a, b in pairs
    )
