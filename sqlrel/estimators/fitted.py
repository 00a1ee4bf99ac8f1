"""An estimator's fitted model, and what scikit-learn asks about it."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sqlrel.errors import SqlrelError
from sqlrel.export.queries import makes_predictions
from sqlrel.export.scoring import Scorer
from sqlrel.models.model import Model
from sqlrel.sql.features import Reads
from sqlrel.task.task import Task


class _NotFitted(SqlrelError, NotFittedError):
    pass


class Fitted(BaseEstimator):
    task: Task
    _model: Model
    _reads: Reads

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise _NotFitted(f"This {type(self).__name__} is not fitted yet. Call fit(X, y) first.")
        return self._model

    def _scorer(self) -> Scorer:
        return Scorer(self._fitted(), self._reads, self.task.db if self.task else None)

    def _predictor(self, verb: str) -> Scorer:
        if not makes_predictions(model := self._fitted()):
            raise SqlrelError(f"A {model.estimator} makes no predictions to {verb}. Use a classifier or a regressor.")
        return self._scorer()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags
