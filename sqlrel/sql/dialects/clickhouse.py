"""ClickHouse. Every value is read as one that can be NULL, and every time as an instant in UTC."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence

from sqlglot import exp

from sqlrel.language.functions import Statistic
from sqlrel.schema.tables import SCORED_AT, Column, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialects.expressions import MICROS_PER_DAY, MOMENT_PATTERN, NUMBER_PATTERN, TIME_OF_DAY_PATTERN
from sqlrel.sql.dialects.objects import MARK, SCORED_ON, ScoreTable
from sqlrel.sql.dialects.warehouse import Warehouse, escaped
from sqlrel.sql.nodes import Node, binary, call, literal

_SETTINGS = {
    "join_use_nulls": 1,  # or an unmatched LEFT JOIN gives 0
    "enable_materialized_cte": 1,  # or a step is run again for each reader, as in a view it is anyway
    "precise_float_parsing": 1,
    "use_variant_as_common_type": 0,  # these two make a double of an integer that meets one
    "allow_lossy_numeric_supertype": 1,
}
_CALENDAR = {"year": "toYear", "month": "toMonth", "day": "toDayOfMonth", "hour": "toHour", "weekday": "toDayOfWeek"}
_HERE = "database = coalesce({schema}, currentDatabase())"
_HAVING = f"name IN (SELECT table FROM system.columns WHERE {_HERE} AND name = 'COLUMN')"
_CATALOG = f"""
SELECT name, engine = 'View' AS is_view,
  if(is_view, position(create_table_query, '{MARK}') > 0,
    comment = '{MARK}' AND NOT {_HAVING.replace("COLUMN", SCORED_ON)}) AS is_ours,
  {_HAVING.replace("COLUMN", SCORED_AT)} AS has_scores
FROM system.tables WHERE {_HERE}
"""
_ADDITIONS = f"""
SELECT name, NULL AS restoring FROM (
  SELECT name, position, max(if(name = '{SCORED_AT}', position, NULL)) OVER (PARTITION BY table) AS stamp
  FROM system.columns WHERE {_HERE} AND table IN ({{names}})) WHERE position > stamp
