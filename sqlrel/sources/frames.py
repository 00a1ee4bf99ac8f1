"""Copies a dict of pandas, Polars or Arrow frames into DuckDB, a table per frame."""

import datetime
from collections import Counter
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
from sqlglot import exp

from sqlrel import progress
from sqlrel.engines.duckdb import Session
from sqlrel.errors import SqlrelError, warn
from sqlrel.schema.tables import Table
from sqlrel.sources.limits import check_size, check_table_names
from sqlrel.sources.nested_cells import as_json
from sqlrel.sql import nodes

_KNOWN = ("arrow.uuid", "arrow.json")  # the extension types that DuckDB reads


def copy_frames(session: Session, frames: Mapping[Any, Any]) -> None:
    if not frames:
        raise SqlrelError('The dict holds no frames. Give one per table, such as {"customer": customers}.')
    for name, frame in frames.items():
        if not isinstance(name, str) or not name:
            raise SqlrelError(f"The dict's keys must be table names, not {name!r}.")
        if not hasattr(frame, "__arrow_c_stream__") or not hasattr(frame, "columns" if _is_pandas(frame) else "schema"):
            raise SqlrelError(
                f"Table {name!r} is a {type(frame).__name__}. "
                "Give a pandas or Polars DataFrame (collect a lazy one first) or an Arrow table."
            )
    check_size({name: len(frame.columns if _is_pandas(frame) else frame.schema) for name, frame in frames.items()})
    check_table_names(Table(name, ()) for name in frames)
    for done, (name, frame) in enumerate(frames.items()):
        progress.report("Copying frames", done, len(frames))
        rows = _from_pandas(name, frame) if isinstance(frame, pd.DataFrame) else _from_stream(name, frame)
        _check_column_names(name, rows.column_names)
        query = nodes.everything(nodes.relation(session.register(_readable(name, rows))))
        create = exp.Create(this=nodes.relation(name), kind="TABLE", expression=query)
        session.run(create, f"Cannot copy table {name!r}")


def _is_pandas(frame: object) -> bool:
    return isinstance(frame, pd.DataFrame)


def _from_stream(name: str, frame: Any) -> pa.Table:
    try:
        return pa.table(frame)
    except pa.ArrowException as error:
        raise SqlrelError(f"Cannot read table {name!r}: {error}. Cast or drop the column of that type.") from None


def _from_pandas(name: str, frame: pd.DataFrame) -> pa.Table:
    # A named index is usually the key. An unnamed one only numbers the rows.
    levels = [i for i, level in enumerate(frame.index.names) if level is not None and level not in frame.columns]
    columns = [(frame.index.names[i], frame.index.get_level_values(i).to_series()) for i in levels]
    columns += list(frame.items())
    arrays = [_from_series(f"{name}.{label}", values) for label, values in columns]
    return pa.table(arrays, names=[str(label) for label, _ in columns])


def _from_series(label: str, values: pd.Series) -> pa.Array:
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    elif isinstance(values.dtype, pd.CategoricalDtype) and isinstance(values.cat.categories, pd.IntervalIndex):
        values = values.cat.rename_categories(str)  # the bins of pd.cut
    if (nested := as_json(values)) is not None:
        return nested
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        held = ", ".join(sorted({type(value).__name__ for value in values.dropna()}))
        raise SqlrelError(
            f"{label} holds values ({held}) that do not fit one type. "
            "Convert it, with pd.to_numeric, pd.to_datetime or astype(str) for instance, or drop it."
        ) from None
    # Arrow goes by the first value: it would cut later times off, or read later numbers as dates.
    if values.dtype == object and (pa.types.is_date(array.type) or pa.types.is_timestamp(array.type)):
        kinds = {isinstance(v, datetime.date) + isinstance(v, datetime.datetime) for v in values.dropna()}
        if len(kinds) > 1:
            raise SqlrelError(f"{label} mixes dates with timestamps or numbers. Convert it with pd.to_datetime.")
    return array


def _check_column_names(table: str, names: list[str]) -> None:
    if not names or not all(names):
        raise SqlrelError(f"Table {table!r} needs at least one column, and a name for each.")
    [(name, n)] = Counter(name.lower() for name in names).most_common(1)
    if n > 1:
        raise SqlrelError(f"Table {table!r} has {n} columns named {name!r}, letter case aside. Rename or drop one.")


def _readable(table: str, rows: pa.Table) -> pa.Table:
    """The rows in types that DuckDB reads for what they are."""
    columns = {}
    for name, values in zip(rows.column_names, rows.columns, strict=True):
        is_coded = pa.types.is_dictionary(values.type)
        kind = values.type.value_type if is_coded else values.type
        if isinstance(kind, pa.BaseExtensionType) and (is_coded or kind.extension_name not in _KNOWN):
            # DuckDB would see only what it is stored as, such as a bare count of months for a pandas Period.
            warn(f"{table}.{name} ({kind.extension_name}) is left out. Convert it to a date, number or text.")
            continue
        if is_coded:  # Arrow cannot decode string views directly
            values = values.cast(pa.dictionary(values.type.index_type, _plain(kind)))
        columns[name] = values.cast(_plain(kind))
    if not columns:
        raise SqlrelError(f"Table {table!r} has no column that sqlrel can read.")
    return pa.table(columns)


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_float16(kind) or pa.types.is_decimal256(kind):
        return pa.float64()
    return pa.large_string() if pa.types.is_null(kind) or pa.types.is_string_view(kind) else kind
