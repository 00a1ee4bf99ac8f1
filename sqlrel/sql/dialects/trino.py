"""Trino. Its names are in lower case, and its own functions for time stop at milliseconds."""

import re
from collections.abc import Sequence
from datetime import datetime

from sqlglot import exp

from sqlrel.language.functions import Statistic
from sqlrel.schema.tables import SCORED_AT, Column, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialects.expressions import MICROS_PER_DAY, NUMBER_PATTERN, TIME_OF_DAY_PATTERN
from sqlrel.sql.dialects.objects import MARK, SCORED_ON, ScoreTable
from sqlrel.sql.dialects.warehouse import Warehouse
from sqlrel.sql.nodes import Node, binary, call, literal

_EPOCH = datetime(1970, 1, 1)
_NAIVE = "TIMESTAMP(6)"  # a plain TIMESTAMP has milliseconds
_HERE = "table_schema = {schema}"
_HAVING = f"table_name IN (SELECT table_name FROM information_schema.columns WHERE {_HERE} AND column_name = 'COLUMN')"
_CATALOG = f"""
SELECT table_name AS name, table_type = 'VIEW' AS is_view, if(table_type = 'VIEW',
  table_name IN (SELECT table_name FROM information_schema.views WHERE {_HERE}
    AND strpos(view_definition, '{MARK}') > 0),
  table_name IN (SELECT table_name FROM system.metadata.table_comments
    WHERE catalog_name = current_catalog AND schema_name = {{schema}} AND comment = '{MARK}')
  AND NOT {_HAVING.replace("COLUMN", SCORED_ON)}) AS is_ours,
  {_HAVING.replace("COLUMN", SCORED_AT)} AS has_scores
FROM information_schema.tables WHERE {_HERE}
"""
_ADDITIONS = f"""
SELECT column_name AS name, CAST(NULL AS VARCHAR) AS restoring FROM (
  SELECT column_name, ordinal_position,
    max(if(column_name = '{SCORED_AT}', ordinal_position)) OVER (PARTITION BY table_name) AS stamp
  FROM information_schema.columns WHERE {_HERE} AND table_name IN ({{names}})) WHERE ordinal_position > stamp
"""


