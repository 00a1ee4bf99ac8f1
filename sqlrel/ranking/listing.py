"""Gives each example its list, a cutoff and a batch at a time, so that memory follows the candidates of a batch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlrel import progress
from sqlrel.compute.values import batch_size
from sqlrel.engines.base import Session
from sqlrel.models.model import logistic
from sqlrel.models.ranking import ListModel
from sqlrel.ranking.pairs import Finder, Pairs, by_cutoff, finding, loaded, pair_values
from sqlrel.sql.ranking.problems import pair_problem, tie_breaker

_FIRST_BATCH = 2000  # examples; it shows how many candidates each has


@dataclass(frozen=True)
class Listed:
    """Some examples' listed pairs, in the order of the examples and then of the ranks."""

    pairs: Pairs
    ranks: np.ndarray
    scores: np.ndarray
    values: np.ndarray  # feature by pair
    finder: Finder  # of their cutoff, until the next batch is asked for


def listed_pairs(session: Session, model: ListModel, rows: pa.Table, top: int) -> Iterator[Listed]:
    problem, sources, features = model.problem, model.ranking.sources, model.ensemble.features
    of_pairs, n_done, size = pair_problem(problem, sources), 0, _FIRST_BATCH
    room = batch_size(len(features) + len(of_pairs.examples.columns))
    with loaded(session.local, problem, rows) as examples:
        groups = by_cutoff(examples)
    for waiting in groups:
        with finding(session, problem) as finder:
            while True:  # with no rows, one empty batch gives the columns' types
                progress.report("Ranking", n_done, rows.num_rows)
                positions, waiting = waiting[:size], waiting[size:]
                pairs = finder.candidates(rows, positions, sources, top)
                values = pair_values(session, of_pairs, pairs, features)
                margins = model.ensemble.scores(values)[:, 0]
                best, ranks = best_of(pairs.examples, [margins, pairs.numbers(tie_breaker(problem, sources))], top)
                yield Listed(pairs.take(best), ranks, logistic(margins[best]), values[:, best], finder)
                n_done, size = n_done + len(positions), max(1, room * len(positions) // max(len(pairs), 1))
                if not len(waiting):
                    break


def best_of(examples: np.ndarray, scores: list[np.ndarray], top: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of each example's highest pairs, and their ranks. Later scores break ties, and then the order."""
    order = np.lexsort([*(-each for each in reversed(scores)), examples])
    ranks = 1 + np.arange(len(order)) - np.searchsorted(examples[order], examples[order])
    return order[ranks <= top], ranks[ranks <= top]


def as_lists(n_examples: int, examples: np.ndarray, items: pa.ChunkedArray) -> np.ndarray:
    """A list for each example, from items that are in order within their example."""
    lists = np.fromiter(([] for _ in range(n_examples)), dtype=object, count=n_examples)
    for example, item in zip(examples.tolist(), items.to_pylist(), strict=True):
        lists[example].append(item)
    return lists
