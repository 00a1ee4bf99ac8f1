"""Which examples to hold out, and which of the rest a model may learn from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sqlrel.errors import SqlrelError, resolve_name
from sqlrel.schema.problem import Problem
from sqlrel.task.frames import entity_columns
from sqlrel.task.schedule import label_times
from sqlrel.task.splitter import labels_to_split
from sqlrel.task.task import Task
from sqlrel.trees.folds import HELD_OUT_SHARE, Split, latest_near, settled_before

_MAX_FOLDS = 100
_ENOUGH_FOR_ONE_SPLIT = 1000
_FROM_SETTLED = ", learning only from labels settled by then"

Masks = list[Split]


@dataclass(frozen=True)
class Splits:
    method: str
    masks: Masks
    column: str | None = None  # says only which is which, and so is no feature


def make_splits(
    task: Task,
    X: pd.DataFrame,
    y: pd.Series,
    folds: int | None,
    column: str | None,
    seed: int,
    quick: bool = False,
    origins: int | None = None,
) -> Splits:
    """By the column given, and else by the task's splitter: `quick` runs fewer splits, and `origins` are by time."""
    problem = task.problem
    if [bool(folds), bool(column), bool(origins)].count(True) > 1:
        raise SqlrelError(
            "Give --folds or --split, not both." if not origins else "Give --origins with no --folds or --split."
        )
    if column:
        if column.casefold() in map(str.casefold, problem.outcome):
            raise SqlrelError(
                f"--split: {column!r} is part of the outcome. Split by a column that is known beforehand."
            )
        name = resolve_name(column, X.columns, f"--split: table {task.table!r} has no column")
        return _settled(problem, X, _by_column(problem, X, name))
    if origins and not problem.cutoff:
        raise SqlrelError("A backtest needs time. Name the cutoff with --cutoff, or give a --horizon.")
    labels, families = labels_to_split(task.db, problem, X, y)
    by_time, random = bool(origins or labels.split_by_time), np.random.default_rng(seed)
    is_one_enough = labels.take_time or (quick and len(X) >= _ENOUGH_FOR_ONE_SPLIT)
    n = origins or folds or (1 if is_one_enough or (by_time and entity_columns(problem, X)) else min(5, len(X)))
    if not by_time and (n > len(X) or len(X) < 2):
        raise SqlrelError(f"{len(X)} examples are too few for {max(n, 2)} folds.")
    masks = labels.splits_in_time(n, random) if origins else labels.splits(n, random)
    if len(masks) < n and (origins or (folds and labels.take_time)):
        raise SqlrelError(
            f"Only {len(masks)} cutoffs have earlier labels to learn from. Ask for at most so many, not {n}."
        )
    if not masks:
        raise _unsettled("the latest examples", problem)
    if not by_time:
        method = "a random fifth of the examples" if n == 1 else f"{len(masks)}-fold cross-validation"
    elif labels.are_apart or not (origins or n > 1):
        method = _latest(X, str(problem.cutoff), np.any([held_out for _, held_out in masks], axis=0))
    else:
        first = _first_time(X[problem.cutoff][masks[0][1]])
        method = f"{len(masks)} rolling origin{'s' * (len(masks) > 1)} from {first} on"
    if families and (labels.are_apart or not by_time):
        method += f", never learning from a row with the same {families.shared}"
    return Splits(method + _FROM_SETTLED * labels.take_time, masks)


def _settled(problem: Problem, X: pd.DataFrame, splits: Splits) -> Splits:
    """Without the training examples whose labels are still open at the first held-out cutoff."""
    if not (horizon := problem.question.horizon) or X[problem.cutoff].nunique() == 1:
        return splits
    times, ends = label_times(X[problem.cutoff], horizon)
    masks = [(training & settled_before(times, ends, held_out), held_out) for training, held_out in splits.masks]
    if not all(training.any() for training, _ in masks):
        raise _unsettled(splits.method, problem)
    return Splits(splits.method + _FROM_SETTLED, masks, splits.column)


def _unsettled(held_out: str, problem: Problem) -> SqlrelError:
    return SqlrelError(
        f"To score {held_out}, some labels must have settled before them, which takes {problem.question.horizon}. "
        "None has. Hold out only later examples, shorten the horizon, or leave out the score with --no-score."
    )


def _latest(X: pd.DataFrame, column: str, held_out: np.ndarray) -> str:
    return f"the {held_out.sum():,} examples with {column} from {_first_time(X[column][held_out])} on"


def _first_time(times: pd.Series) -> str:
    return str(times.min()).removesuffix(" 00:00:00")


def _by_time(problem: Problem, X: pd.DataFrame, column: str) -> Splits | None:
    """Holds out the latest examples, as near to a fifth as whole times allow. None if all have one time."""
    if (held_out := latest_near(pd.factorize(X[column], sort=True)[0], HELD_OUT_SHARE)) is None:
        return None
    if (horizon := problem.question.horizon) and column == problem.cutoff:
        times, ends = label_times(X[column], horizon)
        held_out &= times >= min(ends.min(), times.max())
    return Splits(_latest(X, column, held_out), [(~held_out, held_out)])


def _by_column(problem: Problem, X: pd.DataFrame, column: str) -> Splits:
    values = X[column]
    if values.isna().any():
        raise SqlrelError(f"--split: {column!r} is missing in {values.isna().sum():,} examples. Fill it in.")
    if column == problem.cutoff or values.dtype.kind == "M":
        if splits := _by_time(problem, X, column):
            return splits
        raise SqlrelError(f"--split: {column!r} has only one time, so none is the latest. Use --folds.")
    hidden = None if column in _joining_columns(problem) else column
    words = values.astype(str).str.strip().str.lower().to_numpy()
    if "test" in words and len(set(words)) > 1:
        training = words == "train" if "train" in words else words != "test"
        return Splits(f"the examples with {column} = test", [(training, words == "test")], hidden)
    if not 2 <= len(set(words)) <= _MAX_FOLDS:
        raise SqlrelError(f"--split: {column!r} must hold 'train' and 'test', dates, or 2 to {_MAX_FOLDS} fold names.")
    masks = [(words != word, words == word) for word in sorted(set(words))]
    return Splits(f"{len(masks)} folds given by {column}", masks, hidden)


def _joining_columns(problem: Problem) -> set[str]:
    """The columns that X cannot do without."""
    sides = [side for link in problem.schema.links for side in ((link.table, link.columns), (link.to, link.to_columns))]
    return {*problem.example_identity, *(name for table, names in sides if table == problem.table for name in names)}
