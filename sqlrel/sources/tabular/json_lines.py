"""Copies a file with one JSON object on each line into a table."""

import glob
import json
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlglot import exp

from sqlrel.engines.scratch import ScratchFolder
from sqlrel.errors import SqlrelError
from sqlrel.schema.tables import Type
from sqlrel.sources.reshaping.documents import MAX_KEYS, forms_of, type_of_forms
from sqlrel.sources.tabular import text
from sqlrel.sources.tabular.cells import cell_names, create_typed, stage
from sqlrel.sources.tabular.target import LoadedTable
from sqlrel.sources.tabular.values import table_function, texts
from sqlrel.sql import nodes

SUFFIXES = "jsonl|ndjson"

_NOTHING = ("NULL", "JSON")  # the types that DuckDB gives null and {}

_Field = tuple[tuple[str, ...], Any]  # the keys that lead to it, and its type


def copy_file(path: Path, target: LoadedTable) -> None:
    """DuckDB finds the fields. They are typed as cells are, since it would guess the order of day and month.

    An object stays JSON, which is read in place later. A value in it gets a column here only if it needs a cell's
    readings, as 31/01/2024 does.
    """
    with ScratchFolder() as scratch:
        copy = scratch.path / "lines.json"
        with text.reading(path, target) as lines:
            text.write_copy("", lines, copy, target)
        file = nodes.literal(glob.escape(str(copy)))
        source = table_function("read_ndjson_objects", file, hive_partitioning=nodes.literal(False))
        structure = _structure(source, copy, target)
        fields: list[_Field] = [((key,), kind) for key, kind in structure.items()]
        fields += [(keys, kind) for keys, kind in _fields(structure, ()) if keys[1:] and kind == "VARCHAR"]
        pointers = ["".join(f"/{key.replace('~', '~0').replace('/', '~1')}" for key in keys) for keys, _ in fields]
        parsed = nodes.select(
            {"v": nodes.call("json_extract_string", nodes.column("t", "json"), texts(pointers))}, source
        )
        stored = cell_names(len(fields))
        cells = {
            name: nodes.call("list_extract", nodes.column("t", "v"), nodes.literal(i))
            for i, name in enumerate(stored, 1)
        }
        staged = stage(target, nodes.subquery(nodes.select(cells, nodes.subquery(parsed, "t")), "t"), len(stored))
    numbers = {name for name, (_, kind) in zip(stored, fields, strict=True) if kind == "DOUBLE"}
    inner = [name for name, (keys, _) in zip(stored, fields, strict=True) if keys[1:]]
    forms = {name: forms_of(nodes.column("t", name)) for name in inner}
    flags = target.session.rows(nodes.select(forms, nodes.relation(staged, "t")))[0] if inner else ()
    plain = {name for name, found in zip(inner, flags, strict=True) if type_of_forms(found) is not Type.TEXT}
    create_typed(target, staged, ["_".join(keys) or "column" for keys, _ in fields], with_points=numbers)
    rows = nodes.everything(nodes.relation(target.name))
    created = target.session.fetch(nodes.limited(rows, 0)).schema
    listed = set(map(str.casefold, (*target.settings.dates, *target.settings.numeric)))
    for cell, column in zip(stored, created, strict=False):
        if (
            cell in inner
            and (cell in plain or pa.types.is_string(column.type))
            and column.name.casefold() not in listed
        ):
            dropped = exp.Drop(kind="COLUMN", tables=[exp.Column(this=nodes.name(column.name))])
            target.session.run(exp.Alter(this=nodes.relation(target.name), kind="TABLE", actions=[dropped]))


def _structure(source: exp.Table, copy: Path, target: LoadedTable) -> dict[str, Any]:
    """The fields of all lines, in the order in which they first appear."""
    shape = nodes.call("json_structure", nodes.column("t", "json"))
    numbered = nodes.select({"shape": shape, "line": nodes.over(nodes.call("row_number"))}, source)
    shapes, first = nodes.columns_of("t", ["shape"]), nodes.call("min", nodes.column("t", "line"))
    query = nodes.select(shapes, nodes.subquery(numbered, "t"), group=[shapes["shape"]], order=[nodes.ordered(first)])
    try:
        structure = reduce(
            _merged, (json.loads(each) for (each,) in target.session.rows(query, target.context)), "NULL"
        )
    except SqlrelError:
        _check_lines(copy, target)
        raise
    if not isinstance(structure, dict):
        _check_lines(copy, target)
        raise target.empty()
    return structure


def _merged(one: Any, other: Any) -> Any:
    if isinstance(one, dict) and isinstance(other, dict):
        one.update({key: _merged(one.get(key, "NULL"), kind) for key, kind in other.items()})
        return one
    if one in _NOTHING or other in _NOTHING:
        return other if one in _NOTHING else one
    return "DOUBLE" if "DOUBLE" in (one, other) else "VARCHAR"


def _check_lines(copy: Path, target: LoadedTable) -> None:
    """Names the line at fault. DuckDB's own count leaves out the blank ones."""
    with copy.open(encoding="utf-8") as lines:
        for number, line in enumerate(lines, 1):
            try:
                is_sound = not line.strip() or isinstance(json.loads(line), dict)
            except (ValueError, RecursionError):
                is_sound = False
            if not is_sound:
                raise target.refusal(
                    f"line {number} is not one whole JSON object. If the file is cut short, copy it again; else write "
                    "each object on a line of its own."
                )


def _fields(structure: dict[str, Any], above: tuple[str, ...]) -> Iterator[_Field]:
    for key, kind in structure.items():
        if isinstance(kind, dict) and len(kind) <= MAX_KEYS:
            yield from _fields(kind, (*above, key))
        else:
            yield (*above, key), kind
