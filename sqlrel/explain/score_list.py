"""A list of a table's rows with their scores: all of them or the highest, and with reasons if they are wanted."""

from collections.abc import Generator, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from sqlrel.explain.reasons import Reasons, pushes
from sqlrel.export.model_query import prediction_names
from sqlrel.export.score_file import StoredRows, open_rows
from sqlrel.export.scored_rows import Cutoff
from sqlrel.export.scoring import Scorer, position_of
from sqlrel.models.column_names import identifying_columns
from sqlrel.models.model import Label, Model
from sqlrel.wording.identifiers import MAX_NAME_LENGTH, Names

_N_COMPARED = 2000  # rows that say what is typical
_MAX_WORDED = 20_000  # rows at a time, as their text takes far more room than their numbers


def listed_batches(
    scorer: Scorer, name: str | None, cutoff: Cutoff | None, top: int | None, n_reasons: int, label: Label | None
) -> Generator[pa.Table, None, None]:
    """At least one batch. Memory holds a batch and the `top` rows, however many are scored."""
    model = scorer.model
    position = None if label is None else position_of(model, label)
    if position is None and top and len(model.classes) == 2:
        position = 1
    with open_rows(scorer, name, cutoff) as stored:
        batches = stored.batches() if top is None else _parts(_highest(stored, top, position), stored.batch_size)
        if not n_reasons:
            yield from (stored.scored(rows, stored.values(rows)) for rows in batches)
            return
        reasons = Reasons(model, partial(stored.values, stored.sample(_N_COMPARED)))
        # Each feature brings up to two more numbers, and its contribution.
        for rows in (part for batch in batches for part in _parts(batch, min(stored.batch_size // 4, _MAX_WORDED))):
            numbers = stored.values(rows, reasons.numbers)
            values = numbers[: len(model.ensemble.features)]
            added = pushes(model, values, position, is_ranked=top is not None)
            texts = reasons.of(numbers, stored.categories(rows, reasons.categories), added, n_reasons)
            listed = stored.scored(rows, values)
            for column, cells in zip(_reason_names(model, n_reasons), texts, strict=True):
                listed = listed.append_column(column, pa.array(cells, pa.string()))
            yield listed


def _highest(stored: StoredRows, n: int, position: int | None) -> pa.Table:
    """Best first. Rows come in the order of their keys, and stable sorts keep that order among equal scores."""
    parts: list[pa.Table] = []
    scores: list[np.ndarray] = []

    def keep_the_best() -> None:
        joined = np.concatenate(scores)
        best = np.argsort(-joined, kind="stable")[:n]
        parts[:], scores[:] = [pa.concat_tables(parts).take(best)], [joined[best]]

    for rows in stored.batches():
        parts.append(rows)
        scores.append(_ranking_scores(stored.scorer.model, stored.values(rows), position))
        if sum(map(len, scores)) >= 2 * n:  # sooner, a long list would be sorted again for every batch
            keep_the_best()
    keep_the_best()
    return parts[0]


def _ranking_scores(model: Model, values: np.ndarray, position: int | None) -> np.ndarray:
    if not model.classes:
        return model.ensemble.numbers(values)[:, 0]
    shares = model.ensemble.probabilities(values)
    return shares.max(axis=1) if position is None else shares[:, position].copy()  # a view would keep them all


def _parts(rows: pa.Table, size: int) -> Iterator[pa.Table]:
    return (rows.slice(start, size) for start in range(0, max(rows.num_rows, 1), size))


def _reason_names(model: Model, n: int) -> list[str]:
    names = Names(MAX_NAME_LENGTH, taken=[*identifying_columns(model.problem), *prediction_names(model)])
    return [names.unique(f"reason_{place}") for place in range(1, n + 1)]
