"""What makes an estimator a classifier or a regressor: its labels and its predictions."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from sqlrel.estimators.base import Estimator
from sqlrel.models.model import Label
from sqlrel.task import inputs


class Classifier(ClassifierMixin, Estimator):
    def _read_labels(self, y: Any, n: int) -> tuple[tuple[Label, ...], np.ndarray]:
        return inputs.read_classes(y, n)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._scorer().each_batch(X, self._fitted().ensemble.probabilities)

    def predict(self, X: Any) -> np.ndarray:
        chosen = self._fitted().decide(self.predict_proba(X))
        return self.classes_[chosen]


class Regressor(RegressorMixin, Estimator):
    def _read_labels(self, y: Any, n: int) -> tuple[tuple[Label, ...], np.ndarray]:
        return (), inputs.read_numbers(y, n)

    def predict(self, X: Any) -> np.ndarray:
        return self._scorer().each_batch(X, self._fitted().ensemble.numbers)[:, 0]
