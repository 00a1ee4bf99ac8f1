"""Faults in loading, seen in a table's own rows: its latest rows are held against all those from before `start`.

What any earlier stretch of the table's history did counts as ordinary, which allows for seasons and for holidays.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

import numpy as np
import pandas as pd

from sqlrel.findings import Finding, Severity
from sqlrel.monitoring.dependencies import Place
from sqlrel.monitoring.faults import (
    LEAST_UNIT_FACTOR,
    changed_unit,
    lost_category,
    missing_values,
    named,
    new_category,
    stopped_table,
)
from sqlrel.monitoring.timelines import BINS_PER_E, Timeline
from sqlrel.monitoring.times import time_at
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind, Link
from sqlrel.sql.dialect import MICROS_PER_DAY
from sqlrel.task.schedule import show_time
from sqlrel.wording.quantities import describe_length

GRAINS_PER_STEP = 7
_FEWEST_ROWS, _ROWS_PER_BATCH, _FEWEST_BATCHES = 20, 100, 3
_SILENCE = 1.5  # times the longest gap so far
_RECENT_STEPS, _REMEMBERED_STEPS = 4, 260
_FEWER, _MORE = 0.5, 1.5  # times the rows of the slowest, and of the busiest, earlier stretch
_MORE_MISSING, _NOTABLE_SHARE = 0.2, 0.05
_ERRORS = 4  # many columns are checked on every run


def loading_faults(problem: Problem, table: str, timeline: Timeline, columns: tuple[str, ...]) -> Iterator[Finding]:
    grain = timeline.step / GRAINS_PER_STEP
    activity = timeline.activity(grain)
    earlier = activity[activity["first"].between(timeline.start - _REMEMBERED_STEPS * timeline.step, timeline.start)]
    if len(earlier) <= _FEWEST_BATCHES:
        return
    first, last = earlier["first"].iloc[0], activity["last"].iloc[-1]
    longest_gap = max(grain, (earlier["first"].to_numpy()[1:] - earlier["last"].to_numpy()[:-1]).max())
    allowed, silence = _SILENCE * longest_gap + 2 * grain, timeline.end - last
    if last + allowed < timeline.start:  # the model has learned with it silent
        return
    n_missed = silence * earlier["n"].sum() / (earlier["last"].iloc[-1] - first)
    # Where rows arrive only once they are complete, the newest are always few, but updates go on.
    if silence > allowed and n_missed >= _FEWEST_ROWS and timeline.end - timeline.last_update() > allowed:
        evidence = (
            f"Table {table!r} has no row after {_when(problem, last)}, which is {_length(problem, silence)} before "
            f"{_when(problem, timeline.end)}. Its longest gap used to be {_length(problem, longest_gap)}."
        )
        yield stopped_table(table, evidence, columns)
        return
    window = timeline.step * min(_RECENT_STEPS, (timeline.end - timeline.start) // timeline.step)
    if window < 2 * longest_gap or (n_windows := int((timeline.start - first) // window)) < _FEWEST_BATCHES:
        return
    usual = np.histogram(
        earlier["first"], timeline.start - window * np.arange(n_windows + 1)[::-1], weights=earlier["n"]
    )
    low, high, n = usual[0].min(), usual[0].max(), activity["n"][activity["last"] > timeline.end - window].sum()
    most = high * max(_MORE, (high / max(low, 1)) ** 2)  # a table that has swung may swing further
    if n < min(_FEWER * low, low - _ERRORS * low**0.5) or n > max(most, high + _ERRORS * high**0.5):
        evidence = (
            f"Table {table!r} got {n:,} rows in the last {_length(problem, window)}. "
            f"It used to get {low:,.0f} to {high:,.0f} in that time."
        )
        advice = f"Check whether rows are {'missing or late' if n < low else 'loaded more than once'}."
        yield Finding("row_count", Severity.WARNING, evidence, columns, advice)


@dataclass(frozen=True)
class _Batch:
    """Neighbouring steps that have enough rows between them."""

    first_step: float
    counts: pd.Series  # of each known value
    n_rows: int

    @property
    def missing(self) -> float:
        return 1 - float(self.counts.sum()) / self.n_rows

    def share(self, values: pd.Index) -> float:
        return float(self.counts.reindex(values).sum()) / self.n_rows


_Check = Callable[[_Batch], Finding | None]


def _batches(counted: pd.DataFrame) -> list[_Batch]:
    """The latest first. Too few rows at the far end are left out, unless there are no others."""
    number, filled, numbers = 0, 0, {}
    for step, n in counted.groupby("step")["n"].sum().iloc[::-1].items():
        numbers[step], filled = number, filled + n
        if filled >= _ROWS_PER_BATCH:
            number, filled = number + 1, 0
    batches = [
        _Batch(rows["step"].min(), rows.groupby("value")["n"].sum(), int(rows["n"].sum()))
        for _, rows in counted.groupby(counted["step"].map(numbers))
    ]
    return [each for each in batches[: max(number, 1)] if each.n_rows >= _FEWEST_ROWS]


def column_faults(problem: Problem, place: Place, timeline: Timeline, lookup: Link | None) -> Iterator[Finding]:
    """With `lookup`, the column is of a table with no time, and is seen through the dated rows that reference it."""
    counted, name = timeline.values(place[1], lookup), ".".join(place)
    old = counted[counted["step"] < 0]
    new, earlier = _batches(counted[counted["step"] >= 0]), _batches(old[old["step"] >= -_REMEMBERED_STEPS])
    if not new or len(earlier) < _FEWEST_BATCHES:
        return
    kind, rows = (
        problem.schema.table(place[0]).column(place[1]).kind,
        f"latest {(lookup.table if lookup else place[0])} rows",
    )
    checks: list[_Check] = [partial(_missing, place, lookup, rows, max(each.missing for each in earlier))]
    if kind is Kind.NUMBER:
        checks.append(partial(_rescaled, name, rows, [q for q, size in map(_log_quartiles, earlier) if size]))
    elif kind is Kind.CATEGORY:
        checks.append(partial(_unseen, name, rows, earlier, old.groupby("value")["step"].min()))
        checks += [] if checks[0](new[0]) else [partial(_gone, name, rows, earlier)]
    for check in checks:
        if found := check(new[0]):
            *_, first = takewhile(check, new)
            began = timeline.start + first.first_step * timeline.step
            if first is not new[-1]:  # or it may have begun before the new rows did
                found = replace(found, evidence=f"{found.evidence} This began about {_when(problem, began)}.")
            yield found


def _missing(place: Place, lookup: Link | None, rows: str, most: float, now: _Batch) -> Finding | None:
    if now.missing <= most + max(_MORE_MISSING, _ERRORS * 0.5 / now.n_rows**0.5):
        return None
    name, shares = ".".join(place), f"{now.missing:.0%} of the {rows}, and in at most {most:.0%} before."
    if lookup and place[1] in lookup.to_columns:
        return stopped_table(lookup.to, f"The {lookup.to} is not found in {shares}", (name,))
    return missing_values(name, f"{name} is missing in {shares}")


def _log_quartiles(batch: _Batch) -> tuple[np.ndarray, int]:
    """Of the sizes other than 0, which is the same in any unit; and their number."""
    counts = batch.counts[np.isfinite(batch.counts.index.to_numpy(float))]
    if counts.sum() < _FEWEST_ROWS:
        return np.full(3, np.nan), 0
    bins = np.quantile(counts.index.to_numpy(float), [0.25, 0.5, 0.75], weights=counts, method="inverted_cdf")
    return bins / BINS_PER_E, int(counts.sum())


def _rescaled(name: str, rows: str, earlier: list[np.ndarray], now: _Batch) -> Finding | None:
    """If all three quartiles have left their earlier ranges, far and on one side."""
    (found, n), before = _log_quartiles(now), np.array(earlier)
    if not n or len(before) < _FEWEST_BATCHES:
        return None
    beyond = max((found - before.max(axis=0)).min(), (before.min(axis=0) - found).min())
    shift, error = float(np.median(found - np.median(before, axis=0))), (found[2] - found[0]) / n**0.5
    least = math.log(LEAST_UNIT_FACTOR)
    is_far = abs(shift) > max(least, _ERRORS * error) and beyond > least / 2
    return changed_unit(name, math.exp(shift), f"in the {rows}") if is_far else None


def _unseen(name: str, rows: str, earlier: list[_Batch], first_seen: pd.Series, now: _Batch) -> Finding | None:
    unseen = now.counts[~now.counts.index.isin(first_seen.index)]
    # Some columns, such as a product's name, keep getting new values. So many came before, over as long a time.
    then = max(earlier[0].first_step - now.first_step, earlier[-2].first_step)
    usual, share = earlier[0].share(first_seen.index[first_seen >= then]), now.share(unseen.index)
    is_common = unseen.max() >= max(_NOTABLE_SHARE / 2 * now.n_rows, _FEWEST_ROWS / 2)
    is_notable = is_common and share >= _NOTABLE_SHARE + 2 * usual
    return new_category(name, unseen, f"{share:.0%} of the {rows}") if is_notable else None


def _gone(name: str, rows: str, earlier: list[_Batch], now: _Batch) -> Finding | None:
    gone = earlier[0].counts.index.difference(now.counts.index)
    least = pd.DataFrame([each.counts.reindex(gone).fillna(0) / each.n_rows for each in earlier]).min()
    if not len(lost := least[least >= max(_NOTABLE_SHARE, _FEWEST_ROWS / 2 / now.n_rows)]):
        return None
    return lost_category(name, f"{name} is {named(lost)} in none of the {rows}, and was in {lost.sum():.0%} or more.")


def _when(problem: Problem, tick: float) -> str:
    time = time_at(problem, tick)
    return show_time(time.floor("s") if problem.has_calendar else time)


def _length(problem: Problem, ticks: float) -> str:
    length = ticks / MICROS_PER_DAY if problem.has_calendar else ticks
    return describe_length(round(length) if length >= 2 else float(f"{length:.2g}"), problem.has_calendar)
