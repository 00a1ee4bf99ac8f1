"""The table that a file is copied into."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlglot import exp

from sqlrel.engines.duckdb import Session
from sqlrel.errors import SqlrelError, resolve_name
from sqlrel.schema.file import TableSettings
from sqlrel.sql import nodes
from sqlrel.toml_text import toml_key


@dataclass(frozen=True)
class LoadedTable:
    session: Session
    name: str
    origin: str  # the file or sheet, as messages name it
    settings: TableSettings

    @property
    def context(self) -> str:
        return f"Cannot read {self.origin}"

    @property
    def section(self) -> str:
        """Where the user writes this table's options."""
        return f"under [tables.{toml_key(self.name)}] in the schema file"

    def refusal(self, reason: str) -> SqlrelError:
        return SqlrelError(f"{self.context}: {reason}")

    def empty(self) -> SqlrelError:
        return self.refusal(f"it is empty. Export it again, or set skip = true {self.section}.")

    def spelled(self, listed: Iterable[str], columns: Sequence[str]) -> list[str]:
        """The file's spelling of the column names that an option lists. Fields inside a column come later."""
        folded = set(map(str.casefold, columns))
        starts = tuple(f"{name}_" for name in folded)
        own = (name for name in listed if name.casefold() in folded or not name.casefold().startswith(starts))
        return self._resolved(own, columns)

    def _resolved(self, listed: Iterable[str], columns: Sequence[str]) -> list[str]:
        return [resolve_name(name, columns, f"{self.origin} has no column") for name in listed]

    def date_formats(self, columns: Sequence[str]) -> dict[str, str]:
        return dict(zip(self._resolved(self.settings.dates, columns), self.settings.dates.values(), strict=True))

    def create(self, query: exp.Query) -> None:
        self.session.run(exp.Create(this=nodes.relation(self.name), kind="TABLE", expression=query), self.context)
