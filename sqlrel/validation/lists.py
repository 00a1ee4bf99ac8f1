"""The metrics of ranked lists, and the lists that an analyst would try before a model."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sqlrel.models.ranking import TARGET_ROWS, Source, SourceKind
from sqlrel.ranking.listing import as_lists, best_of
from sqlrel.ranking.pairs import by_cutoff, finding, loaded
from sqlrel.sql.ranking.problems import SCORE, item_name, source_columns
from sqlrel.task import inputs
from sqlrel.task.task import Task

POPULARITY, SAME_AGAIN = "popularity", "the same again"
MAP, RECALL, PRECISION = range(3)
_BATCH = 50_000


def list_scores(truth: Sequence[Collection[Any]], listed: Sequence[Sequence[Any]], top: int) -> np.ndarray:
    """Example by metric. As in RelBench, the precisions at the hits are divided by the most hits that fit."""
    hits, sizes = np.zeros((len(truth), top), dtype=bool), np.zeros(len(truth))
    for row, (true, items) in enumerate(zip(map(set, truth), listed, strict=True)):
        hits[row, : len(items[:top])], sizes[row] = [item in true for item in items[:top]], len(true)
    precisions = hits * hits.cumsum(axis=1) / np.arange(1, top + 1)
    sizes[sizes == 0] = np.nan  # an example with no item is not scored
    n_hits = hits.sum(axis=1) + 0 * sizes
    return np.column_stack([precisions.sum(axis=1) / np.minimum(sizes, top), n_hits / sizes, n_hits / top])


def simple_lists(task: Task, X: pd.DataFrame, top: int) -> dict[str, np.ndarray]:
    """The items that are popular lately; and the entity's own, filled up with those."""
    problem, rows = task._problem, inputs.read_x(X, task._problem.examples.key)
    sources = [Source(SourceKind.POPULAR, POPULARITY, top), Source(SourceKind.OWN, SAME_AGAIN, top, (TARGET_ROWS,))]
    sources = sources[: 2 - problem.question.new_only]
    scores, found = [each[SCORE] for each in source_columns(problem, sources)], np.empty((len(sources), len(X)), object)
    with task.db._engine.session() as session:
        with loaded(session.local, problem, rows) as examples:
            groups = by_cutoff(examples)
        for group in groups:
            with finding(session, problem) as finder:
                for positions in np.array_split(group, len(group) // _BATCH + 1):
                    pairs = finder.candidates(rows, positions, sources, top)
                    owners = np.searchsorted(positions, pairs.examples)
                    by = [np.nan_to_num(pairs.numbers(name)) for name in scores]
                    for i, lists in enumerate(found):
                        best = best_of(owners, by[i::-1], top)[0]
                        lists[positions] = as_lists(
                            len(positions), owners[best], pairs.rows[item_name(problem)].take(best)
                        )
    return {source.name: lists for source, lists in zip(sources, found, strict=True)}
