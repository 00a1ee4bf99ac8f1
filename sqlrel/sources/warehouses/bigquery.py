"""Reads BigQuery. A table is named with its dataset, as a view must name it."""

from typing import ClassVar

from sqlrel.schema.tables import Type
from sqlrel.sources.warehouses.base import OpenReader, low_bits
from sqlrel.sql.nodes import Node, call


class BigqueryReader(OpenReader):
    dialect = "bigquery"
    default_schema = None
    tables = """
        SELECT t.table_name, t.table_type LIKE '%VIEW', t.table_type IN ('BASE TABLE', 'CLONE'), v.view_definition
        FROM {path}.INFORMATION_SCHEMA.TABLES AS t
        LEFT JOIN {path}.INFORMATION_SCHEMA.VIEWS AS v ON v.table_name = t.table_name"""
    # A pseudocolumn such as _PARTITIONTIME has no position.
    columns = """
        SELECT table_name, column_name, data_type, '' FROM {path}.INFORMATION_SCHEMA.COLUMNS
        WHERE ordinal_position IS NOT NULL ORDER BY ordinal_position"""
    types: ClassVar = {
        r"int64|numeric\(\d+(, ?0)?\)": Type.INTEGER,
        r"float64|(big)?numeric(\(.*)?": Type.REAL,
        "bool": Type.BOOLEAN,
        r"string(\(\d+\))?( collate .*)?": Type.TEXT,
        "date": Type.DATE,
        "datetime": Type.TIMESTAMP,
        "timestamp": Type.ZONED,
    }
    long_integers = r"numeric\((19|2\d)(, ?0)?\)"

    def bucket(self, text: Node) -> Node:
        return low_bits(call("farm_fingerprint", text))
