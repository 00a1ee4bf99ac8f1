"""What an analyst would try before a model. Predictions are example by output: a number, or each class's chance."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.isotonic import IsotonicRegression
from sklearn.tree import DecisionTreeRegressor

from sqlrel import budget
from sqlrel.checks.context import rank_correlation
from sqlrel.compute.examples import load_examples
from sqlrel.compute.values import compute_numbers
from sqlrel.errors import unheard
from sqlrel.language.terms import Earlier, UserFeature, Value
from sqlrel.search.earlier import outcome_classes
from sqlrel.search.feature_kinds import LEARNED
from sqlrel.search.sampling import evenly
from sqlrel.task import inputs
from sqlrel.task.frames import entity_columns, input_columns
from sqlrel.task.schedule import label_times
from sqlrel.task.task import Task
from sqlrel.trees.folds import Split

LAST, AVERAGE, SINGLE = "same as the last horizon", "own past average", "best single feature"
OWN_FEATURES = "your features alone"
PAST_HORIZONS = 12
_MOST_ROWS, _MAX_LEAVES = 5000, 16
_TRUST = 0.9  # in a past class; all of it would make one miss an infinite log loss


def from_the_past(
    task: Task, X: pd.DataFrame, targets: np.ndarray, classes: Sequence[Any], split: Split
) -> dict[str, np.ndarray]:
    """From each entity's own outcomes that had settled by its cutoff. With none, it gets the training average."""
    problem, (training, held_out) = task.problem, split
    if problem.question.entity and problem.question.computes_label:
        found = _computed_outcomes(task, X[held_out], classes)
    elif problem.question.horizon and (entity := entity_columns(problem, X)):
        found = _prepared_outcomes(task, X, targets, entity, held_out)
    else:
        return {}
    usual, trust = targets[training].mean(axis=0), _TRUST if len(classes) else 1
    return {name: np.where(np.isnan(past), usual, trust * past + (1 - trust) * usual) for name, past in found.items()}


def _computed_outcomes(task: Task, X: pd.DataFrame, classes: Sequence[Any]) -> dict[str, np.ndarray]:
    found, labels = {}, outcome_classes(task.problem, classes)
    for name, n in ((LAST, 1), (AVERAGE, PAST_HORIZONS)) if labels else ():
        values = _values(task, X, [Earlier(n, str(task.horizon), (), label) for label in labels]).T
        if labels == [None] and len(classes):
            share = ((values - float(classes[0])) / (float(classes[-1]) - float(classes[0]))).clip(0, 1)
            values = np.hstack([1 - share, share])
        if values.shape[1] == max(len(classes), 1):
            found[name] = values
    return found


def _prepared_outcomes(
    task: Task, X: pd.DataFrame, targets: np.ndarray, entity: list[str], held_out: np.ndarray
) -> dict[str, np.ndarray]:
    assert task.problem.question.horizon
    times, ends = label_times(X[task.cutoff], task.problem.question.horizon)
    owners = X.groupby(entity, dropna=False).ngroup().to_numpy()
    # With the entities' times laid end to end, an example's settled labels are a range.
    ranks = np.unique(np.concatenate([times, ends]), return_inverse=True)[1].reshape(2, -1)
    now, settled = ranks + owners * (2 * len(X))
    order = np.argsort(settled, kind="stable")
    start = np.searchsorted(settled[order], owners[held_out] * (2 * len(X)))
    stop = np.searchsorted(settled[order], now[held_out], side="right")
    totals = np.vstack([np.zeros(targets.shape[1]), targets[order].cumsum(axis=0)])
    n = np.where(stop > start, stop - start, np.nan)[:, None]
    return {LAST: np.where(n > 0, targets[order][stop - 1], np.nan), AVERAGE: (totals[stop] - totals[start]) / n}


