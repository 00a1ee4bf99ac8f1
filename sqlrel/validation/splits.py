"""Which examples to hold out, and which of the rest a model may learn from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sqlrel.errors import SqlrelError, resolve_name
from sqlrel.schema.problem import Problem
from sqlrel.task.frames import entity_columns
from sqlrel.task.schedule import label_times, show_time
from sqlrel.task.task import Task
from sqlrel.trees.folds import Split, inner_folds, latest_near, settled_before

_MAX_FOLDS = 100
_HELD_OUT_SHARE = 0.2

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
    """By the column, folds or origins given; else by time where that matters; else by folds, and `quick` runs fewer."""
    problem, cutoff = task._problem, task.cutoff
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
    # Labels that take time overlap, and random folds would train on the held-out examples' own future.
    takes_time = bool(cutoff and task.horizon and X[cutoff].nunique() > 1)
    if n_origins := origins or (folds if takes_time else None):
        return _settled(problem, X, _by_origins(problem, X, n_origins))
    if cutoff and not folds and (takes_time or entity_columns(problem, X)) and (splits := _by_time(problem, X, cutoff)):
        return _settled(problem, X, splits)
    n_folds = folds or min(5, len(X))
    if n_folds > len(X) or n_folds < 2:
        raise SqlrelError(f"{len(X)} examples are too few for {max(n_folds, 2)} folds.")
    held_out = inner_folds(pd.factorize(y, sort=True)[0], n_folds, np.random.default_rng(seed))
    if quick and not folds and len(X) >= 1000:
        return Splits("a random fifth of the examples", [(~held_out[0], held_out[0])])
    return Splits(f"{n_folds}-fold cross-validation", [(~fold, fold) for fold in held_out])


def _settled(problem: Problem, X: pd.DataFrame, splits: Splits) -> Splits:
    """Without the training examples whose labels are still open at the first held-out cutoff."""
    if not (horizon := problem.question.horizon) or X[problem.cutoff].nunique() == 1:
        return splits
    times, ends = label_times(X[problem.cutoff], horizon)
    masks = [(training & settled_before(times, ends, held_out), held_out) for training, held_out in splits.masks]
    if not all(training.any() for training, _ in masks):
        raise SqlrelError(
            f"To score {splits.method}, some labels must have settled before them, which takes {horizon}. None has. "
            "Hold out only later examples, shorten the horizon, or leave out the score with --no-score."
        )
    return Splits(f"{splits.method}, learning only from labels settled by then", masks, splits.column)


def _by_time(problem: Problem, X: pd.DataFrame, column: str) -> Splits | None:
    """Holds out the latest examples, as near to a fifth as whole times allow. None if all have one time."""
    if (held_out := latest_near(pd.factorize(X[column], sort=True)[0], _HELD_OUT_SHARE)) is None:
        return None
    if (horizon := problem.question.horizon) and column == problem.cutoff:
        times, ends = label_times(X[column], horizon)
        held_out &= times >= min(ends.min(), times.max())
    first = str(X[column][held_out].min()).removesuffix(" 00:00:00")
    return Splits(f"the {held_out.sum():,} examples with {column} from {first} on", [(~held_out, held_out)])


def _by_origins(problem: Problem, X: pd.DataFrame, n: int) -> Splits:
    """The latest cutoffs in n stretches. Each is predicted by a model of all that came before it."""
    if not problem.cutoff:
        raise SqlrelError("A backtest needs time. Name the cutoff with --cutoff, or give a --horizon.")
    places, distinct = pd.factorize(X[problem.cutoff], sort=True)
    n_usable = len(distinct) - 1
    if horizon := problem.question.horizon:
        times, ends = label_times(pd.Series(distinct), horizon)
        n_usable = int((times >= ends[0]).sum())
    if n > n_usable:
        raise SqlrelError(
            f"Only {n_usable} cutoffs have earlier labels to learn from. Ask for at most so many, not {n}."
        )
    size = max(1, min(n_usable // n, round(len(distinct) * min(_HELD_OUT_SHARE, 0.5 / n))))
    starts = range(len(distinct) - n * size, len(distinct), size)
    masks = [(places < start, (places >= start) & (places < start + size)) for start in starts]
    return Splits(f"{n} rolling origin{'s' * (n > 1)} from {show_time(distinct[starts[0]])} on", masks)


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
