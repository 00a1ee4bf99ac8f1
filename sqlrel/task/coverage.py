"""The time that the data covers, table by table: where a label can be trusted, and where "now" is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sqlglot import exp

from sqlrel.engines.base import Session
from sqlrel.errors import SqlrelError
from sqlrel.findings import Finding, Severity, setting
from sqlrel.schema.problem import Problem
from sqlrel.schema.question import Length
from sqlrel.schema.tables import Link, Schema, Table
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MICROS_PER_DAY
from sqlrel.sql.joins import linked
from sqlrel.sql.labels.questions import TimeColumn, label_clocks, time_columns
from sqlrel.sql.tables import table_rows
from sqlrel.task.volume import Volume

Time = Any  # a pandas timestamp in UTC, or a number

MISSING_SHARE = 0.1  # of a horizon, the most that may fall into gaps
_STRAY_SHARE, _STRAY_ROWS = 0.01, 5
_FAR_OFF = 20  # times the typical row's distance from the middle
_FIRST_TICK, _LAST_TICK = (pd.Timestamp(each).timestamp() * 1e6 for each in ("0300-01-01", "9700-01-01"))
_HANDOVER = 0.25  # of a table's time, the most that it may share with the table that replaces it


def tick_of(time: Time) -> float:
    """Microseconds since 1970, or the number itself."""
    return float(time.to_datetime64().astype("datetime64[us]").astype("int64") if hasattr(time, "year") else time)


def show_time(time: Time) -> str:
    return str(time).removesuffix(" 00:00:00") if isinstance(time, pd.Timestamp) else f"{time:.15g}"


def present() -> pd.Timestamp:
    return pd.Timestamp.now("UTC").tz_localize(None).floor("s")


@dataclass(frozen=True)
class Extent:
    """Of the times in one column."""

    table: str
    column: str
    volume: Volume  # without the stray rows
    is_whole: bool  # all times are whole days, or whole numbers
    n_strays: int
    n_late: int  # those of the strays that follow the end, and are not far off
    reach: Time  # the last of those, or else the end
    is_trusted: bool

    @property
    def first(self) -> Time:
        return self._time(self.volume.low[0])

    @property
    def last(self) -> Time:
        return self._time(self.volume.high[-1])

    def _time(self, tick: float) -> Time:
        return pd.Timestamp(int(tick), unit="us") if self.volume.is_calendar else float(tick)

    def gaps(self) -> list["Gap"]:
        return [] if self.is_trusted else [Gap(self, self._time(a), self._time(b)) for a, b in self.volume.gaps()]

    def is_silent_until(self, time: Time) -> bool:
        return not self.is_trusted and self.volume.is_silent_until(tick_of(time))

    def finding(self, kind: str, evidence: str) -> Finding:
        """With the line that overrules it."""
        fix, name = setting(self.table, "trusted", [self.column]), f"{self.table}.{self.column}"
        return Finding(kind, Severity.WARNING, evidence, (name,), "If no rows are missing", fix)


@dataclass(frozen=True)
class Gap:
    extent: Extent
    start: Time
    end: Time

    def __str__(self) -> str:
        return (
            f"Table {self.extent.table!r} has next to no rows from {show_time(self.start)} until "
            f"{show_time(self.end)}, where many were to be expected."
        )


@dataclass(frozen=True)
class Span:
    """Of the times that a target reads."""

    first: Time
    last: Time
    extents: tuple[Extent, ...]  # one for each kind of row that the target counts
    stopped: Extent | None  # the one that ends before the others do, and so ends the span
    gaps: tuple[Gap, ...]

    @property
    def step(self) -> Length | None:
        """From one time to the next, where times are whole days or whole numbers."""
        is_whole = all(each.is_whole for each in self.extents)
        return Length(1, "day" if self.extents[0].volume.is_calendar else None) if is_whole else None

    @property
    def n_rows(self) -> int:
        return sum(int(each.volume.counts.sum()) for each in self.extents)

    @property
    def n_strays(self) -> int:
        return sum(each.n_strays for each in self.extents)

    def gap_within(self, start: Time, end: Time) -> Gap | None:
        """The one that spoils a label over this window most, if any does. The time before the data is one too."""
        earliest = min(self.extents, key=lambda each: each.first)
        before = [Gap(earliest, start, self.first)] if start < self.first and earliest.is_silent_until(start) else []
        shares = {(min(g.end, end) - max(g.start, start)) / (end - start): g for g in (*before, *self.gaps)}
        return shares[max(shares)] if sum(each for each in shares if each > 0) > MISSING_SHARE else None

    def why_it_ends(self) -> Iterator[Finding]:
        """If that is before the last row."""
        end = show_time(self.last)
        if self.stopped:
            evidence = (
                f"Table {self.stopped.table!r} ends at {end}, before the other tables do, so the data ends there."
            )
            yield self.stopped.finding("early_end", evidence)
        for each in (each for each in self.extents if each.n_late and each.last == self.last):
            evidence = (
                f"The data in table {each.table!r} ends at {end}. It has {each.n_late:,} later "
                f"row{'s' * (each.n_late > 1)}, too few or too far ahead to show all that happened then."
            )
            yield each.finding("early_end", evidence)


def measure_span(session: Session, problem: Problem, with_filter: bool = False) -> Span:
    """The filter's tables may carry the end further, as long as those of the target are only pausing."""
    horizon, columns = problem.question.horizon, sorted(time_columns(problem, with_filter))
    assert horizon
    groups = label_clocks(problem)
    of_label = {each[:2] for group in groups for each in group}
    measured = {
        each: measure_extent(session, problem, problem.schema.table(each.table), each.column, each.via)
        for each in set().union(*groups, (TimeColumn(*each) for each in columns if each not in of_label))
    }
    found = {place: extent for place, extent in measured.items() if extent}
    if not found:
        names = " and ".join(".".join(each) for each in columns)
        raise SqlrelError(f"No row has a time in {names}, so nothing says what happened when. Check that column.")
    # A row with several dated parents is as new as the newest of them.
    clocks = [sorted(each & found.keys(), key=str) for each in groups]
    newest = {max(each, key=lambda place: found[place].last) for each in clocks if each}
    extents = tuple(found[place] for place in sorted(newest or found, key=str))
    later = (extent for place, extent in found.items() if place[:2] not in time_columns(problem))
    first, last = min(each.first for each in extents), max(each.last for each in (*extents, *later))
    if not problem.question.computes_label:
        return Span(min(each.first for each in found.values()), last, extents, None, ())
    ended = (each for each in extents if each.is_silent_until(last) and not _is_replaced(each, extents, horizon))
    stopped = min(ended, key=lambda each: each.last, default=None)
    gaps = tuple(gap for each in extents for gap in each.gaps())
    return Span(first, stopped.last if stopped else last, extents, stopped, gaps)