def from_one_feature(
    task: Task,
    X: pd.DataFrame,
    targets: np.ndarray,
    features: Sequence[Value],
    split: Split,
    judges: np.ndarray | None = None,
) -> tuple[Value, np.ndarray]:
    """The one of a model's features that does best alone.

    It is picked on the `judges`, and by default in hindsight, so that it is never too weak.
    """
    seen, held_out = (np.flatnonzero(each) for each in split)
    judged = held_out if judges is None else np.flatnonzero(judges)
    seen, judged = seen[evenly(len(seen), _MOST_ROWS)], judged[evenly(len(judged), _MOST_ROWS)]
    values, truth = _values(task, X.iloc[np.concatenate([seen, judged])], features), targets[judged]
    tried = [
        (feature, curve, curve(column[len(seen) :]))
        for feature, column in zip(features, values, strict=True)
        for curve in _curves(column[: len(seen)], targets[seen])
    ]
    best, curve, predicted = min(tried, key=lambda each: _error(truth, each[2]))
    if not np.array_equal(judged, held_out):
        predicted = curve(_values(task, X.iloc[held_out], [best])[0])
    return best, predicted if targets.shape[1] == 1 else 0.99 * predicted + 0.01 * targets[seen].mean(axis=0)


def with_own_features_alone(model: Any, X: pd.DataFrame, y: pd.Series) -> Any:
    """The same learner, fitted with no search. None unless the model has both the user's features and others."""
    own = [each.name for each in getattr(model, "features_", ()) if isinstance(each, UserFeature)]
    if not own or len(own) == len(model.features_) or model.fitted_model().ranking:
        return None
    with unheard():
        return clone(model).set_params(exclude=[LEARNED, *(model.task.features.keys() - own)]).fit(X, y)


def _curves(values: np.ndarray, targets: np.ndarray) -> Iterator[Callable[[np.ndarray], np.ndarray]]:
    """A few steps of any shape; and for a number or two classes, a line that keeps the order of all the values."""
    largest = float(np.finfo(np.float32).max)  # scikit-learn's trees hold no more
    options = {"max_leaf_nodes": _MAX_LEAVES, "min_samples_leaf": max(2, round(len(values) ** 0.5)), "random_state": 0}
    tree = DecisionTreeRegressor(**options).fit(values.clip(-largest, largest)[:, None], targets)
    yield lambda asked: tree.predict(asked.clip(-largest, largest)[:, None]).reshape(len(asked), -1)
    if targets.shape[1] > 2 or len(np.unique(values[is_known := np.isfinite(values)])) <= 2:
        return
    rises = rank_correlation(values, targets[:, -1]) >= 0
    steps = IsotonicRegression(increasing=rises).fit_transform(rankdata(values[is_known]), targets[is_known, -1])
    knots = pd.Series(values[is_known]).groupby(steps).median().sort_values()
    if_missing = targets[~is_known if not is_known.all() else is_known, -1].mean()

    def line(asked: np.ndarray) -> np.ndarray:
        found = np.where(np.isfinite(asked), np.interp(asked, knots, knots.index), if_missing)
        return np.column_stack([1 - found, found][-targets.shape[1] :])

    yield line


def _error(truth: np.ndarray, predicted: np.ndarray) -> float:
    """By the metric that a model is judged by."""
    if not np.isin(truth, (0, 1)).all():
        return float(np.abs(truth - predicted).mean())
    ranks, is_mixed = rankdata(predicted, axis=0), np.ptp(truth, axis=0) > 0
    leads = (ranks * truth).sum(axis=0) / truth.sum(axis=0).clip(1) - (len(truth) + 1) / 2
    return -float((leads / (len(truth) - truth.sum(axis=0)).clip(1))[is_mixed].sum())  # each is an AUC less a half


def _values(task: Task, X: pd.DataFrame, features: Sequence[Value]) -> np.ndarray:
    problem = task.problem
    with task.db.engine.session() as session, budget.spending(session.budget()):
        examples = load_examples(session, problem, inputs.read_x(X, input_columns(problem)))
        return compute_numbers(examples, (), features)
