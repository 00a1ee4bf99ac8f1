"""Snowflake, from its reference. A plain name in lower case is written in upper case, as Snowflake stores it."""

import copy
import re
from collections.abc import Sequence
from typing import Self

from sqlglot import exp

from sqlrel.language.functions import ENDS, Statistic
from sqlrel.schema.tables import SCORED_AT, Column, Schema, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialects.expressions import MICROS_PER_DAY, NUMBER_PATTERN, TIME_OF_DAY_PATTERN
from sqlrel.sql.dialects.objects import MARK, SCORED_ON, Objects, ScoreTable
from sqlrel.sql.dialects.warehouse import Warehouse, escaped
from sqlrel.sql.nodes import Node, binary, call, literal

_NAIVE = "TIMESTAMP_NTZ(6)"
_HERE = "table_schema = COALESCE({schema}, CURRENT_SCHEMA())"
_HAVING = f"table_name IN (SELECT table_name FROM information_schema.columns WHERE {_HERE} AND column_name = 'COLUMN')"
# Only a view's owner sees its definition, so here the mark of a view is its comment too.
_CATALOG = f"""
SELECT table_name AS name, table_type = 'VIEW' AS is_view,
  COALESCE(comment, '') = '{MARK}' AND NOT {_HAVING.replace("COLUMN", SCORED_ON.upper())} AS is_ours,
  {_HAVING.replace("COLUMN", SCORED_AT.upper())} AS has_scores
FROM information_schema.tables WHERE {_HERE}
"""


