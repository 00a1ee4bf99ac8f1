"""Adds the schema file's derived columns to a table, with the types that the engine gives them."""

from dataclasses import replace
from functools import partial
from itertools import islice

import pyarrow as pa

from sqlrel.engines.base import Session
from sqlrel.errors import SqlrelError
from sqlrel.schema.computed import computed
from sqlrel.schema.tables import Column, Computation, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.labels.target import columns_read
from sqlrel.sql.layouts import stored_rows
from sqlrel.sql.tables import derivation, derived_expression, names_in, read_stored

# An input is spelled out wherever it is read, so a chain of derived columns can grow fast.
_MAX_NODES, _MAX_CHAIN = 20_000, 10
_TYPES = {
    Type.INTEGER: (pa.types.is_integer,),
    Type.REAL: (pa.types.is_floating, pa.types.is_decimal),
    Type.BOOLEAN: (pa.types.is_boolean,),
    Type.TEXT: (pa.types.is_string, pa.types.is_large_string),
    Type.DATE: (pa.types.is_date,),
    Type.TIMESTAMP: (pa.types.is_timestamp,),
}


def with_derived(session: Session, table: Table, name: str, text: str) -> Table:
    if not name.strip() or name.casefold() in map(str.casefold, table.column_names):
        raise SqlrelError(f"The derived column {name!r} needs a name that no other column of {table.name!r} has.")
    inputs = sorted(set(table.spelled(columns_read(derived_expression(name, text)))))
    if not inputs:
        raise SqlrelError(f"The derived column {table.name}.{name} reads no column. Write names without single quotes.")
    column = Column(name, Type.OTHER, computed=computed(Computation.SQL, map(table.column, inputs), text))
    node, type = derivation(session.dialect, column, partial(read_stored, session.dialect, "t", []), [])
    if any(islice(node.walk(), _MAX_NODES, None)) or _depth(column) > _MAX_CHAIN:
        raise SqlrelError(f"The derived column {table.name}.{name} builds on too many others. Compute it in a view.")
    query = nodes.select({"value": node}, stored_rows(session.dialect, table, "t", names_in([node])), limit=0)
    [found] = session.fetch(query, f"Cannot compute the derived column {table.name}.{name}").schema.types
    if type is Type.OTHER:
        type = next((each for each, tests in _TYPES.items() if any(test(found) for test in tests)), type)
    if type is Type.OTHER:
        raise SqlrelError(f"The derived column {table.name}.{name} is of type {found}. Cast it to a number or to text.")
    return replace(table, columns=(*table.columns, replace(column, type=type)))


def _depth(column: Column) -> int:
    return 1 + max(map(_depth, column.computed.inputs)) if column.computed else 0
