"""Finds the constants of a path's conditions, from the rows that the training examples can see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np

from sqlrel.features import thresholds
from sqlrel.features.categories import Groups, choose_categories, encoded
from sqlrel.features.ladders import Ladder, Shape
from sqlrel.features.routes import RouteStore
from sqlrel.language.candidates import Bias
from sqlrel.language.paths import is_category, is_exact, is_whole
from sqlrel.language.refinement import own_age
from sqlrel.language.terms import Aggregate, Attribute, Field, Holds, Path, Recency, Test
from sqlrel.schema.problem import Problem

_LAST_ROWS = (1, 2, 3, 5, 10, 20, 50)
_MAX_EQUALITIES = 12
_FINER = 8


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


def profile_routes(routes: RouteStore, bias: Bias, tested: Sequence[Attribute], groups: Groups) -> Profile:
    """`groups` has an entry per context."""
    problem, path = routes.problem, routes.path
    profile = Profile()
    numbers = [each for each in tested if not is_category(problem, path[each.position].target, each.value)]
    counts = routes.number_counts(numbers)
    categories = routes.categories([each for each in tested if each not in counts])
    for attribute in tested:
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
            found, contexts = categories[attribute]
            distinct, codes = encoded(found)
            chosen, is_identifier = choose_categories(distinct, codes, contexts, groups)
            profile.identifiers += [attribute] * is_identifier
            has_nulls = found.null_count > 0
            n_values = len(distinct)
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
        lengths = thresholds.windows(values, counts, problem.has_calendar) if bias.rich else []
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
    noise = 0.0 if is_exact(attribute.value) else thresholds.noise_of(np.abs(values).max())
    return thresholds.ladder(values, counts, n, whole, noise)
