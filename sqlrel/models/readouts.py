"""What some models say besides one number: the quantiles of a range, and the chances of a wait."""

import math
from dataclasses import dataclass

import numpy as np

from sqlrel.models.trees import Tree

MEDIAN = 0.5
HALF_WAY = math.log(2)  # the cumulative hazard at which half have had their event


@dataclass(frozen=True, eq=False)
class Quantile:
    """Its trees correct the model's start as the median's do. The median itself needs none."""

    share: float
    base: float = 0.0
    trees: tuple[Tree, ...] = ()

    @property
    def name(self) -> str:
        return f"q{100 * self.share:.10g}".replace(".", "_")


@dataclass(frozen=True, eq=False)
class QuantileRange:
    quantiles: tuple[Quantile, ...]  # the lowest first
    stretch: float = 1.0  # of each one's distance from the median, as held-out examples asked for
    is_floored: bool = False  # at 0

    @property
    def tails(self) -> list[Quantile]:
        return [each for each in self.quantiles if each.share != MEDIAN]

    def inward(self, quantile: Quantile) -> list[int]:
        """Among the median and the tails, the places of those that it must not cross, and its own."""
        low, high = sorted((quantile.share, MEDIAN))
        return [0, *(i for i, each in enumerate(self.tails, start=1) if low <= each.share <= high)]

    def values(self, scores: np.ndarray) -> np.ndarray:
        """Example by quantile, from the scores of the median and then of the tails."""
        ends = [(np.min if q.share < MEDIAN else np.max)(scores[:, self.inward(q)], axis=1) for q in self.quantiles]
        found = scores[:, :1] + self.stretch * (np.column_stack(ends) - scores[:, :1])
        return np.maximum(found, 0.0) if self.is_floored else found


@dataclass(frozen=True)
class Deadline:
    length: str  # as the user gave it
    hazard: float  # the cumulative one of an example whose rate is 1

    @property
    def name(self) -> str:
        return "p_within_" + self.length.replace(" ", "_").replace(".", "_")


@dataclass(frozen=True)
class Hazard:
    """The cumulative hazard at some waits up to the horizon, and straight between. An example's rate multiplies it."""

    waits: tuple[float, ...]  # in days, or in the unit of a time that is a number
    cumulative: tuple[float, ...]
    deadlines: tuple[Deadline, ...] = ()

    def at(self, waits: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.interp(waits, self.waits, self.cumulative))

    def pieces(self) -> list[tuple[float, float, float, float]]:
        """For each stretch in which it rises: its first wait, its first and last hazard, and the wait per hazard."""
        ends = zip(self.waits, self.waits[1:], self.cumulative, self.cumulative[1:], strict=False)
        return [(start, low, high, (end - start) / (high - low)) for start, end, low, high in ends if high > low]

    def values(self, rates: np.ndarray) -> np.ndarray:
        """By example: the median wait, which is NaN past the horizon, and then each deadline's chance."""
        needed, medians = HALF_WAY / rates, np.full(len(rates), np.nan)
        for start, low, high, slope in reversed(self.pieces()):
            medians = np.where(needed <= high, start + (needed - low) * slope, medians)
        return np.column_stack([medians, *(1 - np.exp(-each.hazard * rates) for each in self.deadlines)])
