"""Chooses the probability from which a class is predicted, and measures what that achieves on held-out rows."""

import math
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sqlrel.errors import SqlrelError
from sqlrel.models.model import Label
from sqlrel.notebook.results import Result
from sqlrel.task import inputs
from sqlrel.wording.decisions import describe_threshold

GOALS = ("precision", "recall", "share", "costs")
_FEWEST_FLAGGED = 10  # the precision of fewer rows is luck
_DECIMALS = 9  # probabilities that are closer count as one, since an engine may round them otherwise


@dataclass(frozen=True)
class Goal:
    """What a threshold is to achieve: one of `GOALS`. Costs are those of a false alarm and of a miss."""

    kind: str
    value: Any

    def __post_init__(self) -> None:
        if self.kind != "costs":
            inputs.check_share(self.kind, self.value)
        elif not (isinstance(self.value, tuple | list) and len(self.value) == 2 and all(map(_is_cost, self.value))):
            raise SqlrelError(
                f"costs must be two numbers above 0, for a false alarm and for a miss, not {self.value!r}."
            )

    def __str__(self) -> str:
        if self.kind == "costs":
            return "the least cost, where a false alarm costs {:g} and a miss {:g}".format(*self.value)
        percent = f"{100 * self.value:g}%"
        return f"at most {percent} of the rows" if self.kind == "share" else f"a {self.kind} of at least {percent}"


@dataclass(frozen=True)
class Cut(Result):
    """`label` is predicted from the probability `threshold` on. The rest is what that gave on held-out rows."""

    label: Label
    threshold: float
    n_rows: int
    share: float  # of the rows, those that were given `label`
    precision: float  # NaN if none was
    recall: float  # NaN if none has it
    cost: float | None = None  # per row, where the goal was costs

    def __str__(self) -> str:
        text = (
            f"{describe_threshold(self.label, self.threshold)}\n"
            f"That is {round(self.share * self.n_rows):,} of {self.n_rows:,} held-out rows ({self.share:.1%}), "
            f"with a precision of {_percent(self.precision)} and a recall of {_percent(self.recall)}."
        )
        return text if self.cost is None else f"{text} The mistakes cost {self.cost:.4g} per row."

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame([asdict(self)])

    def _heading(self) -> str:
        return describe_threshold(self.label, self.threshold)


def check_two_classes(classes: tuple[Label, ...]) -> None:
    if len(classes) != 2:
        target = f"has {len(classes):,} classes" if classes else "is a number"
        raise SqlrelError(
            f"A threshold decides between two classes, but the target {target}. "
            "Write the target as a yes-or-no question, or rank the rows with `predict --top`."
        )


def the_one_goal(**given: object) -> Goal:
    goals = [Goal(kind, value) for kind, value in given.items() if value is not None]
    if len(goals) != 1:
        raise SqlrelError("Give exactly one of precision, recall, share and costs. For a number, use set_threshold.")
    return goals[0]


def as_stored(threshold: float, position: int) -> float:
    """A model holds the second class's threshold. The first class is predicted below that one, not at it."""
    return float(threshold) if position else min(1.0, math.nextafter(1 - float(threshold), 1))


def measure_cut(
    label: Label, threshold: float, has_label: np.ndarray, chances: np.ndarray, goal: Goal | None = None
) -> Cut:
    is_flagged, n = chances >= threshold, len(chances)
    n_flagged, n_hits, n_wanted = (int(each.sum()) for each in (is_flagged, is_flagged & has_label, has_label))
    cost = _cost(goal.value, n_flagged, n_hits, n_wanted) / n if goal and goal.kind == "costs" else None
    precision, recall = (n_hits / whole if whole else math.nan for whole in (n_flagged, n_wanted))
    return Cut(label, float(threshold), n, n_flagged / n, precision, recall, cost)


