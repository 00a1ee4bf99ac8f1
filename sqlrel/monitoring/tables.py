"""The tables that a model reads: how far their data reaches, and which checks each one gets."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from sqlrel import progress
from sqlrel.engines.base import Session
from sqlrel.findings import Finding, Severity
from sqlrel.language.terms import Step, walk
from sqlrel.models.model import Model
from sqlrel.monitoring.dependencies import Place, places_of_question, readings
from sqlrel.monitoring.faults import lost_category, named, stopped_table
from sqlrel.monitoring.table_faults import GRAINS_PER_STEP, column_faults, loading_faults
from sqlrel.monitoring.timelines import Dated, Timeline, clock_of, dated, extent, has_category, has_rows
from sqlrel.monitoring.times import present, tick_of
from sqlrel.schema.tables import Kind, Link
from sqlrel.sql.dialect import MICROS_PER_DAY
from sqlrel.task.schedule import Time

_FEWEST_STEPS = 50


class Tables:
    def __init__(self, session: Session, model: Model, has_example_table: bool) -> None:
        problem, features = model.problem, model.ensemble.features
        self._session, self._problem = session, problem
        self._readings = {each for feature in features for each in readings(problem, feature)}
        stored = set(problem.stored_schema.table_names) - (set() if has_example_table else {problem.table})
        places = {each.place for each in self._readings} | places_of_question(problem)
        self._places = sorted(each for each in places if each[0] in stored and each[1] != problem.computed_cutoff)
        self._names = sorted({table for table, _ in self._places} | (stored & {problem.table}))
        self._dated = {name: rows for name in self._names if (rows := dated(problem, name))}
        clocks = {clock_of(problem, rows) for rows in self._dated.values()}
        self._extents = [found for table in clocks if (found := extent(session, problem, table))]
        steps = (term for feature in features for term in walk(feature) if isinstance(term, Step))
        self._reads_other_examples = any(step.target == problem.table for step in steps)

    @property
    def last_time(self) -> Time | None:
        """Of any row, but never in the future: a table may hold what is planned."""
        last = max((last for _, last in self._extents), default=None)
        return min(last, present()) if isinstance(last, pd.Timestamp) else last

    @property
    def first_time(self) -> Time | None:
        return min((first for first, _ in self._extents), default=None)

    def faults(self, start: Time | None, end: Time | None) -> Iterator[Finding]:
        """The rows from `start` to `end` are held against those before."""
        problem, schema = self._problem, self._problem.stored_schema
        empty = [name for name in self._names if not has_rows(self._session, schema.table(name))]
        for name in empty:
            yield stopped_table(name, f"Table {name!r} is empty.", self._columns_of(name))
        yield from self._absent_categories(empty)
        if start is None or end is None or not self._extents or not self.first_time < start < end:
            return
        step = (tick_of(start) - tick_of(self.first_time)) / _FEWEST_STEPS
        if problem.has_calendar and step > MICROS_PER_DAY:
            step = GRAINS_PER_STEP * MICROS_PER_DAY

        def timeline(rows: Dated) -> Timeline:
            return Timeline(self._session, problem, rows, start, end, step)

        for name, rows in self._dated.items():
            if name not in empty and (name != problem.table or self._reads_other_examples):
                for found in loading_faults(problem, name, timeline(rows), self._columns_of(name)):
                    # Examples usually end before the rows that decide their outcomes do.
                    yield replace(found, severity=Severity.WARNING) if name == problem.table else found
        checked = [place for place in self._places if place[0] not in empty and self._is_checked(place)]
        for done, place in enumerate(checked):
            progress.report("Checking the tables", done, len(checked))
            lookup = None if place[0] in self._dated else self._dated_link_to(place[0])
            if seen_from := self._dated.get(lookup.table if lookup else place[0]):
                yield from column_faults(problem, place, timeline(seen_from), lookup)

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
