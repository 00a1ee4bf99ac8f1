"""A model's start: a few linear terms that give a first estimate, which the trees then correct."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class LinearTerm:
    """It adds `slopes` times how far a feature's value lies above `centre`."""

    feature: int  # an index into the model's features
    slopes: tuple[float, ...]  # per output
    centre: float
    if_missing: float  # the value that stands in for NULL
    low: float | None = None  # a lower value counts as this
    high: float | None = None  # and a higher one as this

    def offsets(self, values: np.ndarray) -> np.ndarray:
        """From the feature's values."""
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        return np.where(np.isnan(values), self.if_missing, values.clip(low, high)) - self.centre


@dataclass(frozen=True)
class Factor:
    """Makes the start an amount, `level` plus the terms, and the trees' sum a factor on it."""

    level: float
    floor: float  # the least that the amount can be; above 0
    divided: tuple[int, ...] = ()  # the features that the trees test as a multiple of the amount


@dataclass(frozen=True)
class Start:
    """With no `factor`, its terms simply add to the score."""

    terms: tuple[LinearTerm, ...]
    factor: Factor | None = None

    @property
    def features(self) -> list[int]:
        """Those that its terms read."""
        return sorted({term.feature for term in self.terms})

    @property
    def divided(self) -> tuple[int, ...]:
        return self.factor.divided if self.factor else ()

    def estimate(self, values: np.ndarray) -> np.ndarray:
        """Example by output, from values that are feature by example."""
        total = np.full((values.shape[1], len(self.terms[0].slopes)), self.factor.level if self.factor else 0.0)
        for term in self.terms:
            total += term.offsets(values[term.feature])[:, None] * term.slopes
        return np.maximum(total, self.factor.floor) if self.factor else total

    def renumbered(self, new: Sequence[int]) -> "Start":
        """With each feature's new index, which is negative for one that is gone."""
        terms, factor = tuple(replace(term, feature=new[term.feature]) for term in self.terms), self.factor
        return Start(
            terms, factor and replace(factor, divided=tuple(sorted(new[i] for i in factor.divided if new[i] >= 0)))
        )

    def tested(self, values: np.ndarray, estimate: np.ndarray) -> np.ndarray:
        """The values as the trees see them."""
        if not self.divided:
            return values
        relative = values.copy()
        relative[list(self.divided)] /= estimate[:, 0]
        return relative
