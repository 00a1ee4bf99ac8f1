"""The splitter that every fit uses inside, for rows of X and for scikit-learn's `cv=`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sqlrel.errors import SqlrelError
from sqlrel.schema.problem import Problem
from sqlrel.sql.labels.lists import is_ranking
from sqlrel.task import inputs
from sqlrel.task.database import Database
from sqlrel.task.families import Families, find_families
from sqlrel.task.frames import as_frame, with_cutoff
from sqlrel.task.schedule import label_times
from sqlrel.trees.folds import Split
from sqlrel.trees.labels import Labels


def labels_to_split(db: Database, problem: Problem, X: pd.DataFrame, y: pd.Series) -> tuple[Labels, Families | None]:
    is_listed, times, ends = is_ranking(problem), None, None
    codes = np.zeros(len(y), dtype=int) if is_listed else pd.factorize(y, sort=True)[0]
    if cutoff := problem.cutoff:
        if cutoff not in X or X[cutoff].isna().any():
            raise SqlrelError(f"To split by time, every row of X needs its cutoff in {cutoff!r}. Fill it in.")
        horizon = problem.question.horizon
        times, ends = label_times(X[cutoff], horizon) if horizon else (pd.factorize(X[cutoff], sort=True)[0], None)
    labels, families = (
        Labels(codes[:, None].astype(float), np.ones(len(X)), times, ends),
        None if is_listed else find_families(db, problem, X, codes),
    )
    return (labels.in_families(families.numbers, families.span_cutoffs) if families else labels), families


@dataclass(frozen=True, eq=False, repr=False)
class Splitter:
    """By time if the cutoffs differ, and else into folds. It gives fewer splits if there are too few cutoffs."""

    db: Database
    problem: Problem
    n_splits: int
    random_state: int

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The positions of the training rows and of the held-out rows, for each split."""
        return ((np.flatnonzero(training), np.flatnonzero(held_out)) for training, held_out in self._masks(X, y))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits if X is None else len(self._masks(X, y))

    def _masks(self, X: Any, y: Any) -> list[Split]:
        if y is None:
            raise SqlrelError("The splitter needs y, to see which rows give away each other's labels: split(X, y).")
        X = as_frame(with_cutoff(self.problem, X))
        read = inputs.read_lists if is_ranking(self.problem) else inputs.read_y
        labels = labels_to_split(self.db, self.problem, X, read(y, len(X)))[0]
        if masks := labels.splits(self.n_splits, np.random.default_rng(self.random_state)):
            return masks
        if labels.take_time:
            raise SqlrelError(
                f"No label of X settles before the last cutoff, as that takes {self.problem.question.horizon}. "
                "Add earlier examples, or shorten the horizon."
            )
        raise SqlrelError(f"{len(X)} examples are too few to split.")

    def __deepcopy__(self, memo: dict[int, Any]) -> "Splitter":
        return self

    def __repr__(self) -> str:
        return f"Splitter(n_splits={self.n_splits})"
