"""Finds the constants of a path's conditions, from the rows that the training examples can see."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from functools import cache, partial

import numpy as np
import pyarrow as pa

from sqlrel.engines.duckdb import Session
from sqlrel.evaluation.categories import Groups, choose_categories
from sqlrel.language import constants
from sqlrel.language.candidates import Bias
from sqlrel.language.paths import is_category, is_exact, is_whole
from sqlrel.language.refinement import own_age
from sqlrel.language.terms import Aggregate, Attribute, Condition, Field, Holds, Path, Recency, Test
from sqlrel.schema.problem import Problem
from sqlrel.sql import families
from sqlrel.sql.functions import Routes

_PROFILED_ROUTES, _PROFILED_VALUES = 50_000, 1_500_000
_LAST_ROWS = (1, 2, 3, 5, 10, 20, 50)
_MAX_EQUALITIES = 12
_FINER = 8


class Shape(Enum):
    EACH = "each"  # tests that exclude one another
    WINDOWS = "windows"  # each test includes those before it
    THRESHOLDS = "thresholds"  # "at most" each constant and "over" the last; the other "over" tests follow from them


@dataclass(frozen=True)
class Ladder:
    """Tests on one attribute. A row is in the bin of the first that it passes."""

    position: int
    tests: list[Test]
    shape: Shape

    def conditions(self) -> list[Condition]:
        tests = self.tests
        if self.shape is Shape.THRESHOLDS:
            tests = [*tests[:-1], *(Test(test.value, ">", test.operand) for test in tests[:-1])]
        return [Condition(self.position, test) for test in tests]


@dataclass(frozen=True)
class Spread:
    median: float
    magnitude: float  # of nearly all values, outliers aside
    is_positive: bool
    finer: Callable[[], list[int | float]]  # many more thresholds than its ladder has


@dataclass
class Profile:
    ladders: list[Ladder] = field(default_factory=list)  # those of time come first
    spreads: dict[Attribute, Spread] = field(default_factory=dict)
    varying: list[Attribute] = field(default_factory=list)
    identifiers: list[Attribute] = field(default_factory=list)


def profile_routes(
    session: Session, problem: Problem, bias: Bias, path: Path, routes: Routes, groups: Groups, context_of: np.ndarray
) -> Profile:
    """`context_of` maps a context's name to its place in `groups`."""
    profile = Profile()
    numbers = [each for each in routes.columns if not is_category(problem, path[each.position].target, each.value)]
    counts = _number_counts(session, routes, numbers)
    for attribute in routes.columns:
        if attribute in counts:
            values, n, has_nulls = counts[attribute]
            ladders = _number_ladders(problem, bias, path, attribute, values, n)
            if len(values):
                quantiles = np.searchsorted(np.cumsum(n), np.array([0.01, 0.5, 0.99]) * n.sum()).clip(max=len(n) - 1)
                low, median, high = values[quantiles]
                magnitude = max(abs(low), abs(high)) or np.abs(values).max()
                finer = cache(partial(_thresholds, problem, path, attribute, values, n, _FINER * bias.n_thresholds))
                profile.spreads[attribute] = Spread(float(median), float(magnitude), bool(values[0] >= 0), finer)
            varies = len(values) > 1 or (len(values) == 1 and has_nulls)
        else:
            pairs = session.fetch(families.category_contexts(routes, attribute))
            chosen, is_identifier = choose_categories(pairs["value"], context_of[pairs[0].to_numpy()], groups)
            profile.identifiers += [attribute] * is_identifier
            has_nulls = pairs["value"].null_count > 0
            n_values = len(pairs["value"].drop_null().unique())
            varies = not is_identifier and n_values > 0 and n_values + has_nulls > 1
            tests = [Test(attribute.value, "=", category) for category in chosen]
            ladders = [Ladder(attribute.position, tests, Shape.EACH)] if tests else []
        if varies:
            if has_nulls and not isinstance(attribute.value, Aggregate):
                ladders.append(Ladder(attribute.position, [Test(attribute.value, "missing")], Shape.EACH))
            profile.varying.append(attribute)
            profile.ladders += ladders
    profile.ladders.sort(key=lambda ladder: ladder.shape is not Shape.WINDOWS)
    return profile


def _number_counts(
    session: Session, routes: Routes, attributes: list[Attribute]
) -> dict[Attribute, tuple[np.ndarray, np.ndarray, bool]]:
    """Per attribute: its sorted values, how often each occurs, and whether any is NULL."""
    if not attributes:
        return {}
    [(n_routes, n_contexts)] = session.rows(families.route_counts(routes))
    share = max(min(_PROFILED_ROUTES, _PROFILED_VALUES / len(attributes)) / max(n_routes, 1), 200 / max(n_contexts, 1))
    rows: pa.Table = session.fetch(families.number_counts(routes, attributes, share))
    which, values, counts = (column.to_numpy() for column in rows.columns)
    found = {}
    for i, attribute in enumerate(attributes):
        mine = np.flatnonzero(which == i)
        known = mine[np.isfinite(values[mine])]
        known = known[np.argsort(values[known])]
        found[attribute] = values[known], counts[known], len(known) < len(mine)
    return found


def _number_ladders(
    problem: Problem, bias: Bias, path: Path, attribute: Attribute, values: np.ndarray, counts: np.ndarray
) -> list[Ladder]:
    position, value = attribute
    if len(values) < 2:
        return []
    if isinstance(value, Holds):
        return [Ladder(position, [value.test], Shape.EACH)]
    if isinstance(value, Recency):
        return [Ladder(position, [Test(value, "<=", k) for k in _LAST_ROWS if k < values[-1]], Shape.WINDOWS)]
    if value == own_age(problem, path[: position + 1]):
        lengths = constants.windows(values, counts, problem.has_calendar) if bias.rich else []
        return [Ladder(position, [Test(value, "within", w) for w in lengths], Shape.WINDOWS)] if lengths else []
    rungs = _thresholds(problem, path, attribute, values, counts, bias.n_thresholds)
    if not rungs:
        return []
    tests = [*(Test(value, "<=", rung) for rung in rungs), Test(value, ">", rungs[-1])]
    ladders = [Ladder(position, tests, Shape.THRESHOLDS)]
    is_count = is_whole(problem, path[position].target, value) and is_exact(value)
    if is_count and 2 < len(values) <= _MAX_EQUALITIES and isinstance(value, Field | Aggregate):
        ladders.append(Ladder(position, [Test(value, "=", int(each)) for each in values[1:-1]], Shape.EACH))
    return ladders


def _thresholds(
    problem: Problem, path: Path, attribute: Attribute, values: np.ndarray, counts: np.ndarray, n: int
) -> list[int | float]:
    whole = is_whole(problem, path[attribute.position].target, attribute.value)
    noise = 0.0 if is_exact(attribute.value) else constants.noise_of(np.abs(values).max())
    return constants.ladder(values, counts, n, whole, noise)
