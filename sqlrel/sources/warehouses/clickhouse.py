"""Reads ClickHouse. Its primary keys only sort the rows, and so are no keys."""

import re
from typing import ClassVar

from sqlglot import exp

from sqlrel.schema.tables import Type
from sqlrel.sources.warehouses.base import N_BUCKETS, OpenReader
from sqlrel.sql.nodes import Node, call, literal


class ClickhouseReader(OpenReader):
    dialect = "clickhouse"
    default_schema = "SELECT currentDatabase()"
    # Other engines fetch from elsewhere, and reading a queue would empty it.
    tables = """
        SELECT name, engine LIKE '%View',
          match(engine, 'MergeTree$|Log$|^(Memory|Distributed)$') AND NOT startsWith(name, '.inner'), as_select
        FROM system.tables WHERE database = {schema}"""
    columns = """
        SELECT table, name, type, if(default_kind IN ('MATERIALIZED', 'ALIAS'), default_expression, '')
        FROM system.columns WHERE database = {schema} AND default_kind <> 'EPHEMERAL' ORDER BY position"""
    types: ClassVar = {
        r"u?int(8|16|32|64)|int128|decimal\(([12]?\d|3[0-8]), 0\)": Type.INTEGER,
        r"b?float\d+|decimal\(.*": Type.REAL,
        "bool": Type.BOOLEAN,
        "string|fixedstring|enum|uuid|ipv[46]": Type.TEXT,
        "date(32)?": Type.DATE,
        r"datetime(64)?(\(\d?(, )?('(etc/)?utc')?\))?": Type.TIMESTAMP,
        "datetime.*": Type.ZONED,
    }
    long_integers = r"uint64|int128|decimal\((19|[23]\d), 0\)"

    def bare_type(self, declared: str) -> str:
        while wrapped := re.fullmatch(r"(?s)(?:nullable|lowcardinality)\((.*)\)", declared):
            declared = wrapped[1]
        return re.sub(r"(?s)^(enum|fixedstring).*", r"\1", declared)  # an enum's type lists its values

    def bucket(self, text: Node) -> Node:
        return call("modulo", call("cityHash64", text), literal(N_BUCKETS))

    def is_among(self, value: Node, query: exp.Select) -> Node:
        among = super().is_among(value, query)
        among.set("is_global", True)  # or each shard would look only at its own rows
        return among
