"""`evaluate`: an estimator's held-out score, from the splits and the baselines of the command."""

from copy import copy
from numbers import Integral
from typing import Any

import pandas as pd

from sqlrel.errors import SqlrelError, warn
from sqlrel.estimators.base import Estimator
from sqlrel.estimators.boosted_trees import BoostedTreesClassifier, BoostedTreesRegressor
from sqlrel.estimators.feature_learner import FeatureLearner
from sqlrel.estimators.ranker import BoostedTreesRanker
from sqlrel.task import inputs
from sqlrel.task.frames import as_frame, with_cutoff
from sqlrel.task.task import Task
from sqlrel.validation.evaluation import Evaluation, evaluate_on
from sqlrel.validation.splits import make_splits


def evaluate(
    estimator: Any,
    X: Any = None,
    y: Any = None,
    *,
    folds: int | None = None,
    split: str | None = None,
    origins: int | None = None,
    sample: int | None = None,
) -> Evaluation:
    """Fits copies of the estimator, and scores them on held-out examples beside simple baselines.

    The examples are the task's, or at most `sample` of them, unless `X` and `y` are given. `folds`, `split` and
    `origins` say which to hold out, as the options of `sqlrel evaluate` do. The estimator is left as it is.
    """
    _check(estimator)
    inputs.check_whole("folds", folds, 2, also=(None,))
    inputs.check_whole("origins", origins, 1, also=(None,))
    if not isinstance(split, str | None):
        raise SqlrelError(f"split must be the name of a column, not a {type(split).__name__}.")
    X, y = _examples(estimator, X, y, sample, split)
    learner = _predictor(estimator, y)
    learner.check_question()
    learner.read_labels(y, len(y))  # refuses a target that no split could learn
    seed = int(learner.random_state) if isinstance(learner.random_state, Integral) else 0
    return evaluate_on(learner, X, y, make_splits(learner.task, X, y, folds, split, seed, origins=origins))


def _check(estimator: Any) -> None:
    if not isinstance(estimator, Estimator):
        raise SqlrelError(
            f"evaluate takes one of sqlrel's estimators, such as BoostedTreesClassifier(task), not a "
            f"{type(estimator).__name__}. For any other model, use cross_val_score with cv=task.splitter()."
        )
    if not isinstance(estimator.task, Task):
        raise SqlrelError("The estimator has no task. Give it a sqlrel.Task, or open it with sqlrel.load(path, db).")
    inputs.make_random(copy(estimator.random_state))  # refuses a bad seed before the splits use it


def _examples(
    estimator: Estimator, X: Any, y: Any, sample: int | None, split: str | None
) -> tuple[pd.DataFrame, pd.Series]:
    """A fitted estimator is scored without the columns that were kept from it."""
    training = estimator.fitted_model().training if estimator.__sklearn_is_fitted__() else None
    if training and training.is_weighted:
        warn("The model was fitted with sample_weight, but its copies are fitted and scored with equal weights.")
    if X is None and y is None:
        X, y = estimator.task.examples(sample)
        withheld = training.withheld if training else ()
        return X.drop(columns=[name for name in withheld if name.casefold() != str(split).casefold()]), y
    if X is None or y is None or sample is not None:
        raise SqlrelError("Give both X and y, or neither. `sample` draws the task's own examples, so it takes neither.")
    X = as_frame(with_cutoff(estimator.task.problem, X)).reset_index(drop=True)
    return X, (inputs.read_lists if isinstance(estimator, BoostedTreesRanker) else inputs.read_y)(y, len(X))


def _predictor(estimator: Estimator, y: pd.Series) -> Estimator:
    """With the command's seed, if it has none. Features predict nothing, so the trees that choose them are scored."""
    if isinstance(estimator, FeatureLearner):
        kind = BoostedTreesClassifier if inputs.looks_like_classes(y, len(y)) else BoostedTreesRegressor
        estimator = kind(**estimator.get_params(deep=False))
    return copy(estimator).set_params(random_state=0) if estimator.random_state is None else estimator
