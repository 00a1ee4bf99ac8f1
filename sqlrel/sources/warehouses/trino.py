"""Reads the connection's catalog in Trino."""

from typing import ClassVar

from sqlrel.schema.tables import Type
from sqlrel.sources.warehouses.base import N_BUCKETS, OpenReader
from sqlrel.sql.nodes import Node, call, literal


class TrinoReader(OpenReader):
    dialect = "trino"
    default_schema = "SELECT current_schema"
    tables = """
        SELECT t.table_name, t.table_type = 'VIEW' OR m.name IS NOT NULL, TRUE,
          coalesce(v.view_definition, m.definition)
        FROM information_schema.tables AS t
        LEFT JOIN (SELECT * FROM information_schema.views WHERE table_schema = {schema}) AS v
          ON v.table_name = t.table_name
        LEFT JOIN (SELECT * FROM system.metadata.materialized_views
          WHERE catalog_name = current_catalog AND schema_name = {schema}) AS m ON m.name = t.table_name
        WHERE t.table_schema = {schema}"""
    columns = """
        SELECT table_name, column_name, data_type, '' FROM information_schema.columns
        WHERE table_schema = {schema} ORDER BY ordinal_position"""
    types: ClassVar = {
        r"tinyint|smallint|integer|bigint|decimal\(\d+, ?0\)": Type.INTEGER,
        r"real|double|decimal\(.*": Type.REAL,
        "boolean": Type.BOOLEAN,
        r"(var)?char(\(\d+\))?|uuid|ipaddress": Type.TEXT,
        "date": Type.DATE,
        r"timestamp(\(\d+\))?": Type.TIMESTAMP,
        r"timestamp(\(\d+\))? with time zone": Type.ZONED,
    }
    long_integers = r"decimal\((19|[23]\d), ?0\)"

    def bucket(self, text: Node) -> Node:
        hashed = call("from_big_endian_64", call("xxhash64", call("to_utf8", text)))
        return call("bitwise_and", hashed, literal(N_BUCKETS - 1))
