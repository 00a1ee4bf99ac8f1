"""Faults in how many rows a table gets: none any more, none for a while, suddenly fewer, or each more than once."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from sqlrel.findings import Finding, Severity
from sqlrel.monitoring.faults import stopped_table
from sqlrel.monitoring.timelines import GRAINS_PER_STEP, REMEMBERED_STEPS, RowCounts
from sqlrel.monitoring.times import show_length, show_tick
from sqlrel.schema.problem import Problem
from sqlrel.task.coverage import Extent, tick_of

_FEWEST_ROWS, _FEWEST_WINDOWS, _ROWS_PER_WINDOW = 20, 3, 100
_SILENCE = 1.5  # times the longest gap so far
_RECENT_STEPS = 4
_FEWER, _MORE = 0.5, 1.5  # times the rows of the slowest, and of the busiest, earlier stretch
_LEAST_FALL, _FEWEST_CHANGES = 0.25, 4  # of the rows; and the separate earlier changes that it is held against
_BEYOND = 1.25  # times the deepest earlier fall
_MORE_REPEATED, _GROWTH = 0.2, 3
_ERRORS = 4  # many tables are checked on every run


class Load:
    """The rows of a table, from the `timeline`'s start on, against those before. `extent` is that of their times."""

    def __init__(self, problem: Problem, table: str, timeline: RowCounts, extent: Extent, columns: tuple[str, ...]):
        self._problem, self._table, self._timeline = problem, table, timeline
        self._extent, self._columns = extent, columns
        self._grain = timeline.step / GRAINS_PER_STEP
        activity = timeline.activity(self._grain)
        self._activity = activity = activity[activity["first"].between(tick_of(extent.first), tick_of(extent.last))]
        self._earlier = activity[
            activity["first"].between(timeline.start - REMEMBERED_STEPS * timeline.step, timeline.start)
        ]
        pauses = self._earlier["first"].to_numpy()[1:] - self._earlier["last"].to_numpy()[:-1]
        self._longest_gap = max(self._grain, pauses.max(initial=0))

    def faults(self, due: float, told_apart_by: list[str]) -> Iterator[Finding]:
        """Rows are `due` until that tick. Those that agree in their time and the named columns are copies."""
        if len(self._earlier) <= _FEWEST_WINDOWS:
            return
        if self._activity["last"].iloc[-1] + self._allowed_silence < self._timeline.start:
            return  # the model has learned with it silent
        if stopped := self._stopped(due):
            yield stopped
        elif gaps := list(self._gaps()):
            yield from gaps
        elif found := self._repeated(told_apart_by) or self._fallen() or self._unusual():
            yield found

    @property
    def _allowed_silence(self) -> float:
        return _SILENCE * self._longest_gap + 2 * self._grain

    def _when(self, tick: float) -> str:
        return show_tick(self._problem, tick)

    def _length(self, ticks: float) -> str:
        return show_length(self._problem, ticks)

    def _alarm(self, kind: str, evidence: str) -> Finding:
        return Finding(kind, Severity.ALARM, evidence, self._columns, f"Check the job that loads {self._table!r}.")

    def _stopped(self, due: float) -> Finding | None:
        earlier, last = self._earlier, self._activity["last"].iloc[-1]
        n_missed = (due - last) * earlier["n"].sum() / (earlier["last"].iloc[-1] - earlier["first"].iloc[0])
        if due - last <= self._allowed_silence or n_missed < _FEWEST_ROWS:
            return None
        # Where rows arrive only once they are complete, the newest are always few, but updates go on.
        if due - self._timeline.last_update() <= self._allowed_silence:
            return None
        has_strays = self._extent.n_late and tick_of(self._extent.reach) <= due
        if has_strays and (n := self._extent.n_late) >= _FEWEST_ROWS:
            evidence = (
                f"Table {self._table!r} has {n:,} rows after {self._when(last)}, of about {n_missed:,.0f} expected."
            )
            return self._alarm("lost_rows", f"{evidence} If those are bookings, name the present with --as-of.")
        evidence = (
            f"Table {self._table!r} has {'only stray rows' if has_strays else 'no row'} after {self._when(last)}, "
            f"which is {self._length(due - last)} before {self._when(due)}. "
            f"Its longest gap used to be {self._length(self._longest_gap)}."
        )
        return stopped_table(self._table, evidence, self._columns)

    def _gaps(self) -> Iterator[Finding]:
        """One that has left the latest stretch behind is only noted, as it may never be filled."""
        timeline = self._timeline
        for gap in self._extent.gaps():
            if timeline.start < (end := tick_of(gap.end)) <= timeline.end:
                is_recent = timeline.end - end <= 2 * _RECENT_STEPS * timeline.step
                if is_recent and end - tick_of(gap.start) > self._allowed_silence:
                    yield self._alarm("data_gap", str(gap))

    def _repeated(self, names: list[str]) -> Finding | None:
        """Honest rows agree by chance, and more of them do as a table gets busier."""
        steps = self._timeline.single_rows(names)
        old, new = steps[steps["step"].between(-REMEMBERED_STEPS, -1)], steps[steps["step"] >= 0].iloc[::-1]
        if not len(old) or new["n"].sum() < _FEWEST_ROWS:
            return None
        new = new.iloc[: 1 + int((new["n"].cumsum() < _ROWS_PER_WINDOW).sum())]
        before, now = (each["single"].sum() / each["n"].sum() for each in (old.tail(2 * _RECENT_STEPS), new))
        if now >= before ** max(_GROWTH, new["n"].max() / old["n"].max()) - _MORE_REPEATED:
            return None
        evidence = (
            f"{1 - now:.0%} of the latest {self._table} rows have a copy, with the same time and values, as if they "
            f"were loaded more than once. Before, {1 - before:.0%} had."
        )
        return self._alarm("repeated_rows", evidence)

    def _fallen(self) -> Finding | None:
        """A fall from one window to the next that has lasted, and is far deeper than any earlier one.

        Growth and seasons move the rows of neighbouring windows little, or have done so before.
        """
        timeline, activity = self._timeline, self._activity
        if np.isfinite(timeline.last_update()):
            return None  # rows that are filled in later may also arrive only then
        # The last step may be loaded only in part, so the count ends before it.
        at = np.floor((activity["first"].to_numpy() - timeline.start) / self._grain).astype(int)
        first = max(at[0], -REMEMBERED_STEPS * GRAINS_PER_STEP)
        total = np.r_[0, np.cumsum(np.bincount(at[at >= first] - first, activity["n"].to_numpy()[at >= first]))][:-1]
        for width in (GRAINS_PER_STEP * each for each in (_RECENT_STEPS, 2, 1)):
            if width * self._grain < 2 * self._longest_gap or -first < (_FEWEST_CHANGES + 1) * width:
                continue
            rows = total[width:] - total[:-width] + 0.5  # in the window that starts at each grain
            before, after = rows[:-width], rows[width:]
            changes, n_old = np.log(after / before), -first - 2 * width + 1
            is_judged = (before + after)[:n_old] >= min(_ROWS_PER_WINDOW, np.median((before + after)[:n_old]))
            old, offset = changes[:n_old][is_judged], -first - width
            chance = np.sqrt(1 / before + 1 / after)
            least = np.maximum(_ERRORS * np.maximum(chance, old.std()), -math.log(1 - _LEAST_FALL))
            least = np.maximum(least - min(np.median(old), 0), -_BEYOND * old.min())
            has_fallen = (np.maximum(changes, np.log(rows[-1] / before)) < -least)[offset:]
            if has_fallen.any():
                i = offset + int(np.where(has_fallen, changes[offset:], 0).argmin())
                return self._fall(before[i], after[i], timeline.start + (first + i + width) * self._grain, width)
        return None

    def _fall(self, before: float, after: float, since: float, width: int) -> Finding:
        evidence = (
            f"Table {self._table!r} has had {1 - after / before:.0%} fewer rows since about {self._when(since)}: "
            f"{int(after):,} in {self._length(width * self._grain)}, after {int(before):,}. It never fell so far."
        )
        return self._alarm("lost_rows", evidence)

    def _unusual(self) -> Finding | None:
        """Too slow a change, or too much of a rise, to be sure of a fault."""
        timeline, earlier, activity = self._timeline, self._earlier, self._activity
        window = timeline.step * min(_RECENT_STEPS, (timeline.end - timeline.start) // timeline.step)
        history = timeline.start - earlier["first"].iloc[0]
        if window < 2 * self._longest_gap or (n_windows := int(history // window)) < _FEWEST_WINDOWS:
            return None
        edges = timeline.start - window * np.arange(n_windows + 1)[::-1]
        usual = pd.Series(np.histogram(earlier["first"], edges, weights=earlier["n"])[0])
        low, high, n = usual.min(), usual.max(), activity["n"][activity["last"] > timeline.end - window].sum()
        most = high * max(_MORE, (high / max(low, 1)) ** 2)  # a table that has swung may swing further
        if min(_FEWER * low, low - _ERRORS * low**0.5) <= n <= max(most, high + _ERRORS * high**0.5):
            return None
        evidence = (
            f"Table {self._table!r} got {n:,} rows in the last {self._length(window)}. "
            f"It used to get {low:,.0f} to {high:,.0f} in that time."
        )
        advice = f"Check whether rows are {'missing or late' if n < low else 'loaded more than once'}."
        return Finding("row_count", Severity.WARNING, evidence, self._columns, advice)
