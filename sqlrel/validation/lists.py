"""The metrics of ranked lists, and the lists that an analyst would try before a model."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sqlrel.models.ranking import TARGET_ROWS, CandidateSource, SourceKind
from sqlrel.ranking.listing import as_lists, best_of
from sqlrel.ranking.pairs import by_cutoff, finding, loaded
from sqlrel.sql.ranking.problems import SCORE, item_name, source_columns
from sqlrel.task import inputs
from sqlrel.task.task import Task

POPULARITY, SAME_AGAIN = "popularity", "the same again"
_BATCH = 50_000


def list_metrics(
    truth: Iterable[Collection[Any]], listed: Collection[Sequence[Any]], top: int
) -> dict[str, np.ndarray]:
    """For each example, and NaN with no true item. As in RelBench, `map` divides by the most hits that would fit."""
    hits, sizes = np.zeros((len(listed), top), dtype=bool), np.zeros(len(listed))
    for row, (true, items) in enumerate(zip(map(set, truth), listed, strict=True)):
        hits[row, : len(items[:top])], sizes[row] = [item in true for item in items[:top]], len(true) or np.nan
    precisions, n_hits = hits * hits.cumsum(axis=1) / np.arange(1, top + 1), hits.sum(axis=1)
    return {
        "map": precisions.sum(axis=1) / np.minimum(sizes, top),
        "recall": n_hits / sizes,
        "precision": np.where(sizes > 0, n_hits / top, np.nan),
    }


def simple_lists(task: Task, X: pd.DataFrame, top: int, name: str) -> np.ndarray:
    """By POPULARITY, the items that most entities have had lately. For SAME_AGAIN, an entity's own come first."""
    problem, rows = task.problem, inputs.read_x(X, task.problem.examples.key)
    sources = [CandidateSource(SourceKind.OWN, SAME_AGAIN, top, (TARGET_ROWS,))] * (name == SAME_AGAIN)
    sources.append(CandidateSource(SourceKind.POPULAR, POPULARITY, top))
    columns, examples, items = source_columns(problem, sources), list[int](), list[Any]()
    with task.db.engine.session() as session:
        with loaded(session.local, problem, rows) as everyone:
            groups = by_cutoff(everyone)
        for group in groups:
            with finding(session, problem) as finder:
                for positions in np.array_split(group, len(group) // _BATCH + 1):
                    pairs = finder.candidates(rows, positions, sources, top)
                    scores = [np.nan_to_num(pairs.numbers(each[SCORE])) for each in columns]
                    best = pairs.take(best_of(pairs.examples, scores, top)[0])
                    examples += best.examples.tolist()
                    items += best.rows[item_name(problem)].to_pylist()
    return as_lists(len(X), examples, items)