UNION ALL SELECT name, NULL FROM system.data_skipping_indices WHERE {_HERE} AND table IN ({{names}})
UNION ALL SELECT name, NULL FROM system.projections WHERE {_HERE} AND table IN ({{names}})
"""


class Clickhouse(Warehouse):
    name = "clickhouse"
    title = "ClickHouse"
    has_arrays = True
    max_table_reads = 300  # with several times as many, planning takes minutes
    two_pass = frozenset({Statistic.MODE})
    shares_rows = True
    rounds_to_even = True
    addition = "column, index or projection"

    def string(self, text: str) -> str | None:
        return escaped(text)

    def parameter(self, number: int) -> Node:
        return exp.Var(this=f"{{p{number}:String}}")

    def respelled(self, node: Node) -> Node:
        if isinstance(node, exp.Identifier) and node.quoted:  # here too a backslash starts an escape
            return exp.Var(this='"' + escaped(node.name)[1:-1].replace("\\'", "'").replace('"', '\\"') + '"')
        if isinstance(node, exp.Select):  # after a join, t.c would be called "t.c"
            return exp.Select(**{**node.args, "expressions": list(map(_aliased, node.expressions))})
        # Where there is no such row, these would give 0.
        if isinstance(node, exp.Lead | exp.Lag):
            return call(node.key, call("toNullable", node.this), *filter(None, [node.args.get("offset")]))
        if isinstance(node, exp.Anonymous) and node.name in ("lead", "lag"):
            return call(node.name, call("toNullable", node.expressions[0]), *node.expressions[1:])
        if isinstance(node, exp.FirstValue):
            return call("first_value_respect_nulls", node.this)
        if isinstance(node, exp.Window) and isinstance(node.this, exp.Count | exp.RowNumber | exp.DenseRank):
            return call("toInt64", node)  # an unsigned number has no type in common with a signed one
        return node

    def arranged(self, query: exp.Select) -> exp.Select:
        n_reads = Counter(table.name for table in query.find_all(exp.Table))
        for step in query.ctes:
            step.set("materialized", n_reads[step.alias] > 1 or None)
            # Left open, such a join may be put off until after the next step's, which then multiplies the rows.
            rows = step.this.this if isinstance(step.this, exp.Tag) else step.this
            if any(not join.find(exp.EQ) for join in rows.args.get("joins") or ()):
                nodes.limited(rows, sys.maxsize)
        query.set("settings", [binary(exp.Var(this=name), "=", literal(value)) for name, value in _SETTINGS.items()])
        return query

    def read(self, stored: Node, column: Column) -> Node:
        node = self.cleaned(stored, column)
        if column.type is Type.TEXT:
            return nodes.cast_as(node, "Nullable(String)")  # it may be an Enum or a UUID
        if column.type.is_moment:  # a Date wraps before 1970, and a DateTime's days follow its zone
            return nodes.cast_as(
                node, "Nullable(Date32)" if column.type is Type.DATE else "Nullable(DateTime64(6, 'UTC'))"
            )
        return node

    def real(self, number: float) -> Node:
        return exp.Literal(this=repr(float(number)), is_string=False)

    def nth(self, numbers: str, position: Node) -> Node:
        return exp.Tag(prefix=f"[{numbers}][", this=position, postfix="]")

    def parse(self, text: Node, to: str) -> Node:
        bare = call("replaceRegexpAll", text, literal("^[[:space:]]*[+]?|[[:space:]]+$"), literal(""))
        number = call("toFloat64OrNull", bare) if to == nodes.DOUBLE else call("toDecimal128OrNull", bare, literal(9))
        return nodes.when(call("match", text, literal(NUMBER_PATTERN)), number)

    def quotient(self, whole: Node, divisor: int) -> Node:
        return call("intDiv", whole, literal(divisor))

    def text_length(self, text: Node) -> Node:
        return call("lengthUTF8", text)

    def has_part(self, text: Node, part: Node) -> Node:
        return binary(call("position", text, part), ">", literal(0))

    def each_word(self, text: Node) -> Node | None:
        return call("arrayJoin", call("arrayDistinct", call("splitByChar", literal(" "), nodes.coalesce(text, ""))))

    def key(self, node: Node, column: Column, other: Column) -> Node:
        # A join takes no two types of which neither holds all the other's values.
        if Type.REAL not in (column.type, other.type):
            return super().key(node, column, other)
        return self.parse(node, nodes.DOUBLE) if column.type is Type.TEXT else nodes.double(node)

    def rows(self, rows: Sequence[list[Node]], alias: str) -> Node:
        # As one literal, the rows do not count towards the most nodes that a query may have.
        tuples = exp.Array(expressions=[exp.Tuple(expressions=row) if row[1:] else row[0] for row in rows])
        row = exp.Var(this="item")
        parts = [call("tupleElement", row, literal(i + 1)) for i in range(len(rows[0]))] if rows[0][1:] else [row]
        source = nodes.subquery(nodes.select({"item": call("arrayJoin", tuples)}, None), "items")
        return nodes.subquery(nodes.select({f"column{i + 1}": each for i, each in enumerate(parts)}, source), alias)

    def numbers(self, values: Iterable[int], alias: str) -> Node:
        listed = nodes.cast_as(exp.Array(expressions=list(map(literal, values))), "Array(Int64)")
        return nodes.subquery(nodes.select({"column1": call("arrayJoin", listed)}, None), alias)

    def micros(self, node: Node, type: Type) -> Node:
        if type is Type.DATE:
            return binary(self.day(node, type), "*", literal(MICROS_PER_DAY))
        return call("toUnixTimestamp64Micro", node)

    def from_micros(self, micros: Node) -> Node:
        return call("fromUnixTimestamp64Micro", call("toInt64", micros), literal("UTC"))

    def day(self, node: Node, type: Type) -> Node:
        return call("toInt64", call("toInt32", node)) if type is Type.DATE else super().day(node, type)

    def first_of_month(self, year: Node, month: Node) -> Node:
        return call("makeDate32", year, month, literal(1))

    def is_time_of_day(self, text: Node) -> Node:
        return call("match", text, literal(TIME_OF_DAY_PATTERN))

    def calendar(self, part: str, node: Node, type: Type) -> Node:
        return call(_CALENDAR[part], self.convert(node, type, Type.TIMESTAMP))

    def stamp(self, type: Type = Type.ZONED) -> Node:
        return self.convert(call("now64", literal(6), literal("UTC")), Type.ZONED, type)

    def now(self) -> Node:
        # Each run of a step would read now64 again. This clock has whole seconds, so it is rounded up to hide no row.
        return self.timestamp_of(binary(call("initialQueryStartTime"), "+", literal(1)))

    def timestamp_of(self, text: Node) -> Node:
        return call("toDateTime64", text, literal(6), literal("UTC"))

    def convert(self, node: Node, given: Type, wanted: Type) -> Node:
        if (given is Type.DATE) == (wanted is Type.DATE):
            return node
        return call("toDate32", node) if wanted is Type.DATE else self.from_micros(self.micros(node, given))

    def later(self, timestamp: Node, unit: str, amount: int) -> Node:
        return call(f"add{unit.title()}s", timestamp, literal(amount))

    def latest(self, value: Node, recency: Node) -> Node:
        return call("argMin", value, recency)  # it passes over NULL

    def median(self, value: Node) -> Node:
        return call("quantileExactInclusive(0.5)", nodes.double(value))  # `median` is approximate

    def variance(self, value: Node) -> Node:
        # `varSamp` loses all its digits far from 0, and both give NaN for one row.
        has_two = binary(exp.Count(this=value), ">", literal(1))
        return nodes.when(has_two, call("varSampStable", nodes.double(value)))

    def slope(self, value: Node, time: Node) -> Node:
        spread = call("varPopStable", nodes.when(nodes.is_known(value), time))
        return nodes.divide(call("covarPopStable", nodes.double(value), time), spread)

    # Deployment

    def catalog(self, schema: str | None) -> str:
        return self.filled(_CATALOG, schema)

    def additions(self, schema: str | None, names: Sequence[str]) -> str | None:
        return self.filled(_ADDITIONS, schema, names)

    def finds_schema(self, schema: str) -> str:
        return f"SELECT 1 FROM system.databases WHERE name = {self.listed_as(schema)}"

    def create_schema(self, schema: str) -> list[str]:
        return [f"CREATE DATABASE IF NOT EXISTS {self.quoted(schema)}"]

    def drop_schema(self, schema: str) -> str:
        return f"DROP DATABASE {self.quoted(schema)}"

    def failing(self, refusal: str) -> str:
        return f"WITH ifNull(({refusal}), '') AS refused SELECT throwIf(refused <> '', refused) AS passes"

    def refresh(self, table: ScoreTable) -> str:
        """It fills a new table, and then exchanges the two. Grants and row policies go by name, and so stay."""
        return (
            f"CREATE OR REPLACE TABLE {table.sql_name} ENGINE = MergeTree ORDER BY ({table.listed(table.indexed)}) "
            f"SETTINGS allow_nullable_key = 1 COMMENT '{MARK}' "
            f"AS {table.rows()} WHERE ({self.failing(self.table_refusal(table))}) = 0"
        )

    def store(self, table: ScoreTable) -> list[str]:
        return [self.refresh(table)]

    # Nested values

    def parsed_json(self, text: Node) -> Node:
        return nodes.when(call("isValidJSON", text), nodes.cast_as(text, "Nullable(String)"))

    def as_json(self, value: Node) -> Node:
        return call("toJSONString", value)

    def member(self, document: Node, keys: Sequence[str]) -> Node:
        return call("JSONExtractRaw", document, *map(literal, keys))

    def scalar(self, document: Node) -> Node:
        is_bare = call("match", document, literal("^[-0-9tf]"))
        is_string = call("startsWith", document, literal('"'))
        return nodes.case([(is_string, call("JSONExtractString", document)), (is_bare, document)])

    def items(self, document: Node, alias: str) -> tuple[Node, exp.Join | None]:
        return call("arrayJoin", call("JSONExtractArrayRaw", nodes.coalesce(document, ""))), None

    def moment_in(self, text: Node, type: Type) -> Node:
        # It may compute a branch of a CASE for rows that do not take it.
        local = call("substr", text, literal(1), literal(10)) if type is Type.DATE else text
        moment = call("parseDateTime64BestEffortOrNull", local, literal(6), literal("UTC"))
        return nodes.when(call("match", text, literal(MOMENT_PATTERN)), moment)


def _aliased(node: Node) -> Node:
    return exp.Alias(this=node, alias=node.this) if isinstance(node, exp.Column) and node.table else node
