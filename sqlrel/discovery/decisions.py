"""What discovery decided, and on what evidence."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import StrEnum

from sqlrel.schema.tables import Link, Schema

_MAX_NAMES_IN_A_LINE = 6
_MAX_AMBIGUITIES_SHOWN = 5


class Topic(StrEnum):
    KEY = "key"
    LINK = "link"
    TIME = "time"
    KIND = "kind"


def referenced(link: Link) -> str:
    return f"{link.to}({', '.join(link.to_columns)})"


@dataclass(frozen=True)
class Decision:
    table: str
    topic: Topic
    columns: tuple[str, ...]  # empty where a table is said to have no key or no time
    guessed: bool
    evidence: str
    value: str = ""  # for a link, what it points at; for a kind, its name, such as "code"

    @classmethod
    def of_link(cls, link: Link, guessed: bool, evidence: str) -> "Decision":
        return cls(link.table, Topic.LINK, link.columns, guessed, evidence, referenced(link))

    @property
    def subject(self) -> str:
        names = ", ".join(self.columns)
        return f"{self.table}.{names}" if len(self.columns) == 1 else f"{self.table}({names})"


@dataclass(frozen=True, order=True)
class Ambiguity:
    """A question that the data does not settle. The message says what was done and how to decide otherwise."""

    table: str
    message: str


@dataclass(frozen=True)
class Discovery:
    schema: Schema
    decisions: tuple[Decision, ...] = ()
    ambiguities: tuple[Ambiguity, ...] = ()
    view_links: tuple[Link, ...] = ()  # not in `schema`: a view's links hold only while it is the example table

    def schema_for(self, name: str, cutoff: str | None = None, target_columns: Collection[str] = ()) -> Schema:
        """The schema for a task on this table or view, without the guesses that the task shows to be unsafe."""
        table = self.schema.table(name)
        guessed = {found.topic for found in self.decisions if found.guessed and found.table == table.name}
        outcome = {column for column in target_columns if column != cutoff}
        if Topic.KEY in guessed and len(table.key) > 1 and outcome.intersection(table.key):
            table = replace(table, key=())  # parts of a key are never hidden as outcomes
        recurs = cutoff is not None and (not table.key or cutoff in table.key)
        if Topic.TIME in guessed and (recurs or table.time in outcome):
            table = replace(table, time=cutoff)  # under any earlier time, an entity's later examples would show
        own = [link for link in self.view_links if link.table == table.name]
        return replace(self.schema.with_table(table), links=(*self.schema.links, *own))

    def guesses(self, tables: set[str]) -> list[str]:
        """A few lines on what was guessed among these tables, and on what was ambiguous."""
        guessed = [decision for decision in self.decisions if decision.guessed and decision.table in tables]
        listed = {
            "keys": [found.subject for found in guessed if found.topic is Topic.KEY],
            "links": [f"{found.subject} -> {found.value}" for found in guessed if found.topic is Topic.LINK]
            + [str(link) for link in self.view_links if link.table in tables],
            "time columns": [found.subject for found in guessed if found.topic is Topic.TIME],
            "kinds": [f"{found.subject} ({found.value})" for found in guessed if found.topic is Topic.KIND],
        }
        lines = [
            f"Guessed {what}: {shortened(names, _MAX_NAMES_IN_A_LINE)}." for what, names in listed.items() if names
        ]
        unsure = [ambiguity.message for ambiguity in self.ambiguities if ambiguity.table in tables]
        lines += unsure[:_MAX_AMBIGUITIES_SHOWN]
        if n_more := len(unsure[_MAX_AMBIGUITIES_SHOWN:]):
            lines.append(f"`sqlrel inspect` lists {n_more} more of these open questions.")
        return lines


def shortened(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")
