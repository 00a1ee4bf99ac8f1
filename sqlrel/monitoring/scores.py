"""A model's predictions for labelled examples, and their scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sqlrel.models.model import Label, Model
from sqlrel.validation.intervals import resampled
from sqlrel.validation.metrics import class_metrics
from sqlrel.validation.yardsticks import Forecast, Lists, Yardstick, yardstick_of


def main_metric(model: Model) -> str:
    return yardstick_of(model).metric


def all_classes(model: Model, y: pd.Series) -> list[Label]:
    """The model's own, and then any that it has never seen."""
    return (
        [*model.classes, *(each for each in y.unique().tolist() if each not in model.classes)] if model.classes else []
    )


def as_truth(model: Model, classes: Sequence[Label], y: pd.Series) -> np.ndarray:
    """Positions among the classes, or else as its yardstick takes them."""
    return (
        np.array([classes.index(each) for each in y.tolist()], dtype=int) if classes else yardstick_of(model).truth(y)
    )


def forecast(estimator: Any, X: pd.DataFrame, classes: Sequence[Label]) -> Forecast:
    model: Model = estimator.fitted_model()
    if not classes:
        return yardstick_of(model).forecast(estimator, X)
    own, places = estimator.predict_proba(X), np.array([classes.index(each) for each in model.classes])
    shares = np.zeros((len(X), len(classes)))
    shares[:, places] = own
    return Forecast(shares, None if model.threshold is None else places[model.decide(own)])


def guess(estimator: Any, X: pd.DataFrame, classes: Sequence[Label], usual: Sequence[float]) -> Forecast:
    """The majority, the mean or the popular items."""
    n, yardstick = len(X), yardstick_of(estimator.fitted_model())
    if isinstance(yardstick, Lists):
        return Forecast(yardstick.guessed(estimator.task, X))
    if not classes:
        return Forecast(np.full(n, usual[0]))
    shares = np.pad(np.array(usual), (0, len(classes) - len(usual)))
    return Forecast(np.tile(shares / shares.sum(), (n, 1)))


def measure(yardstick: Yardstick, truth: np.ndarray, found: Forecast) -> dict[str, float]:
    """With a threshold, also the precision and the recall of the second class."""
    if found.predicted.ndim == 1:
        return {name: float(each) for name, each in yardstick.scores(truth, found).items()}
    scores = class_metrics(truth, found.predicted)
    if found.decided is not None:
        chosen = class_metrics(truth, np.eye(found.predicted.shape[1])[found.decided])
        hits, is_chosen, is_true = (found.decided == 1) & (truth == 1), found.decided == 1, truth == 1
        scores |= {name: chosen[name] for name in ("accuracy", "balanced_accuracy")}
        scores |= {
            name: hits.sum() / among.sum() if among.any() else np.nan
            for name, among in (("precision", is_chosen), ("recall", is_true))
        }
    return {name: float(each) for name, each in scores.items()}


def main_score(yardstick: Yardstick, truth: np.ndarray, found: Forecast) -> float:
    return float(yardstick.weighted(truth, found.predicted)(np.ones(len(truth))))


def draws(yardstick: Yardstick, truth: np.ndarray, forecasts: Sequence[Forecast], owners: np.ndarray) -> np.ndarray:
    """Forecast by resample: the main metric, with the same entities drawn for each forecast."""
    return resampled([[yardstick.weighted(truth, each.predicted) for each in forecasts]], [owners]).T
