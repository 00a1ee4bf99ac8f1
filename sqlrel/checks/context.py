"""What the audit's checks share: the schema that they amend, samples of its tables, and the cutoffs."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sqlglot import exp

from sqlrel.discovery.profile import Profiler, as_number, as_text
from sqlrel.engines.base import Session
from sqlrel.findings import Finding, Severity, setting
from sqlrel.schema.tables import Column, Kind, Late, Layout, Link, Schema, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.joins import linked
from sqlrel.sql.nodes import Node
from sqlrel.sql.tables import table_rows

SAMPLE_ROWS, _SAMPLE_VALUES = 10_000, 1_000_000  # a wide table gives fewer rows
DAY = 86_400
LONGEST_MONTH = 31 / 28  # in shortest months
YEAR = 365.25 * DAY
TEXT_READ = 40  # characters: enough to tell categories apart


@dataclass(frozen=True)
class Cutoffs:
    """What a task says about time. `inspect` has no task, and asks what would leak under any cutoff."""

    examples: str | None = None  # the stored table that they come from
    column: str | None = None  # None where the cutoffs are not stored
    is_calendar: bool | None = None
    listed: tuple[float, ...] = ()
    inclusive: bool = False
    asked: frozenset[str] = frozenset()  # the case-folded names of the columns that the question reads
    dating: frozenset[tuple[str, str]] = frozenset()  # the tables and times by which it counts rows
    type: Type | None = None  # None where there is no cutoff, or no task


@dataclass(frozen=True)
class SampledRows:
    """Some of a table's rows. Times are numbers, in seconds for moments, and NULL is NaN."""

    values: pd.DataFrame
    cutoffs: np.ndarray  # for each row, the first at which it is looked at
    hashes: np.ndarray  # they tell the rows apart, and give their order

    def of(self, name: str) -> np.ndarray:
        return self.values[name].to_numpy(dtype=float)


