"""How far the data reaches in time, and the cutoffs that fit into it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sqlglot import exp

from sqlrel.engines.base import Count, Session
from sqlrel.errors import SqlrelError
from sqlrel.schema.problem import Problem
from sqlrel.schema.question import A_MOMENT, SECONDS, Length
from sqlrel.schema.tables import Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MICROS_PER_DAY
from sqlrel.sql.labels.questions import time_columns
from sqlrel.sql.tables import table_rows

Time = Any  # a pandas timestamp in UTC, or a number

# Each cutoff is tried for every entity and against every row, so many of those allow fewer cutoffs.
FEWEST_CUTOFFS, MOST_CUTOFFS = 12, 1000
MAX_CANDIDATES, MAX_COMPARISONS = 25_000_000, 2_000_000_000
_STRAY_SHARE, _STRAY_ROWS = 0.01, 5
_FAR_OFF = 20  # times the typical row's distance from the middle
_FIRST_TICK, _LAST_TICK = (pd.Timestamp(each).timestamp() * 1e6 for each in ("0300-01-01", "9700-01-01"))


@dataclass(frozen=True)
class Span:
    first: Time
    last: Time
    step: Length | None  # from one time to the next, where times are whole days or whole numbers
    n_rows: int
    n_strays: int


@dataclass(frozen=True)
class Schedule:
    span: Span
    covered_until: Time  # the latest that a horizon may end
    cutoffs: tuple[Time, ...] = ()  # none where the examples bring their own
    n_skipped: int = 0  # earlier cutoffs that would have fitted


def shifted(time: Time, length: Length) -> Time:
    if not length.unit:
        return time + length.amount
    return time + pd.DateOffset(months=length.months, microseconds=round(length.seconds * 1e6))


def label_times(cutoffs: pd.Series, horizon: Length) -> tuple[np.ndarray, np.ndarray]:
    """Numbers that compare as each example's cutoff, and the end of its horizon, do."""
    if not horizon.unit:
        return cutoffs.to_numpy(float), cutoffs.to_numpy(float) + horizon.amount
    times = pd.to_datetime(cutoffs, utc=True, format="ISO8601").dt.as_unit("us")
    return times.astype("int64").to_numpy(), shifted(times, horizon).astype("int64").to_numpy()


def show_time(time: Time) -> str:
    return str(time).removesuffix(" 00:00:00") if isinstance(time, pd.Timestamp) else f"{time:.15g}"


def measure_span(session: Session, problem: Problem, with_filter: bool = False) -> Span:
    """Of the times that the target reads."""
    horizon, columns = problem.question.horizon, sorted(time_columns(problem, with_filter))
    assert horizon
    grain = horizon.size * (1e6 if horizon.unit else 1)
    found = [_extent(session, problem.schema.table(table), column, grain) for table, column in columns]
    if not (found := [each for each in found if each.n_rows]):
        names = " and ".join(".".join(each) for each in columns)
        raise SqlrelError(f"No row has a time in {names}, so nothing says what happened when. Check that column.")
    first, last = min(each.first for each in found), max(each.last for each in found)
    step = found[0].step if all(each.step for each in found) else None
    return Span(first, last, step, sum(each.n_rows for each in found), sum(each.n_strays for each in found))


def _extent(session: Session, table: Table, name: str, grain: float) -> Span:
    dialect, column = session.dialect, table.column(name)
    is_calendar, time = column.type.is_moment, dialect.read(nodes.column("t", name), column)
    tick = dialect.micros(dialect.finite_moment(time), column.type) if is_calendar else dialect.number(time, column)
    fraction = exp.Abs(this=nodes.binary(tick, "%", nodes.literal(MICROS_PER_DAY if is_calendar else 1)))
    totals = {"low": exp.Min(this=tick), "high": exp.Max(this=tick), "n": nodes.count_rows()}
    query = nodes.select(
        {**totals, "fraction": exp.Max(this=fraction)},
        table_rows(dialect, table, "t", [name]),
        where=nodes.is_known(tick),
        group=[exp.Floor(this=nodes.divide(tick, nodes.literal(grain)))],
    )
    rows = session.fetch(query, f"Cannot read {table.name}.{name}").sort_by("low")
    low, high, counts, fractions = (each.to_numpy() for each in rows.columns)
    kept = np.flatnonzero((low > _FIRST_TICK) & (high < _LAST_TICK)) if is_calendar else np.arange(len(low))
    if not len(kept):
        return Span(0, 0, None, 0, 0)
    kept = kept[_without_strays(low[kept], high[kept], counts[kept], grain)]
    first, last = (pd.Timestamp(t, unit="us") if is_calendar else float(t) for t in (low[kept[0]], high[kept[-1]]))
    step = None if fractions[kept].any() else Length(1, "day" if is_calendar else None)
    return Span(first, last, step, int(counts[kept].sum()), int(counts.sum() - counts[kept].sum()))


