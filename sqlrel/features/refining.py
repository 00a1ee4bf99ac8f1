"""A feature's one-condition refinements: all of them from its family, or else a sample of them by name."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sqlrel.features.blocks import BlockMaker
from sqlrel.features.compute import divide
from sqlrel.features.stored_path import StoredPath
from sqlrel.features.thresholds import noise_of
from sqlrel.language.candidates import Block
from sqlrel.language.refinement import refined
from sqlrel.language.terms import Aggregate, Condition, Ratio, Value, aggregates_in

_LISTED_CONDITIONS = 32  # besides the windows
_NEARBY = 7


def family_blocks(
    stored: StoredPath, maker: BlockMaker, features: Sequence[Value], only_time: bool, shares: bool
) -> Iterator[Block]:
    conditions = stored.conditions

    def refinements(parent: Value, values: np.ndarray) -> Block:
        whole, noise = np.full(len(values), maker.is_whole(parent)), np.full(len(values), maker.noise(parent))
        return Block(values, lambda i: refined(parent, conditions[i]), whole, noise, parent)

    def as_shares(parent: Aggregate, values: np.ndarray) -> Block:
        whole, noise = np.zeros(len(values), dtype=bool), np.full(len(values), noise_of(1.0))
        return Block(values, lambda i: _share(parent, conditions[i]), whole, noise, parent)

    ratios = [feature for feature in features if isinstance(feature, Ratio)]
    parts: dict[Aggregate, np.ndarray] = {}
    for aggregate, values in stored.routes.refine(
        [part for each in features for part in aggregates_in(each)], only_time
    ):
        if any(aggregate in (ratio.numerator, ratio.denominator) for ratio in ratios):
            parts[aggregate] = values
        if aggregate not in features:
            continue
        yield refinements(aggregate, values[1:])
        # Counts have a share for any condition; sums and averages of positive values, for windows.
        spread = stored.spread_of(aggregate)
        if shares and aggregate.function == "count":
            yield as_shares(aggregate, divide(values[1:], values[0]))
        elif shares and aggregate.function in ("sum", "avg") and spread and spread.is_positive:
            yield as_shares(aggregate, divide(values[1 : 1 + stored.n_time_conditions], values[0]))
    for ratio in ratios:
        yield refinements(ratio, divide(parts[ratio.numerator][1:], parts[ratio.denominator][1:]))


def listed_refinements(
    stored: StoredPath, feature: Value, only_time: bool, shares: bool, random: np.random.Generator
) -> list[Value]:
    windows = stored.conditions[: stored.n_time_conditions]
    others = [] if only_time else stored.conditions[stored.n_time_conditions :]
    if len(others) > _LISTED_CONDITIONS:
        # Equalities are few and each is its own idea; thresholds are many and alike.
        weights = np.array([4.0 if condition.test.operator == "=" else 1.0 for condition in others])
        picked = random.choice(len(others), _LISTED_CONDITIONS, replace=False, p=weights / weights.sum())
        others = [others[i] for i in np.sort(picked)]
    first = next(aggregates_in(feature))
    if first.function == "latest" or any(test.is_about_time for _, test in first.conditions):
        windows = []  # they would say little, and on a hub each is a pass of its own
    found = [refined(feature, condition) for condition in (*windows, *others)]
    if shares and isinstance(feature, Aggregate) and feature.function == "count":
        found += [_share(feature, condition) for condition in (*windows, *others)]
    return found


def retuned(stored: StoredPath, aggregate: Aggregate) -> Iterator[Aggregate]:
    """The aggregate with one threshold moved, in finer steps than its family takes."""
    for condition in aggregate.conditions:
        position, test = condition
        spread = stored.profile.spreads.get(condition.attribute)
        if spread and test.operator in (">", "<=") and isinstance(test.operand, int | float) and not test.is_about_time:
            finer = spread.finer()
            at = bisect_left(finer, test.operand)
            for constant in finer[max(0, at - _NEARBY) : at + _NEARBY + 1]:
                yield aggregate.without(condition).where(Condition(position, replace(test, operand=constant)))


def _share(whole: Aggregate, condition: Condition) -> Ratio:
    return Ratio(whole.where(condition), whole)
