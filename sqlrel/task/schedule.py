"""The cutoffs that fit into the time that the data covers."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sqlrel.engines.base import Count, Session
from sqlrel.errors import SqlrelError, warn
from sqlrel.findings import Finding
from sqlrel.schema.problem import Problem
from sqlrel.schema.question import A_MOMENT, SECONDS, Length
from sqlrel.schema.tables import Type
from sqlrel.sql import nodes
from sqlrel.sql.labels.waits import is_wait
from sqlrel.sql.tables import table_rows
from sqlrel.task.coverage import MISSING_SHARE, Span, Time, measure_span, show_time

# Each cutoff is tried for every entity and against every row, so many of those allow fewer cutoffs.
FEWEST_CUTOFFS, MOST_CUTOFFS = 12, 1000
MAX_CANDIDATES, MAX_COMPARISONS = 25_000_000, 2_000_000_000


@dataclass(frozen=True)
class Schedule:
    span: Span
    covered_until: Time  # the latest that a horizon may end
    cutoffs: tuple[Time, ...] = ()  # none where the examples bring their own
    n_skipped: int = 0  # earlier cutoffs that would have fitted
    n_in_gaps: int = 0  # cutoffs that were left out, as rows are missing within their horizon
    spoiled: tuple[tuple[Time, Time], ...] = ()  # the same for examples with their own cutoffs: those in between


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


def end_of_data(session: Session, problem: Problem) -> Time:
    """The first round cutoff that shows every row."""
    span = measure_span(session, problem, with_filter=True)
    for finding in span.why_it_ends():
        warn(finding)
    if not problem.has_calendar:
        is_whole = problem.examples.column(problem.cutoff or "").type is Type.INTEGER
        return span.last if problem.inclusive else span.last + (1 if is_whole else A_MOMENT)
    unit = _round_unit(problem)
    return span.last.ceil(unit) if problem.inclusive else span.last.floor(unit) + unit


def _round_unit(problem: Problem) -> pd.Timedelta:
    seconds = [each.seconds for each in (problem.question.horizon, problem.question.every) if each]
    sizes = (size for size in list(SECONDS.values())[1:] if not any(each % size for each in seconds))
    return pd.Timedelta(seconds=next(sizes, 1))


def covered_until(problem: Problem, span: Span) -> Time:
    """The latest that a horizon may end. One that leaves out its end covers the last day by ending on the next."""
    return shifted(span.last, span.step) if span.step and not problem.inclusive else span.last


def plan_schedule(session: Session, problem: Problem) -> Schedule:
    question, span = problem.question, measure_span(session, problem)
    horizon, end = question.horizon, covered_until(problem, span)
    assert horizon
    _refuse_part_of_a_step(problem, span, horizon)
    if question.cutoffs:
        end = end.ceil(_round_unit(problem)) if problem.has_calendar else end
        return _without_gaps(_listed(problem, span, end, horizon), horizon)
    for finding in span.why_it_ends():
        warn(finding)
    if not question.entity:
        return Schedule(span, end, spoiled=_spoiled(span, horizon))
    end = end.floor(_round_unit(problem)) if problem.has_calendar else end
    return _without_gaps(_generated(session, problem, span, end), horizon)


def _refuse_part_of_a_step(problem: Problem, span: Span, horizon: Length) -> None:
    """Windows would hold a day's rows or not, by the hour at which they start."""
    steps = horizon.seconds / SECONDS["day"] if horizon.unit else horizon.amount
    for each in span.extents if steps % 1 and problem.question.computes_label else ():
        if each.is_whole and (span.step or steps < 1):
            held, unit = ("dates with no time of day", "day") if horizon.unit else ("whole numbers", None)
            raise SqlrelError(
                f"{each.table}.{each.column} holds {held}, which cannot tell what happened within {horizon}. "
                f'Use a whole horizon, such as --horizon "{Length(math.ceil(steps), unit)}".'
            )


def _listed(problem: Problem, span: Span, end: Time, horizon: Length) -> Schedule:
    cutoffs = tuple(pd.Timestamp(each) if isinstance(each, str) else each for each in problem.question.cutoffs)
    if late := [each for each in cutoffs if (each >= end if is_wait(problem) else shifted(each, horizon) > end)]:
        raise SqlrelError(
            f"The outcome after the cutoff {show_time(late[0])} is not known yet: the data ends at "
            f"{show_time(span.last)}, and the horizon is {horizon}. "
            f"List cutoffs up to {show_time(shifted(end, horizon * -1))}, or shorten the horizon."
            + "".join(f" {each}" for each in span.why_it_ends())
        )
    return Schedule(span, end, cutoffs)


def _spoiled(span: Span, horizon: Length) -> tuple[tuple[Time, Time], ...]:
    margin = pd.Timedelta(seconds=horizon.size * MISSING_SHARE) if horizon.unit else horizon.size * MISSING_SHARE
    gaps = [gap for gap in span.gaps if gap.end - gap.start > margin]
    for gap in gaps:
        warn(gap.extent.finding("data_gap", f"{gap} So examples whose horizon falls into that time have no label."))
    return tuple((shifted(gap.start, horizon * -1) + margin, gap.end - margin) for gap in gaps)


def _without_gaps(schedule: Schedule, horizon: Length) -> Schedule:
    spoiled = {
        each: gap for each in schedule.cutoffs if (gap := schedule.span.gap_within(each, shifted(each, horizon)))
    }
    if not spoiled:
        return schedule
    findings: list[Finding] = []
    for extent in schedule.span.extents:
        if own := [each for each, gap in spoiled.items() if gap.extent is extent]:
            first, last = show_time(own[0]), show_time(own[-1])
            lost = f"{len(own):,} cutoffs from {first} to {last} give" if own[1:] else f"the cutoff {first} gives"
            gaps = list({spoiled[each].end: spoiled[each] for each in reversed(own)}.values())
            more = f" It has {len(gaps) - 1:,} more such gap{'s' * (len(gaps) > 2)}." * bool(gaps[1:])
            findings.append(extent.finding("data_gap", f"{gaps[-1]}{more} So {lost} no labels."))
    if len(spoiled) == len(schedule.cutoffs):
        raise SqlrelError(f"No cutoff is left. {findings[0]}")
    for finding in findings:
        warn(finding)
    kept = tuple(each for each in schedule.cutoffs if each not in spoiled)
    return replace(schedule, cutoffs=kept, n_in_gaps=len(spoiled))


def _generated(session: Session, problem: Problem, span: Span, end: Time) -> Schedule:
    """Back from the last whose horizon is covered, while a horizon of history, and if possible a lookback, is left."""
    horizon, lookback = problem.question.horizon, problem.question.lookback
    assert horizon
    every, last = problem.question.every or horizon, shifted(end, horizon * -1)
    start = span.first.floor(_round_unit(problem)) if problem.has_calendar else span.first
    if is_wait(problem):
        last = _latest_watched(problem, last, end, every)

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


def _latest_watched(problem: Problem, settled: Time, end: Time, every: Length) -> Time:
    """A wait tells something before its horizon is over, so the last cutoff is at most half a horizon from the end."""
    middle = settled + (end - settled) / 2
    if problem.has_calendar:
        middle = middle.floor(_round_unit(problem))
    elif problem.examples.column(problem.cutoff or "").type is Type.INTEGER:
        middle = math.floor(middle)
    return max(middle, shifted(end, every * -1))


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
