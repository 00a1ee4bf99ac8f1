"""The fits of `sqlrel learn`: those that give the held-out score, and the one that is saved."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from sqlrel import progress
from sqlrel.cli.threshold import Threshold
from sqlrel.cli.timing import CommandClock
from sqlrel.compute.shared_joins import shared_joins
from sqlrel.errors import SqlrelError
from sqlrel.validation.assessment import Assessment, Trial, assess, run_trials
from sqlrel.validation.splits import Splits


@dataclass(frozen=True)
class Fitting:
    """Fits `model` in place. Once it has learned something, no later failure costs the file at `out`."""

    model: Any
    X: pd.DataFrame
    y: pd.Series
    split_column: str | None  # says only which part a row is in, and so is no feature
    deadline: CommandClock
    decision: Threshold
    out: Path | None

    def unscored(self) -> None:
        self._fit(is_scored=False)

    def scored(self, splits: Splits) -> tuple[list[Trial], Assessment]:
        searches_once = hasattr(self.model, "refit_from")
        # Joins are worth keeping only for a further search.
        with shared_joins(self._own) if splits.masks[1:] or not searches_once else nullcontext():
            trials = self._score_then_refit(splits) if searches_once else self._fit_then_score(splits)
            with self._saved_first():
                if not self.model.features_ and any(
                    each.model and each.model.features_ for each in trials
                ):  # it only guesses
                    trials = [replace(trial, predicted=trial.baseline) for trial in trials]
                trials = self.decision.settle(self.model, trials, self._own[splits.masks[-1][1]])
                return trials, assess(self.model, self.X, self.y, splits, trials)

    @property
    def _own(self) -> pd.DataFrame:
        return self.X.drop(columns=self.split_column) if self.split_column else self.X

    def _fit(self, is_scored: bool) -> None:
        with self.deadline.fitting(self.model, is_scored):
            self.model.fit(self._own, self.y)
        self.decision.fix(self.model)

    def _fit_then_score(self, splits: Splits) -> list[Trial]:
        self._fit(is_scored=True)
        # The fit on all examples has warned already, and each split would say the same in other words.
        with self._saved_first(), self.deadline.scoring(self.model, len(splits.masks), is_quiet=True):
            return run_trials(self.model, self.X, self.y, splits)

    def _score_then_refit(self, splits: Splits) -> list[Trial]:
        """Each split searches for itself, so that its score is honest. The last typical one's features are kept."""
        classes = self.model.read_labels(self.y, len(self.y))[0]  # refuses a target that no split could learn
        try:
            with self.deadline.searching(self.model, len(splits.masks)):
                trials = run_trials(self.model, self.X, self.y, splits)
        except SqlrelError:
            if not self.out:
                raise
            # The fault may lie with one split. If it does not, this fit words it for all the examples.
            self._fit(is_scored=False)
            with self._saved_first():
                raise
        has_features = [bool(trial.model and trial.model.features_) for trial in trials]
        typical = max(i for i, has in enumerate(has_features) if has == (2 * sum(has_features) >= len(trials)))
        scored = trials[typical].model
        if scored is None or scored.fitted_model().classes != classes:
            self._fit(is_scored=False)
        else:
            self._refit(scored, n_learned=int(splits.masks[typical][0].sum()))
        return trials

    def _refit(self, scored: Any, n_learned: int) -> None:
        try:
            with self.deadline.refitting(self.model, scored), progress.within("All examples"):
                self.model.refit_from(scored, self._own, self.y)
        except SqlrelError as error:
            if not self.out:
                raise
            self.decision.fix(scored)
            scored.save(self.out)
            raise SqlrelError(
                f"{error}\nThe model that was scored is saved to {self.out}, with no {self._lacking}. "
                f"It has learned from only {n_learned:,} of the {len(self.y):,} examples."
            ) from None
        self.decision.fix(self.model)

    @contextmanager
    def _saved_first(self) -> Iterator[None]:
        """The held-out score reads the source again, which may be locked by then. That must not cost the model."""
        if self.out:
            self.model.save(self.out)
        try:
            yield
        except SqlrelError as error:
            if not self.out:
                raise
            raise SqlrelError(f"{error}\nThe model itself is saved to {self.out}, with no {self._lacking}.") from None

    @property
    def _lacking(self) -> str:
        return "held-out score or threshold" if self.decision.goal else "held-out score"
