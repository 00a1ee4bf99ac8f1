"""The state that the steps of discovery share."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from sqlrel.discovery.decisions import Decision, Topic
from sqlrel.discovery.names import Name, NameIndex
from sqlrel.discovery.profile import Profiler
from sqlrel.engines.base import Session
from sqlrel.errors import SqlrelError
from sqlrel.schema.file import LinkSettings, SchemaFile, TableSettings
from sqlrel.schema.merge import table_settings
from sqlrel.schema.tables import Constant, Link, Schema, Table
from sqlrel.sql.labels.target import columns_read, parse_target


def is_view(table: Table) -> bool:
    """Whether it repeats other tables of the database. A view straight over files counts as a table."""
    return table.repeats_others


@dataclass(frozen=True)
class OpenQuestion:
    """With `links`, the text ends in a condition, and `advice.py` adds the lines to write if that holds."""

    table: str
    about: tuple[str, ...]  # columns
    text: str
    links: tuple[LinkSettings, ...] = ()
    derived: Mapping[str, str] = field(default_factory=dict)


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
        self.unfolded: dict[Link, Link] = {}  # for a link that ignores spelling, the one that it replaces
        self.guessed: list[Decision] = []
        self.questions: list[OpenQuestion] = []
        self.profile = Profiler(session)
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

    def update(self, table: Table) -> None:
        """Takes a table that has gained columns."""
        self.tables[table.name] = table
        self.names.add_columns(table)

    def read_names(self) -> None:
        """Call it again when tables were added."""
        self.names = NameIndex(list(self.tables.values()), set(self._examined), self.learned_marker)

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

    def adopt(self, schema: Schema) -> None:
        """Goes on with a schema that may have new tables or columns."""
        known = {name: table.column_names for name, table in self.tables.items()}
        self.tables.update({table.name: table for table in schema.tables})
        self.set_links(schema.links)
        if any(known.get(table.name) != table.column_names for table in schema.tables):
            self.read_names()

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
        self.questions[:] = [each for each in self.questions if (each.table, each.about) != (table, (column,))]

    def doubt(self, table: Table, message: str, about: tuple[str, ...] = ()) -> None:
        self.questions.append(OpenQuestion(table.name, about, message))

    def offer_link(self, link: Link, text: str, where: Mapping[str, Constant] | None = None) -> None:
        """Asks whether the link should be followed. The text ends in a condition, such as "If it is one"."""
        entry = LinkSettings(link.columns, link.to, link.to_columns or None, where=where or {})
        self.questions.append(OpenQuestion(link.table, link.columns, text, (entry,)))

    def groups(self) -> dict[str, str]:
        """For each table, the first of all those that links connect it with."""
        neighbours = defaultdict(set)
        for link in (each for links in self.links.values() for each in links):
            neighbours[link.table].add(link.to)
            neighbours[link.to].add(link.table)
        first: dict[str, str] = {}
        for name in self.tables:
            reached = [name]
            for each in reached:
                if each not in first:
                    first[each] = name
                    reached += neighbours[each]
        return first

    def is_looked_at(self, table: Table) -> bool:
        """Whoever gave its key, and other tables' links, has looked at it."""
        return self.settings(table).key is not None and self.file_has_links
