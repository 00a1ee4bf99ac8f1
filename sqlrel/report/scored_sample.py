"""A fitted model, and what it says of a sample of the labelled examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sqlrel import progress
from sqlrel.errors import SqlrelError, warn
from sqlrel.estimators.base import Estimator
from sqlrel.estimators.summary import SummaryClassifier, SummaryRegressor
from sqlrel.export.queries import makes_predictions
from sqlrel.language.terms import Value
from sqlrel.models.model import Ensemble, Model
from sqlrel.report.phrases import percent
from sqlrel.schema.tables import Kind
from sqlrel.search.sampling import evenly
from sqlrel.sql.features import Reads
from sqlrel.task import inputs
from sqlrel.task.binding import bind
from sqlrel.task.frames import as_frame, with_cutoff
from sqlrel.validation.yardsticks import yardstick_of

MAX_SAMPLE = 10_000
_WHOLE_HORIZON = 0.9  # as months differ in length


@dataclass(frozen=True, eq=False)
class ScoredSample:
    estimator: Estimator
    X: pd.DataFrame
    y: pd.Series
    values: np.ndarray  # feature by example; none for a ranker, whose features are of pairs
    n_examples: int  # of which X is a sample

    @property
    def model(self) -> Model:
        return self.estimator.fitted_model()

    @property
    def predicts(self) -> bool:
        return makes_predictions(self.model)

    @property
    def is_summary(self) -> bool:
        return isinstance(self.estimator, SummaryClassifier | SummaryRegressor)

    @property
    def is_sampled(self) -> bool:
        return len(self.y) < self.n_examples

    def how_many(self, n: int) -> str:
        """So many of X. A count in a sample would be mistaken for one in the database, so that is a share."""
        return f"{percent(n / len(self.y))} of examples" if self.is_sampled else f"{n:,} example{'s' * (n != 1)}"

    @cached_property
    def truth(self) -> np.ndarray:
        """Example by output: 1 in the column of its class, or else its number; for a wait, whether it ended."""
        labels, classes = self.y.to_numpy()[:, None], self.model.classes
        truth = (labels == np.array(classes, dtype=labels.dtype) if classes else labels).astype(float)
        return yardstick_of(self.model).outcomes(truth)

    def values_of(self, features: Sequence[Value], X: pd.DataFrame) -> np.ndarray:
        """Some of the model's features for other examples, feature by example."""
        some = replace(self.model, ensemble=Ensemble(tuple(features), (0.0,) * len(features)))
        return replace(self.estimator.scorer(), model=some).values(X)

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Shaped like `truth`."""
        ensemble = self.model.ensemble
        if ensemble.hazard:
            return 1 - np.exp(-ensemble.hazard.cumulative[-1] * ensemble.numbers(values))
        return ensemble.probabilities(values) if self.model.classes else ensemble.numbers(values)


def check_database(estimator: Estimator) -> None:
    """A report searches again, and so reads more than the model's own features do."""
    problem = estimator.fitted_model().problem
    if estimator.task is None:
        raise SqlrelError("A report needs the model's database. Pass one: sqlrel.load(path, db).")
    tables = problem.stored_schema.tables
    columns = {(table.name, each.name) for table in tables for each in table.columns if each.kind is not Kind.NONE}
    bind(problem, Reads(set(), columns), estimator.task.db)


def labelled_examples(estimator: Estimator, X: Any, y: Any) -> tuple[pd.DataFrame, pd.Series]:
    """Those given, or else the task's, without any of a class that the model does not know."""
    if (X is None) != (y is None):
        raise SqlrelError("Give both X and y, or neither for all of the task's labelled examples.")
    if X is None:
        X, y = estimator.task.examples()
    X = as_frame(with_cutoff(estimator.task.problem, X))
    y = (inputs.read_lists if estimator.fitted_model().ranking else inputs.read_y)(y, len(X))
    if not len(X):
        raise SqlrelError("X has no rows to report on.")
    if classes := estimator.fitted_model().classes:
        known = y.isin(classes).to_numpy()
        if y[known].nunique() < 2:
            raise SqlrelError(
                f"A report needs examples of two of the model's classes, such as {classes[0]!r} and {classes[1]!r}. "
                "Use the database, or the X and y, that the model was fitted on."
            )
        if not known.all():
            warn(f"{(~known).sum():,} examples are left out of the report, as the model does not know their class.")
        X, y = X[known], y[known].infer_objects()
    elif not estimator.fitted_model().ranking:
        y = pd.Series(inputs.read_numbers(y, len(y))[:, 0])
    return X.reset_index(drop=True), y.reset_index(drop=True)


def score_sample(estimator: Estimator, X: pd.DataFrame, y: pd.Series) -> ScoredSample:
    progress.report("Computing the model's features")
    # A class too rare for the sample still gets one example.
    firsts = y.drop_duplicates().index if estimator.fitted_model().classes else []
    settled = _settled(estimator.fitted_model(), X, y)
    chosen = np.union1d(settled[evenly(len(settled), MAX_SAMPLE)], firsts).astype(int)
    sample = X.iloc[chosen].reset_index(drop=True)
    values = np.empty((0, len(sample))) if estimator.fitted_model().ranking else estimator.feature_values(sample)
    return ScoredSample(estimator, sample, y.iloc[chosen].reset_index(drop=True), values, len(y))


def _settled(model: Model, X: pd.DataFrame, y: pd.Series) -> np.ndarray:
    """Positions. Of waits, those that were watched to the horizon, so that all had the same time to end."""
    hazard = model.ensemble.hazard
    if not hazard or not (is_cut_short := (y < 0) & (-y < _WHOLE_HORIZON * hazard.waits[-1])).any():
        return np.arange(len(X))
    cutoffs = X[model.problem.cutoff]
    return np.flatnonzero(
        is_settled if (is_settled := cutoffs < cutoffs[is_cut_short].min()).any() else cutoffs.notna()
    )
