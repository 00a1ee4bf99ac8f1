"""Finds the constants of a path's conditions, from the rows that the training examples can see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pyarrow as pa

from sqlrel import kernels
from sqlrel.compute.bins import Bins, Shape
from sqlrel.compute.history import History
from sqlrel.compute.rows import Key, Rows
from sqlrel.language.bias import Bias
from sqlrel.language.derivations import age_along
from sqlrel.language.paths import is_exact, is_whole
from sqlrel.language.refinement import own_age
from sqlrel.language.terms import Age, Aggregate, Attribute, Elapsed, Field, Holds, Recency, Test
from sqlrel.search.categories import Groups, choose_categories
from sqlrel.search.config import LIMITS, TUNING
from sqlrel.search.ordering import by_form, digest
from sqlrel.trees import thresholds


@dataclass(frozen=True)
class Spread:
    magnitude: float  # of nearly all values, outliers aside
    is_positive: bool
    finer: Callable[[], list[int | float]]  # many more thresholds than its bins have


@dataclass
class Profile:
    bins: list[Bins] = field(default_factory=list)  # those of time come first
    spreads: dict[Attribute, Spread] = field(default_factory=dict)
    varying: list[Attribute] = field(default_factory=list)
    identifiers: list[Attribute] = field(default_factory=list)
    categories: dict[Attribute, pa.Array] = field(default_factory=dict)  # the different values of each


def profile_history(history: History, bias: Bias, tested: Sequence[Attribute], groups: Groups) -> Profile:
    """`groups` has an entry per example. Attributes come out in an order that their values decide, not their names."""
    profile, timeline = Profile(), history.timeline
    rows, is_sampled = history.sample(LIMITS.profiled_values // max(len(tested), 10))
    groups = groups.merged(history.owner_of, len(is_sampled))
    chosen = slice(None) if is_sampled.all() else np.flatnonzero(is_sampled[rows.owners])
    found: dict[Attribute, list[Bins]] = {}
    digests: dict[Attribute, int] = {}
    for attribute in tested:
        bins: list[Bins] | None
        if timeline and isinstance(attribute.value, Holds):
            bins, has_nulls = [Bins(attribute.position, [attribute.value.test], Shape.EACH)], False
            values, counts = (np.nansum(side, keepdims=True) for side in timeline.sides(attribute))
            varies = True  # a look at every example's rows would cost more than it saves
        elif history.is_category(attribute):
            bins, profile.categories[attribute], counts, has_nulls = _category_bins(rows, attribute, is_sampled, groups)
            values, varies = np.empty(0), bins is not None and len(counts) > 0 and len(counts) + has_nulls > 1
            profile.identifiers += [attribute] * (bins is None)
        else:
            column = rows.column(attribute)[chosen]
            is_age = timeline and isinstance(attribute.value, Age)
            values, counts = (
                timeline.seen_ages(attribute, LIMITS.profiled_values) if timeline and is_age else _value_counts(column)
            )
            bins, has_nulls = _number_bins(history, bias, attribute, values, counts), not np.isfinite(column).all()
            if len(values):
                low, high = values[
                    np.searchsorted(np.cumsum(counts), np.array([0.01, 0.99]) * counts.sum()).clip(max=len(counts) - 1)
                ]
                n_finer = LIMITS.finer_thresholds[0] * bias.n_thresholds
                finer = cache(partial(_thresholds, history, attribute, values, counts, n_finer))
                magnitude = max(abs(low), abs(high)) or np.abs(values).max()
                profile.spreads[attribute] = Spread(float(magnitude), bool(values[0] >= 0), finer)
            varies = len(values) > 1 or (len(values) == 1 and has_nulls)
            if isinstance(attribute.value, Elapsed):  # it is offered both ways round
                varies = varies and np.sign(values) @ counts > 0
        if varies and bins is not None:
            if (has_nulls or (timeline and timeline.is_late(attribute))) and not isinstance(attribute.value, Aggregate):
                bins.append(Bins(attribute.position, [Test(attribute.value, "missing")], Shape.EACH))
            found[attribute], digests[attribute] = bins, digest(values) ^ digest(counts)
    profile.varying = sorted(found, key=lambda each: (each.position, by_form(each.value), digests[each]))
    profile.bins = sorted(
        (bins for each in profile.varying for bins in found[each]), key=lambda bins: bins.shape is not Shape.WINDOWS
    )
    return profile


def _value_counts(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.unique(column[np.isfinite(column)], return_counts=True)


def _category_bins(
    rows: Rows, attribute: Attribute, is_sampled: np.ndarray, groups: Groups
) -> tuple[list[Bins] | None, pa.Array, np.ndarray, bool]:
    """None for identifiers. Also the values, how many rows have each, and whether any has none."""
    distinct = rows.categories[attribute]
    # Where a row is a measurement, its kind says what its number means, so a rarer kind is no less telling.
    is_measured = not getattr(attribute.value, "via", ()) and any(_is_own_number(rows, each) for each in rows.places)
    most = LIMITS.max_measurements if is_measured else LIMITS.max_categories
    codes, owners, counts = _pairs(rows.column(attribute), rows.starts, is_sampled, len(distinct))
    present = np.flatnonzero(counts[:-1])
    places = np.full(len(counts), -1)
    places[present] = np.arange(len(present))
    chosen, is_identifier = choose_categories(
        distinct.take(present), places[codes], owners, groups, counts[present], most
    )
    if getattr(attribute.value, "via", ()) and len(chosen) > TUNING.few_kinds:  # such as the names of products
        common = set(distinct.take(np.flatnonzero(counts[:-1] >= counts.sum() * TUNING.common_kind)).to_pylist())
        chosen = [each for each in chosen if each in common]
    tests = [Test(attribute.value, "=", category) for category in chosen]
    bins = None if is_identifier else [Bins(attribute.position, tests, Shape.EACH)] * bool(tests)
    return bins, distinct.take(present), counts[present], bool(counts[-1])


def _is_own_number(rows: Rows, key: Key) -> bool:
    return (
        isinstance(key, Attribute) and isinstance(key.value, Field) and not key.value.via and key not in rows.categories
    )


def _pairs(
    column: np.ndarray, starts: np.ndarray, is_sampled: np.ndarray, null: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct pairs of a value and an owner, and the rows per value."""
    (codes, owners), counts = np.empty((2, len(column) + 1), np.int64), np.zeros(null + 1, np.int64)
    n = _find_pairs(column, starts, is_sampled, np.full(null + 1, -1), codes, owners, counts)
    return codes[:n], owners[:n], counts