class Trino(Warehouse):
    name = "trino"
    title = "Trino"
    max_table_reads = 300  # with several times as many, planning takes minutes
    two_pass = frozenset({Statistic.MODE, Statistic.MEDIAN})
    max_splits_in_step = 400  # an expression becomes one Java method, of at most 64 kB
    advice = "If Trino says that it has too many stages, raise query.max-stage-count in the coordinator's settings."

    def column_name(self, wanted: str) -> str:
        return wanted.lower()

    def catalog_name(self, name: str) -> str:
        return name.lower()

    def string(self, text: str) -> str | None:
        if not re.search("[\0-\x1f]", text):
            return None
        return "U&'" + re.sub(r"[\0-\x1f\\']", lambda found: f"\\{ord(found[0]):04X}", text) + "'"

    def parameter(self, number: int) -> Node:
        return exp.Var(this="?")

    def carried(self, total: Node) -> Node:
        return nodes.when(nodes.is_known(total), total)  # it would copy in a column that is read once

    def read(self, stored: Node, column: Column) -> Node:
        node = self.cleaned(stored, column)
        if column.type is Type.TEXT:
            return nodes.cast(node, exp.DType.TEXT)  # it may be padded or a UUID
        return nodes.cast_as(node, _NAIVE) if column.type is Type.TIMESTAMP else node

    def parse(self, text: Node, to: str) -> Node:
        pattern = literal(NUMBER_PATTERN.replace("[[:space:]]", r"\s"))  # alone, the cast would read '1d' and '1f'
        number = exp.Tag(prefix="TRY_CAST(", this=call("trim", text), postfix=f" AS {to})")
        return nodes.when(call("regexp_like", text, pattern), number)

    def quotient(self, whole: Node, divisor: int) -> Node:
        return exp.Paren(this=exp.Div(this=nodes.operand(whole), expression=literal(divisor), typed=True))

    def text_length(self, text: Node) -> Node:
        return call("length", text)

    def has_part(self, text: Node, part: Node) -> Node:
        return binary(call("strpos", text, part), ">", literal(0))

    def same(self, left: Node, right: Node) -> Node:
        # A join by IS NOT DISTINCT FROM compares every pair of rows. Here NULL becomes an empty array.
        def listed(value: Node) -> Node:
            is_known = exp.Lambda(this=nodes.is_known(item := exp.Var(this="item")), expressions=[item])
            return call("filter", exp.Array(expressions=[value]), is_known)

        return binary(listed(left), "=", listed(right))

    def micros(self, node: Node, type: Type) -> Node:
        if type is Type.DATE:
            return binary(self.day(node, type), "*", literal(MICROS_PER_DAY))
        # Only its text has a timestamp's microseconds exactly.
        naive = self.convert(node, type, Type.TIMESTAMP)
        seconds = call(
            "date_diff", literal("second"), self.timestamp(_EPOCH), call("date_trunc", literal("second"), naive)
        )
        fraction = nodes.cast(call("substr", nodes.cast(naive, exp.DType.TEXT), literal(-6)), exp.DType.BIGINT)
        return binary(binary(seconds, "*", literal(1_000_000)), "+", fraction)

    def from_micros(self, micros: Node) -> Node:
        nanos = binary(nodes.cast_as(micros, "DECIMAL(20, 0)"), "*", literal(1000))
        return self.convert(call("from_unixtime_nanos", nanos), Type.ZONED, Type.TIMESTAMP)

    def day(self, node: Node, type: Type) -> Node:
        epoch = nodes.cast(literal("1970-01-01"), exp.DType.DATE)
        return call("date_diff", literal("day"), epoch, self.convert(node, type, Type.DATE))

    def first_of_month(self, year: Node, month: Node) -> Node:
        months = nodes.total([binary(year, "*", literal(12)), month, literal(-1970 * 12 - 1)])
        return call("date_add", literal("month"), months, nodes.cast(literal("1970-01-01"), exp.DType.DATE))

    def is_time_of_day(self, text: Node) -> Node:
        return call("regexp_like", text, literal(TIME_OF_DAY_PATTERN))

    def calendar(self, part: str, node: Node, type: Type) -> Node:
        return call("day_of_week" if part == "weekday" else part, self.convert(node, type, Type.TIMESTAMP))

    def now(self) -> Node:
        return exp.Var(this="current_timestamp(6)")

    def timestamp_of(self, text: Node) -> Node:
        return nodes.cast_as(text, _NAIVE)

    def convert(self, node: Node, given: Type, wanted: Type) -> Node:
        if given is wanted:
            return node
        if given is Type.ZONED:
            node = call("at_timezone", node, literal("UTC"))
        node = nodes.cast_as(node, "DATE" if wanted is Type.DATE else _NAIVE)
        return call("with_timezone", node, literal("UTC")) if wanted is Type.ZONED else node

    def later(self, timestamp: Node, unit: str, amount: int) -> Node:
        if unit != "MICROSECOND":
            return call("date_add", literal(unit.lower()), literal(amount), timestamp)
        if not amount % 1000:
            return call("date_add", literal("millisecond"), literal(amount // 1000), timestamp)
        return self.from_micros(binary(self.micros(timestamp, Type.TIMESTAMP), "+", literal(amount)))

    def count_distinct(self, value: Node) -> Node:
        # Each COUNT(DISTINCT) would be another stage.
        return nodes.coalesce(call("cardinality", call("histogram", value)), 0)

    def latest(self, value: Node, recency: Node) -> Node:
        return call("min_by", value, nodes.when(nodes.is_known(value), recency))

    # Deployment

    def filled(self, query: str, schema: str | None, names: Sequence[str] = (), refresher: str | None = None) -> str:
        return super().filled(query if schema else query.replace("{schema}", "current_schema"), schema, names)

    def catalog(self, schema: str | None) -> str:
        return self.filled(_CATALOG, schema)

    def additions(self, schema: str | None, names: Sequence[str]) -> str | None:
        return self.filled(_ADDITIONS, schema, names)

    def create_view(self, name: str, schema: str | None, body: str, temporary: bool = False) -> list[str]:
        # Otherwise its readers would get past row filters.
        return [f"CREATE OR REPLACE VIEW {self.quoted(name, schema)} SECURITY INVOKER AS {body}"]

    def failing(self, refusal: str) -> str:
        return f"SELECT if(count(*) > 0, CAST(fail(max(message)) AS BOOLEAN), TRUE) AS passes FROM ({refusal})"

    def refresh(self, table: ScoreTable) -> str:
        """Iceberg and Delta Lake replace a table in one commit. Other connectors refuse, and change nothing."""
        rows = f"{table.rows()} WHERE ({self.failing(self.table_refusal(table))})"
        return f"CREATE OR REPLACE TABLE {table.sql_name} COMMENT '{MARK}' AS {rows}"

    def store(self, table: ScoreTable) -> list[str]:
        return [self.refresh(table)]

    def dbt_view(self) -> dict[str, object]:
        return {"view_security": "invoker"}

    # Nested values

    def parsed_json(self, text: Node) -> Node:
        return call("try", call("json_parse", text))

    def as_json(self, value: Node) -> Node:
        return nodes.cast_as(value, "JSON")

    def json_text(self, document: Node) -> Node:
        return call("json_format", document)

    def member(self, document: Node, keys: Sequence[str]) -> Node:
        steps = ('["' + re.sub(r'(["\\])', r"\\\1", key) + '"]' for key in keys)
        return call("json_extract", document, literal("".join(["$", *steps])))

    def scalar(self, document: Node) -> Node:
        return call("json_extract_scalar", document, literal("$"))

    def items(self, document: Node, alias: str) -> tuple[Node, exp.Join | None]:
        named = f" AS ARRAY(JSON))) AS {self.quoted(alias)} (value)"
        rows = exp.Tag(prefix="UNNEST(TRY_CAST(", this=document, postfix=named)
        return nodes.column(alias, "value"), exp.Join(this=rows, kind="CROSS")
