"""`monitor`: a model's score since its training, its drifted features, and the faults that may explain them."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sqlrel import budget, progress
from sqlrel.compute.examples import Examples, load_examples
from sqlrel.errors import SqlrelError, SqlrelWarning
from sqlrel.export.queries import makes_predictions
from sqlrel.export.scoring import Scorer
from sqlrel.findings import Finding, Severity
from sqlrel.models.model import Model
from sqlrel.monitoring.checkup_result import Checkup, Drifts
from sqlrel.monitoring.dependencies import places_of_question
from sqlrel.monitoring.distributions import FEWEST_ENTITIES, MAX_EXAMPLES, distributions_of, watched_values
from sqlrel.monitoring.drift import Drift, Reference, compare, drift_finding, with_causes
from sqlrel.monitoring.examples import Settled, entities_at, latest, settled_examples
from sqlrel.monitoring.live import is_live, is_served
from sqlrel.monitoring.performance import LivePerformance, Period
from sqlrel.monitoring.scores import main_metric
from sqlrel.monitoring.tables import Tables
from sqlrel.monitoring.times import Given, cutoffs_of, first_unseen, from_stored, read_time, time_at
from sqlrel.notebook.results import Findings
from sqlrel.search.categories import entities_of
from sqlrel.search.sampling import evenly
from sqlrel.sql.features import Reads
from sqlrel.task import inputs
from sqlrel.task.binding import bind
from sqlrel.task.coverage import Time, present, show_time, tick_of
from sqlrel.task.frames import input_columns, to_pandas
from sqlrel.task.read_examples import read_examples
from sqlrel.task.schedule import end_of_data, shifted
from sqlrel.task.task import Task

_FEWEST_CURRENT = 500
_GUESSED_HORIZONS, _GUESSED_SHARE = 3, 0.2  # what counts as new where nothing says when the training ended


def monitor(model: Any, *, since: Given = None, as_of: Given = None, sample: int | None = None) -> Checkup:
    """Checks a fitted estimator against its database as that is now.

    `since` is the first cutoff to score, by default the first after the training. `as_of` is the moment that the data
    should reach, such as "now". By default that is now for a live source, and else the end of its data.
    `sample` reads at most so many labelled examples.
    """
    scorer = scorer_of(model, "monitor")
    if sample is not None:
        inputs.check_whole("sample", sample, 1)
    return _Monitor(model, scorer, since, as_of, sample).checkup()


def scorer_of(model: Any, verb: str) -> Scorer:
    if not hasattr(model, "scorer"):
        raise SqlrelError(
            f"{verb} needs a fitted estimator, as from sqlrel.load(path, db), not a {type(model).__name__}."
        )
    return model.scorer()


class _Monitor:
    def __init__(self, estimator: Any, scorer: Scorer, since: Given, as_of: Given, sample: int | None) -> None:
        model, db = scorer.model, scorer.db
        self._start, self._as_of = first_unseen(model, since), read_time(model.problem, "as_of (--as-of)", as_of)
        problem, self._unfit = model.problem, list[Finding]()
        try:
            problem = scorer.checked_problem()
        except SqlrelError as error:
            if "more than once" not in str(error) and "now repeats" not in str(error):
                raise
            self._unfit = [Finding("repeated_rows", Severity.ALARM, f"{error} Until then, it cannot score.")]
        db.include([each.name for each in problem.entities.sources])
        self._has_examples = bool(problem.question.entity) or problem.table in db.schema.table_names
        asked = places_of_question(problem) if self._has_examples else set()
        self._model: Model = replace(model, problem=bind(problem, Reads(set(), asked), db))
        self._estimator, self._task, self._sample = estimator, Task.of_problem(db, self._model.problem), sample
        self._end: Time | None = self._as_of
        self._notes: list[Finding] = []

    def checkup(self) -> Checkup:
        model = self._model
        if self._unfit:
            return Checkup(model.training, None, None, main_metric(model), [], Drifts(), Findings(self._unfit))
        with self._task.db.engine.session() as session:
            tables = Tables(session, model, self._has_examples)
            self._end = tables.last_time if self._as_of is None else self._as_of
            if not model.training and self._start is None:
                self._guess_start(tables.first_time)
            due = self._due()
            faults = list(tables.faults(self._start, self._end, due))
        with _without_end_warnings():
            settled = self._settled()
        periods, of_scores = self._scores(settled) if settled and makes_predictions(model) else ([], [])
        drifts, of_columns = self._drifts(settled) if self._has_examples else ([], [])
        told = {(each.kind, each.columns) for each in faults}
        faults += [each for each in of_columns if (each.kind, each.columns) not in told]
        drifts = [with_causes(each, faults) for each in drifts]
        found = [*faults, *([drift_finding(drifts)] if drifts else []), *of_scores, *self._notes]
        found.sort(key=lambda each: each.severity is not Severity.ALARM)
        since, as_of = (
            None if each is None else _shown(each) for each in (self._start, self._end if due is None else due)
        )
        return Checkup(model.training, since, as_of, main_metric(model), periods, Drifts(drifts), Findings(found))

    def _due(self) -> Time | None:
        """The moment that the tables should reach, if anything but their own rows says so."""
        db, end = self._task.db, self._end
        if self._as_of is not None or not isinstance(end, pd.Timestamp):
            return self._as_of
        if is_live(db, self._model, end):
            return present()
        if is_served(db):
            evidence = (
                f"The data ends at {_shown(end)}, over a year before the training, so it is taken for an archive."
            )
            self._note("archive", evidence, "If it should reach the present, pass --as-of now (as_of=).")
        return None

    def _note(self, kind: str, evidence: str, advice: str = "") -> None:
        self._notes.append(Finding(kind, Severity.WARNING, evidence, advice=advice))

    def _guess_start(self, first: Time | None) -> None:
        problem, evidence = self._model.problem, "This model file has no record of its training"
        if first is not None and self._end is not None:
            if horizon := problem.question.horizon:
                self._start = shifted(_round(self._end), horizon * -_GUESSED_HORIZONS)
            else:
                end = tick_of(self._end)
                self._start = _round(time_at(problem, end - _GUESSED_SHARE * (end - tick_of(first))))
            evidence += f", so all from {_shown(self._start)} on is taken as new. It may have learned from some of that"
        advice = "Name the first cutoff after its training with --since (since=), or make" if problem.cutoff else "Make"
        self._note("no_record", f"{evidence}.", f"{advice} a model that has a record with `sqlrel retrain`.")

    def _settled(self) -> Settled | None:
        problem = self._model.problem
        if not self._has_examples:
            evidence = f"The database has no table {problem.table!r}, so only the other tables were checked."
            self._note("no_outcomes", evidence, "Load the examples and their labels into it.")
        elif not problem.target:
            self._note("no_outcomes", "The model's task has no target, so its outcomes are unknown.")
        elif not problem.question.entity or (self._start is not None and self._end is not None):
            trained = [from_stored(each) for each in self._model.training.cutoffs] if self._model.training else []
            return settled_examples(self._task, trained, self._start, self._end_of_labels(), self._sample)
        return None

    def _end_of_labels(self) -> Time | None:
        """A label with no horizon is settled once it is there."""
        problem = self._model.problem
        if self._as_of is not None or not problem.question.horizon or self._end is None:
            return self._as_of
        step = pd.Timedelta(days=1) if problem.has_calendar else 1
        return self._end + step if self._end == _round(self._end) else self._end  # a last whole day is complete

    def _scores(self, settled: Settled) -> tuple[list[Period], list[Finding]]:
        is_new = np.ones(len(settled.y), dtype=bool)
        if settled.times is None:
            evidence = "With no cutoff, new examples cannot be told from those that the model learned from."
            self._note(
                "no_cutoff", f"{evidence} Any of those flatter the score.", "Monitor a source with only new ones."
            )
        elif self._start is not None:
            is_new = (settled.times >= self._start).to_numpy()
        if not is_new.any():
            self._note("nothing_settled", self._why_nothing_settled())
            return [], []
        performance = LivePerformance(self._estimator, settled, is_new)
        return performance.periods(), list(performance.findings())

    def _why_nothing_settled(self) -> str:
        problem, horizon = self._model.problem, self._model.problem.question.horizon
        if self._start is None:
            return f"Table {problem.table!r} has no labelled example."
        due = f" The first can settle at {_shown(shifted(self._start, horizon))}." if horizon else ""
        return f"No example from {_shown(self._start)} on has a settled outcome yet.{due}"

    def _drifts(self, settled: Settled | None) -> tuple[list[Drift], list[Finding]]:
        model, problem = self._model, self._model.problem
        if model.ranking:
            self._note("no_reference", "Drift is not checked in a ranker, whose candidates are meant to change.")
        if model.ranking or not model.ensemble.features:
            return [], []
        progress.report("Comparing the features")
        current = self._current(settled)
        if not len(current):
            self._note("no_new_examples", f"There is no new example in {problem.entities.name!r} to check for drift.")
            return [], []
        with self._task.db.engine.session() as session, budget.spending(session.budget()):

            def loaded(X: pd.DataFrame) -> Examples:
                rows = inputs.read_x(X.iloc[evenly(len(X), MAX_EXAMPLES)], input_columns(problem))
                return load_examples(session, problem, rows)

            now = cutoffs_of(problem, current).max() if problem.cutoff else None
            training = model.training
            if training and training.distributions:
                elapsed = _elapsed([from_stored(each) for each in training.cutoffs], now)
                return compare(model, Reference(training.distributions, training.n_entities, elapsed), loaded(current))
            if settled and settled.times is not None and (is_old := settled.times < self._start).any():
                earlier, times = loaded(settled.X[is_old]), settled.times[is_old]
                entities, values = entities_of(earlier), watched_values(problem, model.ensemble)
                if found := distributions_of(earlier, entities, model.long_histories, values):
                    reference = Reference(found, int(entities.max()) + 1, _elapsed([times.min(), times.max()], now))
                    return compare(model, reference, loaded(current))
        evidence = f"Drift was not checked, as that takes a record of at least {FEWEST_ENTITIES} earlier entities."
        self._note("no_reference", evidence)
        return [], []

    def _current(self, settled: Settled | None) -> pd.DataFrame:
        """The latest examples that are like those of the training."""
        problem, training = self._model.problem, self._model.training
        if problem.question.entity and settled and settled.has_unlabelled:  # the training had only labelled ones
            assert settled.times is not None
            is_new = settled.times >= self._start
            return settled.X[is_new][latest(settled.times[is_new], _FEWEST_CURRENT)]
        if problem.question.entity:
            if self._as_of is not None:
                return entities_at(self._task, self._as_of)
            with self._task.db.engine.session() as session, _without_end_warnings():
                end = end_of_data(session, problem)
            return entities_at(self._task, end)
        X = to_pandas(read_examples(self._task.db, problem, False, self._sample)[0])
        if not problem.cutoff:
            return X
        times = cutoffs_of(problem, X)
        is_new = times.notna() if self._as_of is None else times <= self._as_of
        if training:
            is_new &= times > from_stored(training.cutoffs[-1])
        elif self._start is not None:
            is_new &= times >= self._start
        return X[is_new][latest(times[is_new], _FEWEST_CURRENT)]


def _without_end_warnings() -> warnings.catch_warnings:
    """A checkup says in its own findings where the data ends, or has a gap."""
    return warnings.catch_warnings(action="ignore", category=SqlrelWarning)


def _elapsed(span: list[Time], now: Time | None) -> float:
    if now is None or now <= span[-1]:
        return 0.0
    return float((now - span[-1]) / (span[-1] - span[0])) if span[0] < span[-1] else math.inf


def _round(time: Time) -> Time:
    return time.floor("D") if isinstance(time, pd.Timestamp) else float(math.floor(time))


def _shown(time: Time) -> str:
    return show_time(time.floor("s") if isinstance(time, pd.Timestamp) else time)
