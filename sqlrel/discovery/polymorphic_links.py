"""Guesses links whose parent table is named in another column, as with owner_type and owner_id."""

import re

from sqlrel.discovery.containment import Containment, rows_found_in
from sqlrel.discovery.keys import may_refer
from sqlrel.discovery.names import Marker, root, word_set, words_of
from sqlrel.discovery.survey import Survey
from sqlrel.schema.computed import with_typed_reference
from sqlrel.schema.tables import Column, Constant, Kind, Link, Table, Type
from sqlrel.schema.writer import toml_key, toml_text
from sqlrel.sql import nodes

_TYPE_WORDS = word_set("type kind class table model")
_MAX_TYPES = 50
_NEEDED = 0.5


def guess_polymorphic_links(survey: Survey, table: Table, database_has_links: bool) -> set[str]:
    """Returns the columns that refer to several tables, and so must get no ordinary link."""
    linked = {name for link in survey.links[table.name] for name in link.columns}
    settled = set()
    for reference in table.columns:
        name = survey.name(table, reference.name)
        is_free = reference.name not in linked and not survey.is_key(table.name, reference.name)
        if survey.names.is_own(table.name, reference.name) or not (
            is_free and name.marker and name.stem and may_refer(survey, table, reference)
        ):
            continue
        is_spoken_for = bool(survey.names.other_tables_named_by(table.name, reference.name))
        for selector, is_named_alike in _selectors(survey, table, reference, is_spoken_for or database_has_links):
            parents = {value: _table_named(survey, value) for value in _types(survey, table, selector)}
            named = list(filter(None, parents.values()))
            is_typed = is_named_alike and not _TYPE_WORDS.isdisjoint(survey.name(table, selector.name).words)
            is_plain = is_typed and not is_spoken_for  # the two names alone say what the columns are for
            if (named and is_plain) or (len(set(named)) > 1 and 2 * len(named) >= len(parents)):
                is_settled = _link_each(survey, table, reference, selector, parents)
            elif is_settled := is_plain and _are_shared(survey, table, reference, selector):
                _ask(survey, table, reference, selector, list(parents))
            if is_settled:
                settled.add(reference.name)
                break
    return settled


def _selectors(survey: Survey, table: Table, reference: Column, must_be_alike: bool) -> list[tuple[Column, bool]]:
    """The columns that could say the type: those named as the reference is, and else text beside it."""
    stem, at = "".join(survey.name(table, reference.name).stem), table.columns.index(reference)
    alike, beside = [], []
    for position, column in enumerate(table.columns):
        name = survey.name(table, column.name)
        is_typed = not _TYPE_WORDS.isdisjoint(name.words)
        if column is reference or column.kind in (Kind.NONE, Kind.TEXT) or column.type not in (Type.TEXT, Type.INTEGER):
            continue
        if stem in "".join(name.words) and (is_typed or (column.type is Type.TEXT and name.marker is Marker.NONE)):
            alike.append((column, True))
        elif column.type is Type.TEXT and abs(position - at) == 1 and not must_be_alike:
            beside.append((column, False))
    return alike + beside


def _types(survey: Survey, table: Table, selector: Column) -> list[Constant]:
    value = nodes.columns_of("t", [selector.name])
    known = nodes.is_known(value[selector.name])
    query = nodes.select(value, survey.profile.sample(table), where=known, distinct=True, limit=_MAX_TYPES + 1)
    values = sorted(each for (each,) in survey.profile.rows(table, query))
    return values if len(values) <= _MAX_TYPES else []


def _table_named(survey: Survey, value: Constant) -> str | None:
    """A class's name may come with its module, as in Admin::User."""
    for text in (str(value), re.split(r"[:\\./]", str(value))[-1]):
        words = words_of(text)
        if len(tables := survey.names.tables_called(root(words)) or survey.names.tables_inflecting(words)) == 1:
            return tables[0]
    return None


def _link_each(
    survey: Survey, table: Table, reference: Column, selector: Column, parents: dict[Constant, str | None]
) -> bool:
    left = []
    for value, parent in parents.items():
        is_typed = nodes.binary(nodes.column("t", selector.name), "=", nodes.literal(value))
        if not parent or not (best := _key_with(survey, table, reference, is_typed, survey.tables[parent])):
            left.append(value)
            continue
        survey.tables[table.name], name = with_typed_reference(
            survey.tables[table.name], reference.name, selector.name, value
        )
        survey.read_names()
        evidence = f"{selector.name} names the table; {best[1]}"
        survey.guess_link(Link(table.name, (name,), parent, (best[0],)), evidence)
    if 0 < len(left) < len(parents):
        _ask(survey, table, reference, selector, left)
    return len(left) < len(parents)


def _key_with(
    survey: Survey, table: Table, reference: Column, where: nodes.Node, parent: Table
) -> tuple[str, Containment] | None:
    """The parent's key that holds most of these references."""
    keys = [name for name in parent.column_names if survey.is_key(parent.name, name)]
    found = [(key, rows_found_in(survey.profile, table, [reference.name], parent, [key], where)) for key in keys]
    fitting = [(key, each) for key, each in found if each.share >= _NEEDED]
    return max(fitting, key=lambda pair: (pair[1].share, parent.key == pair[:1]), default=None)


def _are_shared(survey: Survey, table: Table, reference: Column, selector: Column) -> bool:
    """Whether some value occurs under two types. If none does, the type may just describe the one parent's row."""
    pairs = nodes.columns_of("t", [reference.name, selector.name])
    known = nodes.all_of(map(nodes.is_known, pairs.values()))
    distinct = nodes.subquery(nodes.select(pairs, survey.profile.sample(table), where=known, distinct=True), "t")
    counts = {"n": nodes.count_rows(), "n_values": nodes.count_distinct(nodes.column("t", reference.name))}
    [(n, n_values)] = survey.profile.rows(table, nodes.select(counts, distinct))
    return n > n_values and bool(_types(survey, table, selector))


def _ask(survey: Survey, table: Table, reference: Column, selector: Column, values: list[Constant]) -> None:
    first = toml_text(values[0]) if isinstance(values[0], str) else values[0]
    where = f"where = {{ {toml_key(selector.name)} = {first} }}"
    shown = " or ".join(map(repr, values[:3])) + (f" or {len(values) - 3} more" if values[3:] else "")
    survey.doubt(
        table,
        f"{table.name}.{reference.name} may refer to several tables, and is not linked where {selector.name} is "
        f"{shown}. In the schema file, give each type an entry under links: "
        f'{{ columns = {toml_text(reference.name)}, to = "TABLE", {where} }}.',
    )
