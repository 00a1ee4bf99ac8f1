"""A fitted estimator's features and scores, computed a batch of examples at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sqlrel import budget, progress
from sqlrel.engines.base import Session
from sqlrel.errors import SqlrelError
from sqlrel.export import score_file
from sqlrel.export.model_query import feature_names
from sqlrel.export.scored_rows import Cutoff
from sqlrel.features.compute import batch_size, compute_numbers
from sqlrel.features.examples import load_examples, require_columns
from sqlrel.files import PathLike
from sqlrel.models.model import Model
from sqlrel.schema.problem import Problem
from sqlrel.sql.features import Reads
from sqlrel.task import inputs
from sqlrel.task.binding import with_checked_keys
from sqlrel.task.task import Task


class Predicting:
    task: Task
    _reads: Reads

    def _fitted(self) -> Model:
        raise NotImplementedError

    def _values(self, X: Any) -> np.ndarray:
        """The model's features, feature by example."""
        return self._each_batch(X, np.transpose).T

    def _each_batch(self, X: Any, convert: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """What `convert` makes of the features: a row per example."""
        model, problem, X = self._fitted(), self._checked_problem(), inputs.as_table(X)
        rows = inputs.read_x(X, self._reads.own)
        require_columns(model.problem, self._reads.own, inputs.column_names(X))
        if not rows.num_rows or not model.ensemble.features:
            return convert(np.empty((len(model.ensemble.features), rows.num_rows)))
        with self.task.db._engine.session() as session, budget.spending(session.budget()):
            size, batches = batch_size(len(model.ensemble.features)), []
            if problem.cutoff and rows.num_rows > size:  # so that a refusal counts rows over all of X
                load_examples(session.local, problem, rows.select([problem.cutoff]))
            for start in range(0, rows.num_rows, size):
                progress.report("Scoring", start, rows.num_rows)
                batches.append(convert(self._batch_values(session, problem, rows.slice(start, size))))
        return np.concatenate(batches) if batches[1:] else batches[0]

    def _checked_problem(self) -> Problem:
        model = self._fitted()
        if self.task is None:
            raise SqlrelError("This model was loaded without a database. Pass one: sqlrel.load(path, db).")
        return with_checked_keys(model.problem, self._reads, self.task.db)

    def _batch_values(self, session: Session, problem: Problem, rows: pa.Table) -> np.ndarray:
        model = self._fitted()
        if not rows.num_rows or not model.ensemble.features:
            return np.empty((len(model.ensemble.features), rows.num_rows))
        examples = load_examples(session, problem, rows)
        if {each.name for each in problem.schema.tables if each.symmetric} <= {
            table for table, _ in self._reads.stored
        }:
            examples.orient_once()
        values = compute_numbers(examples, model.hubs, model.ensemble.features)
        for relation in (examples.relation, *examples.oriented.values()):
            session.drop(relation)
        return values

    def transform(self, X: Any) -> pd.DataFrame:
        """The features that the model uses, a column each, as its features view has them."""
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(self._values(X).T, columns=feature_names(self._fitted()), index=index)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(feature_names(self._fitted()), dtype=object)

    def write_predictions(self, path: PathLike, table: str | None = None, cutoff: Cutoff | None = None) -> int:
        """Streams the rows of `to_sql` into a .csv or .parquet file, in bounded memory, and returns their number."""
        return score_file.write_scores(score_file.scored_batches(self, table, cutoff), score_file.checked_format(path))