@kernels.kernel
def _find_pairs(
    column: np.ndarray,
    starts: np.ndarray,
    is_sampled: np.ndarray,
    last_seen_in: np.ndarray,
    codes: np.ndarray,
    owners: np.ndarray,
    counts: np.ndarray,
) -> int:
    n = 0
    for owner in range(len(starts) - 1):
        for row in range(starts[owner], starts[owner + is_sampled[owner]]):
            code = np.int64(column[row]) if column[row] == column[row] else len(counts) - 1
            codes[n], owners[n] = code, owner
            n += last_seen_in[code] != owner
            last_seen_in[code] = owner
            counts[code] += 1
    return n


def _number_bins(
    history: History, bias: Bias, attribute: Attribute, values: np.ndarray, counts: np.ndarray
) -> list[Bins]:
    (position, value), problem, path = attribute, history.problem, history.path
    if len(values) < 2:
        return []
    if isinstance(value, Holds):
        return [Bins(position, [value.test], Shape.EACH)]
    if isinstance(value, Recency):
        return [
            Bins(position, [Test(value, "<=", k) for k in LIMITS.last_rows_tested if k < values[-1]], Shape.WINDOWS)
        ]
    if value == own_age(problem, path[: position + 1]) or attribute == age_along(problem, path):
        lengths = thresholds.windows(values, counts, problem.has_calendar) if bias.rich else []
        return [Bins(position, [Test(value, "within", w) for w in lengths], Shape.WINDOWS)] if lengths else []
    cuts = _thresholds(history, attribute, values, counts, bias.n_thresholds)
    if not cuts:
        return []
    found = [Bins(position, [*(Test(value, "<=", cut) for cut in cuts), Test(value, ">", cuts[-1])], Shape.THRESHOLDS)]
    is_count = is_whole(problem, path[position].target, value) and is_exact(value)
    if is_count and 2 < len(values) <= LIMITS.max_equalities and isinstance(value, Field | Aggregate):
        found.append(Bins(position, [Test(value, "=", int(each)) for each in values[1:-1]], Shape.EACH))
    return found


def _thresholds(
    history: History, attribute: Attribute, values: np.ndarray, counts: np.ndarray, n: int
) -> list[int | float]:
    whole = is_whole(history.problem, history.path[attribute.position].target, attribute.value)
    noise = 0.0 if is_exact(attribute.value) else thresholds.noise_of(np.abs(values).max())
    return thresholds.quantile_thresholds(values, counts, n, whole, noise)
