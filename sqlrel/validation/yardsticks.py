"""How each kind of question is predicted and scored. Held-out scores, the report and monitoring all go by these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sqlrel.models.model import Model
from sqlrel.task.task import Task
from sqlrel.validation import waits
from sqlrel.validation.intervals import Metric, weighted_metric
from sqlrel.validation.lists import POPULARITY, SAME_AGAIN, list_metrics, simple_lists
from sqlrel.validation.metrics import class_metrics, number_metrics


@dataclass(frozen=True)
class Forecast:
    predicted: np.ndarray  # a number for each example, or a probability for each class
    decided: np.ndarray | None = None  # positions among the classes, where a threshold chose them
    curves: np.ndarray | None = None  # example by quantile of a range, or by step of a wait

    def take(self, chosen: np.ndarray) -> "Forecast":
        return Forecast(*(None if each is None else each[chosen] for each in vars(self).values()))  # type: ignore[arg-type]


class Yardstick:
    """For a number."""

    metric = "mae"
    is_ranked = False  # whether the metric judges an order, from 0 to 1 at best; an error is 0 at best
    guess = "mean"  # what a model with no features predicts
    has_past = True  # whether an entity's earlier labels can stand as predictions

    def truth(self, y: pd.Series) -> np.ndarray:
        return y.to_numpy(float)

    def forecast(self, estimator: Any, X: Any) -> Forecast:
        return Forecast(estimator.predict(X))

    def guessed(self, task: Task, X: pd.DataFrame, seen: pd.Series) -> np.ndarray:
        """For the rows of X, from the labels that were seen before."""
        return np.full(len(X), self.usual(self.outcomes(self.truth(seen))))

    def usual(self, outcomes: np.ndarray) -> np.ndarray:
        """The best constant."""
        return outcomes.mean(axis=0)

    def scores(self, truth: np.ndarray, found: Forecast) -> dict[str, float]:
        return number_metrics(truth, found.predicted)

    def weighted(self, truth: np.ndarray, predicted: np.ndarray) -> Metric:
        return weighted_metric(truth, predicted)

    def outcomes(self, truth: np.ndarray) -> np.ndarray:
        """On the scale of the predictions, so that their mean is the guess."""
        return truth

    def remark(self, scores: dict[str, float]) -> str:
        """A sentence on a score that is not simply better for being higher or lower."""
        return ""


class Classes(Yardstick):
    metric, is_ranked, guess = "roc_auc", True, "majority"

    def scores(self, truth: np.ndarray, found: Forecast) -> dict[str, float]:
        return class_metrics(truth, found.predicted, found.decided)


@dataclass(frozen=True)
class OneQuantile(Yardstick):
    """It misses to one side on purpose, so the plain size of its misses says little."""

    aim: float
    metric, guess = "pinball", "constant"

    def usual(self, outcomes: np.ndarray) -> np.ndarray:
        return np.quantile(outcomes, self.aim, axis=0)

    def scores(self, truth: np.ndarray, found: Forecast) -> dict[str, float]:
        pinball, coverage = _pinball(truth - found.predicted, self.aim).mean(), (truth <= found.predicted).mean()
        return super().scores(truth, found) | {"pinball": float(pinball), "coverage": float(coverage)}

    def weighted(self, truth: np.ndarray, predicted: np.ndarray) -> Metric:
        return weighted_metric(_pinball(truth - predicted, self.aim), np.zeros(len(truth)))

    def remark(self, scores: dict[str, float]) -> str:
        return f"It aims at a value that {100 * self.aim:g}% of outcomes stay under, and {scores['coverage']:.1%} did."


def _pinball(errors: np.ndarray, shares: float | np.ndarray) -> np.ndarray:
    return np.maximum(shares * errors, (shares - 1) * errors)


@dataclass(frozen=True)
class Ranges(Yardstick):
    """The median is scored as a number. `coverage` is the share from the lowest quantile to the highest."""

    shares: Sequence[float]

    def forecast(self, estimator: Any, X: Any) -> Forecast:
        ensemble = estimator.fitted_model().ensemble
        found = estimator.scorer().each_batch(
            X, lambda values: np.hstack([ensemble.numbers(values), ensemble.outputs(values)])
        )
        return Forecast(np.maximum(found[:, 0], 0) if ensemble.range.is_floored else found[:, 0], curves=found[:, 1:])

    def scores(self, truth: np.ndarray, found: Forecast) -> dict[str, float]:
        scores = super().scores(truth, found)
        if found.curves is None:
            return scores
        errors, shares = truth[:, None] - found.curves, np.array(self.shares)
        is_covered = (errors[:, -1] <= 0) & ((errors[:, 0] >= 0) | (len(shares) == 1))
        return scores | {"pinball": float(_pinball(errors, shares).mean()), "coverage": float(is_covered.mean())}

    def remark(self, scores: dict[str, float]) -> str:
        if "coverage" not in scores:
            return ""
        return f"The range covered {scores['coverage']:.1%} of the outcomes, and aims at {100 * self.aim:g}%."

    @property
    def aim(self) -> float:
        """The coverage that it should have."""
        return self.shares[-1] - self.shares[0] if self.shares[1:] else self.shares[0]


@dataclass(frozen=True)
class Waits(Yardstick):
    """What is predicted is the chance that the wait ends within the horizon."""

    horizon: float
    metric, is_ranked, guess, has_past = "concordance", True, "constant", False

    def forecast(self, estimator: Any, X: Any) -> Forecast:
        ensemble = estimator.fitted_model().ensemble
        rates = estimator.scorer().each_batch(X, ensemble.numbers)
        curves = 1 - np.exp(-rates * ensemble.hazard.at(waits.steps(self.horizon)))
        return Forecast(curves[:, -1], curves=curves)

    def scores(self, truth: np.ndarray, found: Forecast) -> dict[str, float]:
        scores = {"concordance": self.weighted(truth, found.predicted)(np.ones(len(truth)))}
        if found.curves is None:
            return scores
        _, happened, chances = waits.calibration(truth, found.curves, self.horizon)
        return scores | {"calibration_error": float(np.abs(happened - chances).mean())}

    def weighted(self, truth: np.ndarray, predicted: np.ndarray) -> Metric:
        return waits.concordance(truth, predicted)

    def outcomes(self, truth: np.ndarray) -> np.ndarray:
        return (truth >= 0).astype(float)


@dataclass(frozen=True)
class Lists(Yardstick):
    """Each example's truth and prediction are a list of items."""

    top: int
    metric, is_ranked, guess, has_past = "map", True, POPULARITY, False

    def truth(self, y: pd.Series) -> np.ndarray:
        return y.to_numpy(object)

    def forecast(self, estimator: Any, X: Any) -> Forecast:
        return Forecast(pd.Series(estimator.predict(X), dtype=object).to_numpy())

    def guessed(self, task: Task, X: pd.DataFrame, seen: pd.Series | None = None) -> np.ndarray:
        return simple_lists(task, X, self.top, POPULARITY)

    def rivals(self, task: Task, X: pd.DataFrame) -> dict[str, np.ndarray]:
        return {} if task.new_only else {SAME_AGAIN: simple_lists(task, X, self.top, SAME_AGAIN)}

    def scores(self, truth: np.ndarray, found: Forecast) -> dict[str, float]:
        return pd.DataFrame(list_metrics(truth, found.predicted, self.top)).mean().to_dict()

    def weighted(self, truth: np.ndarray, predicted: np.ndarray) -> Metric:
        each = list_metrics(truth, predicted, self.top)[self.metric]
        is_scored, each = ~np.isnan(each), np.nan_to_num(each)
        return lambda weights: weights @ each / total if (total := weights @ is_scored) else np.nan

    def remark(self, scores: dict[str, float]) -> str:
        return f"Of a list of {self.top}, {scores['precision'] * self.top:.2g} items were right on average."


def yardstick_of(model: Model) -> Yardstick:
    ensemble = model.ensemble
    if model.ranking:
        return Lists(model.ranking.top)
    if ensemble.range:
        return Ranges([each.share for each in ensemble.range.quantiles])
    aim = model.options.get("quantile") if model.options.get("loss") == "quantile" else None
    if isinstance(aim, float) and aim != 0.5:
        return OneQuantile(aim)
    return Waits(ensemble.hazard.waits[-1]) if ensemble.hazard else Classes() if model.classes else Yardstick()
