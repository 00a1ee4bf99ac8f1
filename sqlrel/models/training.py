"""What a model remembers of its training, for monitoring: counts and shares, and never an example's row."""

from dataclasses import dataclass
from datetime import date, datetime

from sqlrel.language.terms import Constant, Value


@dataclass(frozen=True)
class Distribution:
    """The share of the examples in each of some groups. The first group is that of a missing value.

    For a number there follow, for each point, the examples under it and those at most at it. For a category there
    follow the examples with each point as their value, and then all others.
    """

    value: Value
    points: tuple[Constant, ...]
    shares: tuple[float, ...]
    lowest: tuple[float, ...] = ()  # of the shares in any one stretch or season of the training; none if it had one
    highest: tuple[float, ...] = ()
    trend: float = 0.0  # the most that a share moved from the first stretch to the last
    is_category: bool = False

    def __post_init__(self) -> None:
        size = len(self.points) + 2 if self.is_category else 2 * len(self.points) + 1
        if len(self.shares) != size or not len(self.lowest) == len(self.highest) in (0, size):
            raise ValueError("a distribution's shares do not match its points")
        if not self.is_category and any(isinstance(point, str) for point in self.points):
            raise ValueError("a number's distribution holds text")


@dataclass(frozen=True)
class HeldOut:
    method: str
    scores: dict[str, float]  # without the metrics that were undefined
    baseline: dict[str, float]  # of the majority or the mean
    interval: tuple[float, ...] = ()  # the middle 95% of the AUC, or of the mean absolute error

    def __post_init__(self) -> None:
        if len(self.interval) not in (0, 2):
            raise ValueError("a held-out score's interval does not have two ends")


@dataclass(frozen=True)
class Training:
    day: str  # in ISO form and UTC
    n_examples: int
    n_entities: int
    usual: tuple[float, ...]  # each class's share, or the target's mean
    cutoffs: tuple[str | float, ...] = ()  # the first and the last: moments in ISO form and UTC, or numbers
    distributions: tuple[Distribution, ...] = ()  # of the leading features, and of the columns that those read
    withheld: tuple[str, ...] = ()  # the example table's columns that were left out of X
    is_weighted: bool = False  # by `sample_weight`
    sample: int | None = None  # as given to `learn --sample`
    held_out: HeldOut | None = None

    def __post_init__(self) -> None:
        date.fromisoformat(self.day)
        if len(self.cutoffs) not in (0, 2) or not 0 < self.n_entities <= self.n_examples < 2**63:
            raise ValueError("its training has no examples, or no first and last cutoff")
        if any(isinstance(each, str) and datetime.fromisoformat(each).tzinfo for each in self.cutoffs):
            raise ValueError("its training's cutoffs name a time zone")
