"""Scores an estimator on held-out examples, beside a baseline that ignores them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from sqlrel import progress
from sqlrel.errors import SqlrelError, resolve_name
from sqlrel.learners.folds import inner_folds, latest_near
from sqlrel.schema.problem import Problem
from sqlrel.task.task import Task
from sqlrel.validation.metrics import class_metrics, number_metrics

_MAX_FOLDS = 100
_HELD_OUT_SHARE = 0.2

Masks = list[tuple[np.ndarray, np.ndarray]]  # for each split, its training and held-out examples


@dataclass(frozen=True)
class Splits:
    method: str
    masks: Masks
    column: str | None = None  # says only which is which, and so is no feature


@dataclass(frozen=True)
class Trial:
    """What was predicted for one split's held-out examples: numbers, or a probability for each of `sorted_classes`."""

    truth: np.ndarray  # numbers, or positions among the classes
    predicted: np.ndarray
    baseline: np.ndarray
    model: Any = None  # none where there was one class to learn from


@dataclass(frozen=True)
class Assessment:
    """Means over the splits; NaN for a metric that none of them defines."""

    method: str
    scores: dict[str, float]
    baseline: dict[str, float]
    per_split: list[dict[str, float]]


def make_splits(
    task: Task, X: pd.DataFrame, y: pd.Series, folds: int | None, column: str | None, seed: int, quick: bool = False
) -> Splits:
    """By the column or folds given; else by time where entities recur; else by folds, and `quick` runs fewer."""
    if folds and column:
        raise SqlrelError("Give --folds or --split, not both.")
    if column:
        if column.casefold() in map(str.casefold, task._problem.outcome):
            raise SqlrelError(
                f"--split: {column!r} is part of the outcome. Split by a column that is known beforehand."
            )
        return _by_column(task, X, resolve_name(column, X.columns, f"--split: table {task.table!r} has no column"))
    if not folds and task.cutoff and _entities_recur(task, X) and (splits := _by_time(X, task.cutoff)):
        return splits
    n_folds = folds or min(5, len(X))
    if n_folds > len(X) or n_folds < 2:
        raise SqlrelError(f"{len(X)} examples are too few for {max(n_folds, 2)} folds.")
    held_out = inner_folds(pd.factorize(y, sort=True)[0], n_folds, np.random.default_rng(seed))
    if quick and not folds and len(X) >= 1000:
        return Splits("a random fifth of the examples", [(~held_out[0], held_out[0])])
    return Splits(f"{n_folds}-fold cross-validation", [(~fold, fold) for fold in held_out])


def _entities_recur(task: Task, X: pd.DataFrame) -> bool:
    """Whether something that examples stand for, by key or by link, appears with several cutoffs."""
    problem = task._problem
    links = [link.columns for link in problem.schema.links_from(task.table)]
    entities = [[name for name in names if name != task.cutoff] for names in (problem.example_identity, *links)]
    return any(
        (X.groupby(names)[task.cutoff].nunique() > 1).mean() > 0.05
        for names in entities
        if names and set(names) <= set(X)
    )


def _by_time(X: pd.DataFrame, column: str) -> Splits | None:
    """Holds out the latest examples, as near to a fifth as whole times allow. None if all have one time."""
    if (held_out := latest_near(pd.factorize(X[column], sort=True)[0], _HELD_OUT_SHARE)) is None:
        return None
    first = str(X[column][held_out].min()).removesuffix(" 00:00:00")
    return Splits(f"the {held_out.sum():,} examples with {column} from {first} on", [(~held_out, held_out)])


def _by_column(task: Task, X: pd.DataFrame, column: str) -> Splits:
    values = X[column]
    if values.isna().any():
        raise SqlrelError(f"--split: {column!r} is missing in {values.isna().sum():,} examples. Fill it in.")
    if column == task.cutoff or values.dtype.kind == "M":
        if splits := _by_time(X, column):
            return splits
        raise SqlrelError(f"--split: {column!r} has only one time, so none is the latest. Use --folds.")
    hidden = None if column in _joining_columns(task._problem) else column
    words = values.astype(str).str.strip().str.lower().to_numpy()
    if "test" in words and len(set(words)) > 1:
        training = words == "train" if "train" in words else words != "test"
        return Splits(f"the examples with {column} = test", [(training, words == "test")], hidden)
    if not 2 <= len(set(words)) <= _MAX_FOLDS:
        raise SqlrelError(f"--split: {column!r} must hold 'train' and 'test', dates, or 2 to {_MAX_FOLDS} fold names.")
    masks = [(words != word, words == word) for word in sorted(set(words))]
    return Splits(f"{len(masks)} folds given by {column}", masks, hidden)


def _joining_columns(problem: Problem) -> set[str]:
    """The columns that X cannot do without."""
    sides = [side for link in problem.schema.links for side in ((link.table, link.columns), (link.to, link.to_columns))]
    return {*problem.example_identity, *(name for table, names in sides if table == problem.table for name in names)}


def assess(estimator: Any, X: pd.DataFrame, y: pd.Series, splits: Splits) -> Assessment:
    return score_trials(splits.method, run_trials(estimator, X, y, splits))


def run_trials(estimator: Any, X: pd.DataFrame, y: pd.Series, splits: Splits) -> list[Trial]:
    """Fits a copy of the estimator for each split."""
    X = X.drop(columns=splits.column) if splits.column else X
    trials = []
    for done, (training, held_out) in enumerate(splits.masks):
        with progress.within(f"Split {done + 1} of {len(splits.masks)}"):
            seen, truth = y[training], y[held_out].to_numpy()
            if is_classifier(estimator):
                classes = sorted_classes(y)
                prior = np.tile([(seen == label).mean() for label in classes], (len(truth), 1))
                shares, model = prior.copy(), None
                if seen.nunique() > 1:  # with one class to learn from, the prior is the model
                    model = clone(estimator).fit(X[training], seen)
                    shares[:, np.searchsorted(classes, model.classes_)] = model.predict_proba(X[held_out])
                trials.append(Trial(np.searchsorted(classes, truth), shares, prior, model))
            else:
                model, mean = clone(estimator).fit(X[training], seen), np.full(len(truth), float(seen.mean()))
                trials.append(Trial(truth.astype(float), model.predict(X[held_out]), mean, model))
    return trials


def sorted_classes(y: pd.Series) -> np.ndarray:
    return np.array(sorted(y.unique().tolist()), dtype=y.to_numpy().dtype)


def score_trials(method: str, trials: list[Trial]) -> Assessment:
    measure = class_metrics if trials[0].predicted.ndim == 2 else number_metrics
    scores = [measure(trial.truth, trial.predicted) for trial in trials]
    baselines = [measure(trial.truth, trial.baseline) for trial in trials]
    return Assessment(method, pd.DataFrame(scores).mean().to_dict(), pd.DataFrame(baselines).mean().to_dict(), scores)
