"""How well the model predicts: on held-out examples by refitting it, or else on its own training rows."""

from dataclasses import dataclass, replace
from numbers import Integral
from warnings import catch_warnings

import numpy as np
import pandas as pd

from sqlrel.errors import SqlrelError, SqlrelWarning
from sqlrel.estimators.base import Estimator
from sqlrel.features.sampling import evenly
from sqlrel.models.model import Label
from sqlrel.report.study import Study
from sqlrel.validation.assessment import (
    Assessment,
    Trial,
    run_trials,
    score_trials,
    sorted_classes,
)
from sqlrel.validation.splits import Splits, make_splits

MAX_TRAINING = 100_000  # examples in one refit
MAX_HELD_OUT = 50_000  # over all splits
_N_CONFUSED = 10


@dataclass(frozen=True, eq=False)
class Refits:
    X: pd.DataFrame
    y: pd.Series
    splits: Splits
    trials: list[Trial]
    is_sampled: bool


@dataclass(frozen=True, eq=False)
class Performance:
    assessment: Assessment
    classes: tuple[Label, ...]
    truth: np.ndarray  # as in a `Trial`, over all splits
    predicted: np.ndarray
    is_held_out: bool
    is_sampled: bool = False  # the refits saw fewer examples than the splits hold

    @property
    def beats_baseline(self) -> bool:
        scores, baseline = self.assessment.scores, self.assessment.baseline
        if self.classes:
            return scores["roc_auc"] > 0.5 or scores["accuracy"] > baseline["accuracy"]
        return any(scores[error] < baseline[error] * (1 - 1e-9) for error in ("mae", "rmse"))

    def commonest(self, n: int) -> list[int]:
        """The positions of up to n classes that occur."""
        counts = np.bincount(self.truth)
        return [int(k) for k in np.argsort(-counts, kind="stable")[:n] if counts[k]]

    def rankings(self, n: int) -> dict[Label, tuple[np.ndarray, np.ndarray]]:
        """For the second of two classes, or the n commonest of more: who is of it, and their chance of that."""
        occurring = self.commonest(n)
        ranked = [] if len(occurring) < 2 else [1] if len(self.classes) == 2 else sorted(occurring)
        return {self.classes[k]: (self.truth == k, self.predicted[:, k]) for k in ranked}

    def confidence(self) -> tuple[np.ndarray, np.ndarray]:
        """Whether the likeliest class was right, and its chance."""
        return self.predicted.argmax(axis=1) == self.truth, self.predicted.max(axis=1)

    def spread(self, metric: str) -> tuple[float, float]:
        scores = pd.DataFrame(self.assessment.per_split)[metric]
        return scores.min(), scores.max()

    def top_tenth(self) -> tuple[float, float]:
        """How often the second class occurs among the highest scores, ties included, and among all."""
        scores = self.predicted[:, 1]
        return self.truth[scores >= np.quantile(scores, 0.9)].mean(), self.truth.mean()

    def confusion(self) -> tuple[list[Label], np.ndarray]:
        """The commonest classes, and counts of actual by predicted. A last row and column gather any other classes."""
        guess = self.predicted.argmax(axis=1)
        many = len(self.classes) > _N_CONFUSED
        shown = self.commonest(_N_CONFUSED - 1) if many else list(range(len(self.classes)))
        place = np.full(len(self.classes), len(shown))
        place[shown] = range(len(shown))
        counts = np.zeros((len(shown) + many,) * 2, dtype=int)
        np.add.at(counts, (place[self.truth], place[guess]), 1)
        return [self.classes[k] for k in shown], counts


def on_training_rows(study: Study) -> Performance:
    truth, predicted = study.truth, study.predict(study.values)
    baseline = np.broadcast_to(truth.mean(axis=0), truth.shape)
    if study.model.classes:
        trial = Trial(truth.argmax(axis=1), predicted, baseline)
    else:
        trial = Trial(truth[:, 0], predicted[:, 0], baseline[:, 0])
    assessment = score_trials("the training rows", [trial])
    return Performance(assessment, study.model.classes, trial.truth, trial.predicted, is_held_out=False)


def refit_on_splits(
    estimator: Estimator, X: pd.DataFrame, y: pd.Series, folds: int | None, split: str | None
) -> Refits:
    """The splits are those of `sqlrel learn`, so that both give the same score."""
    seed = estimator.random_state if isinstance(estimator.random_state, Integral) else 0
    whole = make_splits(estimator.task, X, y, folds, split, int(seed), quick=True)
    most_held_out = MAX_HELD_OUT // len(whole.masks)
    masks = [(thinned(seen, MAX_TRAINING), thinned(held_out, most_held_out)) for seen, held_out in whole.masks]
    splits = replace(whole, masks=masks)
    # The cautions say once what each split would say in other words.
    with catch_warnings(action="ignore", category=SqlrelWarning):
        try:
            trials = run_trials(estimator, X, y, splits)
        except SqlrelError as error:
            raise SqlrelError(
                f"The model cannot be fitted again on part of the examples. {error} "
                "Or hold fewer out with more --folds, or leave out the held-out figures with --no-refit (refit=False)."
            ) from None
    return Refits(X, y, splits, trials, any(seen.sum() > MAX_TRAINING for seen, _ in whole.masks))


def on_held_out(study: Study, refits: Refits) -> Performance:
    classes = tuple(sorted_classes(refits.y).tolist()) if study.model.classes else ()
    truth = np.concatenate([trial.truth for trial in refits.trials])
    predicted = np.concatenate([trial.predicted for trial in refits.trials])
    assessment = score_trials(refits.splits.method, refits.trials)
    return Performance(assessment, classes, truth, predicted, is_held_out=True, is_sampled=refits.is_sampled)


def thinned(mask: np.ndarray, most: int) -> np.ndarray:
    kept = np.zeros_like(mask)
    kept[np.flatnonzero(mask)[evenly(int(mask.sum()), most)]] = True
    return kept