def _is_replaced(old: Extent, extents: tuple[Extent, ...], horizon: Length) -> bool:
    """Whether another table starts as this one ends, as after a move to a new system."""
    start, end = old.volume.low[0], old.volume.high[-1]
    soonest, latest = end - _HANDOVER * (end - start), end + _in_ticks(horizon)
    return any(soonest <= each.volume.low[0] <= latest and each.last > old.last for each in extents)


def _in_ticks(length: Length) -> float:
    return length.size * (1e6 if length.unit else 1)


def measure_extent(
    session: Session, problem: Problem, table: Table, name: str, via: Sequence[Link] = ()
) -> Extent | None:
    """From one grouped query, with a row for each day or other short step. None if no row has a time.

    It counts the rows that reach the table by the links `via`, as a calendar runs on after the sales that it dates.
    """
    dialect, column, asked = session.dialect, table.column(name), problem.question.horizon
    is_calendar, time = column.type.is_moment, dialect.read(nodes.column("t", name), column)
    horizon = _in_ticks(asked or Length(1, "week" if is_calendar else None))
    grain = min(horizon, MICROS_PER_DAY) if is_calendar else horizon * MISSING_SHARE if asked else horizon
    grain = math.floor(grain) if grain > 1 else grain
    tick = dialect.micros(dialect.finite_moment(time), column.type) if is_calendar else dialect.number(time, column)
    unit = MICROS_PER_DAY if is_calendar else 1
    fraction = exp.Abs(this=nodes.binary(tick, "%", nodes.literal(unit)))
    totals = {"low": exp.Min(this=tick), "high": exp.Max(this=tick), "n": nodes.count_rows()}
    query = nodes.select(
        {**totals, "fraction": exp.Max(this=fraction)},
        table_rows(dialect, table, "t", [name, *(via[-1].to_columns if via else ())]),
        joins=list(_joins_down(session, problem.schema, via)),
        where=nodes.is_known(tick),
        group=[exp.Floor(this=nodes.divide(tick, nodes.literal(float(grain))))],
    )
    rows = session.fetch(query, f"Cannot read {table.name}.{name}").sort_by("low")
    low, high, counts, fractions = (each.to_numpy() for each in rows.columns)
    kept = np.flatnonzero((low > _FIRST_TICK) & (high < _LAST_TICK)) if is_calendar else np.arange(len(low))
    if not len(kept):
        return None
    is_trusted = (table.name, name) in problem.question.trusted
    kept = kept[_without_far_off(low[kept], high[kept], counts[kept], horizon, is_trusted)]
    is_whole = not fractions[kept].any()
    near = Volume(low[kept], high[kept], counts[kept], max(grain, unit) if is_whole else grain, is_calendar)
    volume = near if is_trusted else _until_today(near).trimmed(is_whole and grain <= unit)
    is_whole = not fractions[(low >= volume.low[0]) & (low <= volume.low[-1])].any()
    n_strays, n_late = int(counts.sum() - volume.counts.sum()), int(near.counts[near.low > volume.high[-1]].sum())
    reach = pd.Timestamp(int(near.high[-1]), unit="us") if is_calendar else float(near.high[-1])
    return Extent(table.name, name, volume, is_whole, n_strays, n_late, reach, is_trusted)


