"""`retrain`: a model's task learned again on today's data, and held against the old model on rows new to both."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from sqlrel.checks.audit import audit_task, trusted_columns
from sqlrel.compute.shared_joins import sharing_unless_begun
from sqlrel.errors import SqlrelError, SqlrelWarning, warn
from sqlrel.export.queries import makes_predictions
from sqlrel.findings import Finding, Severity, collecting
from sqlrel.models.model import Model
from sqlrel.monitoring.checkup import scorer_of
from sqlrel.monitoring.examples import cutoffs_from, owners_of, span_of, with_cutoffs
from sqlrel.monitoring.recording import record_learning
from sqlrel.monitoring.scores import all_classes, as_truth, draws, forecast, guess, main_metric, measure
from sqlrel.monitoring.times import Given, cutoffs_of, first_unseen, from_stored
from sqlrel.notebook.results import Result
from sqlrel.schema.file import SchemaFile, TableSettings
from sqlrel.schema.problem import Problem
from sqlrel.sql.features import Reads
from sqlrel.sql.statement import Statement
from sqlrel.task.binding import bind
from sqlrel.task.coverage import Time, show_time
from sqlrel.task.database import Database
from sqlrel.task.definition import warn_of_doubtful_rows
from sqlrel.task.inputs import read_weights
from sqlrel.task.schedule import covered_until, shifted
from sqlrel.task.task import Task
from sqlrel.task.user_features import check_user_features
from sqlrel.trees.folds import HELD_OUT_SHARE, latest_near
from sqlrel.validation.assessment import Assessment, Trial, run_trials, score_trials, with_threshold
from sqlrel.validation.carrying import keep_share
from sqlrel.validation.intervals import interval, resampled
from sqlrel.validation.splits import Splits, make_splits
from sqlrel.validation.standing import Standing, standing_of
from sqlrel.validation.yardsticks import yardstick_of

Weigher = Callable[[pd.DataFrame, pd.Series], Any]

_SHARE_OF_NEW = 0.5  # so that the new model has something to learn that the old one had not


@dataclass(frozen=True)
class Comparison:
    """Of the old model with one that learned as the new one did, but only from labels settled before these rows."""

    rows: str
    n_examples: int
    metric: str
    old: dict[str, float]
    new: dict[str, float]
    difference: float  # in the metric, new less old
    interval: tuple[float, float]  # its middle 95%
    better: str | None  # "new" or "old", if the interval leaves out 0

    @property
    def verdict(self) -> str:
        return f"The {self.better} model is better." if self.better else "Neither is clearly better."


@dataclass(frozen=True)
class Retraining(Result):
    model: Any  # fitted on all labelled examples
    comparison: Comparison | None

    def as_json(self) -> dict[str, Any]:
        training = self.model.fitted_model().training
        return {
            "n_examples": training.n_examples,
            "cutoffs": training.cutoffs,
            "threshold": self.model.fitted_model().threshold,
            "held_out": training.held_out and asdict(training.held_out),
            "comparison": self.comparison and asdict(self.comparison),
        }

    def to_frame(self) -> pd.DataFrame:
        """A row for each metric, with the old model's score and the new one's; none if they were not compared."""
        old, new = (self.comparison.old, self.comparison.new) if self.comparison else ({}, {})
        return pd.DataFrame({"old": old, "new": new}, pd.Index(old, name="metric"), dtype=float)

    def _heading(self) -> str:
        return f"Old and new, on {self.comparison.rows}" if self.comparison else "The two models were not compared."

    def _remarks(self) -> list[str]:
        return [self.comparison.verdict] if self.comparison else []


def retrain(
    model: Any, *, since: Given = None, sample: int | None = None, sample_weight: Weigher | None = None
) -> Retraining:
    """Fits a new estimator with the task, options, seed and threshold of a fitted one, which is left as it is.

    `since` is the first cutoff that the old model has not learned from, if it has no record of that. `sample` learns
    from at most so many examples, by default as many as `sqlrel learn --sample` was given. `sample_weight` is a
    function from `X` and `y` to the examples' weights, which a model that was fitted with weights needs.
    """
    scorer = scorer_of(model, "retrain")
    old, start = scorer.model, first_unseen(scorer.model, since)
    if sample_weight is None and old.training and old.training.is_weighted:
        raise SqlrelError(
            "The model was fitted with sample_weight, which a model file does not hold. Give the new examples' weights "
            "in Python: sqlrel.retrain(model, sample_weight=lambda X, y: ...). For none, let the function return None."
        )
    if not (sample_weight is None or callable(sample_weight)):
        raise SqlrelError("sample_weight must be a function of X and y, as retrain reads the examples itself.")
    task = _task_today(old, Task.of_problem(scorer.db, old.problem, model.task.findings))
    sample = old.training.sample if sample is None and old.training else sample
    X, y = task.examples(sample)
    given = sample_weight(X, y) if sample_weight else None
    weights = None if given is None else read_weights(given, len(y))
    own = X.drop(columns=list(old.training.withheld if old.training else ()), errors="ignore")
    assessment = comparison = None
    with sharing_unless_begun(own):
        new = clone(model).set_params(task=task).fit(own, y, **({} if weights is None else {"sample_weight": weights}))
        _keep_threshold(old, new, own)
        try:
            if makes_predictions(old):
                assessment, comparison = _judged(model, new, X, own, y, weights, start)
        except SqlrelError as error:  # the model is still worth having
            warn(Finding("no_comparison", Severity.WARNING, f"The new model was not scored or compared. {error}"))
    record_learning(new, assessment, sample)
    return Retraining(new, comparison)


def _keep_threshold(old: Model, new: Any, X: pd.DataFrame) -> None:
    if old.flagged_share is not None and new.fitted_model().classes == old.classes:
        keep_share(old.flagged_share, new, X)
    elif old.threshold is not None and new.fitted_model().classes == old.classes:
        new.amend(threshold=old.threshold)
    elif old.threshold is not None:
        warn(Finding("no_threshold", Severity.WARNING, "The classes have changed, so the threshold is dropped."))


def _task_today(old: Model, task: Task) -> Task:
    """Bound to all that a search may read, and audited again. Listed cutoffs go on to the end of the data."""
    problem, stored = old.problem, old.problem.stored_schema
    used = Statement(problem).used_columns
    columns = {(table.name, name) for table in stored.tables for name in used(table) if name in table.column_names}
    columns |= {(problem.table, name) for name in problem.outcome}
    task = _audited(task.db, bind(problem, Reads(set(), columns), task.db), task.findings)
    if not (listed := list(map(from_stored, problem.question.cutoffs))) or not problem.question.horizon:
        return task
    later = cutoffs_from(problem, shifted(listed[-1], problem.question.horizon), covered_until(problem, span_of(task)))
    return Task.of_problem(task.db, with_cutoffs(task.problem, listed + later), task.findings)


def _audited(db: Database, problem: Problem, known: tuple[Finding, ...]) -> Task:
    """A column that was honest may since have been written back. What was left out before stays out."""
    trusted = {*problem.question.trusted, *trusted_columns(problem.stored_schema, db.settings)}
    problem = replace(problem, question=replace(problem.question, trusted=tuple(sorted(trusted))))
    with collecting() as found:
        warn_of_doubtful_rows(db, problem)
        with db.engine.session() as session:
            problem, audited = audit_task(session, problem, _as_settled(db.settings, problem))
        told = {(each.kind, each.columns) for each in known}
        for finding in (each for each in audited if (each.kind, each.columns) not in told):
            warn(finding)
    check_user_features(db, problem, found)
    renewed = {(each.kind, each.columns) for each in found}
    return Task.of_problem(db, problem, (*(each for each in known if (each.kind, each.columns) not in renewed), *found))


def _as_settled(file: SchemaFile, problem: Problem) -> SchemaFile:
    """The model's times are no guesses any more, and its trusted columns stay so, with or without its schema file."""
    given = {name.casefold(): entry for name, entry in file.tables.items()}
    tables = {
        table.name: replace(
            given.get(table.name.casefold(), TableSettings()),
            time=table.time,
            trusted=tuple(name for owner, name in problem.question.trusted if owner == table.name),
        )
        for table in problem.stored_schema.tables
    }
    return replace(file, tables=tables)


