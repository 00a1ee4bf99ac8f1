"""MariaDB and Oracle's MySQL, in forms that both accept. Text is read as bytes, and a zoned time as one in UTC."""

import json
import re
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from hashlib import sha256

from sqlglot import exp

from sqlrel.language.functions import ENDS, Statistic
from sqlrel.schema.question import Length
from sqlrel.schema.tables import SCORED_AT, Cleaning, Column, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialects.base import Dialect
from sqlrel.sql.dialects.expressions import NUMBER_PATTERN, TIME_OF_DAY_PATTERN
from sqlrel.sql.dialects.mysql_refresh import procedure_body
from sqlrel.sql.dialects.mysql_steps import sort_wide_groups, unshare_steps
from sqlrel.sql.dialects.objects import MARK, SCORED_ON, Objects, ScoreTable
from sqlrel.sql.nodes import Node, binary, call, literal

_EPOCH = datetime(1970, 1, 1)
_IN_MYSQL = "coalesce({schema}, database())"


def _among(catalog: str, condition: str) -> str:
    return (
        f"table_name IN (\n  SELECT table_name FROM information_schema.{catalog}\n"
        f"  WHERE table_schema = {_IN_MYSQL} AND table_name IN ({{names}}) AND {condition})"
    )


_OWNERS = f"""
SELECT table_name AS name, {_among("views", f"instr(view_definition, '{MARK}')")}
OR {_among("statistics", f"index_name = '{MARK}'")}
AND NOT {_among("columns", f"column_name = '{SCORED_ON}'")} AS is_ours,
{_among("columns", f"column_name = '{SCORED_AT}'")} AS has_scores
FROM information_schema.tables WHERE table_schema = {_IN_MYSQL} AND table_name IN ({{names}})
UNION ALL
SELECT routine_name, instr(routine_comment, '{MARK}') = 1, FALSE FROM information_schema.routines
WHERE routine_schema = {_IN_MYSQL} AND routine_name = {{refresher}}
"""


