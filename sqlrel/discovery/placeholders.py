"""Finds the identifiers that stand for nobody, such as the customer 0 under which all guests buy."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from sqlglot import exp

from sqlrel.discovery.advice import put
from sqlrel.discovery.decisions import Ambiguity
from sqlrel.discovery.names import word_set
from sqlrel.discovery.profile import Profiler, as_text
from sqlrel.schema.computed import with_missing, without_rows_of
from sqlrel.schema.file import SchemaFile
from sqlrel.schema.tables import Column, Constant, Link, Schema, Table, Type
from sqlrel.sql import nodes

_LOOKED_AT = 200  # the commonest values
_MIN_VALUES = 20  # fewer are a code, such as a status
_MIN_ROWS = 10
_MIN_SHARE = 0.02
_OUTSIZED = 5  # times the rows of an ordinary identifier
_LOOKUP_ROWS = 100
_NEARLY_ALL = 0.95
_LARGEST_INTEGERS = (2**31 - 1, 2**32 - 1, 2**63 - 1)
_WORDS = word_set("guest unknown anonymous anon none null na nan undefined unassigned missing notset walkin")


@dataclass(frozen=True)
class _Placeholder:
    value: Constant
    share: float
    may_be_first: bool  # it is a 0, and the other identifiers go on from 1


def without_placeholder_ids(
    profile: Profiler, schema: Schema, file: SchemaFile, links: Iterable[Link]
) -> tuple[Schema, list[Ambiguity]]:
    """Placeholders in these links read as missing, and the rows that stand for them are left out."""
    referring: dict[tuple[str, str], list[tuple[Link, str]]] = defaultdict(list)
    for link in (each for each in links if each.table != each.to):  # the root of a tree may well be 0
        for name, to_column in zip(link.columns, link.to_columns, strict=True):
            referring[link.to, to_column].append((link, name))
    notes, given = list[Ambiguity](), schema
    for (parent, to_column), holders in referring.items():
        if any(_is_settled(file, link.table, name) for link, name in holders):
            continue
        found = {
            each.value: Ambiguity(link.table, _note(link, name, each))
            for link, name in holders
            for each in _placeholders(profile, given.table(link.table), name)
            if not (each.may_be_first and _is_lookup(profile, given.table(parent)))
        }
        if found:
            notes += found.values()
            schema = _without(schema, schema.table(parent), to_column, holders, list(found))
    return schema, notes


def _is_settled(file: SchemaFile, table: str, column: str) -> bool:
    """Whether the schema file says what is missing in this very column."""
    entries = (entry.missing for name, entry in file.tables.items() if name.casefold() == table.casefold())
    return any(column.casefold() in map(str.casefold, each) for each in entries if not isinstance(each, tuple))


def _is_lookup(profile: Profiler, table: Table) -> bool:
    """In a short list of codes, 0 is often the usual one, such as "no error"."""
    is_dated = table.time or any(column.type.is_moment for column in table.columns)
    return not (table.implied_by or is_dated) and profile.n_rows(table) <= _LOOKUP_ROWS


def _note(link: Link, name: str, found: _Placeholder) -> str:
    return (
        f"{link.table}.{name} is {found.value!r} in {found.share:.0%} of its rows. That is taken for a placeholder, "
        f"so those rows belong to no one in {link.to}. If it is a real identifier, "
        + put(link.table, missing={name: []})
    )


def _without(
    schema: Schema, parent: Table, to_column: str, holders: list[tuple[Link, str]], values: list[Constant]
) -> Schema:
    for link, name in holders:
        table = schema.table(link.table)
        undated_key = {each for each in table.key if not table.column(each).type.is_moment}
        describes_parent = undated_key == set(link.columns)  # as a table of labels does
        schema = schema.with_table((without_rows_of if describes_parent else with_missing)(table, name, values))
    if not parent.implied_by:
        return schema.with_table(without_rows_of(parent, to_column, values))
    origins = (replace(each, column=schema.table(each.table).column(each.column.name)) for each in parent.implied_by)
    return schema.with_table(replace(parent, implied_by=tuple(origins)))


def _placeholders(profile: Profiler, table: Table, name: str) -> Iterator[_Placeholder]:
    """A placeholder both looks unlike the other identifiers and has far more rows."""
    column = table.column(name)
    if not (column.type.is_number or column.type is Type.TEXT) or table.key == (name,):
        return
    if profile.n_rows(table) < _MIN_VALUES + _MIN_ROWS or len(rows := _commonest(profile, table, column)) < _MIN_VALUES:
        return
    values, counts = [row[0] for row in rows], [row[1] for row in rows]
    n_rows, n_values, has_one = rows[0][2:5]
    for place, (value, n) in enumerate(zip(values, counts, strict=True)):
        if n < max(_MIN_ROWS, _MIN_SHARE * n_rows, _OUTSIZED * (n_rows - n) / n_values):
            return
        others = values[:place] + values[place + 1 :]
        if _is_zero(value) and has_one:
            # Identifiers that count from 0 may be in order of size, so this one must stand far above the next few.
            if n >= _OUTSIZED * counts[3]:
                yield _Placeholder(_plain(value), n / n_rows, True)
        elif _is_zero(value) or _is_odd(value, others):
            yield _Placeholder(_plain(value), n / n_rows, False)


def _commonest(profile: Profiler, table: Table, column: Column) -> list[tuple]:
    """Values with their counts. Each also has the number of rows, that of values, and whether one of them is 1."""
    stored = nodes.column("t", column.name)
    known = nodes.is_known(profile.dialect.finite(stored) if column.type is Type.REAL else stored)
    counts = nodes.select(
        {"v": stored, "n": nodes.count_rows()}, profile.sample(table, [column.name]), where=known, group=[stored]
    )
    value, n = nodes.columns_of("c", ("v", "n")).values()
    number = profile.dialect.try_double(value) if column.type is Type.TEXT else value
    totals = {
        "n_rows": exp.Sum(this=n),
        "n_values": nodes.count_rows(),
        "has_one": exp.Max(this=nodes.indicator(nodes.binary(number, "=", nodes.literal(1)))),
    }
    columns = {
        "v": as_text(value) if column.type is Type.TEXT else value,
        "n": n,
        **{name: nodes.over(total) for name, total in totals.items()},
    }
    order = [nodes.ordered(n, descending=True), nodes.ordered(value)]
    return profile.rows(table, nodes.select(columns, nodes.subquery(counts, "c"), order=order, limit=_LOOKED_AT))


def _plain(value: Constant) -> Constant:
    """A frame holds whole numbers as reals if one is missing."""
    return value if isinstance(value, str) else float(value) if value % 1 else int(value)


def _is_zero(value: Constant) -> bool:
    """Also C-0000, and a UUID of zeros."""
    return bool(re.fullmatch(r"[^\W\d_]{0,4}[\W_]*0[\W0]*", str(_plain(value))))


def _is_odd(value: Constant, others: list[Constant]) -> bool:
    text, texts = str(_plain(value)), [str(_plain(each)) for each in others]
    if re.fullmatch(r"-(\d|9+)", text) or text in map(str, _LARGEST_INTEGERS):
        return True
    if nines := re.fullmatch(r"[^\W\d_]{0,4}[\W_]*(9{3,})", text):  # but 999 is an ordinary one of 2,000
        numbers = (int(digits) for each in texts if (digits := re.sub(r"\D", "", each)[:30]))
        return max(numbers, default=0) < 0.9 * int(nines[1][:30]) or len(nines[1]) > 4
    if re.sub(r"[\W_]", "", text).casefold() in {"", *_WORDS}:
        return True
    # A word in any language stands out among identifiers that have digits, or among e-mail addresses.
    marks = (re.compile(r"\d"), re.compile("@"))
    return any(
        not mark.search(text) and sum(bool(mark.search(each)) for each in texts) >= _NEARLY_ALL * len(texts)
        for mark in marks
    )
