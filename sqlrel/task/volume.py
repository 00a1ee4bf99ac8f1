"""Tells from a table's rows per step of time where its data starts, where it ends, and where some is missing.

A lull is a stretch with far fewer rows than those around it. It is a hole in the data only if many rows were to be
expected, it came suddenly, and neither chance, the table's habits nor the time of year explains it.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sqlrel.sql.dialect import MICROS_PER_DAY

Stretch = tuple[int, int]  # in steps from the first row's, without its end

_MANY_ROWS, _FEWEST_BUSY_STEPS, _MOST_STEPS = 20, 8, 50_000
_THIN_START, _THIN_GAP, _THIN_END = 0.05, 0.1, 0.2  # shares of the usual rows per step
_QUIET = 0.4  # of the rows just before a sudden lull, or of those expected in an off-season
_STRAY_SHARE = 0.1  # of all rows, the most that may lie beyond either end
_N_BLOCKS, _N_NEIGHBOURS, _WEEK = 40, 5, 7
_LONGER = 1.8  # times a habitual lull
_SPARSE = 10  # times the longest pause nearby, where that is over a week
_ERRORS = 4
_RARE = 5  # chance gives so long a lull to one table in e ** 5
_YEAR, _MOVABLE_FEAST, _YEAR_END_CLOSURE, _SHORTEST_OFF_SEASON = 365.25, 30, 18, 90  # in days


@dataclass(frozen=True)
class Volume:
    """For each step that has rows, in order: the first and last tick among them, and their number."""

    low: np.ndarray
    high: np.ndarray
    counts: np.ndarray
    grain: float  # the least length of a step, in ticks: microseconds, or the time's own unit
    is_calendar: bool

    def between(self, first: float, end: float) -> "Volume":
        kept = (self.low >= first) & (self.low < end)
        return replace(self, low=self.low[kept], high=self.high[kept], counts=self.counts[kept])

    def trimmed(self, has_whole_steps: bool) -> "Volume":
        """Without the thin rows at either end. If times are finer than steps, the last step is thin by nature."""
        if not self._can_be_judged:
            return self
        start, end = self._thin_edge(_THIN_START, at_end=False), self._thin_edge(_THIN_END, at_end=True)
        end = 0 if end == 1 and not has_whole_steps else end
        kept = self.between(self._tick(start), self._tick(len(self._rows) - end)) if start or end else self
        return kept._without_island()  # noqa: SLF001

    def gaps(self) -> list[tuple[float, float]]:
        """The holes between the first row and the last, in ticks."""
        return [(self._tick(a), self._tick(b)) for a, b in self._holes]

    def is_silent_until(self, tick: float) -> bool:
        """Whether there is a hole from the last row to a later tick, or from an earlier tick to the first row."""
        if not self._can_be_judged:
            return False
        at, n = math.floor(tick / self._step) - self._origin, len(self._rows)
        a, b = (n, at + 1) if at >= n else (at, 0)
        return a < b and self._is_hole((a, b), _THIN_GAP)

    @property
    def _can_be_judged(self) -> bool:
        return len(self.counts) >= _FEWEST_BUSY_STEPS and self.counts.sum() >= _MANY_ROWS

    @cached_property
    def _step(self) -> float:
        return self.grain * max(1, math.ceil((self.high[-1] - self.low[0]) / self.grain / _MOST_STEPS))

    @cached_property
    def _origin(self) -> int:
        return math.floor(self.low[0] / self._step)

    def _tick(self, step: int) -> float:
        return (self._origin + step) * self._step

    @cached_property
    def _rows(self) -> np.ndarray:
        """In every step, the empty ones too."""
        return np.bincount((np.floor(self.low / self._step) - self._origin).astype(int), self.counts.astype(float))

    def _rate(self, start: int, end: int) -> float:
        """Rows per step, in as much of the stretch as lies within the data."""
        rows = self._rows[max(start, 0) : max(end, 0)]
        return float(rows.mean()) if len(rows) else math.inf

    @cached_property
    def _blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """The edges and the rates of stretches with like numbers of rows. However long a lull is, it spoils few."""
        total, busy, edges = np.cumsum(self._rows), np.cumsum(self._rows > 0), [0]
        size = max(total[-1] / _N_BLOCKS, _MANY_ROWS)
        while (at := edges[-1]) < len(total):
            n_rows, n_busy = (total[at - 1], busy[at - 1]) if at else (0, 0)
            edges.append(1 + int(max(np.searchsorted(total, n_rows + size), np.searchsorted(busy, n_busy + _WEEK))))
        edges[-1] = len(total)
        return np.array(edges), np.add.reduceat(self._rows, edges[:-1]) / np.diff(edges)

    @cached_property
    def _expected(self) -> np.ndarray:
        """The rows of each step, going by the blocks on its quieter side."""
        edges, rates = self._blocks
        sides = ((rates[max(i - _N_NEIGHBOURS, 0) : i], rates[i + 1 :][:_N_NEIGHBOURS]) for i in range(len(rates)))
        levels = [min((np.median(side) for side in both if len(side)), default=rates[0]) for both in sides]
        return np.repeat(levels, np.diff(edges))

    def _lulls(self, thin: float) -> list[Stretch]:
        """The stretches that fall furthest short of that share of the expected rows, if they lack a fair number."""
        shortfall, expected = (np.r_[0, np.cumsum(x)] for x in (thin * self._expected - self._rows, self._expected))
        found, todo = [], [(0, len(shortfall))]
        while todo:
            start, end = todo.pop()
            part = shortfall[start:end]
            rise = part - np.minimum.accumulate(part)
            for a, b in start + np.flatnonzero(np.diff(np.r_[False, rise > 0, False])).reshape(-1, 2):
                peak = a + int(shortfall[a:b].argmax())
                if expected[peak] - expected[a - 1] >= _MANY_ROWS / 2:
                    found.append((int(a - 1), int(peak)))
                todo += [(peak, b)] if b - peak > 2 else []
        return sorted(found)

    @cached_property
    def _empty_lulls(self) -> list[Stretch]:
        return self._lulls(_THIN_GAP)

    @cached_property
    def _holes(self) -> list[Stretch]:
        if not self._can_be_judged:
            return []
        inner = (each for each in self._empty_lulls if each[0] > 0 and each[1] < len(self._rows))
        return [each for each in inner if self._is_hole(each, _THIN_GAP)]

    def _thin_edge(self, thin: float, at_end: bool) -> int:
        """How many steps at one end are a hole with a few rows in it."""
        (edges, rates), n, way = self._blocks, len(self._rows), -1 if at_end else 1
        passed = np.r_[0, np.cumsum(self._rows)][edges] / self._rows.sum()
        is_inner = (passed[1:] > _STRAY_SHARE) & (passed[:-1] < 1 - _STRAY_SHARE)
        rates, lengths = rates[is_inner], np.diff(edges)[is_inner]
        # What follows a peak season is held against the rest of the year.
        typical = np.quantile(rates, 0.5, weights=lengths, method="inverted_cdf")
        level = min(np.median(rates[::way][:_N_NEIGHBOURS]), 2 * typical)
        rows = np.r_[0, np.cumsum(self._rows[::way])]
        length = int((thin * level * np.arange(n + 1) - rows)[rows <= _STRAY_SHARE * rows[-1]].argmax())
        return length if length and self._is_hole((n - length, n) if at_end else (0, length), thin) else 0

    def _without_island(self) -> "Volume":
        """A batch of misdated rows is not thin, but it is brief beside the hole before it."""
        for a, b in self._holes[-1:]:
            after = self._rows[b:]
            if len(after) <= _STRAY_SHARE * (b - a) and after.sum() <= _STRAY_SHARE * self._rows.sum():
                return self.between(-math.inf, self._tick(a))
        return self

    def _is_hole(self, lull: Stretch, thin: float) -> bool:
        if self._is_chance(lull):
            return False
        within, around, width = self._contrast(lull)
        is_sudden = within <= min(2 * thin, _QUIET) * around
        is_clear = (around - within) ** 2 * width > _ERRORS**2 * (around + within)
        if not (is_sudden and is_clear and around * (lull[1] - lull[0]) >= _MANY_ROWS):
            return False
        return not (self._is_habit(lull, thin) or self._is_seasonal(lull, thin))

    def _contrast(self, lull: Stretch) -> tuple[float, float, int]:
        """The rows per step just within its edges and just beyond them, and over how many steps that is."""
        (a, b), n = lull, len(self._rows)
        level = self._rows.sum() / max(n - (min(b, n) - max(a, 0)), 1)
        width = 2 * _WEEK * math.ceil(_MANY_ROWS / level / _WEEK)  # whole weeks, with enough rows to compare
        widths, rows = (width, width + 2 * _WEEK), self._rows[max(a, 0) : max(b, 0)]  # the second spans a month's end
        around = min(min(self._rate(a - each, a), self._rate(b, b + each)) for each in widths)
        sides = [side for side, is_edge in ((rows, a > 0), (rows[::-1], b < n)) if is_edge and len(side)]
        return max((side[:each].mean() for side in sides for each in widths), default=0), around, width

    @cached_property
    def _spacing(self) -> tuple[float, float]:
        """The share of the steps that have rows, leaving out the longest pause; and the usual pause, if it is fixed."""
        spacings = np.sort(np.diff(np.flatnonzero(self._rows)))
        short, long = np.quantile(spacings, [0.1, 0.9]) if len(spacings) else (0, 0)
        usual = spacings[spacings <= _N_NEIGHBOURS * long]
        return len(usual) / max(usual.sum(), 1), long if long <= 1.15 * short else 0

    def _is_chance(self, lull: Stretch) -> bool:
        """Rows may come in clusters, so it is the steps with any rows that count as the independent events."""
        (share, beat), length = self._spacing, lull[1] - lull[0]
        if beat:
            return length + 1 < _LONGER * beat
        busy = np.flatnonzero(self._rows)
        sides = busy[busy < lull[0]][-_N_NEIGHBOURS - 1 :], busy[busy >= lull[1]][: _N_NEIGHBOURS + 1]
        pause = max(np.diff(side).max(initial=0) for side in sides)
        if pause > _WEEK and length < _SPARSE * pause:
            return True  # the rows around it are sparser than the table's
        return (1 - share) ** length * len(self.counts) > math.exp(-_RARE)

    def _is_habit(self, lull: Stretch, thin: float) -> bool:
        """Whether two other lulls are about as long, as weekends are."""
        lulls = self._empty_lulls if thin <= _THIN_GAP else self._lulls(_QUIET)
        others = ((a, b) for a, b in lulls if (b <= lull[0] or a >= lull[1]) and _LONGER * (b - a) > lull[1] - lull[0])
        alike = (1 for within, around, _ in map(self._contrast, others) if within <= _QUIET * around)
        return next(alike, 0) + next(alike, 0) == 2

    def _is_seasonal(self, lull: Stretch, thin: float) -> bool:
        """Whether another year was quiet at about the same time. Many close for Christmas, so that needs no proof."""
        if not self.is_calendar:
            return False
        (a, b), n, day = lull, len(self._rows), MICROS_PER_DAY / self._step
        if thin == _THIN_GAP and b - a <= _YEAR_END_CLOSURE * day:
            days = pd.to_datetime(np.arange(self._tick(a), self._tick(b), MICROS_PER_DAY).astype("datetime64[us]"))
            if days.strftime("%m-%d").isin(["12-25", "01-01"]).any():
                return True
        year, slack, length = _YEAR * day, _MOVABLE_FEAST * day, math.ceil((b - a) * 2 / 3)
        if _SHORTEST_OFF_SEASON * day <= b - a < year - slack and b < n and abs(b - year) <= slack / 2:
            return True  # the data itself starts as a season does
        rows, starts = np.r_[0, np.cumsum(self._rows)], np.arange(1, max(n - length, 1))
        is_aligned = (starts - a + slack) % year <= 2 * slack + b - a - length
        starts = starts[is_aligned & (abs(starts - a) > year / 2) & ((starts + length <= a) | (starts >= b))]
        ends = starts + length
        earlier, later = np.maximum(starts - int(year / 2), 0), np.minimum(ends + int(year / 2), n)
        sides = (rows[starts] - rows[earlier]) / (starts - earlier), (rows[later] - rows[ends]) / (later - ends)
        due = length * np.minimum(*sides)
        found = rows[ends] - rows[starts]
        return bool(((found <= _QUIET * due) & (due - found > _ERRORS * np.sqrt(due))).any())