class Snowflake(Warehouse):
    name = "snowflake"
    title = "Snowflake"
    two_pass = frozenset({*ENDS, Statistic.MODE, Statistic.VARIANCE, Statistic.SLOPE})
    conditional = "IFF"
    looks_beside_views = True
    current_schema = "SELECT CURRENT_SCHEMA()"
    is_verified_by_default = True
    _exact = frozenset[str]()  # the names that were read from Snowflake, and so are spelled as it stores them

    def learned_from(self, schema: Schema) -> Self:
        own = [each for table in schema.tables for each in table.sources if any(map(self.storage, each.columns))]
        exact = copy.copy(self)
        exact._exact = frozenset(  # noqa: SLF001
            n for each in own for n in (each.namespace or "", each.stored_name, *each.column_names)
        )
        return exact if own else self

    def catalog_name(self, name: str) -> str:
        return name.upper() if re.fullmatch("[a-z_][a-z0-9_$]*", name) and name not in self._exact else name

    def string(self, text: str) -> str | None:
        return escaped(text).replace("$$", "$\\x24")  # which would end a block

    def parameter(self, number: int) -> Node:
        return exp.Var(this=f":{number}")

    def respelled(self, node: Node) -> Node:
        return nodes.name(self.catalog_name(node.name)) if isinstance(node, exp.Identifier) and node.quoted else node

    def bare(self, name: str) -> Node:
        return nodes.name(name) if name in self._exact else super().bare(name)

    def read(self, stored: Node, column: Column) -> Node:
        node = self.cleaned(stored, column)
        if column.type is Type.TEXT:
            return call("collate", node, literal(""))  # which drops a collation
        return nodes.cast_as(node, _NAIVE) if column.type is Type.TIMESTAMP else node

    def real(self, number: float) -> Node:
        return exp.Var(this=f"{float(number)!r}::FLOAT" if number >= 0 else f"({float(number)!r}::FLOAT)")

    def number(self, node: Node, column: Column) -> Node:
        return super().number(nodes.truth_as_number(node) if column.type is Type.BOOLEAN else node, column)

    def parse(self, text: Node, to: str) -> Node:
        bare = call("trim", text, literal(" \t\n\r\f\v"))
        number = (
            call("try_to_double", bare) if to == nodes.DOUBLE else call("try_to_decimal", bare, literal(38), literal(9))
        )
        return nodes.when(call("regexp_like", text, literal(NUMBER_PATTERN)), number)

    def quotient(self, whole: Node, divisor: int) -> Node:
        even = binary(whole, "-", binary(whole, "%", literal(divisor)))
        return nodes.cast(exp.Div(this=exp.Paren(this=even), expression=literal(divisor)), exp.DType.BIGINT)

    def text_length(self, text: Node) -> Node:
        return call("length", text)

    def has_part(self, text: Node, part: Node) -> Node:
        return call("contains", text, part)

    def micros(self, node: Node, type: Type) -> Node:
        if type is Type.DATE:
            return binary(self.day(node, type), "*", literal(MICROS_PER_DAY))
        return call("date_part", exp.Var(this="EPOCH_MICROSECOND"), node)

    def from_micros(self, micros: Node) -> Node:
        return call("to_timestamp_ntz", micros, literal(6))

    def day(self, node: Node, type: Type) -> Node:
        epoch = nodes.cast_as(literal("1970-01-01"), "DATE")
        return call("datediff", exp.Var(this="DAY"), epoch, self.convert(node, type, Type.DATE))

    def first_of_month(self, year: Node, month: Node) -> Node:
        return call("date_from_parts", year, month, literal(1))

    def is_time_of_day(self, text: Node) -> Node:
        return call("regexp_like", text, literal(TIME_OF_DAY_PATTERN))

    def calendar(self, part: str, node: Node, type: Type) -> Node:
        return call("dayofweekiso" if part == "weekday" else part, self.convert(node, type, Type.TIMESTAMP))

    def timestamp_of(self, text: Node) -> Node:
        return nodes.cast_as(text, _NAIVE)

    def convert(self, node: Node, given: Type, wanted: Type) -> Node:
        if given is wanted:
            return node
        if wanted is Type.ZONED:
            return call("to_timestamp_ltz", self.micros(node, given), literal(6))
        if given is Type.ZONED:
            node = call("convert_timezone", literal("UTC"), node)
        return nodes.cast_as(node, "DATE" if wanted is Type.DATE else _NAIVE)

    def later(self, timestamp: Node, unit: str, amount: int) -> Node:
        # ADD_MONTHS would take the last day of a short month to the last of a long one.
        return call("dateadd", exp.Var(this=unit), literal(amount), timestamp)

    def median(self, value: Node) -> Node:
        return call("median", nodes.double(value))

    # Deployment

    def catalog(self, schema: str | None) -> str:
        return self.filled(_CATALOG, schema)

    def create_view(self, name: str, schema: str | None, body: str, temporary: bool = False) -> list[str]:
        return [f"CREATE OR REPLACE VIEW {self.quoted(name, schema)} COPY GRANTS COMMENT = '{MARK}' AS {body}"]

    def failing(self, refusal: str) -> str:
        # Outside a block nothing can raise an error, but text that is no number is refused, and quoted.
        return f"SELECT TO_NUMBER(COALESCE(MAX(message), '0')) AS passes FROM ({refusal})"

    def checks(self, objects: Objects) -> list[str]:
        checks = [self._keeps_protection(view, objects.schema) for view in objects.views]
        columns = self.filled(f"(SELECT * FROM information_schema.columns WHERE {_HERE})", objects.schema)
        return checks + ([self.failing(self.misfit(objects.table, columns))] if objects.table else [])

    def _keeps_protection(self, view: str, schema: str | None) -> str:
        """Replacing a view would drop its policies, and it would no longer be secure."""
        found = self.filled(
            f"SELECT 1 FROM information_schema.views WHERE {_HERE} AND table_name = {{names}}", schema, [view]
        )
        arguments = f"ref_entity_name => {self.text_literal(self.quoted(view, schema))}, ref_entity_domain => 'view'"
        policies = f"SELECT 1 FROM TABLE(information_schema.policy_references({arguments}))"
        message = self.text_literal(f"{view} has a policy of yours or is secure. Undo that, or choose another prefix.")
        return (
            f"EXECUTE IMMEDIATE $$ DECLARE protected EXCEPTION (-20001, {message}); BEGIN "
            f"IF (EXISTS ({found})) THEN IF (EXISTS ({found} AND is_secure = 'YES' UNION ALL {policies})) "
            "THEN RAISE protected; END IF; END IF; END; $$"
        )

    def refresh(self, table: ScoreTable) -> str:
        """OVERWRITE empties the table in the same transaction, and keeps its grants and policies."""
        rows = f"{table.rows(by_name=True)} WHERE ({self.failing(self.table_refusal(table))}) = 0"
        return f"INSERT OVERWRITE INTO {table.sql_name} ({table.all_columns}) {rows}"

    def store(self, table: ScoreTable) -> list[str]:
        create = f"CREATE TABLE IF NOT EXISTS {table.sql_name} COMMENT = '{MARK}' AS {table.rows()} LIMIT 0"
        return [create, self.refresh(table)]

    def dbt_view(self) -> dict[str, object]:
        return {"copy_grants": True}

    # Nested values

    def parsed_json(self, text: Node) -> Node:
        return call("try_parse_json", text)

    def as_json(self, value: Node) -> Node:
        return call("to_variant", value)

    def json_text(self, document: Node) -> Node:
        return call("to_json", document)

    def member(self, document: Node, keys: Sequence[str]) -> Node:
        for key in keys:
            document = call("get", document, literal(key))
        return document

    def scalar(self, document: Node) -> Node:
        is_nested = exp.In(this=call("typeof", document), expressions=[literal("OBJECT"), literal("ARRAY")])
        return nodes.when(nodes.negate(is_nested), nodes.cast(document, exp.DType.TEXT))

    def items(self, document: Node, alias: str) -> tuple[Node, exp.Join | None]:
        rows = exp.Tag(prefix="LATERAL FLATTEN(input => ", this=document, postfix=", mode => 'ARRAY')")
        return nodes.column(alias, "VALUE"), exp.Join(this=exp.Alias(this=rows, alias=nodes.name(alias)))
