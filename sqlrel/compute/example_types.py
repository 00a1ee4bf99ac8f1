"""Gives the columns of X the types of the example table's, and refuses those that a cast would misread."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.schema.tables import Column, Kind, Type
from sqlrel.sql import nodes

_WHOLE_NUMBER = r"^\s*[-+]?\d+(\.0*)?\s*$"


def as_typed(node: nodes.Node, column: Column, values: pa.ChunkedArray) -> nodes.Node:
    given = values.type
    if column.type is Type.OTHER:
        return node
    if values.null_count == len(values):  # a frame has to guess the type of a column with no values
        return nodes.cast(exp.Null(), nodes.SQL_TYPES[column.type])
    if fault := _misreading(column, values):
        raise SqlrelError(f"Column {column.name!r} of X must be of type {column.type}, but {fault}.")
    if column.type is Type.INTEGER:
        # Casting 2.5 to an integer would round it silently.
        may_have_fractions = pa.types.is_floating(given) or (pa.types.is_decimal(given) and given.scale > 0)
        if may_have_fractions or (_is_text(given) and column.kind is Kind.NUMBER):
            return nodes.when(nodes.call("isfinite", nodes.double(node)), nodes.double(node))
        return node if pa.types.is_integer(given) else nodes.cast(node, exp.DType.INT128)
    if column.type.is_moment and _is_text(given):
        node = nodes.cast(node, exp.DType.TIMESTAMPTZ)  # a cast straight to a timestamp would drop "+02:00"
    return nodes.cast(node, nodes.SQL_TYPES[column.type])


def _misreading(column: Column, values: pa.ChunkedArray) -> str | None:
    """Why a cast that succeeds would not give the values meant."""
    given = values.type
    is_number = pa.types.is_integer(given) or pa.types.is_floating(given) or pa.types.is_decimal(given)
    if column.type is Type.TEXT:
        if is_number or pa.types.is_boolean(given) or pa.types.is_timestamp(given) or pa.types.is_nested(given):
            return f"it holds {given} values, whose spelling is lost, as with 007 and 7. Read it as text"
    elif column.type is Type.BOOLEAN and is_number:
        if not set(pc.unique(values).to_pylist()) <= {0, 1, None}:
            return "it holds numbers other than 0 and 1. Compare it with a threshold first"
    elif column.type is Type.INTEGER and column.kind is not Kind.NUMBER:  # a key or a code, matched exactly
        if pa.types.is_floating(given):
            floats = values.to_numpy()
            if (np.abs(floats[np.isfinite(floats)]) >= 2 ** (np.finfo(floats.dtype).nmant + 1)).any():
                return "it holds floats too large to be exact. Read it as integers, such as pandas' Int64"
        elif _is_text(given) and not pc.all(pc.match_substring_regex(values, _WHOLE_NUMBER)).as_py():
            return "it holds text that is not a whole number"
    return None


def _is_text(given: pa.DataType) -> bool:
    return pa.types.is_string(given) or pa.types.is_large_string(given)
