"""Fits a start: a few linear terms, chosen one by one, and shrunk."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sqlrel.language.terms import Calendar, Value, length_of
from sqlrel.models.start import Factor, LinearTerm, Start
from sqlrel.search.config import TUNING, X
from sqlrel.search.linear import Linear, Standardised
from sqlrel.search.sampling import evenly
from sqlrel.trees.block import Block
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import LogLoss, Loss

_FITTED_EXAMPLES = 10_000
_SHORTLIST = 30
_TRIED = 5
_FEWEST_PERIODS = 8
_DIGITS = 3


def choose_terms(block: Block, labels: Labels, loss: Loss, most: int) -> list[int]:
    """The features that lower the loss most, for as long as one does so by more than luck."""
    some = evenly(len(labels), _FITTED_EXAMPLES)
    linear = Linear(labels.take(some), loss)
    values = block.values if len(some) == len(labels) else block.values[:, some]
    design = Standardised(values, _tail(linear)).design
    picked = [] if linear.is_factor or isinstance(loss, LogLoss) else _trend(block, values, linear)[:most]
    scores = linear.solve(design[picked])[1]
    while len(picked) < most and len(block):
        gains = linear.promise(design, picked, scores)
        shortlist = np.argsort(-gains.astype(np.float32), kind="stable")[:_SHORTLIST].tolist()
        discount = {i: TUNING.discount ** length_of(block.feature(i)) for i in shortlist if gains[i] > 0}
        likely = sorted(discount, key=lambda i: -np.float32(gains[i] * discount[i]))[:_TRIED]
        by_luck = 2 * np.log(len(block) + 10)  # what the best of so many shows
        likely = [i for i in likely if linear.evidence(design[i], design[picked], scores) > by_luck]
        if not likely:
            break
        # A feature's promise is only a first step, which a few extreme values can mislead.
        fitted = {
            i: linear.solve(design[[*picked, i]], scores)[1]
            for i in likely[: X("tryn", 5) if not linear.is_class else 1]
        }
        before = linear.loss_of(scores)
        best = max(fitted, key=lambda i: np.float32((before - linear.loss_of(fitted[i])) * discount[i]))
        picked, scores = [*picked, best], fitted[best]
    return picked


def _trend(block: Block, values: np.ndarray, linear: Linear) -> list[int]:
    """Time itself, if the target has moved steadily with it. Other features explain that drift, but cannot go on with it."""
    periods = linear.periods
    if periods is None or periods.max() + 1 < _FEWEST_PERIODS:
        return []
    sizes = np.bincount(periods)
    means = np.bincount(periods, linear.labels.targets[:, 0]) / sizes
    for i in (i for i in range(min(len(block), 10 * TUNING.finalists)) if _is_time(block.feature(i))):
        times = np.bincount(periods, values[i]) / sizes
        if np.ptp(times) and np.ptp(means) and abs(np.corrcoef(means, times)[0, 1]) > TUNING.trend:
            return [i]
    return []


def _is_time(feature: Value) -> bool:
    return feature in (Calendar("year"), Calendar("value"))


def _tail(linear: Linear) -> float:
    return 0.0 if linear.is_factor else TUNING.tail


def fit_start(block: Block, terms: Sequence[int], labels: Labels, loss: Loss) -> Start | None:
    """The mean of the fits with the first term, the first two and so on. That shrinks the later, less certain ones."""
    if not terms:
        return None
    some = evenly(len(labels), _FITTED_EXAMPLES)
    linear = Linear(labels.take(some), loss)
    tails = np.array([0.0 if _is_time(block.feature(i)) else _tail(linear) for i in terms])
    scaled = Standardised(block.values[list(terms)][:, some].astype(float), tails)
    # Several classes each need a term of their own, so none of those is less certain.
    sizes = range(min(labels.targets.shape[1], len(terms)), len(terms) + 1)
    slopes = np.zeros((1 + len(terms), labels.targets.shape[1]))
    for n in sizes:
        slopes[: 1 + n] += linear.solve(scaled.design[:n])[0] / len(sizes)
    fitted = []
    for at, i in enumerate(terms):
        spread, strength = scaled.spread[at], 1.0 if linear.is_factor else TUNING.strength
        per_unit = tuple(_rounded(each, each) for each in strength * slopes[1 + at] / spread)
        ends = (_rounded(each[at], spread) if tails[at] else None for each in (scaled.low, scaled.high))
        fitted.append(
            LinearTerm(i, per_unit, *(_rounded(each[at], spread) for each in (scaled.centre, scaled.middle)), *ends)
        )
    if not linear.is_factor:
        return Start(tuple(fitted))
    floor = _rounded(linear.floor, linear.floor)
    start = Start(tuple(fitted), Factor(max(_rounded(slopes[0, 0], floor), floor), floor))
    return replace(start, factor=replace(start.factor, divided=_rising_with(start, block)))  # type: ignore[type-var]


def _rising_with(start: Start, block: Block) -> tuple[int, ...]:
    """The features in step with the amount, but for the first term, which tells the trees how large that is."""
    values = block.values[:, evenly(block.values.shape[1], _FITTED_EXAMPLES // 5)]
    amount = start.estimate(values)[:, 0]
    is_alike = Standardised(values, 0.0).design @ (amount - amount.mean()) / len(amount) > TUNING.alike * amount.std()
    is_alike[start.terms[0].feature] = False
    return tuple(np.flatnonzero(is_alike).tolist())


def _rounded(number: float, scale: float) -> float:
    """To a few digits of the scale. That reads better, and hides how each engine rounds its sums."""
    return round(float(number), _DIGITS - 1 - int(np.floor(np.log10(abs(scale) * 1.001)))) + 0.0 if scale else 0.0
