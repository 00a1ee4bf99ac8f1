"""Scores an estimator on held-out examples, beside baselines, and says whether it beats them."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from sqlrel import progress
from sqlrel.compute.shared_joins import sharing_unless_begun
from sqlrel.language.terms import Value
from sqlrel.task.frames import entity_columns
from sqlrel.task.task import Task
from sqlrel.validation.baselines import OWN_FEATURES, SINGLE, from_one_feature, from_the_past, with_own_features_alone
from sqlrel.validation.intervals import Metric, interval, resampled
from sqlrel.validation.splits import Splits
from sqlrel.validation.standing import Standing, hardest_rule, standing_of
from sqlrel.validation.yardsticks import Classes, Forecast, Lists, Yardstick, yardstick_of


@dataclass(frozen=True)
class Trial:
    """What was predicted for one split's held-out examples: numbers, or a probability for each of `sorted_classes`."""

    truth: np.ndarray  # numbers, or positions among the classes
    predicted: np.ndarray
    baseline: np.ndarray  # the majority, the mean or the popular items
    model: Any = None  # none where there was one class to learn from
    decided: np.ndarray | None = None  # the positions that a threshold gave
    curves: np.ndarray | None = None  # as in a `Forecast`
    yardstick: Yardstick = field(default_factory=Yardstick)
    alone: np.ndarray | None = None  # what the user's own features predict with no others

    @property
    def by_own_features(self) -> np.ndarray:
        """A model that has no others is its own rival."""
        return self.predicted if self.alone is None else self.alone

    def rival(self, predicted: np.ndarray) -> "Trial":
        return replace(self, predicted=predicted.reshape(self.predicted.shape), decided=None, curves=None)

    def scores(self) -> dict[str, float]:
        return self.yardstick.scores(self.truth, Forecast(self.predicted, self.decided, self.curves))

    def weighted(self) -> Metric:
        return self.yardstick.weighted(self.truth, self.predicted)


@dataclass(frozen=True)
class Assessment:
    """Means over the splits; NaN for a metric that none of them defines."""

    method: str
    scores: dict[str, float]
    baseline: dict[str, float]
    per_split: list[dict[str, float]]
    baselines: dict[str, dict[str, float]] = field(default_factory=dict)  # an analyst's, by name
    single_feature: str | None = None  # in the last split
    interval: dict[str, Any] = field(default_factory=dict)  # its metric, low and high, and what was resampled
    found_signal: bool | None = None
    not_beaten: list[str] = field(default_factory=list)  # the baselines that are better, or as good within the noise
    over_guessing: Standing | None = None
    standings: dict[str, Standing] = field(default_factory=dict)  # of the model beside each of the `baselines`

    def hardest_rule(self, yardstick: Yardstick) -> str | None:
        scores = {name: each[yardstick.metric] for name, each in self.baselines.items()}
        return hardest_rule(self.standings, scores, yardstick.is_ranked)

    def verdict(self, yardstick: Yardstick) -> str:
        """How the model stands beside guessing and the simple rules, in a sentence or two; nothing if untold."""
        if self.over_guessing is None:
            return ""
        chance = {"mean": "the mean", "popularity": "popularity"}.get(yardstick.guess, "chance")
        rule, over_guessing = self.hardest_rule(yardstick), self.over_guessing.beside(chance, is_strict=True)
        said = f"The model is {self.standings[rule].beside('the best simple rule')}: {rule}." if rule else ""
        if self.found_signal:
            return said or f"The model is {over_guessing}."
        nothing = f"Nothing was found: on held-out examples the model is {over_guessing}."
        return f"{nothing} {said}" if Standing.WORSE in self.standings.values() else nothing

    def search_added(self, yardstick: Yardstick) -> str:
        """What the search added to the user's own features; nothing if there are none."""
        if OWN_FEATURES not in self.standings:
            return ""
        before, after = (each[yardstick.metric] for each in (self.baselines[OWN_FEATURES], self.scores))
        return (
            f"The search took {yardstick.metric} from {before:,.3f}, with your features alone, to {after:,.3f}. "
            f"The model is {self.standings[OWN_FEATURES].beside('they are')}."
        )


def assess(
    estimator: Any, X: pd.DataFrame, y: pd.Series, splits: Splits, trials: list[Trial] | None = None
) -> Assessment:
    """`trials` are those of `run_trials`, if they have been run already."""
    task, trials = estimator.task, trials or run_trials(estimator, X, y, splits)
    progress.report("Trying baselines")
    rivals, feature = _rivals(task, X, y, splits, trials, is_classifier(estimator))
    by_name = {name: [t.rival(found[name]) for t, found in zip(trials, rivals, strict=True)] for name in rivals[0]}
    assessment = replace(
        score_trials(splits.method, trials),
        baselines={name: score_trials("", some).scores for name, some in by_name.items()},
        single_feature=str(feature) if feature else None,
    )
    entity = entity_columns(task.problem, X)
    owners = X.groupby(entity, dropna=False).ngroup().to_numpy() if entity else np.arange(len(X))
    return _judged(assessment, trials, by_name, [owners[held_out] for _, held_out in splits.masks], entity)


