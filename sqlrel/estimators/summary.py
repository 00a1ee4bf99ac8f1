"""A few rules that stand in for a fitted model, and how well they do."""

from dataclasses import replace
from typing import Any, Self
from warnings import catch_warnings

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import clone

from sqlrel import progress
from sqlrel.errors import SqlrelError, SqlrelWarning
from sqlrel.estimators.base import Classifier, Estimator, Regressor
from sqlrel.estimators.boosted_trees import BoostedTreesClassifier, BoostedTreesRegressor
from sqlrel.explain.distillation import distil
from sqlrel.models.model import Model
from sqlrel.models.summary import RULE_MEASURE, SummaryRule, measure_rules, summary_rules, summary_text
from sqlrel.task import inputs
from sqlrel.task.task import Task, to_pandas
from sqlrel.validation.assessment import Splits, make_splits

MAX_RULES = 10
MAX_CONDITIONS = 4


class _Summary(Estimator):
    def __init__(
        self,
        task: Task,
        *,
        max_rules: int = MAX_RULES,
        max_conditions: int = 3,
        time_limit: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.task = task
        self.max_rules = max_rules
        self.max_conditions = max_conditions
        self.time_limit = time_limit
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Summarizes boosted trees with their default options. Any other model has `summarize`."""
        self._check_options()
        kind = BoostedTreesClassifier if isinstance(self, Classifier) else BoostedTreesRegressor
        full = kind(self.task, time_limit=self.time_limit, random_state=self.random_state).fit(X, y, sample_weight)
        self._adopt(self._distil(full, X, y))
        return self

    def _check_options(self) -> None:
        inputs.check_whole("max_rules", self.max_rules, 1, MAX_RULES)
        inputs.check_whole("max_conditions", self.max_conditions, 1, MAX_CONDITIONS)

    def _distil(self, full: Estimator, X: Any, y: Any) -> Model:
        model, values = full._fitted(), full._values(X)
        if not values.shape[1]:
            raise SqlrelError("X has no rows to summarize the model on.")
        truth = _truth(model, y, values.shape[1])
        ensemble = distil(model.ensemble, values, bool(model.classes), self.max_rules, self.max_conditions)
        summary = replace(model, estimator=type(self).__name__, ensemble=ensemble, options=self._options())
        return replace(summary, measures=measure_rules(summary, _own_values(summary, model, values), truth))

    def _adopt(self, model: Model) -> None:
        overall = {name: value for name, value in model.measures.items() if not name.startswith(RULE_MEASURE)}
        super()._adopt(replace(model, measures=overall))
        self._model = model
        self.rules_: list[SummaryRule] = summary_rules(model)

    def to_text(self, max_trees: int | None = None) -> str:
        return summary_text(self._fitted(), max_trees)


class SummaryClassifier(Classifier, _Summary):
    """At most `max_rules` rules, each adding to the score of a class where it holds. `summarize` makes one.

    `rules_` lists them with their support and precision.
    """


class SummaryRegressor(Regressor, _Summary):
    """`SummaryClassifier` for a numeric target: each rule adds to the prediction."""


def summarize(full: Estimator, X: Any, y: Any, max_rules: int, max_conditions: int, held_out: Any) -> _Summary:
    kind = SummaryClassifier if full._fitted().classes else SummaryRegressor
    summary = kind(
        full.task,
        max_rules=max_rules,
        max_conditions=max_conditions,
        time_limit=full.time_limit,
        random_state=full.random_state,
    )
    summary._check_options()
    is_given = isinstance(held_out, tuple) and len(held_out) == 2
    if not is_given and not isinstance(held_out, bool | Splits):
        raise SqlrelError("held_out must be True, False, or a pair (X, y) of rows that the model has not seen.")
    model = summary._distil(full, X, y)
    if is_given:
        measures = _compare(model, full, *held_out)
    else:
        measures = _compare_on_refits(summary, full, X, y, held_out) if held_out else {}
    known = {name: value for name, value in measures.items() if not np.isnan(value)}
    summary._adopt(replace(model, measures=model.measures | known))
    return summary


def _own_values(summary: Model, full: Model, values: np.ndarray) -> np.ndarray:
    return values[[full.ensemble.features.index(feature) for feature in summary.ensemble.features]]


def _truth(model: Model, y: Any, n: int) -> np.ndarray:
    """Numbers, or positions among the model's classes: -1 for a class that it has not seen."""
    if not model.classes:
        return inputs.read_numbers(y, n)[:, 0]
    labels, positions = inputs.read_y(y, n).tolist(), {label: i for i, label in enumerate(model.classes)}
    if positions.keys().isdisjoint(labels):
        raise SqlrelError(
            f"y holds none of the model's classes {list(model.classes)}. Pass the labels it learned from."
        )
    return np.array([positions.get(label, -1) for label in labels])


def _compare(summary: Model, full: Estimator, X: Any, y: Any) -> dict[str, float]:
    """Both models' AUC or R² on rows that neither has seen, and how far they agree there."""
    model, values = full._fitted(), full._values(X)
    if not values.shape[1]:
        raise SqlrelError("held_out has no rows. Pass some that the model has not seen, or held_out=False.")
    truth, own = _truth(model, y, values.shape[1]), _own_values(summary, model, values)
    if model.classes:
        mine, theirs = summary.ensemble.probabilities(own), model.ensemble.probabilities(values)
        score, agreement = _auc, float(np.mean(mine.argmax(axis=1) == theirs.argmax(axis=1)))
    else:
        mine, theirs = summary.ensemble.scores(own)[:, 0], model.ensemble.scores(values)[:, 0]
        score, agreement = _r2, _r2(theirs, mine)
    return {
        "held_out_score": score(truth, mine),
        "full_model_score": score(truth, theirs),
        "agreement": agreement,
        "n_held_out": len(truth),
    }


def _compare_on_refits(summary: _Summary, full: Estimator, X: Any, y: Any, splits: Any) -> dict[str, float]:
    """The full model has seen all of X, so each split fits it again, and summarizes that."""
    if isinstance(full, _Summary):
        raise SqlrelError("A summary cannot be fitted again as it was. Summarize the full model, or pass held_out.")
    X = X if isinstance(X := inputs.as_table(X), pd.DataFrame) else to_pandas(X)
    y = inputs.read_y(y, len(X))
    if not isinstance(splits, Splits):
        splits = make_splits(full.task, X, y, None, None, seed=0, quick=True)
    X = X.drop(columns=splits.column) if splits.column else X
    found = []
    for done, (seen, unseen) in enumerate(splits.masks):
        if full._fitted().classes and (y[seen].nunique() < 2 or not y[unseen].isin(y[seen]).any()):
            continue
        # The first fit has warned already.
        with (
            progress.within(f"Split {done + 1} of {len(splits.masks)}"),
            catch_warnings(action="ignore", category=SqlrelWarning),
        ):
            refitted = clone(full).fit(X[seen], y[seen])
            found.append(_compare(summary._distil(refitted, X[seen], y[seen]), refitted, X[unseen], y[unseen]))
    totals = {"n_held_out": sum(each["n_held_out"] for each in found), "n_refits": len(found)}
    return pd.DataFrame(found).mean().to_dict() | totals if found else {}


def _auc(truth: np.ndarray, shares: np.ndarray, /) -> float:
    """With more than two classes, the mean of each against the rest."""
    ranked = [k for k in ([1] if shares.shape[1] == 2 else range(shares.shape[1])) if 0 < np.mean(truth == k) < 1]
    return float(np.mean([metrics.roc_auc_score(truth == k, shares[:, k]) for k in ranked])) if ranked else np.nan


def _r2(truth: np.ndarray, predicted: np.ndarray, /) -> float:
    return 1 - float(np.mean((truth - predicted) ** 2) / truth.var()) if np.ptp(truth) else np.nan
