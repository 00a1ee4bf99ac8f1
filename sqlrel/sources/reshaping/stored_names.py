"""Lets a copy follow names that the database does not have: of shards together, and of an array's items."""

from collections.abc import Iterable
from dataclasses import replace

from sqlrel.schema.file import SchemaFile, TableSettings
from sqlrel.schema.tables import Schema, Type
from sqlrel.sources.reader import is_nested
from sqlrel.sources.reshaping.periods import families


class StoredNames:
    def __init__(self, declared: Schema) -> None:
        self._known = set(map(str.casefold, declared.table_names))
        self._shards = {
            whole.casefold(): [each.table for each in periods]
            for whole, periods in families(declared.table_names).items()
        }
        wholes = {shard: whole for whole, shards in self._shards.items() for shard in shards}
        self._starts = {
            f"{wholes.get(table.name, table.name)}_{column.name}".casefold(): wholes.get(table.name, table.name)
            for table in declared.tables
            for column in table.columns
            if column.type is Type.TEXT or is_nested(column)
        }

    def _behind(self, name: str) -> list[str]:
        """The stored tables that would give a table of this name, if it is not stored itself."""
        folded = name.casefold()
        if folded in self._known:
            return []
        holders = (table for start, table in self._starts.items() if f"{folded}_".startswith(f"{start}_"))
        holder = None if folded in self._shards else next(holders, None)
        return self._shards.get((holder or name).casefold(), [holder] if holder else [])

    def tables(self, names: Iterable[str]) -> list[str]:
        return [each for name in names for each in self._behind(name) or [name]]

    def in_settings(self, settings: SchemaFile) -> SchemaFile:
        """What is said of shards together is said of each. Items are not there yet to be spoken of."""
        tables: dict[str, TableSettings] = {}
        for name, entry in settings.tables.items():
            entry = replace(entry, links=entry.links and tuple(k for k in entry.links if not self._behind(k.to)))
            shards = self._shards.get(name.casefold(), [])
            tables |= dict.fromkeys(shards if self._behind(name) and not entry.implied_by else [name], entry)
        return replace(settings, tables=tables)

    def restored(self, narrowed: SchemaFile, given: SchemaFile, copied: Schema) -> SchemaFile:
        """The file as far as it speaks of what was copied, with the user's names again."""

        def is_made(name: str) -> bool:
            return not set(self.tables([name])).isdisjoint(copied.table_names) and bool(self._behind(name))

        tables = {}
        for name, entry in given.tables.items():
            shards = self._shards.get(name.casefold(), [])
            kept = next((narrowed.tables[each] for each in (name, *shards) if each in narrowed.tables), None)
            if kept := kept or (entry if is_made(name) else None):
                more = tuple(link for link in entry.links or () if is_made(link.to) and link not in (kept.links or ()))
                tables[name] = replace(kept, links=(*(kept.links or ()), *more) if more else kept.links)
        return replace(narrowed, tables=tables)
