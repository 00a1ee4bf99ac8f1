"""Sums up a value's spread over some examples, so that no one entity's value shows, and measures others by it."""

import math
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from sqlrel.compute.examples import Examples
from sqlrel.compute.values import compute, compute_numbers
from sqlrel.language.paths import is_category
from sqlrel.language.terms import Constant, Path, Value
from sqlrel.models.model import Ensemble
from sqlrel.models.training import Distribution
from sqlrel.monitoring.dependencies import column_summaries, tells_the_time
from sqlrel.monitoring.times import typed_cutoffs
from sqlrel.schema.problem import Problem

MAX_EXAMPLES = 2000  # a share of so many is right to about 0.02
FEWEST_ENTITIES = 20
_MAX_FEATURES, _MAX_COLUMNS, _MAX_CATEGORIES = 30, 15, 50
_SHARING = 5  # so many entities must have a category, or lie on each side of a point, for it to be stored
_LEVELS = np.arange(1, 10) / 10
_N_STRETCHES, _FEWEST_IN_SLICE = 8, 20
_NOISE = 1e-9  # sums differ by less, as a share of their size, with the order of their terms


def watched_values(problem: Problem, ensemble: Ensemble) -> list[Value]:
    """The leading features, and the columns behind them."""
    leading = [each for each in ensemble.features if not tells_the_time(each)][:_MAX_FEATURES]
    return list(dict.fromkeys([*leading, *list(column_summaries(problem, leading).values())[:_MAX_COLUMNS]]))


def columns_for(examples: Examples, long_histories: Collection[Path], values: Sequence[Value]) -> list[np.ndarray]:
    """Numbers with NaN for NULL, or categories as objects with None."""
    problem = examples.problem
    categories = [each for each in values if is_category(problem, problem.table, each)]
    numbers = [each for each in values if each not in categories]
    found = dict(zip(numbers, compute_numbers(examples, long_histories, numbers), strict=True))
    for value, column in zip(categories, compute(examples, long_histories, categories), strict=True):
        found[value] = np.array([as_constant(each) for each in column.to_pylist()], dtype=object)
    return [found[each] for each in values]


def as_constant(category: object) -> Constant | None:
    if category is None or isinstance(category, str):
        return category
    number = category if isinstance(category, int) else float(category)  # type: ignore[arg-type]
    return None if not math.isfinite(number) else int(number) if number == int(number) else number


def distributions_of(
    examples: Examples, entities: np.ndarray, long_histories: Collection[Path], values: Sequence[Value]
) -> tuple[Distribution, ...]:
    """`entities` has a number for each example, which those of one entity share."""
    problem = examples.problem
    distinct, entities = np.unique(entities, return_inverse=True)
    if not values or len(distinct) < FEWEST_ENTITIES:
        return ()
    times = typed_cutoffs(examples) if problem.cutoff else None
    stretches = [] if times is None else _slices(times.rank(method="min") * _N_STRETCHES // (len(times) + 1))
    seasons = [] if times is None or not problem.has_calendar else _seasons(times)
    columns = columns_for(examples, long_histories, values)
    return tuple(_summed_up(*each, entities, stretches, seasons) for each in zip(values, columns, strict=True))


def _slices(groups: pd.Series) -> list[np.ndarray]:
    masks = [(groups == each).to_numpy() for each in np.unique(groups)]
    masks = [each for each in masks if each.sum() >= _FEWEST_IN_SLICE]
    return masks if masks[1:] else []


def _seasons(times: pd.Series) -> list[np.ndarray]:
    """A long stretch would average away the months, the weekdays and the times of day."""
    return [each for part in (times.dt.month, times.dt.day_of_week, times.dt.hour // 3) for each in _slices(part)]


def _summed_up(
    value: Value, column: np.ndarray, entities: np.ndarray, stretches: list[np.ndarray], seasons: list[np.ndarray]
) -> Distribution:
    is_categorical = column.dtype == object
    points = _shared_categories(column, entities) if is_categorical else _round_deciles(column, entities)
    members = memberships(column, points)
    slices = np.array([*stretches, *seasons], dtype=float).reshape(-1, len(column))
    by_slice = slices @ members.T / slices.sum(axis=1, keepdims=True)
    ends = (_brief(by_slice.min(axis=0)), _brief(by_slice.max(axis=0))) if len(by_slice) else ((), ())
    trend = round(float(np.abs(by_slice[len(stretches) - 1] - by_slice[0]).max()), 2) if stretches else 0.0
    return Distribution(value, points, _brief(members.mean(axis=1)), *ends, trend, is_categorical)


def _brief(shares: np.ndarray) -> tuple[float, ...]:
    return tuple(shares.round(2).tolist())


def _shared_categories(column: np.ndarray, entities: np.ndarray) -> tuple[Constant, ...]:
    sharing = pd.Series(entities).groupby(column).nunique()
    return tuple(sharing[sharing >= _SHARING].nlargest(_MAX_CATEGORIES).sort_index().index.tolist())


def _round_deciles(column: np.ndarray, entities: np.ndarray) -> tuple[Constant, ...]:
    """Each has three digits, or as many as tell the deciles apart."""
    known, owners = column[~np.isnan(column)], entities[~np.isnan(column)]
    if not len(known):
        return ()
    deciles = np.array([float(f"{each:.9g}") for each in np.quantile(known, _LEVELS, method="inverted_cdf")])
    deciles[np.abs(deciles) <= _NOISE * max(np.abs(deciles).max(), 1e-3)] = 0
    spread, points = float(f"{np.ptp(deciles):.6g}"), set[float]()
    for each in deciles.tolist():
        digits = 3 + max(0, math.floor(math.log10(abs(each) / spread))) if spread and each else 3
        points.add(float(f"{each:.{digits}g}"))
    ordered = sorted(points)
    sides = memberships(known, ordered)[1:].reshape(len(ordered), 2, -1)
    return tuple(
        point
        for point, (under, at_most) in zip(ordered, sides, strict=True)
        if min(np.count_nonzero(np.bincount(owners[side])) for side in (~under, at_most)) >= _SHARING
    )


def memberships(column: np.ndarray, points: Sequence[Constant]) -> np.ndarray:
    """Group by example, for the groups of a `Distribution`."""
    is_missing = pd.isna(column)
    if column.dtype == object:
        named = [column == each for each in points]
        return np.array([is_missing, *named, ~np.any([is_missing, *named], axis=0)])
    edges = np.array(points, dtype=float)[:, None]
    slack = _NOISE * np.where(edges == 0, max(np.abs(edges).max(initial=0), 1e-3), np.abs(edges))
    sides = np.stack([column < edges - slack, column <= edges + slack], axis=1)
    return np.vstack([is_missing, sides.reshape(-1, len(column))])
