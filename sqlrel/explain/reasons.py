"""A few distinct reasons for each row's score, in plain words and with the row's own values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial

import numpy as np
import pandas as pd

from sqlrel.language.ranges import selects_within
from sqlrel.language.terms import Aggregate, Value, length_of
from sqlrel.models.contributions import contributions
from sqlrel.models.model import Model
from sqlrel.wording.facts import Fact, FactTeller
from sqlrel.wording.ideas import idea_of

_FEWEST_COMPARED = 30  # rows; fewer cannot say what is typical, or which values go together
_NEAR_COPY = 0.9  # the correlation of two values' ranks
_SLIGHT = 0.05  # an idea that adds less, as a share of the first, is no reason
_COMPARABLE = 0.5  # a feature that adds this share of what its idea's leader does may speak for the idea


class Reasons:
    """It needs the rows' `numbers`, which start with the model's features, and their `categories`.

    `sample` computes numbers for some of the scored rows, which say what is typical and what is a near copy.
    """

    def __init__(self, model: Model, sample: Callable[[Sequence[Value]], np.ndarray]) -> None:
        features = model.ensemble.features
        self._tellers = tellers = [FactTeller(feature) for feature in features]
        self.numbers = list(dict.fromkeys([*features, *(each for teller in tellers for each in teller.numbers)]))
        self.categories = list(dict.fromkeys(teller.category for teller in tellers if teller.category))
        place_of = {value: place for place, value in enumerate(self.numbers)}
        self._places = [[place_of[each] for each in teller.numbers] for teller in tellers]
        members: dict[str, list[int]] = {}
        for i in sorted(range(len(features)), key=lambda i: length_of(features[i])):
            members.setdefault(idea_of(features[i]), []).append(i)
        self._ideas = list(members.values())  # each with its plainest feature first
        frame = pd.DataFrame(sample(self.numbers).T)
        is_amount = (frame.count() >= _FEWEST_COMPARED) & ~(frame.isin([0, 1]) | frame.isna()).all()
        self._typical = frame.quantile(0.5, interpolation="lower").where(is_amount).to_numpy(float)
        # A forest has too many pairs to compare them all.
        self._are_copies = cache(partial(_are_near_copies, frame.rank()))

    def of(
        self, numbers: np.ndarray, categories: Mapping[Value, Sequence[object]], added: np.ndarray, n: int
    ) -> list[list[str | None]]:
        """For each place from 1 to n, every row's reason, or None. `added` is as `pushes` gives it."""
        found: list[list[str | None]] = [[None] * added.shape[1] for _ in range(n)]
        own = [categories.get(teller.category, ()) if teller.category else () for teller in self._tellers]
        totals = np.array([added[members].sum(axis=0) for members in self._ideas])
        for row in range(added.shape[1] if self._ideas else 0):
            told: list[tuple[int, Fact]] = []
            for speakers in self._speakers(added[:, row].tolist(), totals[:, row]):
                candidates = (self._tell(i, numbers[:, row], own[i][row] if own[i] else None) for i in speakers)
                if new := next((each for each in candidates if not self._repeats(*each, told)), None):
                    found[len(told)][row] = new[1].text
                    told.append(new)
                    if len(told) == n:
                        break
        return found

    def _speakers(self, added: list[float], totals: np.ndarray) -> Iterator[list[int]]:
        """For each idea that is a reason, the weightiest first: the features that may speak for it."""
        order = np.argsort(-totals, kind="stable")
        for idea in order[totals[order] > _SLIGHT * totals.max(initial=0)].tolist():
            members = self._ideas[idea]
            enough = _COMPARABLE * max(added[i] for i in members)
            yield [i for i in members if added[i] >= enough]

    def _tell(self, feature: int, numbers: np.ndarray, category: object) -> tuple[int, Fact]:
        """With the place of the number that the fact stands for."""
        places = self._places[feature]
        fact = self._tellers[feature].tell(numbers[places].tolist(), self._typical[places].tolist(), category)
        return places[fact.follows], fact

    def _repeats(self, place: int, fact: Fact, told: list[tuple[int, Fact]]) -> bool:
        return any(
            fact.text == old.text
            or self._are_copies(place, old_place)
            or (fact.dated and fact.dated == old.dated)
            or (fact.counted and old.counted and _are_the_same_rows(*fact.counted, *old.counted))
            for old_place, old in told
        )


def pushes(model: Model, values: np.ndarray, position: int | None, is_ranked: bool) -> np.ndarray:
    """What each feature adds to what is to be explained, feature by example.

    That is the class at `position`, or else the predicted one. For a number it is being high in a ranked list, and
    elsewhere the side of the average that the row is on.
    """
    ensemble, n = model.ensemble, values.shape[1]
    if not model.classes:
        added = contributions(ensemble, values, np.zeros(n, dtype=np.intp))[1]
        return added if is_ranked else added * np.sign(added.sum(axis=0))
    classes = model.decide(ensemble.probabilities(values)) if position is None else np.full(n, position)
    if len(model.classes) > 2:
        return contributions(ensemble, values, classes)[1]
    return contributions(ensemble, values, np.zeros(n, dtype=np.intp))[1] * (2 * classes - 1)


def _are_near_copies(ranks: pd.DataFrame, one: int, other: int) -> bool:
    return bool(abs(ranks[[one, other]].corr(min_periods=_FEWEST_COMPARED).to_numpy()[0, 1]) >= _NEAR_COPY)


def _are_the_same_rows(one: Aggregate, n_one: float, other: Aggregate, n_other: float) -> bool:
    """As with "exactly 1 invoice" and "exactly 1 recent invoice", or "no invoices" and "no lines of invoices"."""
    if n_one != n_other:
        return False
    if n_one:
        return one.path == other.path
    short, long = sorted((one, other), key=lambda each: len(each.clause))
    start = Aggregate("count", long.clause[: len(short.clause)])
    return selects_within(start, short) or selects_within(short, long)
