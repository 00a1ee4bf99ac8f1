"""BigQuery's GoogleSQL. A DATETIME has no zone, and a TIMESTAMP is always converted by way of UTC."""

import re
from collections.abc import Sequence

from sqlglot import exp

from sqlrel.language.functions import Statistic
from sqlrel.schema.tables import SCORED_AT, Column, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialects.expressions import MICROS_PER_DAY, NUMBER_PATTERN, TIME_OF_DAY_PATTERN
from sqlrel.sql.dialects.objects import MARK, SCORED_ON, Objects, ScoreTable
from sqlrel.sql.dialects.warehouse import Warehouse, escaped
from sqlrel.sql.nodes import Node, binary, call, literal

_UTC = literal("UTC")
_HAVING = "table_name IN (SELECT table_name FROM {views}.COLUMNS WHERE column_name = 'COLUMN')"
_CATALOG = f"""
SELECT table_name AS name, table_type = 'VIEW' AS is_view, IF(table_type = 'VIEW',
  table_name IN (SELECT table_name FROM {{views}}.VIEWS WHERE STRPOS(view_definition, '{MARK}') > 0),
  table_name IN (SELECT table_name FROM {{views}}.TABLE_OPTIONS
    WHERE option_name = 'labels' AND STRPOS(option_value, '{MARK}') > 0)
  AND NOT {_HAVING.replace("COLUMN'", SCORED_ON + "'")}) AS is_ours,
  {_HAVING.replace("COLUMN'", SCORED_AT + "'")} AS has_scores
FROM {{views}}.TABLES
"""


