"""An estimator's fitted model, and what scikit-learn asks about it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sqlrel.errors import SqlrelError
from sqlrel.export.scoring import Scorer
from sqlrel.models.model import Model
from sqlrel.sql.features import Reads
from sqlrel.surface import Surface
from sqlrel.task import inputs
from sqlrel.task.task import Task


class _NotFitted(SqlrelError, NotFittedError):
    pass


class Fitted(Surface, BaseEstimator, internal="fitted_model amend scorer"):
    task: Task
    _model: Model
    _reads: Reads

    def fitted_model(self) -> Model:
        if not hasattr(self, "_model"):
            raise _NotFitted(f"This {type(self).__name__} is not fitted yet. Call fit(X, y) first.")
        return self._model

    def amend(self, **changes: Any) -> None:
        """Changes what the model stores beside its features and trees, such as its threshold."""
        self._model = replace(self.fitted_model(), **changes)

    def scorer(self) -> Scorer:
        return Scorer(self.fitted_model(), self._reads, self.task.db if self.task else None)

    @cached_property
    def feature_names_in_(self) -> np.ndarray:
        """The columns of the X that was fitted on. A model file lacks them, so it gives those of `task.examples()`."""
        problem = self.fitted_model().problem
        return np.array([name for name in problem.examples.column_names if name not in problem.outcome], dtype=object)

    @cached_property
    def n_features_in_(self) -> int:
        return len(self.feature_names_in_)

    def _note_columns(self, X: Any) -> None:
        """They are not enforced later, as a prediction needs only the columns that the model reads."""
        self.feature_names_in_ = np.array(list(map(str, inputs.column_names(inputs.as_table(X)))), dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.target_tags.required = True
        return tags
