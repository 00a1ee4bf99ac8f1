"""Cutoffs as plain times: timestamps in UTC, or numbers."""

import math
from datetime import date

import numpy as np
import pandas as pd

from sqlrel.compute.examples import Examples
from sqlrel.errors import SqlrelError
from sqlrel.models.model import Model
from sqlrel.schema.problem import Problem
from sqlrel.schema.question import A_MOMENT
from sqlrel.sql import nodes
from sqlrel.sql.dialect import DUCKDB, MICROS_PER_DAY
from sqlrel.task.coverage import Time, present, show_time
from sqlrel.task.moments import read_moment
from sqlrel.task.schedule import shifted
from sqlrel.wording.quantities import describe_length

_CALENDAR = np.datetime64("0001-01-01", "us"), np.datetime64("9999-12-31", "us")
Given = str | float | date | None


def cutoffs_of(problem: Problem, X: pd.DataFrame) -> pd.Series:
    given = X[problem.cutoff]
    if not problem.has_calendar:
        return given.astype(float)
    return pd.to_datetime(given, utc=True, format="ISO8601").dt.tz_localize(None).dt.as_unit("us")


def typed_cutoffs(examples: Examples) -> pd.Series:
    """As the engine has read them, which takes more spellings than pandas does, and more years than Python has."""
    problem, order = examples.problem, [nodes.ordered(nodes.column("t", examples.number))]
    column = problem.examples.column(problem.cutoff or "")
    node = nodes.column("t", column.name)
    tick = DUCKDB.micros(node, column.type) if problem.has_calendar else nodes.double(node)
    query = nodes.select({"tick": tick}, nodes.relation(examples.local_relation, "t"), order=order)
    ticks = examples.session.local.fetch(query)[0].to_numpy()
    return pd.Series(ticks.astype("datetime64[us]").clip(*_CALENDAR) if problem.has_calendar else ticks)


def as_stored(time: Time) -> str | float:
    return time.isoformat(" ") if isinstance(time, pd.Timestamp) else float(time)


def from_stored(time: str | float) -> Time:
    return pd.Timestamp(time) if isinstance(time, str) else time


def time_at(problem: Problem, tick: float) -> Time:
    return pd.Timestamp(int(tick), unit="us") if problem.has_calendar else float(tick)


def show_tick(problem: Problem, tick: float) -> str:
    time = time_at(problem, tick)
    return show_time(time.floor("s") if problem.has_calendar else time)


def show_length(problem: Problem, ticks: float) -> str:
    length = ticks / MICROS_PER_DAY if problem.has_calendar else ticks
    return describe_length(round(length) if length >= 2 else float(f"{length:.2g}"), problem.has_calendar)


def read_time(problem: Problem, option: str, given: Given) -> Time | None:
    if given is None:
        return None
    if not problem.cutoff:
        raise SqlrelError(f"This model was learned without a cutoff, so {option} has no meaning. Leave it out.")
    time = present() if given == "now" and problem.has_calendar else read_moment(given, problem.has_calendar)
    if time is not None:
        return time
    wanted = 'a date such as 2024-01-31, or "now"' if problem.has_calendar else "a number, as the model's cutoff is"
    raise SqlrelError(f"{option} must be {wanted}, not {given!r}.")


def first_unseen(model: Model, since: Given) -> Time | None:
    """The first cutoff to score. By default it is the first whose outcome has no part in a training label."""
    problem, asked = model.problem, read_time(model.problem, "since (--since)", since)
    if not model.training or not model.training.cutoffs:
        return asked
    last = from_stored(model.training.cutoffs[-1])
    if problem.question.horizon:
        first = shifted(last, problem.question.horizon)
    elif problem.has_calendar:
        first = last + pd.Timedelta(microseconds=1)
    else:
        first = max(last + A_MOMENT, math.nextafter(last, math.inf))
    if asked is not None and asked < first:
        bound = f"{show_time(first)} or later" if problem.question.horizon else f"later than {show_time(last)}"
        raise SqlrelError(f"The model learned from outcomes after {show_time(asked)}. Make since (--since) {bound}.")
    return first if asked is None else asked
