"""Chooses the tables to copy, from names and declarations alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from sqlrel.schema.file import TableSettings
from sqlrel.schema.tables import Schema, Table
from sqlrel.sources.reader import Catalog


def tables_to_copy(catalog: Catalog, described: Mapping[str, TableSettings], starts: Iterable[str]) -> set[str]:
    """All that `starts` may reach; with no start, every ordinary table. Copying one too many costs only time."""
    schema = catalog.schema
    skipped = {name for name, settings in described.items() if settings.skip}
    reached = set(starts)
    stated = list(_stated_links(schema, described))
    # A view is run only if the user names it.
    named = {*reached, *described, *(parent for _, parent in stated)}
    guessable = set(schema.table_names) - ((catalog.views | catalog.remote) - named) - skipped
    declared = [(link.table, link.to) for link in schema.links]
    if not reached or not (declared or stated):
        reached |= guessable
    neighbours = defaultdict(set)
    for one, other in (*declared, *stated, *_plausible_links(schema.keeping(guessable), described)):
        neighbours[one].add(other)
        neighbours[other].add(one)
    frontier = reached
    while frontier := {other for name in frontier for other in neighbours[name]} - reached - skipped:
        reached |= frontier
    return reached - skipped


def _stated_links(schema: Schema, described: Mapping[str, TableSettings]) -> Iterator[tuple[str, str]]:
    for name, settings in described.items():
        for link in () if settings.skip else settings.links or ():
            yield name, schema.table(link.to).name


def _plausible_links(schema: Schema, described: Mapping[str, TableSettings]) -> Iterator[tuple[str, str]]:
    """Pairs of tables between which discovery might find a link."""
    parents = defaultdict(set)
    for table in schema.tables:
        for word in _words_for(table, described.get(table.name, TableSettings())):
            parents[word].add(table.name)
    linked = {(link.table, column) for link in schema.links for column in link.columns}
    for table in schema.tables:
        if described.get(table.name, TableSettings()).links is not None:
            continue
        free = [column for column in table.columns if (table.name, column.name) not in linked]
        found = {parent for column in free for word in _words_in(column.name) for parent in parents.get(word, ())}
        found |= {origin for column in free for origin, _ in column.origins} & set(schema.table_names)
        yield from ((table.name, parent) for parent in found)


def _words_for(table: Table, settings: TableSettings) -> set[str]:
    """The words by which a column could point at the table."""
    return {
        word
        for name in (table.stored_name, *(settings.key or table.key or table.column_names[:1]))
        for word in _words_in(name)
    }


def _words_in(name: str) -> set[str]:
    """Stems, cut so short that `categories` meets `category_id` and `customers` meets `cust_no`."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", name)
    return {word.lower()[:3] for word in words if word.lower() != "id"}
