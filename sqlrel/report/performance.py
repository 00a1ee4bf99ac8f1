"""How well the model predicts: on held-out examples by refitting it, or else on its own training rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from warnings import catch_warnings

import numpy as np
import pandas as pd

from sqlrel.errors import SqlrelError, SqlrelWarning
from sqlrel.estimators.base import Estimator
from sqlrel.models.model import Label, Model
from sqlrel.report.scored_sample import ScoredSample
from sqlrel.search.sampling import evenly
from sqlrel.validation.assessment import Assessment, Trial, assess, run_trials, score_trials, sorted_classes
from sqlrel.validation.metrics import class_metrics
from sqlrel.validation.splits import Splits, make_splits
from sqlrel.validation.standing import Standing
from sqlrel.validation.waits import calibration
from sqlrel.validation.yardsticks import OneQuantile, Ranges, Waits, Yardstick, yardstick_of

MAX_TRAINING = 100_000  # examples in one refit
MAX_HELD_OUT = 50_000  # over all splits
_N_CONFUSED = 10
_ERRORS = ("mae", "rmse", "pinball", "log_loss")  # lower is better


@dataclass(frozen=True, eq=False)
class Refits:
    X: pd.DataFrame
    y: pd.Series
    splits: Splits
    trials: list[Trial]
    assessment: Assessment
    is_sampled: bool = False  # the refits saw fewer examples than the splits hold
    is_whole: bool = True  # every held-out example was tested

    @property
    def held_out(self) -> np.ndarray:
        """The positions in X of the trials' examples, one trial after another."""
        return np.concatenate([np.flatnonzero(mask) for _, mask in self.splits.masks])


@dataclass(frozen=True, eq=False)
class Performance:
    model: Model
    assessment: Assessment
    classes: tuple[Label, ...]
    truth: np.ndarray  # as in a `Trial`, over all splits
    predicted: np.ndarray
    is_held_out: bool
    is_whole: bool  # no example was left out for speed, so that counts are true ones
    is_sampled: bool = False  # the refits saw fewer examples than the splits hold
    curves: np.ndarray | None = None  # as in a `Forecast`

    @cached_property
    def yardstick(self) -> Yardstick:
        return yardstick_of(self.model)

    def waits(self) -> tuple[float, np.ndarray, np.ndarray]:
        assert self.curves is not None and self.model.ensemble.hazard
        return calibration(self.truth, self.curves, self.model.ensemble.hazard.waits[-1])

    @cached_property
    def decided(self) -> np.ndarray:
        """The position of each example's predicted class."""
        return self.model.decide(self.predicted)

    @cached_property
    def errors(self) -> np.ndarray:
        """1 for a wrong class, or the size of a miss."""
        return (self.decided != self.truth).astype(float) if self.classes else np.abs(self.truth - self.predicted)

    @property
    def quantile(self) -> float | None:
        """That which a regressor aims at, if it is not the middle."""
        return self.yardstick.aim if isinstance(self.yardstick, OneQuantile) else None

    @property
    def metric(self) -> str:
        """The one that is judged and put into words. With a single class in the test, an AUC is undefined."""
        is_undefined = self.classes and not np.isfinite(self.assessment.scores["roc_auc"])
        return "accuracy" if is_undefined else self.yardstick.metric

    @property
    def rule(self) -> str | None:
        """The name of the best simple rule."""
        return self.assessment.hardest_rule(self.yardstick)

    @property
    def standing(self) -> Standing | None:
        """Beside that rule."""
        return self.assessment.standings[self.rule] if self.rule else None

    @property
    def trails_rule(self) -> bool:
        """By the bare figures, which may be luck."""
        lead = self.assessment.scores[self.metric] - self.assessment.baselines[self.rule or ""][self.metric]
        return lead < 0 if self.yardstick.is_ranked else lead > 0

    def best_of_rules(self, metric: str) -> float:
        """By another metric than the one that is judged, another rule may be the best."""
        names = [self.rule or ""] if metric == self.metric else self.assessment.standings
        return (min if metric in _ERRORS else max)(self.assessment.baselines[name][metric] for name in names)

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

    def alarms(self) -> tuple[float, float, float]:
        """The share of examples predicted to be of the second class, and the precision and recall of that."""
        raised, is_case = self.decided == 1, self.truth == 1
        right = (raised & is_case).sum()
        return raised.mean(), right / max(raised.sum(), 1), right / max(is_case.sum(), 1)

    def confusion(self) -> tuple[list[Label], np.ndarray]:
        """The commonest classes, and counts of actual by predicted. A last row and column gather any other classes."""
        many = len(self.classes) > _N_CONFUSED
        shown = self.commonest(_N_CONFUSED - 1) if many else list(range(len(self.classes)))
        place = np.full(len(self.classes), len(shown))
        place[shown] = range(len(shown))
        counts = np.zeros((len(shown) + many,) * 2, dtype=int)
        np.add.at(counts, (place[self.truth], place[self.decided]), 1)
        return [self.classes[k] for k in shown], counts


