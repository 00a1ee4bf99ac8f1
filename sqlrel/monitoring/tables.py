"""The tables that a model reads: how far their data reaches, and which checks each one gets."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from sqlrel import progress
from sqlrel.engines.base import Session
from sqlrel.export.model_query import reads_of
from sqlrel.findings import Finding, Severity
from sqlrel.language.terms import Step, walk
from sqlrel.models.model import Model
from sqlrel.monitoring.column_faults import column_faults
from sqlrel.monitoring.dependencies import ColumnRead, Place, places_of_question, readings
from sqlrel.monitoring.faults import dangling_link, lost_category, missing_values, named, stopped_table
from sqlrel.monitoring.timelines import (
    GRAINS_PER_STEP,
    Dated,
    RowCounts,
    clock_of,
    count_rows,
    dated,
    has_category,
    has_rows,
)
from sqlrel.monitoring.volume_faults import Load
from sqlrel.schema.tables import Kind, Link
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MICROS_PER_DAY
from sqlrel.task.coverage import Time, measure_extent, present, show_time, tick_of

_FEWEST_STEPS = 50
_MANY_UNDATED, _MANY_DANGLING, _FEWEST_ROWS = 0.002, 0.1, 20  # shares of all of a table's rows


def _nearest_last(rows: Dated) -> tuple[bool, int]:
    return bool(rows.to_time), -len(rows.to_time)


class Tables:
    def __init__(self, session: Session, model: Model, has_example_table: bool) -> None:
        problem, features = model.problem, model.ensemble.features
        self._session, self._problem = session, problem
        if model.ranking:  # its candidates read more than its features do
            features, self._readings = (), {ColumnRead(place) for place in reads_of(model).stored}
        else:
            self._readings = {each for feature in features for each in readings(problem, feature)}
        stored = set(problem.stored_schema.table_names) - (set() if has_example_table else {problem.table})
        places = {each.place for each in self._readings} | places_of_question(problem)
        self._places = sorted(each for each in places if each[0] in stored and each[1] != problem.computed_cutoff)
        self._names = sorted({table for table, _ in self._places} | (stored & {problem.table}))
        self._dated = {name: rows for name in self._names if (rows := dated(problem, name))}
        # A table with no links, such as a calendar, reaches as far as the rows that it dates.
        clocks = {clock_of(problem, rows): rows.to_time for rows in sorted(self._dated.values(), key=_nearest_last)}
        own = {problem.entities.name, *(link.table for link in problem.schema.links)}
        vias = {table: () if table.name in own else via for table, via in clocks.items()}
        extents = (measure_extent(session, problem, table, table.time or "", via) for table, via in vias.items())
        self._extents = {each.table: each for each in extents if each}
        # A task warns of dangling links and of rows with no time, so a model's findings say whether it had any.
        self._known = {(each.kind, each.columns) for each in model.findings} if model.training else None
        steps = [term for feature in features for term in walk(feature) if isinstance(term, Step)]
        self._planned = sorted({(step.target, step.coming.column) for step in steps if step.coming})
        self._reads_other_examples = any(step.target == problem.table for step in steps)

    @property
    def last_time(self) -> Time | None:
        """Where the data of the latest table ends, but never in the future: a table may hold what is planned."""
        last = max((each.last for each in self._extents.values()), default=None)
        return min(last, present()) if isinstance(last, pd.Timestamp) else last

    @property
    def first_time(self) -> Time | None:
        return min((each.first for each in self._extents.values()), default=None)

    def faults(self, start: Time | None, end: Time | None, due: Time | None) -> Iterator[Finding]:
        """The rows from `start` to `end` are held against those before. Rows are `due` until then, if that is known."""
        problem, schema = self._problem, self._problem.stored_schema
        empty = [name for name in self._names if not has_rows(self._session, schema.table(name))]
        for name in empty:
            yield stopped_table(name, f"Table {name!r} is empty.", self._columns_of(name))
        yield from self._absent_categories(empty)
        yield from self._undated_rows()
        yield from self._ended_plans(end)
        if start is None or end is None or not self._extents or not self.first_time < start:
            return
        step = (tick_of(start) - tick_of(self.first_time)) / _FEWEST_STEPS
        if problem.has_calendar and step > MICROS_PER_DAY:
            step = GRAINS_PER_STEP * MICROS_PER_DAY

        def timeline(rows: Dated) -> RowCounts:
            return RowCounts(self._session, problem, rows, start, end, step)

        for name, rows in self._dated.items():
            extent = self._extents.get(clock_of(problem, rows).name)
            if extent and name not in empty and (name != problem.table or self._reads_other_examples):
                # A stray row shows that time went on, unless it is still to come.
                has_passed = not problem.has_calendar or extent.reach <= present()
                until = due if due is not None else max(end, extent.reach) if has_passed else end
                load = Load(problem, name, timeline(rows), extent, self._columns_of(name))
                for found in load.faults(tick_of(until), self._telling_apart(name)):
                    # Examples usually end before the rows that decide their outcomes do.
                    yield replace(found, severity=Severity.WARNING) if name == problem.table else found
        for link in self._links_read(empty):
            yield from self._lost_parents(link, timeline(self._dated[link.table]))
            if link.to in self._dated:
                yield from column_faults(
                    problem, (link.to, link.to_columns[0]), timeline(self._dated[link.table]), link
                )
        checked = [place for place in self._places if place[0] not in empty and self._is_checked(place)]
        for done, place in enumerate(checked):
            progress.report("Checking the tables", done, len(checked))
            lookup = None if place[0] in self._dated else self._dated_link_to(place[0])
            if seen_from := self._dated.get(lookup.table if lookup else place[0]):
                yield from column_faults(problem, place, timeline(seen_from), lookup)

    def _telling_apart(self, name: str) -> list[str]:
        """A row that is loaded again may get a new key, but keeps its links."""
        schema = self._problem.stored_schema
        links = {column for link in schema.links_from(name) for column in link.columns}
        own_key = set(schema.table(name).key) - links
        columns = {column for table, column in self._places if table == name}
        return sorted(columns - own_key) if columns & links else sorted(columns)

    def _is_new(self, kind: str, table: str, names: tuple[str, ...]) -> bool:
        return self._known is not None and (kind, tuple(f"{table}.{name}" for name in names)) not in self._known

    def _undated_rows(self) -> Iterator[Finding]:
        """Nothing tells which of them are new, so they count only if the training had none."""
        for extent in sorted(self._extents.values(), key=lambda each: each.table):
            table, name = self._problem.stored_schema.table(extent.table), extent.column
            if (
                table.implied_by
                or table.name == self._problem.table
                or not self._is_new("null_time", table.name, (name,))
            ):
                continue
            n = count_rows(
                self._session,
                table,
                nodes.is_null(self._session.dialect.read(nodes.column("t", name), table.column(name))),
            )
            if n >= max(_FEWEST_ROWS, _MANY_UNDATED * extent.volume.counts.sum()):
                evidence = (
                    f"{table.name}.{name} is missing in {n:,} rows, which hides them. In training, no row lacked it."
                )
                yield missing_values(f"{table.name}.{name}", evidence)

    def _ended_plans(self, end: Time | None) -> Iterator[Finding]:
        """A calendar that has run out reads as one with no holidays."""
        for name, column in self._planned:
            table = self._problem.stored_schema.table(name)
            dialect, planned = self._session.dialect, table.column(column)
            if end is not None and planned.type.is_moment:
                tick = dialect.micros(
                    dialect.finite_moment(dialect.read(nodes.column("t", column), planned)), planned.type
                )
                if not has_rows(self._session, table, nodes.binary(tick, ">", nodes.literal(tick_of(end)))):
                    evidence = f"{name}.{column} has nothing planned after {show_time(end)}, and the model reads ahead."
                    yield stopped_table(name, evidence, (f"{name}.{column}",))

    def _links_read(self, empty: list[str]) -> Iterator[Link]:
        """Those of dated rows to stored ones."""
        schema = self._problem.stored_schema
        for link in schema.links:
            ends = {*((link.table, each) for each in link.columns), *((link.to, each) for each in link.to_columns)}
            is_plain = not schema.table(link.to).implied_by and not schema.reaches_versions(link)
            if is_plain and link.table in self._dated and ends <= set(self._places) and link.to not in empty:
                yield link

    def _lost_parents(self, link: Link, timeline: RowCounts) -> Iterator[Finding]:
        """Where the earlier rows dangle as well, only the training can show that they used not to."""
        if self._is_new("dangling_link", link.table, link.columns):
            old = timeline.values(link.to_columns[0], link).query("step < 0")
            n, n_all = old["n"][old["value"].isna()].sum(), old["n"].sum()
            if n >= max(_FEWEST_ROWS, _MANY_DANGLING * n_all):
                evidence = f"The link {link} finds no row for {n / n_all:.0%} of the earlier {link.table} rows."
                yield dangling_link(link, f"{evidence} In training, it found one for each.")

    def _columns_of(self, name: str) -> tuple[str, ...]:
        return tuple(".".join(place) for place in self._places if place[0] == name)

    def _is_checked(self, place: Place) -> bool:
        """What is filled in late differs in any table's latest rows. A dated table's key is never missing."""
        table = self._problem.schema.table(place[0])
        columns = [table.column(name) for name in (place[1], *table.awaited_by(place[1]))]
        is_late = any(each.late or each.type.is_moment for each in columns)
        return not is_late and place[1] != table.time and not (place[0] in self._dated and table.key == place[1:])

    def _dated_link_to(self, name: str) -> Link | None:
        links = (link for link in self._problem.stored_schema.links if link.to == name and link.table in self._dated)
        used = (link for link in links if {(link.table, each) for each in link.columns} <= set(self._places))
        return min(used, key=lambda link: link.table == self._problem.table, default=None)

    def _absent_categories(self, empty: list[str]) -> Iterator[Finding]:
        """Those that the model asks about and no row has, as when all rows have been respelled."""
        for place in self._places:
            table = self._problem.stored_schema.table(place[0])
            if table.column(place[1]).kind is not Kind.CATEGORY or table.name in (*empty, self._problem.table):
                continue
            asked = {each.category for each in self._readings if each.place == place and each.category is not None}
            if lost := [each for each in sorted(asked) if not has_category(self._session, table, place[1], each)]:
                name = ".".join(place)
                yield lost_category(
                    name, f"The model asks whether {name} is {named(pd.Series(1, lost))}, and no row is."
                )
