"""Guesses links whose parent table is named in another column, as with owner_type and owner_id."""

import re
from dataclasses import replace

from sqlrel.discovery.containment import Containment, rows_found_in
from sqlrel.discovery.keys import may_refer
from sqlrel.discovery.names import Marker, root, word_set, words_of
from sqlrel.discovery.survey import Survey
from sqlrel.schema.computed import with_typed_reference
from sqlrel.schema.tables import Column, Constant, Kind, Link, Table, Type
from sqlrel.sql import nodes

_TYPE_WORDS = word_set("type kind class table model")
_MAX_TYPES = 50
_MAX_LISTED_TYPES = 5000
_NEEDED = 0.5


def guess_polymorphic_links(survey: Survey, table: Table, database_has_links: bool) -> set[str]:
    """Returns the columns that refer to several tables, and so must get no ordinary link."""
    linked = {name for link in survey.links[table.name] for name in link.columns}
    settled = set()
    for reference in table.columns:
        name = survey.name(table, reference.name)
        is_free = reference.name not in linked and not survey.is_key(table.name, reference.name)
        # A name such as commentable_id resembles its own table's, which comment_id is.
        is_own = table.name in survey.names.tables_called(root(name.stem))
        if is_own or not (is_free and name.marker and name.stem and may_refer(survey, table, reference)):
            continue
        is_spoken_for = bool(survey.names.other_tables_named_by(table.name, reference.name))
        for selector, is_named_alike in _selectors(survey, table, reference, is_spoken_for or database_has_links):
            listed = _listed_types(survey, table, selector)
            parents = {
                value: _table_named(survey, *listed.get(value, [value])) for value in _types(survey, table, selector)
            }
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
    """The columns that could say the type: those named as the reference is, and else its neighbours."""
    stem, at = "".join(survey.name(table, reference.name).stem), table.columns.index(reference)
    alike, beside = [], []
    for position, column in enumerate(table.columns):
        name = survey.name(table, column.name)
        is_typed = not _TYPE_WORDS.isdisjoint(name.words)
        if column is reference or column.kind in (Kind.NONE, Kind.TEXT) or column.type not in (Type.TEXT, Type.INTEGER):
            continue
        if stem in "".join(name.words) and (is_typed or (column.type is Type.TEXT and name.marker is Marker.NONE)):
            alike.append((column, True))
        elif not must_be_alike and (abs(position - at) == 1 or is_typed):
            beside += [(column, False)] * bool(column.type is Type.TEXT or _list_of_types(survey, table, column))
    return alike + beside


def _types(survey: Survey, table: Table, selector: Column) -> list[Constant]:
    value = nodes.columns_of("t", [selector.name])
    known = nodes.is_known(value[selector.name])
    query = nodes.select(value, survey.profile.sample(table, value), where=known, distinct=True, limit=_MAX_TYPES + 1)
    values = sorted(each for (each,) in survey.profile.rows(table, query))
    return values if len(values) <= _MAX_TYPES else []


def _list_of_types(survey: Survey, table: Table, selector: Column) -> Table | None:
    """The table in which a number such as content_type_id is looked up."""
    name = survey.name(table, selector.name)
    if selector.type is not Type.INTEGER or not name.marker or _TYPE_WORDS.isdisjoint(name.stem):
        return None
    declared = [link.to for link in survey.links[table.name] if link.columns == (selector.name,)]
    named = set(declared or survey.names.tables_called(root(name.stem)) or survey.names.tables_hinted_by(name.stem))
    listing = survey.tables[named.pop()] if len(named) == 1 else None
    return listing if listing and len(listing.key) == 1 else None


def _listed_types(survey: Survey, table: Table, selector: Column) -> dict[Constant, list[Constant]]:
    """For each number, the texts that may name its table: those of its row together, and then each alone."""
    listing = _list_of_types(survey, table, selector)
    if not listing or survey.profile.n_rows(listing) > _MAX_LISTED_TYPES:
        return {}
    names = [*listing.key, *(column.name for column in listing.columns if column.type is Type.TEXT)]
    rows = survey.profile.rows(listing, nodes.select(nodes.columns_of("t", names), survey.profile.whole(listing)))
    texts = {key: [str(each) for each in others if each] for key, *others in rows}
    return {key: [" ".join(each), *reversed(each)] for key, each in texts.items()}


def _table_named(survey: Survey, *values: Constant) -> str | None:
    """A class's name may come with its module, as in Admin::User, and a table's with its application's."""
    spellings = [words_of(text) for each in map(str, values) for text in (each, re.split(r"[:\\./]", each)[-1])]
    names = survey.names
    for find in (lambda words: names.tables_called(root(words)), names.tables_inflecting, names.tables_ending_in):
        for words in spellings:
            if len(tables := find(words)) == 1:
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
        link = Link(table.name, (reference.name,), parent, (best[0],))
        guess_typed_link(survey, link, selector.name, value, f"{selector.name} names the table; {best[1]}")
    if 0 < len(left) < len(parents):
        _ask(survey, table, reference, selector, left)
    return len(left) < len(parents)


def guess_typed_link(survey: Survey, link: Link, selector: str, value: Constant, evidence: str) -> None:
    """The link holds only where the selector has this value."""
    table, name = with_typed_reference(survey.tables[link.table], link.columns[0], selector, value)
    survey.update(table)
    survey.guess_link(replace(link, columns=(name,)), evidence)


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
    shown = " or ".join(map(repr, values[:3])) + (f" or {len(values) - 3} more" if values[3:] else "")
    survey.offer_link(
        Link(table.name, (reference.name,), "TABLE", ()),
        f"{table.name}.{reference.name} may refer to several tables, and is not linked where {selector.name} is "
        f"{shown}. Each type needs a link. If the first means TABLE",
        where={selector.name: values[0]},
    )