def choose_cut(label: Label, goal: Goal, has_label: np.ndarray, chances: np.ndarray) -> Cut:
    """`chances` are the held-out rows' probabilities of `label`."""
    n_wanted = int(has_label.sum())
    if n_wanted in (0, len(chances)):
        raise SqlrelError(
            f"A threshold needs held-out rows of both classes, but {'all' if n_wanted else 'none'} of the "
            f"{len(chances):,} are {label}. Hold out more rows."
        )
    bounds, places = _bounds(chances)
    n_flagged, n_hits = (np.append(0, np.bincount(places, each).cumsum()) for each in (None, has_label))
    possible = np.flatnonzero(bounds[:-1] > bounds[1:])
    best = possible[_best(label, goal, n_flagged[possible], n_hits[possible], n_wanted, len(chances))]
    return measure_cut(label, _round_number_between(bounds[best + 1], bounds[best]), has_label, chances, goal)


def flagging(chances: np.ndarray, share: float, is_limit: bool) -> float:
    """The threshold that comes nearest to flagging that share. It passes a limit only where it would else flag none."""
    bounds, places = _bounds(chances)
    possible = np.flatnonzero(bounds[:-1] > bounds[1:])
    shares = np.append(0, np.bincount(places).cumsum())[possible] / len(chances)
    misses = np.abs(shares - share) + is_limit * ((shares > share) + 2 * (shares == 0))
    best = possible[misses.argmin()]
    return _round_number_between(bounds[best + 1], bounds[best])


def _bounds(chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut k lies between bounds k and k + 1, and flags the k highest values. With them, each row's place."""
    negated, places = np.unique(-chances.round(_DECIMALS), return_inverse=True)
    return np.concatenate([[1.0], -negated, [0.0]]), places


def _best(label: Label, goal: Goal, n_flagged: np.ndarray, n_hits: np.ndarray, n_wanted: int, n_rows: int) -> int:
    """Of cuts that flag ever more rows, and among equally good ones the first."""
    if goal.kind == "costs":
        return int(np.argmin(_cost(goal.value, n_flagged, n_hits, n_wanted)))
    if goal.kind == "precision":
        fewest = min(_FEWEST_FLAGGED, n_wanted)
        precision = np.where(n_flagged >= fewest, n_hits / np.maximum(n_flagged, 1), 0)
        meets, merit, highest = precision >= goal.value, n_hits, int(precision.argmax())
        limit = f"The best on {fewest} rows or more is {_floored(precision[highest])}, on {n_flagged[highest]:,}"
    elif goal.kind == "recall":
        meets, merit = n_hits / n_wanted >= goal.value, -n_flagged
        limit = f"The best is {_floored(n_hits[-1] / n_wanted)}, as the model gives the rest no chance at all"
    else:
        meets, merit = (n_flagged > 0) & (n_flagged / n_rows <= goal.value), n_flagged
        limit = f"The fewest that the model tells from the rest are {min(n_flagged[n_flagged > 0], default=n_rows):,}"
    if not meets.any():
        raise SqlrelError(
            f"No threshold for {label} gives {goal} on the {n_rows:,} held-out rows. {limit}. "
            f"Ask for a {'higher' if goal.kind == 'share' else 'lower'} {goal.kind}."
        )
    return int(np.flatnonzero(meets)[merit[meets].argmax()])


def _cost(costs: tuple[float, float], n_flagged: Any, n_hits: Any, n_wanted: int) -> Any:
    return costs[0] * (n_flagged - n_hits) + costs[1] * (n_wanted - n_hits)


def _round_number_between(low: float, high: float) -> float:
    """Near the middle, so that no row that was seen sits on it."""
    middle = float(low + high) / 2
    rounded = (round(middle, decimals) for decimals in range(1, _DECIMALS + 2))
    return next((each for each in rounded if abs(each - middle) <= (high - low) / 4), middle)


def _is_cost(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < math.inf


def _percent(share: float) -> str:
    return "undefined" if math.isnan(share) else f"{share:.1%}"


def _floored(share: float) -> str:
    """So that a user who asks for just this figure gets it."""
    return _percent(math.floor(share * 1000) / 1000)
