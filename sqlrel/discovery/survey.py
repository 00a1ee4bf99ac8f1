"""The state that the steps of discovery share."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

from sqlrel.discovery.decisions import Ambiguity, Decision, Topic
from sqlrel.discovery.names import Name, Names
from sqlrel.discovery.profile import Profile
from sqlrel.engines.base import Session
from sqlrel.errors import SqlrelError
from sqlrel.schema.file import SchemaFile, TableSettings
from sqlrel.schema.merge import table_settings
from sqlrel.schema.tables import Link, Schema, Table
from sqlrel.sql.labels.target import columns_read, parse_target


def is_view(table: Table) -> bool:
    """Whether it repeats other tables of the database. A view straight over files counts as a table."""
    return table.repeats_others


class Survey:
    """A schema being completed, with a record of each guess and each open question."""

    def __init__(self, session: Session, schema: Schema, file: SchemaFile) -> None:
        self.given = schema
        self.task = file.task
        self.tables = {table.name: table for table in schema.tables}
        self.links: dict[str, list[Link]] = {}
        self.set_links(schema.links)
        self.declares_links = set(self.links)
        self.alternates: dict[str, str] = {}  # for a table, a column that identifies its rows as well as its key does
        self.guessed: list[Decision] = []
        self.ambiguities: list[Ambiguity] = []
        self.profile = Profile(session)
        self._settings = table_settings(schema, file)
        self.file_has_links = any(settings.links for settings in self._settings.values())
        wanted = (file.task.table or "").casefold()
        self.task_table = next((name for name in self.tables if name.casefold() == wanted), None)
        # Other views may be slow to run, and may sum up the future or the target.
        self._examined = [
            name
            for name, table in self.tables.items()
            if not is_view(table) or name in self._settings or name == self.task_table
        ]
        self.learned_marker: str | None = None
        self.read_names()

    def read_names(self) -> None:
        """Call it again when tables or columns were added."""
        self.names = Names(list(self.tables.values()), set(self._examined), self.learned_marker)

    @property
    def schema(self) -> Schema:
        links = tuple(link for links in self.links.values() for link in links)
        return replace(self.given, tables=tuple(self.tables.values()), links=links)

    def examined(self) -> list[Table]:
        return [self.tables[name] for name in self._examined]

    def settings(self, table: Table) -> TableSettings:
        return self._settings.get(table.name, TableSettings())

    def is_described(self, table: Table) -> bool:
        """Whether the schema file gives both its key and its links."""
        settings = self.settings(table)
        return settings.key is not None and settings.links is not None

    def name(self, table: Table, column: str) -> Name:
        return self.names.of(table.name, column)

    def is_target(self, table: Table, column: str) -> bool:
        return table.name == self.task_table and column in self._target_columns

    @cached_property
    def _target_columns(self) -> set[str]:
        if not (self.task_table and self.task.target):
            return set()
        try:
            return columns_read(parse_target(self.tables[self.task_table], self.task.target))
        except SqlrelError:  # a Task may bring its own target, and reports a bad one
            return set()

    def set_links(self, links: tuple[Link, ...]) -> None:
        self.links = defaultdict(list)
        for link in links:
            self.links[link.table].append(link)

    def is_key(self, table: str, column: str) -> bool:
        return self.tables[table].key == (column,) or self.alternates.get(table) == column

    def may_guess_key(self, name: str) -> bool:
        return not self.tables[name].key and self.settings(self.tables[name]).key is None

    def guess_key(self, table: str, key: tuple[str, ...], evidence: str) -> None:
        self.tables[table] = replace(self.tables[table], key=key)
        self.guessed.append(Decision(table, Topic.KEY, key, True, evidence))

    def guess_link(self, link: Link, evidence: str) -> None:
        self.links[link.table].append(link)
        self.guessed.append(Decision.of_link(link, True, evidence))

    def settle(self, table: str, column: str) -> None:
        """Withdraws the doubts about a column that a later guess explains."""
        self.ambiguities[:] = [each for each in self.ambiguities if not each.message.startswith(f"{table}.{column} ")]

    def doubt(self, table: Table, message: str) -> None:
        self.ambiguities.append(Ambiguity(table.name, message))
