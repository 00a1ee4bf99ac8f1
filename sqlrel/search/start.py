"""Fits a start: a few linear terms, chosen one by one, and shrunk."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sqlrel.language.terms import Calendar, Value, length_of
from sqlrel.models.start import Factor, LinearTerm, Start
from sqlrel.search.config import TUNING
from sqlrel.search.linear import Linear, Standardised, is_skewed
from sqlrel.search.sampling import evenly
from sqlrel.trees.block import Block
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss

_FITTED_EXAMPLES = 10_000
_SHORTLIST = 30
_TRIED = 5
_OWN_COLUMNS = 1000  # they come first, and time is among them
_FEWEST_PERIODS = 8
_DIGITS, _EXACT_DIGITS = 3, 8  # of a feature's value, and of a part of the score, whose unit must not matter


class Terms(NamedTuple):
    places: Sequence[int] = ()  # of the features, in a block
    is_factor: bool = False  # whether they give an amount for the trees to multiply, or add to the score


def choose_terms(block: Block, labels: Labels, loss: Loss, most: int) -> Terms:
    """A skewed target gets a factor if some amount foretells it."""
    some = evenly(len(labels), _FITTED_EXAMPLES)
    block, labels = (
        replace(block, values=block.values[:, some] if len(some) < len(labels) else block.values),
        labels.take(some),
    )
    if is_skewed(labels, loss) and (places := _one_by_one(block, Linear(labels, loss, True), most)):
        return Terms(places, True)
    return Terms(_one_by_one(block, Linear(labels, loss, False), most))


def _one_by_one(block: Block, linear: Linear, most: int) -> list[int]:
    """The features that lower the loss most, for as long as one does so by more than luck."""
    scaled = Standardised(block.values, 5 * TUNING.tail if linear.is_factor else TUNING.tail, not linear.is_factor)
    design = scaled.design
    if linear.is_factor:
        design[(scaled.low < 0) | _outgrows_the_target(scaled, linear)] = 0  # an amount is seldom negative
    picked = [] if linear.is_factor or linear.is_on_log_scale else _trend(block, linear)[:most]
    scores = linear.solve(design[picked])[1]
    judge, by_luck = _Judge(linear), 2 * np.log(len(block) + 10)  # what the best of so many shows
    at_first = before = judge.loss_with(design[picked], scores)
    while len(picked) < most and len(block):
        likely = _likely(block, linear.promise(design, picked, scores), 1 if linear.is_on_log_scale else _TRIED)
        # A feature's promise is only a first step, which a few extreme values can mislead.
        sound = (i for i in likely if linear.evidence(design[i], design[picked], scores) > by_luck)
        if not (left := {i: judge.loss_with(design[[*picked, i]], scores) for i in sound}):
            break
        best = min(left, key=lambda i: np.float32(left[i] + min(left[i], abs(before - left[i])) * (1 - likely[i]) / 2))
        if before - left[best] <= TUNING.term_gain * min(at_first - before, at_first / 2):
            break
        picked.append(best)
        scores, before = linear.solve(design[picked], scores)[1], left[best]
    return picked


def _outgrows_the_target(scaled: Standardised, linear: Linear) -> np.ndarray:
    """By feature. A total of all time keeps growing, so its multiple is right for one period only."""
    if linear.periods is None or not linear.periods.any():
        return np.zeros(len(scaled.design), dtype=bool)
    is_late, y = linear.periods > linear.periods.max() / 2, linear.labels.targets[:, 0]
    early, late = (scaled.centre + scaled.spread * scaled.design[:, side].mean(axis=1) for side in (~is_late, is_late))
    return late * y[~is_late].mean() > TUNING.outgrowing * early * y[is_late].mean()


class _Judge:
    """Fits terms to the earlier examples and tries them on the later, as a growing total fits only the past."""

    def __init__(self, linear: Linear) -> None:
        self._early = self._late = linear
        if linear.periods is not None and linear.periods.max() >= 2:
            is_late = linear.periods > linear.periods.max() * (1 - TUNING.confirming_share)
            self._early, self._late = linear.weighted(~is_late), linear.weighted(is_late)

    def loss_with(self, design: np.ndarray, near: np.ndarray) -> float:
        return self._late.loss_of(self._early.solve(design, near)[1])


def _likely(block: Block, gains: np.ndarray, n: int) -> dict[int, float]:
    """The most promising features, in turns with their discounts for length and without. Each has its discount."""
    best = np.argsort(-gains.astype(np.float32), kind="stable")[:_SHORTLIST].tolist()
    discounts = {i: TUNING.discount ** length_of(block.feature(i)) for i in best if gains[i] > 0}
    shortest = sorted(discounts, key=lambda i: -np.float32(gains[i] * discounts[i]))
    return {i: discounts[i] for pair in zip(shortest[:n], discounts, strict=False) for i in pair}


def _trend(block: Block, linear: Linear) -> list[int]:
    """Time itself, if the target has moved steadily with it. Other features explain a drift, but cannot extend it."""
    periods = linear.periods
    if periods is None or periods.max() + 1 < _FEWEST_PERIODS:
        return []
    sizes = np.bincount(periods)
    means = np.bincount(periods, linear.labels.targets[:, 0]) / sizes
    for i in (i for i in range(min(len(block), _OWN_COLUMNS)) if _is_time(block.feature(i))):
        times = np.bincount(periods, block.values[i]) / sizes
        if np.ptp(times) and np.ptp(means) and abs(np.corrcoef(means, times)[0, 1]) > TUNING.trend:
            return [i]
    return []


def _is_time(feature: Value) -> bool:
    return feature in (Calendar("year"), Calendar("value"))


def fit_start(block: Block, chosen: Terms, labels: Labels, loss: Loss) -> Start | None:
    """Terms that add are shrunk alike. An amount is the mean of the fits with one term, with two, and so on."""
    if not (terms := chosen.places):
        return None
    some = evenly(len(labels), _FITTED_EXAMPLES)
    linear = Linear(labels.take(some), loss, chosen.is_factor)
    clips = np.array([not linear.is_factor and not _is_time(block.feature(i)) for i in terms])
    scaled = Standardised(block.values[list(terms)][:, some].astype(float), TUNING.tail, clips)
    sizes = range(1 if linear.is_factor else len(terms), len(terms) + 1)
    slopes = np.zeros((1 + len(terms), labels.targets.shape[1]))
    for n in sizes:
        slopes[: 1 + n] += linear.solve(scaled.design[:n])[0] / len(sizes)
    fitted = []
    for at, i in enumerate(terms):
        spread, strength = scaled.spread[at], 1.0 if linear.is_factor else TUNING.strength
        per_unit = tuple(_rounded(each, each, _EXACT_DIGITS) for each in strength * slopes[1 + at] / spread)
        ends = (_rounded(each[at], spread) if clips[at] else None for each in (scaled.low, scaled.high))
        fitted.append(
            LinearTerm(i, per_unit, *(_rounded(each[at], spread) for each in (scaled.centre, scaled.middle)), *ends)
        )
    if not linear.is_factor:
        return Start(tuple(fitted))
    floor = _rounded(linear.floor, linear.floor, _EXACT_DIGITS)
    level, first = _rounded(slopes[0, 0], floor, _EXACT_DIGITS), fitted[0]
    if level < floor and first.slopes[0] > 0:  # the same amount, measured from a point that lies above the floor
        shift = (floor - level) / first.slopes[0]
        fitted[0] = replace(first, centre=_rounded(first.centre + shift, scaled.spread[0]))
    start = Start(tuple(fitted), Factor(max(level, floor), floor))
    return replace(start, factor=replace(start.factor, divided=_rising_with(start, block)))  # type: ignore[type-var]


def _rising_with(start: Start, block: Block) -> tuple[int, ...]:
    """The features in step with the amount, but for the first term, which tells the trees how large that is."""
    values = block.values[:, evenly(block.values.shape[1], _FITTED_EXAMPLES // 5)]
    amount = start.estimate(values)[:, 0]
    is_alike = (
        Standardised(values, 0.0, False).design @ (amount - amount.mean()) / len(amount) > TUNING.alike * amount.std()
    )
    is_alike[start.terms[0].feature] = False
    return tuple(np.flatnonzero(is_alike).tolist())


def _rounded(number: float, scale: float, digits: int = _DIGITS) -> float:
    """To a few digits of the scale. That reads better, and hides how each engine rounds its sums."""
    return round(float(number), digits - 1 - int(np.floor(np.log10(abs(scale) * 1.001)))) + 0.0 if scale else 0.0