class Bigquery(Warehouse):
    name = "bigquery"
    title = "BigQuery"
    has_arrays = True
    max_columns = 10_000
    two_pass = frozenset({Statistic.MODE, Statistic.MEDIAN})
    needs_schema = True
    looks_beside_views = True
    is_verified_by_default = True

    def string(self, text: str) -> str | None:
        return escaped(text)

    def column_name(self, wanted: str) -> str:
        return re.sub(r"[^A-Za-z0-9_]", "_", wanted)

    def parameter(self, number: int) -> Node:
        return exp.Var(this=f"@p{number}")

    def respelled(self, node: Node) -> Node:
        if isinstance(node, exp.Identifier) and node.quoted:  # here too a backslash starts an escape
            return exp.Var(this="`" + escaped(node.name)[1:-1].replace("`", "\\`") + "`")
        if isinstance(node, exp.Window) and node.args.get("partition_by"):  # it cannot partition by a double
            return exp.Window(**{**node.args, "partition_by": list(map(_as_string, node.args["partition_by"]))})
        return node

    def read(self, stored: Node, column: Column) -> Node:
        node = self.cleaned(stored, column)
        if column.type is Type.TEXT:
            return _as_string(node)  # which drops a collation
        # A load from Parquet makes a TIMESTAMP of an unzoned time. The cast reads that in the default zone, UTC.
        return nodes.cast_as(node, "DATETIME") if column.type is Type.TIMESTAMP else node

    def real(self, number: float) -> Node:
        return exp.Literal(this=repr(float(number)), is_string=False)

    def nth(self, numbers: str, position: Node) -> Node:
        return exp.Tag(prefix=f"[{numbers}][ORDINAL(", this=position, postfix=")]")

    def number(self, node: Node, column: Column) -> Node:
        return super().number(nodes.cast_as(node, "INT64") if column.type is Type.BOOLEAN else node, column)

    def parse(self, text: Node, to: str) -> Node:
        kind = "FLOAT64" if to == nodes.DOUBLE else "NUMERIC"
        number = exp.Tag(prefix="SAFE_CAST(", this=call("trim", text), postfix=f" AS {kind})")
        return nodes.when(call("regexp_contains", text, literal(NUMBER_PATTERN)), number)

    def quotient(self, whole: Node, divisor: int) -> Node:
        return call("div", whole, literal(divisor))

    def text_length(self, text: Node) -> Node:
        return call("length", text)

    def has_part(self, text: Node, part: Node) -> Node:
        return binary(call("strpos", text, part), ">", literal(0))

    def same(self, left: Node, right: Node) -> Node:
        # An outer join needs an equality.
        return binary(call("to_json_string", _as_string(left)), "=", call("to_json_string", _as_string(right)))

    def rows(self, rows: Sequence[list[Node]], alias: str) -> Node:
        def record(row: list[Node], is_named: bool) -> Node:
            named = (exp.Alias(this=each, alias=nodes.name(f"column{i + 1}")) for i, each in enumerate(row))
            return (
                exp.Tuple(expressions=row)
                if row[1:] and not is_named
                else call("struct", *(named if is_named else row))
            )

        listed = exp.Array(expressions=[record(row, not i) for i, row in enumerate(rows)])
        return nodes.subquery(nodes.everything(call("unnest", listed)), alias)

    def micros(self, node: Node, type: Type) -> Node:
        if type is Type.DATE:
            return binary(self.day(node, type), "*", literal(MICROS_PER_DAY))
        return call("unix_micros", self.convert(node, type, Type.ZONED))

    def from_micros(self, micros: Node) -> Node:
        return call("datetime", call("timestamp_micros", micros), _UTC)

    def day(self, node: Node, type: Type) -> Node:
        return call("unix_date", self.convert(node, type, Type.DATE))

    def first_of_month(self, year: Node, month: Node) -> Node:
        return call("date", year, month, literal(1))

    def is_time_of_day(self, text: Node) -> Node:
        return call("regexp_contains", text, literal(TIME_OF_DAY_PATTERN))

    def calendar(self, part: str, node: Node, type: Type) -> Node:
        unit = exp.Var(this="DAYOFWEEK" if part == "weekday" else part.upper())
        number = exp.Extract(this=unit, expression=self.convert(node, type, Type.TIMESTAMP))
        if part != "weekday":
            return number
        return binary(binary(binary(number, "+", literal(5)), "%", literal(7)), "+", literal(1))  # its Sunday is 1

    def timestamp_of(self, text: Node) -> Node:
        return nodes.cast_as(text, "DATETIME")

    def convert(self, node: Node, given: Type, wanted: Type) -> Node:
        if given is wanted:
            return node
        function = {Type.DATE: "date", Type.TIMESTAMP: "datetime", Type.ZONED: "timestamp"}[wanted]
        return call(function, node, *[_UTC] * (Type.ZONED in (given, wanted)))

    def later(self, timestamp: Node, unit: str, amount: int) -> Node:
        return call("datetime_add", timestamp, exp.Var(this=f"INTERVAL {amount} {unit}"))

    def latest(self, value: Node, recency: Node) -> Node:
        known = nodes.when(nodes.is_known(value), recency)
        return call("any_value", exp.HavingMax(this=value, expression=known, max=False))

    def slope(self, value: Node, time: Node) -> Node:
        return nodes.divide(call("covar_pop", value, time), call("var_pop", nodes.when(nodes.is_known(value), time)))

    # Deployment

    def _catalog_of(self, schema: str | None) -> str:
        return f"{self.quoted(schema or '')}.INFORMATION_SCHEMA"

    def catalog(self, schema: str | None) -> str:
        return _CATALOG.format(views=self._catalog_of(schema))

    def finds_schema(self, schema: str) -> str:
        """It fails if the dataset is missing. A new one would need a location, which is the user's to choose."""
        return f"SELECT COUNT(*) FROM {self._catalog_of(schema)}.TABLES"

    def create_schema(self, schema: str) -> list[str]:
        return []

    def failing(self, refusal: str) -> str:
        return f"SELECT IF(COUNT(*) > 0, ERROR(MAX(message)), TRUE) AS passes FROM ({refusal})"

    def checks(self, objects: Objects) -> list[str]:
        columns = f"{self._catalog_of(objects.schema)}.COLUMNS"
        return [self.failing(self.misfit(objects.table, columns))] if objects.table else []

    def refresh(self, table: ScoreTable) -> str:
        rows = f"{table.rows(by_name=True)} WHERE ({self.failing(self.table_refusal(table))})"
        return (
            f"MERGE {table.sql_name} AS t USING ({rows}) AS s ON FALSE WHEN NOT MATCHED BY SOURCE THEN DELETE "
            f"WHEN NOT MATCHED THEN INSERT ({table.all_columns}) VALUES ({table.all_columns})"
        )

    def store(self, table: ScoreTable) -> list[str]:
        options = f"OPTIONS (labels = [('{MARK}', 'true')])"
        return [f"CREATE TABLE IF NOT EXISTS {table.sql_name} {options} AS {table.rows()} LIMIT 0", self.refresh(table)]

    def dbt_history(self, run: str | None, keys: Sequence[str], asked_by: Sequence[str]) -> dict[str, object]:
        return self.dbt_merge(run, keys)

    # Nested values

    def parsed_json(self, text: Node) -> Node:
        return exp.Tag(prefix="SAFE.PARSE_JSON(", this=text, postfix=", wide_number_mode => 'round')")

    def as_json(self, value: Node) -> Node:
        return call("to_json", value)

    def json_text(self, document: Node) -> Node:
        return call("to_json_string", document)

    def member(self, document: Node, keys: Sequence[str]) -> Node:
        for key in keys:
            document = exp.Bracket(this=document, expressions=[literal(key)])
        return document

    def scalar(self, document: Node) -> Node:
        return call("json_value", document)

    def items(self, document: Node, alias: str) -> tuple[Node, exp.Join | None]:
        rows = exp.Alias(this=call("unnest", call("json_query_array", document)), alias=nodes.name(alias))
        return exp.Column(this=nodes.name(alias)), exp.Join(this=rows, kind="CROSS")


def _as_string(node: Node) -> Node:
    return node if isinstance(node, exp.Cast) and node.is_type(exp.DType.TEXT) else nodes.cast(node, exp.DType.TEXT)