class AuditContext:
    def __init__(self, session: Session, schema: Schema, trusted: set[tuple[str, str]], cutoffs: Cutoffs) -> None:
        self.session, self.schema, self.trusted, self.cutoffs = session, schema, trusted, cutoffs
        self.findings: list[Finding] = []
        self.numeric_times: set[tuple[str, str]] = set()
        self.moving: dict[tuple[str, str], bool] = {}  # last-change dates, and whether they are the whole row's
        self.hidden: dict[tuple[str, str], str] = {}  # the columns that no feature reads, with their findings' kinds
        self.spans: dict[str, str | int] = {}  # tables whose rows sum up a span: its end's column, or its days
        self._samples: dict[str, SampledRows] = {}
        self._profile = Profiler(session)
        types = [table.column(table.time).type for table in schema.tables if table.time]
        by_majority = 2 * sum(each.is_moment for each in types) >= len(types)
        self.is_calendar = by_majority if cutoffs.is_calendar is None else cutoffs.is_calendar
        self.first_cutoff, self.last_cutoff = -math.inf, math.inf
        if cutoffs.listed:
            self.first_cutoff, self.last_cutoff = min(cutoffs.listed), max(cutoffs.listed)
        elif cutoffs.examples and cutoffs.column:
            table = schema.table(cutoffs.examples)
            ends = {end: nodes.call(end, self.number(table, cutoffs.column)) for end in ("min", "max")}
            [(first, last)] = session.rows(nodes.select(ends, self.rows(table, "t")), _context(table))
            if first is not None:
                self.first_cutoff, self.last_cutoff = first, last

    # Columns

    def is_open(self, table: Table, column: Column) -> bool:
        """Whether features may read it, and neither the user nor an earlier check has said when it is known."""
        column = self.schema.table(table.name).column(column.name)
        if column.kind is Kind.NONE or column.type is Type.OTHER or column.late or column.planned:
            return False
        if column.name == table.time or self.is_cutoff(table, column.name) or (table.name, column.name) in self.trusted:
            return False
        return column.kind is not None or not self.is_identifier(table, column.name)

    def is_doubted(self, table: Table, name: str) -> bool:
        """Whether neither the user nor an earlier check has settled it."""
        place, is_late = (table.name, name), self.schema.table(table.name).column(name).late
        is_settled = is_late and place not in self.numeric_times
        return not (place in self.trusted or place in self.moving or is_settled or self._is_left_out(place))

    def _is_left_out(self, place: tuple[str, str]) -> bool:
        return place in self.hidden and place not in self.numeric_times

    def is_identifier(self, table: Table, name: str) -> bool:
        return table.key == (name,) or any(name in link.columns for link in self.schema.links_from(table.name))

    def is_cutoff(self, table: Table, name: str) -> bool:
        return (table.name, name) == (self.cutoffs.examples, self.cutoffs.column)

    def open_columns(self, table: Table) -> list[Column]:
        return [column for column in table.columns if self.is_open(table, column)]

    def time_of(self, table: Table) -> str | None:
        """Its time, if that can be compared with the cutoffs."""
        return table.time if table.time and table.column(table.time).type.is_moment == self.is_calendar else None

    def is_time(self, table: Table, name: str) -> bool:
        return table.column(name).type.is_moment if self.is_calendar else (table.name, name) in self.numeric_times

    def other_times(self, table: Table) -> list[Column]:
        """The times in a row besides its own, other than those known in advance."""
        return [
            column
            for column in self.schema.table(table.name).columns
            if self.is_time(self.schema.table(table.name), column.name)
            and not (column.name == table.time or column.planned or self.is_cutoff(table, column.name))
        ]

    # Verdicts

    def amend_table(self, table: Table, **changes: object) -> None:
        self.schema = self.schema.with_table(replace(self.schema.table(table.name), **changes))  # type: ignore[arg-type]

    def amend(self, table: Table, name: str, **changes: object) -> None:
        table = self.schema.table(table.name)
        self.schema = self.schema.with_table(table.with_column(replace(table.column(name), **changes)))  # type: ignore[arg-type]

    def hide(self, kind: str, table: Table, name: str, evidence: str, doubt: str, until: str | None = None) -> None:
        """Leaves a column out, or makes it late. `doubt` says when the user should overrule that."""
        is_asked = name.casefold() in self.cutoffs.asked
        if until and not is_asked:  # a late column would change the question's own answers
            self.amend(table, name, late=Late(until))
            done = f"It reads as missing until {'it' if until == name else until} has passed."
        else:
            self.amend(table, name, kind=Kind.NONE)
            self.hidden[table.name, name] = kind
            cut = [link for link in self.schema.links_from(table.name) if name in link.columns]
            self.schema = replace(self.schema, links=tuple(link for link in self.schema.links if link not in cut))
            done = "No feature reads it, but the question still does." if is_asked else "It is left out."
            done = f"Its link to {cut[0].to} is not followed." if cut else done
        self.note(kind, Severity.HANDLED, table, [name], f"{table.name}.{name} {evidence}. {done}", doubt)
        for other in self.open_columns(table) if not until or is_asked else ():
            if name in other.inputs:  # of a late input, it waits by itself
                self.hide(kind, table, other.name, f"is computed from {name}", "If that is safe")

    def note(
        self, kind: str, severity: Severity, table: Table, names: list[str], evidence: str, advice: str, fix: str = ""
    ) -> None:
        """With no `fix` of its own, a finding is overruled by trusting its columns."""
        columns = tuple(f"{table.name}.{name}" for name in names)
        fix = fix or setting(table.name, "trusted", names)
        self.findings.append(Finding(kind, severity, evidence, columns, advice, fix))

    # Reading

    def rows(self, table: Table, alias: str) -> exp.Table:
        table = self.schema.table(table.name)
        names = None if table.layout != Layout() or any(column.computed for column in table.columns) else ()
        return table_rows(self.session.dialect, table, alias, names)

    def read(self, table: Table, name: str, alias: str = "t") -> Node:
        return self.session.dialect.read(nodes.column(alias, name), self.schema.table(table.name).column(name))

    def number(self, table: Table, name: str, alias: str = "t") -> Node:
        type = self.schema.table(table.name).column(name).type
        return as_number(self.session.dialect, self.read(table, name, alias), type)

    def value(self, table: Table, name: str, alias: str = "t") -> Node:
        if table.column(name).type is Type.REAL:  # `fetch` drops infinities, at less cost than SQL for each column
            return nodes.double(self.read(table, name, alias))
        if table.column(name).type is not Type.TEXT:
            return self.number(table, name, alias)
        return nodes.call("left", as_text(self.read(table, name, alias)), nodes.literal(TEXT_READ))

    def matches(self, link: Link, child: str, parent: str) -> Node | None:
        """`child` and `parent` are aliases."""
        return linked(self.session.dialect, self.schema, link, child, parent)

    def hash(self, table: Table, alias: str = "t") -> Node:
        """Of a row's content, so that the stored order changes nothing."""
        identity = table.key or [column.name for column in table.columns if column.type is not Type.OTHER]
        return self.session.dialect.hash([nodes.column(alias, name) for name in identity] or [nodes.literal(0)])

    def some_rows(self, table: Table, size: int) -> exp.Subquery:
        """As "t": those with the lowest hashes."""
        query = nodes.limited(nodes.everything(self.rows(table, "t")), size)
        query.set("order", exp.Order(expressions=[nodes.ordered(self.hash(table))]))
        return nodes.subquery(query, "t")

    def dating(self, table: Table, alias: str, but: Collection[Link] = ()) -> tuple[Node | None, list[exp.Join]]:
        """A row's time, or else that of a row that it references; and the joins that this needs."""
        if time := self.time_of(table):
            return self.number(table, time, alias), []
        for link in (each for each in self.schema.links_from(table.name) if each not in but):
            other = self.schema.table(link.to)
            if (time := self.time_of(other)) and not other.versions and not other.implied_by:
                join = nodes.join(self.rows(other, "dated"), self.matches(link, alias, "dated"), left=True)
                return self.number(other, time, "dated"), [join]
        return None, []

    def some_cutoffs(self) -> np.ndarray:
        """No cutoffs, if they are yet to be generated."""
        if self.cutoffs.examples and self.cutoffs.column:
            return self.sample(self.schema.table(self.cutoffs.examples)).values[self.cutoffs.column].dropna().to_numpy()
        return np.array(self.cutoffs.listed, dtype=float)

    def first_look(self, table: Table) -> tuple[Node, list[exp.Join]]:
        """The first cutoff at which a row of "t" is looked at, or NULL for any; and the joins that this needs."""
        examples, cutoff = self.cutoffs.examples, self.cutoffs.column
        first = self.first_cutoff if math.isfinite(self.first_cutoff) else None
        if cutoff and table.name == examples:
            return self.number(table, cutoff), []
        links = [link for link in self.schema.links if (link.table, link.to) == (examples, table.name)]
        if not cutoff or len(links) != 1:
            return nodes.double(nodes.literal(first)), []
        source = self.schema.table(links[0].table)
        keys = nodes.columns_of("t", links[0].columns)
        name = "_" * max(map(len, keys)) + "first"
        earliest = {name: nodes.call("min", self.number(source, cutoff))}
        looks = nodes.select(keys | earliest, self.rows(source, "t"), group=list(keys.values()))
        join = nodes.join(nodes.subquery(looks, "looks"), self.matches(links[0], "looks", "t"), left=True)
        return nodes.coalesce(nodes.column("looks", name), first), [join]

    def fetch(self, table: Table, query: exp.Query) -> pd.DataFrame:
        return self.session.fetch(query, _context(table)).to_pandas().replace([np.inf, -np.inf], np.nan)

    def n_rows(self, table: Table) -> int:
        return self._profile.n_rows(table)

    def sample(self, table: Table) -> SampledRows:
        if table.name not in self._samples:
            names = [column.name for column in table.columns if column.type is not Type.OTHER]
            look, joins = self.first_look(table)
            columns = {f"c{i}": self.value(table, name) for i, name in enumerate(names)} | {"look": look}
            size = int(np.clip(_SAMPLE_VALUES // len(columns), SAMPLE_ROWS // 5, SAMPLE_ROWS))
            query = nodes.select(columns | {"hash": self.hash(table)}, self.some_rows(table, size), joins=joins)
            rows = self.fetch(table, query).sort_values("hash", ignore_index=True)
            hashes = rows.pop("hash").to_numpy()
            looks = rows.pop("look").astype(float).fillna(-math.inf).to_numpy()
            self._samples[table.name] = SampledRows(rows.set_axis(names, axis=1), looks, hashes)
        return self._samples[table.name]

    def births(self, table: Table) -> np.ndarray | None:
        """The times of the sampled rows."""
        return self.sample(table).of(time) if (time := self.time_of(table)) else None

    def is_ahead(self, table: Table, name: str, times: np.ndarray | None = None) -> np.ndarray:
        """Which sampled rows have this time still to come at some cutoff at which they can be seen."""
        sample = self.sample(table)
        times = sample.of(name) if times is None else times
        ahead = np.isfinite(times) & (times > sample.cutoffs if self.cutoffs.inclusive else times >= sample.cutoffs)
        if (time := self.time_of(table)) and not self.is_cutoff(table, time):
            ahead &= self.lags(table, name, times) > 0
        return ahead

    def lags(self, table: Table, name: str, times: np.ndarray) -> np.ndarray:
        """How long after the sampled rows' own times these are: by the day, if either is a date."""
        time = self.time_of(table) or name
        born = self.sample(table).of(time)
        if Type.DATE in (table.column(name).type, table.column(time).type):
            return (np.floor(times / DAY) - np.floor(born / DAY)) * DAY
        return times - born


def rank_correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Where both are known. It is 0 if either is constant."""
    known = np.isfinite(one) & np.isfinite(other)
    ranks = [pd.Series(each[known]).rank().to_numpy() for each in (one, other)]
    return float(np.corrcoef(*ranks)[0, 1]) if known.any() and all(map(np.ptp, ranks)) else 0.0


def _context(table: Table) -> str:
    return f"Cannot check table {table.name!r} for leaks (skip = true in the schema file leaves it out)"