def on_training_rows(sample: ScoredSample) -> Performance:
    yardstick = yardstick_of(sample.model)
    if sample.model.ranking:
        found, popular = (
            yardstick.forecast(sample.estimator, sample.X),
            yardstick.guessed(sample.estimator.task, sample.X, sample.y),
        )
        return _of_a_trial(sample, Trial(yardstick.truth(sample.y), found.predicted, popular, yardstick=yardstick))
    truth, predicted = sample.truth, sample.predict(sample.values)
    baseline = np.broadcast_to(yardstick.usual(truth), truth.shape)
    if sample.model.classes:
        trial = Trial(truth.argmax(axis=1), predicted, baseline, yardstick=yardstick)
    else:
        curves = (
            yardstick.forecast(sample.estimator, sample.X).curves if isinstance(yardstick, Ranges | Waits) else None
        )
        trial = Trial(sample.y.to_numpy(float), predicted[:, 0], baseline[:, 0], None, None, curves, yardstick)
    return _of_a_trial(sample, trial)


def _of_a_trial(sample: ScoredSample, trial: Trial) -> Performance:
    assessment = _at_threshold(score_trials("the training rows", [trial]), [trial], sample.model)
    classes, is_whole = sample.model.classes, not sample.is_sampled
    return Performance(
        sample.model, assessment, classes, trial.truth, trial.predicted, False, is_whole, curves=trial.curves
    )


def _at_threshold(assessment: Assessment, trials: list[Trial], model: Model) -> Assessment:
    """With the accuracies of the classes that this model would predict from each trial's chances."""
    if model.threshold is None:
        return assessment
    decided = (class_metrics(trial.truth, np.eye(2)[model.decide(trial.predicted)]) for trial in trials)
    per_split = [
        scores | {name: own[name] for name in ("accuracy", "balanced_accuracy")}
        for scores, own in zip(assessment.per_split, decided, strict=True)
    ]
    return replace(assessment, scores=pd.DataFrame(per_split).mean().to_dict(), per_split=per_split)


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
        assessment = assess(estimator, X, y, splits, trials)
    is_sampled = any(seen.sum() > MAX_TRAINING for seen, _ in whole.masks)
    is_whole = all(unseen.sum() <= most_held_out for _, unseen in whole.masks)
    return Refits(X, y, splits, trials, assessment, is_sampled, is_whole)


def on_held_out(sample: ScoredSample, refits: Refits) -> Performance:
    classes = tuple(sorted_classes(refits.y).tolist()) if sample.model.classes else ()
    truth = np.concatenate([trial.truth for trial in refits.trials])
    predicted = np.concatenate([trial.predicted for trial in refits.trials])
    assessment = _at_threshold(refits.assessment, refits.trials, sample.model)
    curves = [trial.curves for trial in refits.trials if trial.curves is not None]
    sizes = refits.is_whole, refits.is_sampled
    return Performance(
        sample.model, assessment, classes, truth, predicted, True, *sizes, np.vstack(curves) if curves else None
    )


def thinned(mask: np.ndarray, most: int) -> np.ndarray:
    kept = np.zeros_like(mask)
    kept[np.flatnonzero(mask)[evenly(int(mask.sum()), most)]] = True
    return kept
