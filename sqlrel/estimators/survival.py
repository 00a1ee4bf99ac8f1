"""Boosted trees for how soon something happens, where it has not yet happened to all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sqlrel.errors import SqlrelError
from sqlrel.estimators.boosted_trees import BoostedTrees
from sqlrel.models.model import Label
from sqlrel.schema.question import read_length
from sqlrel.search.final_trees import Finisher
from sqlrel.search.steering import Wishes
from sqlrel.search.waits import WaitFit
from sqlrel.sql.labels.waits import is_wait
from sqlrel.task import inputs
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss
from sqlrel.validation.waits import concordance


@dataclass(eq=False, repr=False, kw_only=True)
class BoostedTreesSurvival(BoostedTrees):
    """For a target such as `min(purchase.day) - cutoff`. In `y`, minus 30 means that 30 days passed with no such row.

    `times` are the lengths for which it gives the chance that the wait is over; by default the horizon.
    """

    times: Sequence[str | float] | str | float | None = None

    def check_question(self) -> None:
        if not is_wait(self.task.problem):
            raise SqlrelError(
                f"BoostedTreesSurvival needs a wait, not {self.task.target!r}. Ask for one, with a horizon: "
                'target="min(TABLE.TIME) - cutoff".'
            )
        self._deadlines()

    def _deadlines(self) -> dict[str, float]:
        horizon = self.task.problem.question.horizon
        assert horizon
        given = [self.times] if isinstance(self.times, str | int | float) else self.times
        lengths = [horizon] if given is None else [read_length("times", each) for each in given]
        for length in lengths:
            if bool(length.unit) != bool(horizon.unit) or length.in_ages > horizon.in_ages:
                raise SqlrelError(
                    f"times must be lengths like the horizon, and no longer than its {horizon}; not {length}. "
                    "Nothing later was watched, so raise the horizon to ask about it."
                )
        return {str(length): length.in_ages for length in lengths}

    def read_labels(self, y: Any, n: int) -> tuple[tuple[Label, ...], np.ndarray]:
        if not ((targets := inputs.read_numbers(y, n)) >= 0).any():
            raise SqlrelError("No wait ended within the horizon, so there is nothing to learn. Raise the horizon.")
        return (), targets

    def _waits(self, labels: Labels) -> WaitFit:
        problem = self.task.problem
        assert problem.question.horizon
        shift = 0.0 if (labels.targets % 1).any() else -0.5 if problem.inclusive else 0.5
        return WaitFit(problem.question.horizon.in_ages, self._deadlines(), shift)

    def _wishes(self) -> Wishes:
        """A direction is that of the wait, and the trees learn its rate."""
        wishes = super()._wishes()
        return replace(wishes, monotone={name: -sign for name, sign in wishes.monotone.items()})

    def _loss(self, targets: np.ndarray) -> Loss:
        return Loss()

    def _searched(self, labels: Labels) -> Labels:
        return self._waits(labels).surprises(labels)

    def _finisher(self, labels: Labels) -> Finisher:
        return self._waits(labels).fit

    def predict(self, X: Any) -> np.ndarray:
        """The median wait, in days or in time's own unit. It is NaN where that lies past the horizon."""
        return self.scorer().each_batch(X, self.fitted_model().ensemble.outputs)[:, 0]

    def predict_proba(self, X: Any) -> np.ndarray:
        """For each of `times`, a column with the chance that the wait is over by then."""
        return self.scorer().each_batch(X, self.fitted_model().ensemble.outputs)[:, 1:]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The concordance: of the pairs whose order is known, the share in which it says rightly who is sooner."""
        rates = self.scorer().each_batch(X, self.fitted_model().ensemble.numbers)[:, 0]
        measure = concordance(inputs.read_numbers(y, len(rates))[:, 0], rates)
        return measure(inputs.read_weights(sample_weight, len(rates)))
