"""A model's features and scores, computed a batch of examples at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sqlrel import budget, progress
from sqlrel.compute.examples import Examples, load_examples, require_columns
from sqlrel.compute.values import batch_size, compute_numbers
from sqlrel.engines.base import Session
from sqlrel.errors import SqlrelError, suggest
from sqlrel.export.scored_rows import Cutoff, usual_cutoff
from sqlrel.language.terms import Value
from sqlrel.models.model import Label, Model
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Table
from sqlrel.sql.features import Reads
from sqlrel.task import inputs
from sqlrel.task.binding import scored_table, with_checked_keys
from sqlrel.task.database import Database
from sqlrel.task.frames import with_cutoff
from sqlrel.task.schedule import end_of_data


@dataclass(frozen=True)
class Scorer:
    """A model, the columns that it reads, and the database to read them from, if it was given one."""

    model: Model
    reads: Reads
    connected: Database | None

    @property
    def db(self) -> Database:
        if self.connected is None:
            raise SqlrelError("This model was loaded without a database. Pass one: sqlrel.load(path, db).")
        return self.connected

    def checked_problem(self) -> Problem:
        return with_checked_keys(self.model.problem, self.reads, self.db)

    def stored_rows(self, name: str | None, cutoff: Cutoff | None) -> tuple[Table, Cutoff | None]:
        """The table to score in Python, and as of when. Entities are scored at the end of the data by default."""
        problem, db = self.model.problem, self.db
        table = scored_table(problem, db, name or problem.entities.name)
        if cutoff is None and usual_cutoff(problem, table, None):
            with db.engine.session() as session:
                return table, end_of_data(session, problem)
        return table, cutoff

    def values(self, X: Any) -> np.ndarray:
        """The model's features, feature by example."""
        return self.each_batch(X, np.transpose).T

    def each_batch(self, X: Any, convert: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """What `convert` makes of the features: a row per example."""
        model, problem, X = self.model, self.checked_problem(), with_cutoff(self.model.problem, X)
        rows = inputs.read_x(X, self.reads.own)
        require_columns(model.problem, self.reads.own, inputs.column_names(X))
        if not rows.num_rows or not model.ensemble.features:
            return convert(np.empty((len(model.ensemble.features), rows.num_rows)))
        with self.db.engine.session() as session, budget.spending(session.budget()):
            size, batches = batch_size(len(model.ensemble.features)), []
            if problem.cutoff and rows.num_rows > size:  # so that a refusal counts rows over all of X
                load_examples(session.local, problem, rows.select([problem.cutoff]))
            for start in range(0, rows.num_rows, size):
                progress.report("Scoring", start, rows.num_rows)
                batches.append(convert(self.batch_values(session, problem, rows.slice(start, size))))
        return np.concatenate(batches) if batches[1:] else batches[0]

    def batch_values(
        self, session: Session, problem: Problem, rows: pa.Table, features: Sequence[Value] | None = None
    ) -> np.ndarray:
        """Other `features` than the model's must read no further columns."""
        features = self.model.ensemble.features if features is None else features
        if not rows.num_rows or not features:
            return np.empty((len(features), rows.num_rows))
        with self.examples(session, problem, rows) as examples:
            return compute_numbers(examples, self.model.long_histories, features)

    @contextmanager
    def examples(self, session: Session, problem: Problem, rows: pa.Table) -> Iterator[Examples]:
        examples = load_examples(session, problem, rows)
        if {each.name for each in problem.schema.tables if each.symmetric} <= {table for table, _ in self.reads.stored}:
            examples.orient_once()
        yield examples
        for relation in (examples.relation, *examples.oriented.values()):
            session.drop(relation)


def position_of(model: Model, label: Label) -> int:
    if not model.classes:
        raise SqlrelError(f"A regressor has no class {label!r}. Leave the label out.")
    if label not in model.classes:
        raise SqlrelError(f"The model has no class {label!r}; {suggest(label, map(str, model.classes))}")
    return model.classes.index(label)


def predictions(model: Model, values: np.ndarray) -> list[pa.Array]:
    """The columns of the predictions view: for classes the likeliest, and then each one's probability."""
    if not model.classes:
        return [pa.array(column, from_pandas=True) for column in model.ensemble.outputs(values).T]
    shares = model.ensemble.probabilities(values)
    return [pa.array(model.classes).take(model.decide(shares)), *map(pa.array, shares.T)]
