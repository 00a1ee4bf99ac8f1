"""A seeded sample of a table's rows that depends neither on their stored order nor on their partitions."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlglot import exp

from sqlrel.schema.tables import Column, Table
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.nodes import Node
from sqlrel.sql.tables import table_rows


class RandomDraw(NamedTuple):
    size: int
    seed: int


def sampled(
    dialect: Dialect,
    table: Table,
    where: Node | None,
    identity: Sequence[Column],
    tie_break: Sequence[Node],
    sample: RandomDraw,
) -> exp.Select:
    """The rows of "t" whose identity has the lowest MD5, which is the one hash that engines agree on."""
    parts = [nodes.literal(str(sample.seed)), *(_spelled(dialect, column) for column in identity)]
    digest = nodes.call("md5", nodes.call("concat_ws", nodes.literal("|"), *parts))
    order = [nodes.ordered(node) for node in (digest, *tie_break)]
    columns = nodes.columns_of("t", table.column_names)
    return nodes.select(
        columns, table_rows(dialect, table), where=where, order=order, limit=min(sample.size, 2**31 - 1)
    )


def _spelled(dialect: Dialect, column: Column) -> Node:
    node = dialect.read(nodes.column("t", column.name), column)
    return nodes.cast(dialect.micros(node, column.type) if column.type.is_moment else node, exp.DType.TEXT)