def _joins_down(session: Session, schema: Schema, via: Sequence[Link]) -> Iterator[exp.Join]:
    aliases = [*(f"child{i}" for i in range(len(via))), "t"]
    for i, link in reversed(list(enumerate(via))):
        names = [*link.columns, *(via[i - 1].to_columns if i else ())]
        rows = table_rows(session.dialect, schema.table(link.table), aliases[i], names)
        yield nodes.join(rows, linked(session.dialect, schema, link, aliases[i], aliases[i + 1]))


def _until_today(volume: Volume) -> Volume:
    """Bookings for days to come may thin out too slowly to show an end. Data that is mostly ahead is made up."""
    if not volume.is_calendar:
        return volume
    past = volume.between(-math.inf, tick_of(present().ceil("D")))
    return past if 2 * past.counts.sum() > volume.counts.sum() else volume


def _without_far_off(low: np.ndarray, high: np.ndarray, counts: np.ndarray, horizon: float, is_trusted: bool) -> slice:
    """The stretches of time up to a break on either side: a long gap with few rows beyond it, or a huge one."""
    total, before, gaps = counts.sum(), np.cumsum(counts)[:-1], low[1:] - high[:-1]
    middle = int(np.searchsorted(before, total / 2))
    spread = np.quantile(np.abs(low - low[middle]), 0.5, weights=counts, method="inverted_cdf")
    beyond = np.minimum(before, total - before)
    usual = max(gaps[beyond >= total / 4].max(initial=0), horizon)
    few = 0 if is_trusted else max(_STRAY_SHARE * total, min(_STRAY_ROWS, _STRAY_ROWS * _STRAY_SHARE * total))
    breaks = 1 + np.flatnonzero(((beyond <= few) & (gaps > 2 * usual)) | (gaps > _FAR_OFF * max(spread, horizon)))
    return slice(breaks[breaks <= middle].max(initial=0), breaks[breaks > middle].min(initial=len(low)))
