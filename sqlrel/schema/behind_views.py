"""Decides which of the columns and rows behind a view's target could give it away."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlrel.schema.layouts import nested_readings
from sqlrel.schema.tables import Bound, Column, Dependency, Role, Schema, Table, Type

Place = tuple[str, str]  # a table and a column


@dataclass(frozen=True)
class Telling:
    """What features must not read."""

    columns: set[Place]
    rows: set[str]  # tables whose rows tell by being there
    is_traced: bool


def with_inputs(schema: Schema, places: Iterable[Place]) -> set[Place]:
    """With the columns that these are generated from, but for those that are known with the row."""
    found = set(places)
    for name, column in list(found):
        if name in schema.table_names and column in (table := schema.table(name)).column_names:
            inputs = {*table.column(column).generated_from} - {*table.key, table.time}
            found.update((name, each) for each in inputs if not table.column(each).planned)
    return found


def with_readers(schema: Schema, places: Iterable[Place]) -> set[Place]:
    """With the columns that are computed, generated or unnested from these."""
    found = set(places)
    readers = [(table.name, column) for table in schema.tables for column in table.columns if column.inputs]
    pairs = [*(((t, c.name), (t, each)) for t, c in readers for each in c.inputs), *nested_readings(schema)]
    while more := {reader for reader, read in pairs if read in found} - found:
        found |= more
    return found


class ViewTarget:
    """The outcome columns of a view of examples. A table of examples has nothing behind it."""

    def __init__(
        self, schema: Schema, view: Table, outcome: Iterable[str], cutoff: str | None, inclusive: bool
    ) -> None:
        self._schema, self._view, self._cutoff, self._inclusive = schema, view, cutoff, inclusive
        outcome = set(outcome)
        self._all = {each for name in outcome for each in view.column(name).dependencies}
        self._stored = {each for each in self._all if each.table in schema.table_names}
        links = [link for link in schema.links_from(view.name) if outcome.isdisjoint(link.columns)]
        self._structure = {*view.key, cutoff, *(name for link in links for name in link.columns)} - outcome
        self._identity = {origin for name in (*view.key, cutoff) if name for origin in view.column(name).origins}
        self._shown = {origin for name in self._structure if name for origin in view.column(name).origins}
        self._entities = {link.to for link in links}
        self._below = set(self._entities)
        while more := {link.table for link in schema.links if link.to in self._below} - self._below:
            self._below |= more

    def telling(self) -> Telling:
        schema, unknown = self._schema, {each.table for each in self._stored if each.role is Role.UNKNOWN}
        reads = [each for each in self._all if not self._is_later(each)]
        columns = self._deciding(reads)
        tables = {table for table, _ in columns}
        counted = {each.table for each in reads if each.role is Role.ROWS and self._is_child(each.table)}
        joins = (each for each in reads if each.role is Role.JOIN and each in self._stored)
        columns |= {(each.table, each.column) for each in joins if self._tells_by_join(each, tables, counted)}
        for table in map(schema.table, unknown):
            joining = {name for link in schema.links if link.table == table.name for name in link.columns}
            joining |= {name for link in schema.links if link.to == table.name for name in link.to_columns}
            columns |= {(table.name, n) for n in table.column_names if n not in {*joining, *table.key, table.time}}
        parents = {link.to for link in schema.links if link.table in counted and link.table != link.to}
        rows = {*(counted - tables - parents), *filter(self._is_child, unknown)}
        # A row that is dated before the cutoff was there to be seen.
        rows = {name for name in rows if not (self._cutoff and schema.table(name).time)}
        return Telling(with_readers(schema, with_inputs(schema, columns)), rows, not unknown)

    def siblings(self, hidden: set[Place]) -> set[Place]:
        """The columns of views that read what the target does. They may read it after the cutoff too."""
        read = hidden | with_readers(self._schema, with_inputs(self._schema, self._deciding(self._all)))
        counted = {each.table for each in self._stored if each.role is Role.ROWS and self._is_child(each.table)}

        def is_sibling(table: Table, column: Column) -> bool:
            if table.name == self._view.name and column.name in self._structure:
                return not hidden.isdisjoint(column.origins)
            return any(
                (each.table, each.column) in read
                if each.role in (Role.VALUE, Role.FILTER) and not self._chooses_groups(each)
                else each.role is Role.ROWS and each.table in counted and table.name == self._view.name
                for each in column.dependencies
            )

        return {(t.name, c.name) for t in self._schema.tables for c in t.columns if is_sibling(t, c)}

    def _deciding(self, reads: Iterable[Dependency]) -> set[Place]:
        return {
            (each.table, each.column)
            for each in reads
            if (each.role is Role.VALUE and not self._identifies(each))
            or (each.role is Role.FILTER and not self._is_structure(each) and not self._chooses_groups(each))
        }

    def _identifies(self, read: Dependency) -> bool:
        """Whether the column only says which rows the view gathered."""
        if read.table not in self._schema.table_names:
            return (read.table, read.column) in self._identity
        ways = [link.columns for link in self._schema.links_from(read.table) if link.to in self._entities]
        is_only_way = self._is_child(read.table) and ways == [(read.column,)]
        is_key = self._schema.table(read.table).key == (read.column,)
        return is_key or is_only_way or (read.table, read.column) in self._identity

    def _is_structure(self, read: Dependency) -> bool:
        is_dated = self._cutoff and read.table in self._schema.table_names
        is_time = is_dated and self._schema.table(read.table).time == read.column
        return bool(is_time) or self._identifies(read) or (read.table, read.column) in self._shown

    def _chooses_groups(self, read: Dependency) -> bool:
        key = self._schema.table(read.table).key if read.table in self._schema.table_names else ()
        return bool(key) and set(key) <= set(read.grouped_by)

    def _is_child(self, name: str) -> bool:
        return name in self._below and name not in self._entities and name != self._view.name

    def _tells_by_join(self, read: Dependency, telling: set[str], counted: set[str]) -> bool:
        """A link to the example tells nothing. One that looks up what the target reads, such as a status, does."""
        links = self._schema.links
        if self._is_structure(read) or any(k.to == read.table and read.column in k.to_columns for k in links):
            return False
        parents = {link.to for link in links if link.table == read.table and read.column in link.columns}
        if not parents:
            return bool((telling | counted) - {read.table})
        parents -= self._below
        while more := {link.to for link in links if link.table in parents} - parents - self._below:
            parents |= more
        return not parents.isdisjoint(telling)

    def _is_later(self, read: Dependency) -> bool:
        """Whether it is read only in rows that the cutoff hides anyway."""
        return any(self._holds(read.table, each) for each in read.bounds if each.not_before == self._cutoff)

    def _holds(self, name: str, bound: Bound) -> bool:
        schema, way = self._schema, [*(table for table, _ in bound.via), bound.table]
        if way[0] != name or not set(way) <= set(schema.table_names) or schema.table(bound.table).time != bound.column:
            return False
        for (child, column), parent in zip(bound.via, way[1:], strict=True):
            links = (link for link in schema.links_from(child) if (link.columns, link.to) == ((column,), parent))
            if schema.table(child).time or all(map(schema.reaches_versions, links)):
                return False
        if not self._inclusive and not any(k.at_cutoff and bound.table in (k.table, k.to) for k in schema.links):
            return True
        types = {schema.table(bound.table).column(bound.column).type, self._view.column(bound.not_before).type}
        return bound.is_strict and (len(types) == 1 or Type.DATE not in types)
