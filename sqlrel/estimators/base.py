"""What all estimators share: fitting around a learner, features, predictions, SQL and the model file."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from sqlrel import budget
from sqlrel.errors import SqlrelError, warn
from sqlrel.estimators.deployment import Deployable
from sqlrel.estimators.explaining import Explainable
from sqlrel.estimators.fit_context import (
    FitContext,
    SearchOptions,
    affordable,
    budgeted,
    input_columns,
    load_rows,
    make_random,
)
from sqlrel.estimators.notebook import ModelDisplay
from sqlrel.estimators.predicting import Predicting
from sqlrel.features.examples import require_columns, take_rows
from sqlrel.files import PathLike
from sqlrel.language.terms import Value
from sqlrel.learners.boosting import Labels
from sqlrel.models.file import write_model
from sqlrel.models.model import Ensemble, Label, Model, Option
from sqlrel.sql.features import columns_read
from sqlrel.task import inputs
from sqlrel.task.task import Task


class _NotFitted(SqlrelError, NotFittedError):
    pass


class Estimator(Predicting, Deployable, Explainable, ModelDisplay, BaseEstimator):
    task: Task
    random_state: Any
    time_limit: float | None

    def _search_options(self) -> SearchOptions:
        """Checks all the options, and returns those of the search."""
        raise NotImplementedError

    def _read_labels(self, y: Any, n: int) -> tuple[tuple[Label, ...], np.ndarray]:
        """The classes, if any, and the targets as example by output."""
        raise NotImplementedError

    def _learn(self, fit: FitContext, labels: Labels, classify: bool) -> tuple[Ensemble, dict[str, float]]:
        """The model, and what was measured on the way."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learns from rows shaped like the example table, and their labels."""
        if not isinstance(self.task, Task):
            raise SqlrelError(f"The first argument of {type(self).__name__} must be a sqlrel.Task.")
        inputs.check_seconds("time_limit", self.time_limit)
        options, random = self._search_options(), make_random(self.random_state)
        X, readable = inputs.as_table(X), input_columns(self.task)
        # A column left out of X is just not learned from, so a misspelled one would vanish in silence.
        require_columns(self.task._problem, inputs.in_another_case(X, readable), inputs.column_names(X))
        rows = inputs.read_x(X, readable)
        if not rows.num_rows:
            raise SqlrelError("X has no rows to learn from.")
        classes, targets = self._read_labels(y, rows.num_rows)
        weights = inputs.read_weights(sample_weight, rows.num_rows)
        kept = np.flatnonzero(weights)
        with budgeted(self.task, self.time_limit) as (session, problem):
            kept = kept[affordable(Labels(targets[kept], weights[kept]), budget.memory(), random)]
            examples = load_rows(session, problem, take_rows(rows, kept))
            labels = Labels(targets[kept], weights[kept] / weights[kept].mean(), examples.cutoff_order())
            fit = FitContext(examples, options, labels, random)
            ensemble, measures = self._learn(fit, labels, bool(classes))
            if not fit.space.is_released:
                fit.warn_of_leaks_among(ensemble.features)
        if not ensemble.features:
            warn(_why_nothing(fit))
        hubs = fit.plan.long_histories
        self._adopt(Model(type(self).__name__, examples.problem, ensemble, classes, hubs, self._options(), measures))
        self.left_out_ = {name: str(reason) for name, reason in fit.plan.left_out.reasons.items()}
        return self

    def _adopt(self, model: Model) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:  # what an earlier fit found
            delattr(self, name)
        for name, value in model.measures.items():
            setattr(self, f"{name}_", int(value) if name.startswith("n_") else value)
        self._model = model
        self._reads = columns_read(model.problem, model.hubs, model.ensemble.features)
        self.features_: list[Value] = list(model.ensemble.features)
        self.feature_importances_ = np.array(model.ensemble.importances)
        if model.classes:
            self.classes_ = np.array(model.classes, dtype=object if isinstance(model.classes[0], str) else None)

    def _options(self) -> dict[str, Option]:
        def plain(value: object) -> Option:
            if isinstance(value, bool | np.bool_):
                return bool(value)
            if isinstance(value, Real):
                return int(value) if isinstance(value, Integral) else float(value)
            return value if isinstance(value, str) else None

        return {name: plain(value) for name, value in self.get_params(deep=False).items() if name != "task"}

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            raise _NotFitted(f"This {type(self).__name__} is not fitted yet. Call fit(X, y) first.")
        return self._model

    def save(self, path: PathLike) -> None:
        """Writes the model file. An older file is replaced only once the new one is whole."""
        write_model(self._fitted(), path)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _why_nothing(fit: FitContext) -> str:
    if not len(fit.space.direct) and not fit.space.paths:
        reason = "the examples have no usable column, and no link leads to rows that they can see"
    else:
        reason = "no feature separates the examples; they may be too few, or their rows all after the cutoffs"
    return f"The model learned nothing, and predicts the same for every row: {reason}."


class Classifier(ClassifierMixin, Estimator):
    def _read_labels(self, y: Any, n: int) -> tuple[tuple[Label, ...], np.ndarray]:
        return inputs.read_classes(y, n)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._each_batch(X, self._fitted().ensemble.probabilities)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class Regressor(RegressorMixin, Estimator):
    def _read_labels(self, y: Any, n: int) -> tuple[tuple[Label, ...], np.ndarray]:
        return (), inputs.read_numbers(y, n)

    def predict(self, X: Any) -> np.ndarray:
        return self._each_batch(X, self._fitted().ensemble.scores)[:, 0]
