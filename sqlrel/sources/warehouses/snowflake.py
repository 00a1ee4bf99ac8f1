"""Reads the connection's database in Snowflake, as its reference describes it."""

from typing import ClassVar

from sqlrel.schema.tables import Type
from sqlrel.sources.warehouses.base import N_BUCKETS, OpenReader
from sqlrel.sql.nodes import Node, call, literal


class SnowflakeReader(OpenReader):
    dialect = "snowflake"
    default_schema = "SELECT CURRENT_SCHEMA()"
    tables = """
        SELECT t.table_name, t.table_type LIKE '%VIEW', t.table_type IN ('BASE TABLE', 'TEMPORARY TABLE'),
          v.view_definition
        FROM information_schema.tables AS t
        LEFT JOIN information_schema.views AS v ON v.table_schema = t.table_schema AND v.table_name = t.table_name
        WHERE t.table_schema = {schema}"""
    columns = """
        SELECT table_name, column_name,
          IFF(data_type = 'NUMBER', 'NUMBER(' || numeric_precision || ',' || numeric_scale || ')', data_type), ''
        FROM information_schema.columns WHERE table_schema = {schema} ORDER BY ordinal_position"""
    types: ClassVar = {
        r"number\(\d+,0\)": Type.INTEGER,
        r"float|number\(.*": Type.REAL,
        "boolean": Type.BOOLEAN,
        "text": Type.TEXT,
        "date": Type.DATE,
        "timestamp_ntz": Type.TIMESTAMP,
        "timestamp_l?tz": Type.ZONED,
    }
    long_integers = r"number\((19|[23]\d),0\)"

    def bucket(self, text: Node) -> Node:
        return call("bitand", call("hash", text), literal(N_BUCKETS - 1))
