"""Faults in a column or a link: a table's latest rows are held against all those from before `start`.

What any earlier stretch of the table's history did counts as ordinary, which allows for seasons and for holidays.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, takewhile

import numpy as np
import pandas as pd

from sqlrel.findings import Finding, Severity
from sqlrel.monitoring.dependencies import Place
from sqlrel.monitoring.faults import (
    LEAST_UNIT_FACTOR,
    changed_unit,
    dangling_link,
    lost_category,
    missing_values,
    named,
    new_category,
    stopped_table,
)
from sqlrel.monitoring.timelines import BINS_PER_E, REMEMBERED_STEPS, RowCounts
from sqlrel.monitoring.times import show_tick
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind, Link

_FEWEST_ROWS, _ROWS_PER_BATCH, _FEWEST_BATCHES = 20, 100, 3
_MORE_MISSING, _MORE_DANGLING, _NOTABLE_SHARE = 0.2, 0.05, 0.05
_ERRORS = 4  # many columns are checked on every run


@dataclass(frozen=True)
class _Batch:
    """Neighbouring steps that have enough rows between them."""

    first_step: float
    counts: pd.Series  # of each known value
    n_rows: int
    signs: dict[float, int]  # the counts of negative numbers, zeros and positive ones, as -1, 0 and 1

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
    counted = counted.assign(batch=counted["step"].map(numbers))
    totals = counted.groupby("batch").agg({"step": "min", "n": "sum"})[: max(number, 1)]
    counts, signs = (_counts_by_batch(counted, name, len(totals)) for name in ("value", "sign"))
    batches = map(_Batch, totals["step"].tolist(), counts, totals["n"].tolist(), (dict(each.items()) for each in signs))
    return [each for each in batches if each.n_rows >= _FEWEST_ROWS]


def _counts_by_batch(counted: pd.DataFrame, column: str, n_batches: int) -> list[pd.Series]:
    """All are grouped at once, as pandas takes far longer to start on a group than to count it."""
    counts = counted.groupby(["batch", column])["n"].sum()
    starts = counts.index.get_level_values("batch").searchsorted(range(n_batches + 1))
    counts = counts.droplevel("batch")
    return [counts.iloc[start:end] for start, end in pairwise(starts)]


def column_faults(problem: Problem, place: Place, timeline: RowCounts, lookup: Link | None) -> Iterator[Finding]:
    """With `lookup`, the column is seen through the dated rows that reference it."""
    counted, name = timeline.values(place[1], lookup), ".".join(place)
    old = counted[counted["step"] < 0]
    new, earlier = _batches(counted[counted["step"] >= 0]), _batches(old[old["step"] >= -REMEMBERED_STEPS])
    if not new or len(earlier) < _FEWEST_BATCHES:
        return
    kind, rows = (
        problem.schema.table(place[0]).column(place[1]).kind,
        f"latest {(lookup.table if lookup else place[0])} rows",
    )
    checks: list[_Check] = [partial(_missing, name, rows, max(each.missing for each in earlier))]
    if lookup and place[1] in lookup.to_columns:
        checks = [partial(_dangling, problem, lookup, rows, max(each.missing for each in earlier))]
    elif kind is Kind.NUMBER:
        checks.append(partial(_rescaled, name, rows, [q for q, size in map(_log_quartiles, earlier) if size]))
        checks += [] if checks[1](new[0]) else [partial(_resigned, name, rows, earlier)]
    elif kind is Kind.CATEGORY:
        checks.append(partial(_unseen, name, rows, earlier, old.groupby("value")["step"].min()))
        checks += [] if checks[0](new[0]) else [partial(_gone, name, rows, earlier)]
    for check in checks:
        if found := check(new[0]):
            *_, first = takewhile(check, new)
            began = timeline.start + first.first_step * timeline.step
            if first is not new[-1]:  # or it may have begun before the new rows did
                found = replace(found, evidence=f"{found.evidence} This began about {show_tick(problem, began)}.")
            yield found


def _has_risen(share: float, most: float, n_rows: float, least: float) -> bool:
    """From the most that it was in any earlier batch, by more than `least` and than chance."""
    middle = (share + most) / 2
    return share - most > max(least, _ERRORS * (max(middle * (1 - middle), 0) / max(n_rows, 1)) ** 0.5)


def _missing(name: str, rows: str, most: float, now: _Batch) -> Finding | None:
    if not _has_risen(now.missing, most, now.n_rows, _MORE_MISSING):
        return None
    return missing_values(
        name, f"{name} is missing in {now.missing:.0%} of the {rows}, and in at most {most:.0%} before."
    )


def _dangling(problem: Problem, link: Link, rows: str, most: float, now: _Batch) -> Finding | None:
    if not _has_risen(now.missing, most, now.n_rows, _MORE_DANGLING):
        return None
    evidence = f"The link {link} finds no row for {now.missing:.0%} of the {rows}, and for at most {most:.0%} before."
    if problem.schema.table(link.to).time:
        return dangling_link(link, evidence)
    return stopped_table(link.to, evidence, tuple(f"{link.to}.{name}" for name in link.to_columns))


def _resigned(name: str, rows: str, earlier: list[_Batch], now: _Batch) -> Finding | None:
    for sign, word in ((0, "0"), (-1, "negative"), (1, "positive")):
        share, *before = (each.signs.get(sign, 0) / max(sum(each.signs.values()), 1) for each in (now, *earlier))
        if _has_risen(share, max(before), sum(now.signs.values()), _MORE_MISSING):
            evidence = f"{name} is {word} in {share:.0%} of the {rows}, and was in at most {max(before):.0%}."
            return Finding("changed_sign", Severity.ALARM, evidence, (name,), "Check the job that fills it.")
    return None


def _log_quartiles(batch: _Batch) -> tuple[np.ndarray, int]:
    """Of the sizes other than 0, which is the same in any unit; and their number."""
    sizes = batch.counts.index.to_numpy(float)
    counts, sizes = batch.counts.to_numpy()[np.isfinite(sizes)], sizes[np.isfinite(sizes)]
    if counts.sum() < _FEWEST_ROWS:
        return np.full(3, np.nan), 0
    bins = np.quantile(sizes, [0.25, 0.5, 0.75], weights=counts, method="inverted_cdf")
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
    if gone.empty:
        return None
    least = pd.DataFrame([each.counts.reindex(gone).fillna(0) / each.n_rows for each in earlier]).min()
    if not len(lost := least[least >= max(_NOTABLE_SHARE, _FEWEST_ROWS / 2 / now.n_rows)]):
        return None
    return lost_category(name, f"{name} is {named(lost)} in none of the {rows}, and was in {lost.sum():.0%} or more.")