def _weighted_trial(new: Any, X: pd.DataFrame, y: pd.Series, weights: np.ndarray, masks: Any) -> Trial:
    training, held_out = masks
    model = clone(new).fit(X[training], y[training], sample_weight=weights[training])
    classes = all_classes(new.fitted_model(), y)
    plain = guess(new, X[held_out], classes, new.fitted_model().training.usual).predicted
    found = forecast(model, X[held_out], classes)
    return Trial(
        as_truth(model.fitted_model(), classes, y[held_out]),
        found.predicted,
        plain,
        model,
        None,
        found.curves,
        yardstick_of(new.fitted_model()),
    )


def _judged(
    old: Any, new: Any, X: pd.DataFrame, own: pd.DataFrame, y: pd.Series, weights: np.ndarray | None, start: Time | None
) -> tuple[Assessment, Comparison | None]:
    """The new model's held-out score, from the same fit as the comparison."""
    fair = _unseen_by_both(new.task, X, start)
    splits = fair or make_splits(new.task, X, y, None, None, seed=0, quick=True)
    with warnings.catch_warnings(action="ignore", category=SqlrelWarning):  # the first fit has warned already
        if weights is None:
            trials = run_trials(new, own, y, splits)
        else:
            trials = with_threshold([_weighted_trial(new, own, y, weights, each) for each in splits.masks], new)
    owners = [owners_of(new.task.problem, X)[held_out] for _, held_out in splits.masks]
    metrics = [[each.weighted()] for each in trials]
    low, high = interval(resampled(metrics, owners)[:, 0])
    assessment = replace(score_trials(splits.method, trials), interval={"low": low, "high": high})
    if not fair or not (candidate := trials[0].model):
        warn(_why_no_comparison(old.fitted_model(), start))
        return assessment, None
    candidate.amend(threshold=new.fitted_model().threshold)
    held_out = fair.masks[0][1]
    classes = all_classes(old.fitted_model(), y)
    truth, both = (
        as_truth(old.fitted_model(), classes, y[held_out]),
        [forecast(each, X[held_out], classes) for each in (old, candidate)],
    )
    yardstick = yardstick_of(old.fitted_model())
    before, after = (measure(yardstick, truth, each) for each in both)
    olds, news = draws(yardstick, truth, both, owners[0])
    (low, high), metric = interval(news - olds), main_metric(old.fitted_model())
    better = {Standing.BETTER: "new", Standing.WORSE: "old"}.get(standing_of(news, olds, yardstick.is_ranked))
    change = after[metric] - before[metric]
    return assessment, Comparison(fair.method, len(truth), metric, before, after, change, (low, high), better)