class Mysql(Dialect):
    name = "mysql"
    title = "MySQL"
    max_columns = 2500
    max_stored_columns = 1000  # MySQL spills to InnoDB, whose rows hold about 990 doubles
    max_joins = 60
    max_steps = 64
    rounds_to_even = True
    indexes_by_table = True
    two_pass = frozenset({*ENDS, Statistic.MODE, Statistic.MEDIAN, Statistic.SLOPE})
    compares_stored_times = True
    begin = ("BEGIN",)
    wants_indexes = True

    def string(self, text: str) -> str | None:
        # What these characters mean depends on the client's character set, or on the SQL mode.
        return f"_utf8mb4 x'{text.encode().hex()}'" if re.search(r"[^ -~]|\\", text) else None

    def column_name(self, wanted: str) -> str:
        return re.sub(r"[^\x01-\uffff]|\s$", "_", wanted)

    def parameter(self, number: int) -> Node:
        return exp.Var(this="?")

    def computed_once(self, query: exp.Select) -> exp.Select:
        query.set("limit", exp.Limit(expression=literal(2**63 - 1)))
        return query

    def arranged(self, query: exp.Select) -> exp.Select:
        sort_wide_groups(query)
        unshare_steps(query)
        return query

    def read(self, stored: Node, column: Column) -> Node:
        if column.type is Type.ZONED:
            # A TIMESTAMP is shown in the connection's zone, but this function takes the stored instant.
            seconds = exp.Nullif(this=call("unix_timestamp", stored), expression=literal(0))
            return self.from_micros(binary(seconds, "*", literal(1_000_000)))
        # A cast to text would go through the connection's character set, which may lack some letters.
        storage = self.storage(column)
        node = stored if storage and storage.cleaning is Cleaning.TEXT else self.cleaned(stored, column)
        # The two servers share no collation that tells 'a' from 'a '.
        return nodes.cast_as(_utf8(node), "BINARY") if column.type is Type.TEXT else node

    def shown(self, node: Node, type: Type) -> Node:
        return _utf8(node) if type is Type.TEXT else node

    def finite(self, value: Node) -> Node:
        return value

    def parse(self, text: Node, to: str) -> Node:
        size = exp.Abs(this=nodes.double(text))
        fits = binary(size, "<", self.real(sys.float_info.max if to == nodes.DOUBLE else 1e29))
        is_number = call("regexp_instr", _utf8(text), literal(NUMBER_PATTERN))
        return nodes.when(binary(is_number, "=", literal(1)), nodes.when(fits, nodes.cast_as(text, to)))

    def constant(self, value: str | int | float) -> Node:
        return nodes.cast_as(literal(value), "BINARY") if isinstance(value, str) else literal(value)

    def text_length(self, text: Node) -> Node:
        return call("char_length", _utf8(text))

    def translate(self, text: Node, old: str, new: str) -> Node:
        return self.replace_each(text, zip(old, new, strict=True))

    def concat(self, texts: Sequence[Node]) -> Node:
        return call("concat", *texts)

    def has_part(self, text: Node, part: Node) -> Node:
        return binary(call("instr", text, part), ">", literal(0))

    def finds(self, stored: Node, column: Column, value: Node, other: Column) -> Node:
        exact = super().finds(stored, column, value, other)
        mine, theirs = self.storage(column), self.storage(other)
        if mine and mine.cleaning is Cleaning.HEX:
            is_hex = theirs and theirs.cleaning is Cleaning.HEX
            return binary(stored, "=", call("unhex", value)) if is_hex else exact
        if column.type is Type.TEXT and other.type is Type.TEXT and not (mine and mine.cleaning):
            near = exp.Collate(this=_utf8(value), expression=exp.Var(this="utf8mb4_bin"))
            return exp.And(this=binary(stored, "=", near), expression=exact)  # the first lets an index be used
        return exact

    def group_by(self, leading: Sequence[Node]) -> Sequence[Node]:
        # MariaDB rewrites a NOT in an expression, and then no longer sees that the query is grouped by it.
        return [each if isinstance(each, exp.Column) else literal(i + 1) for i, each in enumerate(leading)]

    def digest(self, text: Node) -> Node | None:
        return nodes.cast_as(call("unhex", call("sha2", text, literal(256))), "BINARY(32)")  # VARCHAR(255) is too long

    def micros(self, node: Node, type: Type) -> Node:
        return call("timestampdiff", exp.Var(this="MICROSECOND"), literal("1970-01-01"), node)

    def from_micros(self, micros: Node) -> Node:
        return call("timestampadd", exp.Var(this="MICROSECOND"), micros, self.timestamp(_EPOCH))

    def first_of_month(self, year: Node, month: Node) -> Node:
        months = nodes.total([binary(year, "*", literal(12)), month, literal(-1970 * 12 - 1)])
        return call("timestampadd", exp.Var(this="MONTH"), months, self.timestamp(_EPOCH))

    def is_time_of_day(self, text: Node) -> Node:
        return binary(call("regexp_instr", _utf8(text), literal(TIME_OF_DAY_PATTERN)), "=", literal(1))

    def day(self, node: Node, type: Type) -> Node:
        return call("datediff", node, literal("1970-01-01"))

    def calendar(self, part: str, node: Node, type: Type) -> Node:
        return binary(call(part, node), "+", literal(1)) if part == "weekday" else call(part, node)

    def shifted(self, node: Node, type: Type, length: Length) -> Node:
        unit, amount = ("MONTH", length.months) if length.months else ("MICROSECOND", round(length.seconds * 1e6))
        return call("timestampadd", exp.Var(this=unit), literal(amount), node)

    def now(self) -> Node:
        return call("utc_timestamp", literal(6))

    def timestamp_of(self, text: Node) -> Node:
        return nodes.cast_as(text, "DATETIME(6)")

    def convert(self, node: Node, given: Type, wanted: Type) -> Node:
        return nodes.cast(node, exp.DType.DATE) if wanted is Type.DATE else node

    # Deployment

    def owners(self, schema: str | None, names: Sequence[str], refresher: str | None = None) -> str:
        return self.filled(_OWNERS, schema, names, refresher)

    def create_view(self, name: str, schema: str | None, body: str, temporary: bool = False) -> list[str]:
        # A new view runs with its reader's rights, and so outlives its maker's account. ALTER keeps that setting.
        view = self.quoted(name, schema)
        empty = f"CREATE SQL SECURITY INVOKER VIEW {view} AS SELECT NULL AS {MARK} LIMIT 0"
        return [
            f"SET @{MARK} = if(EXISTS ({self.owners(schema, [name])}), 'DO 0', {self.text_literal(empty)})",
            f"PREPARE {MARK} FROM @{MARK}",
            f"EXECUTE {MARK}",
            f"ALTER DEFINER = CURRENT_USER VIEW {view} AS {body}",
        ]

    def guarded(self, objects: Objects, statements: list[str]) -> list[str]:
        # Outside a procedure nothing can raise an error, but a wrong setting is refused with its text.
        guard = f"SET SESSION sql_mode = coalesce(replace(({self.refusal(objects)}), ',', ''), @@sql_mode)"
        return [guard, *statements]

    def refresh(self, table: ScoreTable) -> str:
        return f"CALL {table.beside(table.refresher)}()"

    def store(self, table: ScoreTable) -> list[str]:
        """MariaDB replaces a procedure and keeps its grants. Oracle's MySQL must drop it, and them."""
        name, (body, label) = table.beside(table.refresher), self._procedure(table)
        return [
            f"/*!80000 DROP PROCEDURE IF EXISTS {name} */",
            f"CREATE /*M! OR REPLACE */ PROCEDURE {name}() SQL SECURITY INVOKER COMMENT '{label}'\n{body}",
            self.refresh(table),
        ]

    def store_in_script(self, table: ScoreTable) -> list[str]:
        drop, procedure, refresh = self.store(table)
        return [drop, f"DELIMITER $$\n{procedure}$$\nDELIMITER ", refresh]

    def store_live(self, table: ScoreTable, ask: Callable[[str], object]) -> tuple[list[str], list[str]]:
        schema, name = map(self.text_literal, (table.schema, table.refresher))
        is_current = ask(
            f"SELECT 1 FROM information_schema.routines WHERE routine_schema = coalesce({schema}, database()) "
            f"AND routine_name = {name} AND routine_comment = '{self._procedure(table)[1]}'"
        )
        return [], [self.refresh(table)] if is_current else self.store(table)

    def _procedure(self, table: ScoreTable) -> tuple[str, str]:
        """Its body, and a label that changes with that."""
        body = procedure_body(table, self.owners(table.schema, [table.name]))
        return body, f"{MARK} {sha256(body.encode()).hexdigest()[:16]}"

    # Nested values

    def matches(self, text: Node, pattern: str) -> Node:
        return binary(call("regexp_instr", text, literal(pattern)), "=", literal(1))

    def parsed_json(self, text: Node) -> Node:
        return nodes.when(call("json_valid", _utf8(text)), _utf8(text))

    def as_json(self, value: Node) -> Node:
        return self.parsed_json(value)

    def member(self, document: Node, keys: Sequence[str]) -> Node:
        # MariaDB finds a key only as the document spells it, which may be with escapes.
        paths = {".".join(["$", *(json.dumps(key, ensure_ascii=escapes) for key in keys)]) for escapes in (False, True)}
        first, *others = (call("json_extract", document, literal(path)) for path in sorted(paths))
        return exp.Coalesce(this=first, expressions=others) if others else first

    def scalar(self, document: Node) -> Node:
        is_other = exp.In(this=call("json_type", document), expressions=list(map(literal, ("OBJECT", "ARRAY", "NULL"))))
        return nodes.when(nodes.negate(is_other), call("json_unquote", document))

    def items(self, document: Node, alias: str) -> tuple[Node, exp.Join | None]:
        columns = f", '$[*]' COLUMNS (`value` JSON PATH '$')) AS {self.quoted(alias)}"
        rows = exp.Tag(prefix="JSON_TABLE(", this=document, postfix=columns)
        return nodes.column(alias, "value"), exp.Join(this=rows, kind="CROSS")


def _utf8(node: Node) -> Node:
    return exp.Tag(prefix="CONVERT(", this=node, postfix=" USING utf8mb4)")