def _without_strays(low: np.ndarray, high: np.ndarray, counts: np.ndarray, horizon: float) -> slice:
    """The stretches of time up to a break on either side: a long gap with few rows beyond it, or a huge one."""
    total, before, gaps = counts.sum(), np.cumsum(counts)[:-1], low[1:] - high[:-1]
    middle = int(np.searchsorted(before, total / 2))
    spread = np.quantile(np.abs(low - low[middle]), 0.5, weights=counts, method="inverted_cdf")
    beyond = np.minimum(before, total - before)
    usual = max(gaps[beyond >= total / 4].max(initial=0), horizon)
    is_few = beyond <= max(_STRAY_SHARE * total, min(_STRAY_ROWS, _STRAY_ROWS * _STRAY_SHARE * total))
    breaks = 1 + np.flatnonzero((is_few & (gaps > 2 * usual)) | (gaps > _FAR_OFF * max(spread, horizon)))
    return slice(breaks[breaks <= middle].max(initial=0), breaks[breaks > middle].min(initial=len(low)))


def end_of_data(session: Session, problem: Problem) -> Time:
    """The first round cutoff that shows every row."""
    span = measure_span(session, problem, with_filter=True)
    if not problem.has_calendar:
        is_whole = problem.examples.column(problem.cutoff or "").type is Type.INTEGER
        return span.last if problem.inclusive else span.last + (1 if is_whole else A_MOMENT)
    unit = _round_unit(problem)
    return span.last.ceil(unit) if problem.inclusive else span.last.floor(unit) + unit


def _round_unit(problem: Problem) -> pd.Timedelta:
    seconds = [each.seconds for each in (problem.question.horizon, problem.question.every) if each]
    sizes = (size for size in list(SECONDS.values())[1:] if not any(each % size for each in seconds))
    return pd.Timedelta(seconds=next(sizes, 1))


def plan_schedule(session: Session, problem: Problem) -> Schedule:
    question, span = problem.question, measure_span(session, problem)
    horizon = question.horizon
    assert horizon
    # A window that leaves out its end covers the last day if it ends on the next.
    end = shifted(span.last, span.step) if span.step and not problem.inclusive else span.last
    if not question.entity:
        return Schedule(span, end)
    if not question.cutoffs:
        return _generated(session, problem, span, end.floor(_round_unit(problem)) if problem.has_calendar else end)
    end = end.ceil(_round_unit(problem)) if problem.has_calendar else end
    cutoffs = tuple(pd.Timestamp(each) if isinstance(each, str) else each for each in question.cutoffs)
    if late := [each for each in cutoffs if shifted(each, horizon) > end]:
        raise SqlrelError(
            f"The outcome after the cutoff {show_time(late[0])} is not known yet: the data ends at "
            f"{show_time(span.last)}, and the horizon is {horizon}. "
            f"List cutoffs up to {show_time(shifted(end, horizon * -1))}, or shorten the horizon."
        )
    return Schedule(span, end, cutoffs)


def _generated(session: Session, problem: Problem, span: Span, end: Time) -> Schedule:
    """Back from the last whose horizon is covered, while a horizon of history, and if possible a lookback, is left."""
    horizon, lookback = problem.question.horizon, problem.question.lookback
    assert horizon
    every, last = problem.question.every or horizon, shifted(end, horizon * -1)
    start = span.first.floor(_round_unit(problem)) if problem.has_calendar else span.first

    def n_fitting(history: Length) -> int:
        earliest = shifted(start, history)
        n = max(0, int(_distance(earliest, last) / every.size) + 2)
        return next((k for k in range(n, 0, -1) if shifted(last, every * (1 - k)) >= earliest), 0)

    def can_be_scored(n: int) -> bool:
        """Whether some labels settle before the last cutoff, which can then be held out."""
        return n > 1 and shifted(shifted(last, every * (1 - n)), horizon) <= last

    n = n_fitting(lookback) if lookback and lookback.size > horizon.size else 0
    if not can_be_scored(n) and not can_be_scored(n := n_fitting(horizon)):
        raise _too_little_history(problem, span, _distance(start, end))
    everyone = nodes.select({"one": nodes.literal(1)}, table_rows(session.dialect, problem.candidates, "t", ()))
    [n_entities] = session.counts([Count(everyone, f"Cannot read table {problem.entities.name!r}")])
    room = min(MOST_CUTOFFS, MAX_CANDIDATES // max(n_entities, 1), MAX_COMPARISONS // span.n_rows)
    n_kept = min(n, max(FEWEST_CUTOFFS, room))
    return Schedule(span, end, tuple(shifted(last, every * -k) for k in reversed(range(n_kept))), n - n_kept)


def _distance(start: Time, end: Time) -> float:
    return (end - start).total_seconds() if isinstance(end, pd.Timestamp) else end - start


def _too_little_history(problem: Problem, span: Span, room: float) -> SqlrelError:
    question, third = problem.question, room / 3
    is_whole = problem.examples.column(problem.cutoff or "").type is Type.INTEGER
    fitting = [Length(math.floor(third) if is_whole else float(f"{0.99 * third:.3g}"))]
    if problem.has_calendar:
        units = ["day"] if span.step else ["day", "hour", "minute", "second"]
        fitting = [Length(third // SECONDS[unit], unit) for unit in units]
    fix = next((f'Try --horizon "{each}" or less' for each in fitting if each.amount > 0), "Load more history")
    return SqlrelError(
        f"The data runs from {show_time(span.first)} to {show_time(span.last)}, which is too short for a horizon of "
        f"{question.horizon}. It needs three: one to look back on, one to learn from and one to test on. "
        f"{fix}{', and leave out --every' * bool(question.every)}."
    )
