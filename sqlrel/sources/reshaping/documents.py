"""Finds the keys in JSON documents, and the type of the values under each."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import IntFlag, auto
from typing import Any

from sqlglot import exp

from sqlrel.engines.base import Session
from sqlrel.schema.tables import Nested, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialects.expressions import DAY_PATTERN, MOMENT_PATTERN
from sqlrel.sql.layouts import documents, stored_rows

MAX_KEYS = 100  # an object with more is a map from values, not a record
MAX_DEPTH = 8
_SAMPLED, _GLANCED = 5000, 200
_MOSTLY = 0.9
_MISSING = r"(?i)^(|na|n/a|nan|null|none|-?inf(inity)?|[-?.])$"  # among values that are not text

Keys = tuple[str, ...]


class _Form(IntFlag):
    MISSING = auto()
    INTEGER = auto()
    REAL = auto()
    BOOLEAN = auto()
    DAY = auto()
    MOMENT = auto()
    TEXT = auto()


# Digits that start with 0, or are too many for 64 bits, are codes.
_PATTERNS = {
    _Form.MISSING: _MISSING,
    _Form.INTEGER: "^-?(0|[1-9][0-9]{0,17}|[1-8][0-9]{18})$",
    _Form.REAL: "^-?(0|[1-9][0-9]*)([.][0-9]+([eE][+-]?[0-9]+)?|e[+-]?[0-9]{1,3})$",
    _Form.BOOLEAN: "^(true|false|True|False|TRUE|FALSE)$",
    _Form.DAY: f"^{DAY_PATTERN}$",
    _Form.MOMENT: MOMENT_PATTERN,
}
_TYPES = {
    _Form.INTEGER: Type.INTEGER,
    _Form.INTEGER | _Form.REAL: Type.REAL,
    _Form.BOOLEAN: Type.BOOLEAN,
    _Form.DAY: Type.DATE,
    _Form.DAY | _Form.MOMENT: Type.TIMESTAMP,
}


def forms_of(text: nodes.Node) -> nodes.Node:
    """An aggregate over the texts of scalars, for `type_of_forms`."""
    tests = [(nodes.is_null(text), nodes.literal(int(_Form.MISSING)))]
    for form, pattern in _PATTERNS.items():
        tests.append((exp.RegexpLike(this=text, expression=nodes.literal(pattern)), nodes.literal(int(form))))
    return nodes.call("bit_or", nodes.case(tests, nodes.literal(int(_Form.TEXT))))


def type_of_forms(flags: int | None) -> Type:
    held = (flags or 0) & ~int(_Form.MISSING)
    return next((type for forms, type in _TYPES.items() if held and not held & ~int(forms)), Type.TEXT)


def typed(session: Session, table: Table, fields: Sequence[Nested], context: str) -> list[Nested]:
    """Each field with the type that all its values fit."""
    if not fields:
        return []
    probes = tuple(replace(each, name=f"c{i}") for i, each in enumerate(fields))
    probed = replace(table, layout=replace(table.layout, fields=(*table.layout.fields, *probes)))
    forms = {each.name: forms_of(nodes.column("t", each.name)) for each in probes}
    [row] = session.rows(nodes.select(forms, stored_rows(session.dialect, probed, "t", forms)), context)
    return [replace(each, type=type_of_forms(flags)) for each, flags in zip(fields, row, strict=True)]


def holding_json(session: Session, table: Table, names: Sequence[str], context: str) -> set[str]:
    """Those of these text columns whose first values are nearly all objects or arrays."""

    def first(wanted: Sequence[str], where: nodes.Node | None) -> list[tuple[Any, ...]]:
        texts = {name: nodes.cast(nodes.column("t", name), exp.DType.TEXT) for name in wanted}
        source = stored_rows(session.dialect, table, "t", wanted)
        return session.rows(nodes.select(texts, source, where=where, limit=_GLANCED), context)

    found, rows = set(), first(names, None) if names else []
    for i, name in enumerate(names):
        texts = [row[i] for row in rows if not re.match(_MISSING, row[i] or "")]
        if not texts and len(rows) == _GLANCED:
            is_missing = session.dialect.matches(nodes.cast(nodes.column("t", name), exp.DType.TEXT), _MISSING)
            texts = [text for (text,) in first([name], nodes.negate(is_missing))]
        n_documents = sum(isinstance(_parsed(text), dict | list) for text in texts if re.match(r"\s*[\[{]", text))
        if texts and n_documents >= _MOSTLY * len(texts):
            found.add(name)
    return found


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def sample_of(session: Session, table: Table, nested: Nested, context: str) -> list[Any]:
    """Some thousands of the different documents at that place, whatever the order of the rows."""
    dialect = session.dialect
    document, source = documents(dialect, table, nested)
    texts = nodes.subquery(nodes.select({"text": dialect.json_text(document)}, source, distinct=True), "t")
    text = nodes.column("t", "text")
    order = [nodes.ordered(nodes.call("md5", text))]
    query = nodes.select({"text": text}, texts, where=nodes.is_known(text), order=order, limit=_SAMPLED)
    return [_parsed(each) for (each,) in session.rows(query, context)]


def places_in(values: Sequence[Any], keys: Keys) -> Iterator[tuple[Keys, Type | str]]:
    """Where the values hold scalars (TEXT) and arrays (OTHER), and why any other place is left out."""
    kinds = Counter(type(each) if isinstance(each, dict | list) else str for each in values if each is not None)
    if kinds[str]:
        yield keys, Type.TEXT
    if any(each for each in values if isinstance(each, list)):
        yield keys, Type.OTHER
    members = defaultdict(list)
    for key, value in (pair for each in values if isinstance(each, dict) for pair in each.items()):
        members[key].append(value)
    # In a map from identifiers, each key is rare. Those that are not rare are still fields.
    common = [key for key, held in members.items() if len(members) <= MAX_KEYS or 20 * len(held) > kinds[dict]]
    common = [] if len(common) > MAX_KEYS else common
    if len(common) < len(members):
        yield keys, f"{len(members) - len(common):,} of its keys, as it has over {MAX_KEYS}"
    if common and len(keys) >= MAX_DEPTH:
        yield keys, f"nested over {MAX_DEPTH} deep"
    elif common:
        for key in sorted(common):
            yield from places_in(members[key], (*keys, key))
    elif not (kinds[str] or members or any(values)):
        yield keys, "always empty"
