"""What makes an estimator a classifier or a regressor: its labels and its predictions."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score

from sqlrel.errors import SqlrelError
from sqlrel.estimators.base import Estimator
from sqlrel.export.scoring import position_of
from sqlrel.models.model import Label
from sqlrel.task import inputs
from sqlrel.validation.thresholds import Cut, Goal, as_stored, check_two_classes, choose_cut, the_one_goal


class Classifier(ClassifierMixin, Estimator, internal="meet_goal"):
    def read_labels(self, y: Any, n: int) -> tuple[tuple[Label, ...], np.ndarray]:
        return inputs.read_classes(y, n)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.scorer().each_batch(X, self.fitted_model().ensemble.probabilities)

    def predict(self, X: Any) -> np.ndarray:
        chosen = self.fitted_model().decide(self.predict_proba(X))
        return self.classes_[chosen]

    @property
    def threshold_(self) -> float | None:
        """The probability from which the second of two classes is predicted. With None, the likeliest class is."""
        return self.fitted_model().threshold

    def set_threshold(self, threshold: float | None, label: Label | None = None) -> Self:
        """Predicts `label`, by default the second of two classes, where its probability is at least `threshold`.

        None goes back to the likeliest class, and so does another `fit`.
        """
        if threshold is not None:
            inputs.check_between("threshold", threshold, 0, 1)
            threshold = as_stored(threshold, self._one_of_two(label))
        self._model = replace(self.fitted_model(), threshold=threshold, flagged_share=None)
        return self

    def choose_threshold(
        self,
        X: Any,
        y: Any,
        *,
        precision: float | None = None,
        recall: float | None = None,
        share: float | None = None,
        costs: tuple[float, float] | None = None,
        label: Label | None = None,
    ) -> Cut:
        """Sets the threshold that meets one goal on rows that the model has not learned from, and says what it gave.

        The goal is at least that `precision` or `recall` of `label`, at most that `share` of the rows, or the least
        cost where `costs` are those of a false alarm and of a miss.
        """
        goal = the_one_goal(precision=precision, recall=recall, share=share, costs=costs)
        position, classes = self._one_of_two(label), self.fitted_model().classes
        chances = self.predict_proba(X)[:, position]
        labels = inputs.read_y(y, len(chances)).tolist()
        if unknown := [each for each in labels if each not in classes]:
            raise SqlrelError(f"y holds {unknown[0]!r}, but the model's classes are {list(classes)}. Pass those.")
        return self.meet_goal(goal, position, np.array([each == classes[position] for each in labels]), chances)

    def meet_goal(self, goal: Goal, position: int, has_label: np.ndarray, chances: np.ndarray) -> Cut:
        model = self.fitted_model()
        if not model.ensemble.features:
            raise SqlrelError(f"No threshold gives {goal}, as the model gives every row the same probability.")
        cut = choose_cut(model.classes[position], goal, has_label, chances)
        share = (goal.value if position else 1 - goal.value) if goal.kind == "share" else None
        self._model = replace(model, threshold=as_stored(cut.threshold, position), flagged_share=share)
        return cut

    def _one_of_two(self, label: Label | None) -> int:
        check_two_classes(self.fitted_model().classes)
        return 1 if label is None else position_of(self.fitted_model(), label)


class Regressor(RegressorMixin, Estimator):
    def read_labels(self, y: Any, n: int) -> tuple[tuple[Label, ...], np.ndarray]:
        return (), inputs.read_numbers(y, n)

    def predict(self, X: Any) -> np.ndarray:
        """A number for each row or, for a range, a column for each quantile."""
        found = self.scorer().each_batch(X, (ensemble := self.fitted_model().ensemble).outputs)
        return found if ensemble.range else found[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², which for a range is that of its median."""
        predicted = self.scorer().each_batch(X, self.fitted_model().ensemble.numbers)[:, 0]
        return float(r2_score(y, predicted, sample_weight=sample_weight))