def _unseen_by_both(task: Task, X: pd.DataFrame, start: Time | None) -> Splits | None:
    """Holds out the latest of the examples that are new to the old model."""
    if start is None or not (is_new := ((times := cutoffs_of(task.problem, X)) >= start).to_numpy()).any():
        return None
    share = min(_SHARE_OF_NEW, HELD_OUT_SHARE * len(X) / is_new.sum())
    held_out, latest = is_new.copy(), latest_near(times[is_new].to_numpy(), share)
    held_out[is_new] = True if latest is None else latest
    first, horizon = times[held_out].min(), task.problem.question.horizon
    training = (shifted(times, horizon) <= first if horizon else times < first).to_numpy()
    method = f"the {held_out.sum():,} examples with {task.cutoff} from {show_time(first)} on"
    return Splits(method, [(training, held_out)]) if training.any() else None


def _why_no_comparison(old: Model, start: Time | None) -> Finding:
    if not old.problem.cutoff:
        reason, advice = "with no cutoff, nothing tells which examples the old one learned from", ""
    elif start is None:
        reason = "the old one has no record of which examples it learned from"
        advice = "Name the first cutoff after its training with --since (since=)."
    else:
        reason = f"that takes settled examples from {show_time(start)} on, and earlier ones to learn from"
        advice = "Retrain when more outcomes have settled."
    return Finding("no_comparison", Severity.WARNING, f"The two models were not compared: {reason}.", advice=advice)
