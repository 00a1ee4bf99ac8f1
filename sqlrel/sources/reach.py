"""Chooses the tables to copy, from names and declarations alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from sqlrel.schema.file import SchemaFile, TableSettings
from sqlrel.schema.merge import holders_of, implying_column
from sqlrel.schema.tables import Schema
from sqlrel.sources.reader import Catalog

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_IDENTIFYING = re.compile(r"id|key|sk$|code|no$|num|ref", re.IGNORECASE)


def starting_tables(schema: Schema, name: str, settings: SchemaFile) -> list[str]:
    """The table of that name or, for an implied entity, those that have its column."""
    return [table for table, _ in implying_columns(schema, name, settings)] or [name]


def implying_columns(schema: Schema, name: str, settings: SchemaFile) -> list[tuple[str, str]]:
    stated = (entry.implied_by for given, entry in settings.tables.items() if given.casefold() == name.casefold())
    column = next(stated, None) or implying_column(schema, name)
    return [each for each in holders_of(schema, column or "") if each[0].casefold() not in settings.skipped]


def tables_to_copy(catalog: Catalog, described: Mapping[str, TableSettings], starts: Iterable[str]) -> set[str]:
    """All that `starts` may reach; with no start, every ordinary table. Copying one too many costs only time."""
    schema = catalog.schema
    skipped = {name for name, settings in described.items() if settings.skip}
    reached = set(starts)
    kept = {name: settings for name, settings in described.items() if not settings.skip}
    stated = [(name, schema.table(link.to).name) for name, settings in kept.items() for link in settings.links or ()]
    # A view is run only if the user names it.
    named = {*reached, *described, *(parent for _, parent in stated)}
    guessable = set(schema.table_names) - ((catalog.views | catalog.remote) - named) - skipped
    declared = [(link.table, link.to) for link in schema.links]
    if not reached or not (declared or catalog.is_large):  # where no link is declared, values alone can reveal one
        reached |= guessable
    neighbours = defaultdict(set)
    for one, other in (*declared, *stated, *_plausible_links(schema.keeping(guessable), described)):
        neighbours[one].add(other)
        neighbours[other].add(one)
    reached |= {name for name, settings in kept.items() if settings.planned}  # a calendar needs no link
    frontier = reached
    while frontier := {other for name in frontier for other in neighbours[name]} - reached - skipped:
        reached |= frontier
    return reached - skipped


def _plausible_links(schema: Schema, described: Mapping[str, TableSettings]) -> Iterator[tuple[str, str]]:
    """Pairs of tables between which names suggest a link. It must allow all that discovery would accept."""
    by_stem, by_key = defaultdict(set), defaultdict(set)
    for table in schema.tables:
        key = described.get(table.name, TableSettings()).key or table.key or table.column_names[:1]
        for stem in _stems(table.stored_name):
            by_stem[stem].add(table.name)
        for name in {_letters(name) for name in key} - {"id"}:
            by_key[name].add(table.name)
    for table in schema.tables:  # tables that share an identifier may share an implied entity
        for name in (each for each in table.column_names if _IDENTIFYING.search(each) and _letters(each) != "id"):
            if not any(by_stem[stem] for stem in _stems(name)):
                by_key[_letters(name)].add(table.name)
    linked = {(link.table, column) for link in schema.links for column in link.columns}
    names = set(schema.table_names)
    for table in schema.tables:
        if described.get(table.name, TableSettings()).links is not None:
            continue
        for column in table.columns:
            if (table.name, column.name) not in linked:
                stems = _stems(column.name) if _IDENTIFYING.search(column.name) else ()
                parents = by_key[_letters(column.name)].union(*(by_stem[stem] for stem in stems))
                parents |= {origin for origin, _ in column.origins} & names
                yield from ((table.name, parent) for parent in parents)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _stems(name: str) -> set[str]:
    """The starts of its words, so short that `categories` meets `category_id` and `customers` meets `cust_id`."""
    words = [word.casefold() for word in _WORD.findall(name)]
    return {word.replace("people", "person").removesuffix("s")[:3] for word in words if word != "id"}