def _rivals(
    task: Task, X: pd.DataFrame, y: pd.Series, splits: Splits, trials: list[Trial], has_classes: bool
) -> tuple[list[dict[str, np.ndarray]], Value | None]:
    """For each split, what an analyst's rules predict; and the best single feature of the last."""
    yardstick, feature = trials[0].yardstick, None
    if isinstance(yardstick, Lists):
        return [yardstick.rivals(task, X[held_out]) for _, held_out in splits.masks], None
    classes = sorted_classes(y).tolist() if has_classes else []
    targets = yardstick.outcomes(np.column_stack([y == each for each in classes] or [y]).astype(float))
    rivals = [from_the_past(task, X, targets, classes, split) if yardstick.has_past else {} for split in splits.masks]
    if all(trial.model and trial.model.features_ for trial in trials):
        for found, trial, split in zip(rivals, trials, splits.masks, strict=True):
            feature, found[SINGLE] = from_one_feature(task, X, targets, trial.model.features_, split)
    if any(trial.alone is not None for trial in trials):
        for found, trial in zip(rivals, trials, strict=True):
            found[OWN_FEATURES] = trial.by_own_features
    return rivals, feature


def _judged(
    assessment: Assessment,
    trials: list[Trial],
    rivals: dict[str, list[Trial]],
    owners: list[np.ndarray],
    entity: list[str],
) -> Assessment:
    yardstick = trials[0].yardstick
    methods = [trials, [trial.rival(trial.baseline) for trial in trials], *rivals.values()]
    metrics = [[each.weighted() for each in split] for split in zip(*methods, strict=True)]
    own, guess, *others = resampled(metrics, owners).T
    low, high = interval(own)
    if np.isnan(low):
        return assessment
    over_guessing = standing_of(own, guess, yardstick.is_ranked, is_strict=True)
    by_name = zip(rivals, others, strict=True)
    standings = {name: standing_of(own, other, yardstick.is_ranked, guess) for name, other in by_name}
    is_one_feature = SINGLE in rivals and all(len(trial.model.features_) == 1 for trial in trials)
    if is_one_feature and standings[SINGLE] is not Standing.WORSE:  # it is that simple rule
        del standings[SINGLE]
    return replace(
        assessment,
        interval={"metric": yardstick.metric, "low": low, "high": high, "resampled": entity},
        found_signal=over_guessing.is_better,
        not_beaten=[name for name, standing in standings.items() if not standing.is_better],
        over_guessing=over_guessing,
        standings=standings,
    )


def run_trials(estimator: Any, X: pd.DataFrame, y: pd.Series, splits: Splits) -> list[Trial]:
    """Fits a copy of the estimator for each split. They keep the threshold of a fitted one."""
    X = X.drop(columns=splits.column) if splits.column else X
    trials = []
    with sharing_unless_begun(X) if splits.masks[1:] else nullcontext():
        for done, (training, held_out) in enumerate(splits.masks):
            with progress.within(f"Split {done + 1} of {len(splits.masks)}"):
                trials.append(_run_trial(estimator, X, y, training, held_out))
    return with_threshold(trials, estimator)


def _run_trial(estimator: Any, X: pd.DataFrame, y: pd.Series, training: np.ndarray, held_out: np.ndarray) -> Trial:
    seen, truth = y[training], y[held_out].to_numpy()
    if not is_classifier(estimator):
        model = clone(estimator).fit(X[training], seen)
        yardstick = yardstick_of(model.fitted_model())
        found, guessed = yardstick.forecast(model, X[held_out]), yardstick.guessed(model.task, X[held_out], seen)
        plain = with_own_features_alone(model, X[training], seen)
        alone = yardstick.forecast(plain, X[held_out]).predicted if plain else None
        return Trial(
            yardstick.truth(y[held_out]), found.predicted, guessed, model, None, found.curves, yardstick, alone
        )
    classes = sorted_classes(y)
    prior = np.tile([(seen == label).mean() for label in classes], (len(truth), 1))
    shares, model, alone = prior.copy(), None, None
    if seen.nunique() > 1:  # with one class to learn from, the prior is the model
        model = _copy_for(estimator, set(classes.tolist()) - set(seen)).fit(X[training], seen)
        shares[:, np.searchsorted(classes, model.classes_)] = model.predict_proba(X[held_out])
        if plain := with_own_features_alone(model, X[training], seen):
            alone = prior.copy()
            alone[:, np.searchsorted(classes, model.classes_)] = plain.predict_proba(X[held_out])
    return Trial(np.searchsorted(classes, truth), shares, prior, model, yardstick=Classes(), alone=alone)


def with_threshold(trials: list[Trial], estimator: Any) -> list[Trial]:
    """They and their models decide as the estimator does."""
    if (threshold := getattr(estimator, "threshold_", None)) is None or trials[0].predicted.shape[1] != 2:
        return trials
    for model in (trial.model for trial in trials if trial.model):
        model.amend(threshold=threshold)
    return [replace(trial, decided=estimator.fitted_model().decide(trial.predicted)) for trial in trials]


def _copy_for(classifier: Any, absent: set[Any]) -> Any:
    """A split may lack a rare class, whose weight would then be refused as that of an unknown one."""
    copy = clone(classifier)
    if isinstance(weights := getattr(copy, "class_weight", None), dict):
        copy.set_params(class_weight={label: weight for label, weight in weights.items() if label not in absent})
    return copy


def sorted_classes(y: pd.Series) -> np.ndarray:
    return np.array(sorted(y.unique().tolist()), dtype=y.to_numpy().dtype)


def score_trials(method: str, trials: list[Trial]) -> Assessment:
    scores, baselines = [trial.scores() for trial in trials], [trial.rival(trial.baseline).scores() for trial in trials]
    return Assessment(method, pd.DataFrame(scores).mean().to_dict(), pd.DataFrame(baselines).mean().to_dict(), scores)
