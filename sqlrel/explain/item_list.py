"""A ranker's lists: as the rows of its view, with reasons if they are wanted, or as explanations."""

from collections.abc import Generator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sqlrel.explain.explanation import Explanations
from sqlrel.explain.list_reasons import ListReasons
from sqlrel.export.list_query import list_keys, list_outputs
from sqlrel.export.list_scoring import ranked
from sqlrel.export.model_query import reads_of
from sqlrel.export.score_file import open_rows
from sqlrel.export.scored_rows import Cutoff, names_a_column
from sqlrel.export.scoring import Scorer
from sqlrel.models.model import Model
from sqlrel.ranking.listing import Listed
from sqlrel.ranking.pairs import Pairs
from sqlrel.sql.ranking.problems import pair_model
from sqlrel.task.frames import to_pandas
from sqlrel.wording.identifiers import MAX_NAME_LENGTH, Names


def listed_items(
    scorer: Scorer, name: str | None, cutoff: Cutoff | None, top: int | None, n_reasons: int
) -> Generator[pa.Table, None, None]:
    """At least one batch. Memory holds the entities' keys, and the candidates of one batch of them."""
    table, cutoff = scorer.stored_rows(name, cutoff)
    with open_rows(scorer, name, cutoff) as stored:
        rows = pa.concat_tables(stored.batches())
    keys = list_keys(scorer.model.problem, cutoff is None or names_a_column(table, cutoff))
    for listed in ranked(scorer, rows.drop_null(), top):
        yield as_rows(scorer.model, listed, keys, n_reasons)


def explain_items(scorer: Scorer, X: Any) -> Explanations:
    """An explanation for each listed item of each row of X. The frames' index has the row, rank and item."""
    batches, (rank, item, _) = list(ranked(scorer, X)), list_outputs(scorer.model.problem)
    pairs, ranks = Pairs.joined([each.pairs for each in batches]), np.concatenate([each.ranks for each in batches])
    pairs, ranks = pairs.take(order := np.argsort(pairs.examples, kind="stable")), ranks[order]
    frame, rows = to_pandas(pairs.rows), X.index[pairs.examples] if isinstance(X, pd.DataFrame) else pairs.examples
    frame.index = pd.MultiIndex.from_arrays([rows, ranks, frame[item]], names=[None, rank, item])
    model = pair_model(scorer.model)
    return Explanations(Scorer(model, reads_of(model), scorer.db), frame, None)


def as_rows(model: Model, listed: Listed, keys: list[str], n_reasons: int) -> pa.Table:
    rank, item, score = list_outputs(model.problem)
    columns = {name: listed.pairs.rows[name] for name in keys}
    columns |= {rank: pa.array(listed.ranks), item: listed.pairs.rows[item], score: pa.array(listed.scores)}
    names = Names(MAX_NAME_LENGTH, columns)
    for place, cells in enumerate(ListReasons(model).of(listed, n_reasons) if n_reasons else (), start=1):
        columns[names.unique(f"reason_{place}")] = pa.array(cells, pa.string())
    return pa.table(columns)
