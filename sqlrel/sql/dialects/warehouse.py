"""What warehouses have in common: users open the connection, views have a length, and DDL has no transactions."""

from abc import abstractmethod
from collections.abc import Sequence

from sqlglot import exp

from sqlrel.schema.question import Length
from sqlrel.schema.tables import SCORED_AT, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialects.base import Dialect
from sqlrel.sql.dialects.expressions import MICROS_PER_DAY
from sqlrel.sql.dialects.objects import Objects, ScoreTable
from sqlrel.sql.nodes import Node


class Warehouse(Dialect):
    max_view_bytes = 200_000  # BigQuery, ClickHouse and Athena stop at about 260,000
    max_splits_in_step = 2000
    shares_rows = False  # most run a step again for each reader
    correlates = False
    conditional = "IF"
    added = " is yours, and replacing the table would drop it. Choose another prefix, or drop it first."

    def text(self, statement: Node, pretty: bool = False) -> str:
        return super().text(nodes.rewritten(statement, self.respelled), pretty)

    def respelled(self, node: Node) -> Node:
        """What to print for one node of a standard tree, whose children are respelled already."""
        return node

    def shifted(self, node: Node, type: Type, length: Length) -> Node:
        units = [("MONTH", length.months)] if length.months else []
        micros = round(length.seconds * 1e6)
        units += [("DAY", micros // MICROS_PER_DAY)] if not micros % MICROS_PER_DAY else []
        return self.later(self.convert(node, type, Type.TIMESTAMP), *[*units, ("MICROSECOND", micros)][0])

    @abstractmethod
    def later(self, timestamp: Node, unit: str, amount: int) -> Node:
        """The unit is MONTH, DAY or MICROSECOND."""

    def group_by(self, leading: Sequence[Node]) -> Sequence[Node]:
        # They may not see that two copies of an expression are the same.
        return [each if isinstance(each, exp.Column) else nodes.literal(i + 1) for i, each in enumerate(leading)]

    # Deployment

    @abstractmethod
    def catalog(self, schema: str | None) -> str:
        """A query for `name`, `is_view`, `is_ours` and `has_scores` of every table and view in the schema."""

    @abstractmethod
    def failing(self, refusal: str) -> str:
        """A statement that fails if the query gives a row, if possible with its `message`."""

    def owners(self, schema: str | None, names: Sequence[str], refresher: str | None = None) -> str:
        listed = ", ".join(map(self.listed_as, names))
        return f"SELECT name, is_ours, has_scores FROM ({self.catalog(schema)}) AS c WHERE name IN ({listed})"

    def our_views(self, schema: str | None) -> str | None:
        return f"SELECT name FROM ({self.catalog(schema)}) AS c WHERE is_view AND is_ours"

    def refusal(self, objects: Objects) -> str:
        return "SELECT message FROM ({}) AS r LIMIT 1".format("\nUNION ALL\n".join(self.refusals(objects)))

    def guarded(self, objects: Objects, statements: list[str]) -> list[str]:
        return [self.failing(self.refusal(objects)), *statements]

    def table_refusal(self, table: ScoreTable) -> str:
        """For a refresh, as the table may have become the user's since it was made. It is one line."""
        return " ".join(line.strip() for line in self.refusal(Objects(table.schema, [], table)).split("\n"))

    def misfit(self, table: ScoreTable, columns: str) -> str:
        """A query for a message if the table exists with other columns than the view's. `columns` is the catalog's.

        It is for an engine that would lose a table's policies by replacing it, so that sqlrel never does.
        """
        message = self.text_literal(f"This model needs other columns in {table}. Drop it, or choose another prefix.")
        stamp, ours = self.listed_as(SCORED_AT), ", ".join(map(self.listed_as, table.columns))
        return (
            f"SELECT {message} AS message FROM {columns} AS c WHERE table_name = {self.listed_as(table.name)} "
            f"GROUP BY table_name HAVING COUNT(CASE WHEN column_name IN ({ours}) THEN 1 END) <> {len(table.columns)} "
            f"OR MAX(CASE WHEN column_name = {stamp} THEN ordinal_position END) <> {len(table.columns) + 1}"
        )


def escaped(text: str) -> str:
    """A literal for an engine in which a backslash starts an escape. It has no line end or other control character."""
    special = {"\\": "\\\\", "'": "\\'"}
    return "'" + "".join(special.get(each, f"\\x{ord(each):02x}" if each < " " else each) for each in text) + "'"
