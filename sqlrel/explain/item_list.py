"""A ranker's lists as rows, as its view has them, and with reasons if they are wanted."""

from collections.abc import Generator
from typing import Any

import pyarrow as pa

from sqlrel.explain.list_reasons import ListReasons
from sqlrel.export.list_query import list_keys, list_outputs
from sqlrel.export.list_scoring import ranked
from sqlrel.export.score_file import open_rows
from sqlrel.export.scored_rows import Cutoff, names_a_column
from sqlrel.export.scoring import Scorer
from sqlrel.ranking.listing import Listed
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.names import Names


def listed_items(
    scorer: Scorer, name: str | None, cutoff: Cutoff | None, top: int | None, n_reasons: int
) -> Generator[pa.Table, None, None]:
    """At least one batch. Memory holds the entities' keys, and the candidates of one batch of them."""
    table, cutoff = scorer.stored_rows(name, cutoff)
    with open_rows(scorer, name, cutoff) as stored:
        rows = pa.concat_tables(stored.batches())
    keys = list_keys(scorer.model.problem, cutoff is None or names_a_column(table, cutoff))
    rows = rows.group_by(rows.column_names, use_threads=False).aggregate([]).drop_null()
    for listed in ranked(scorer, rows, top):
        yield as_rows(scorer.model, listed, keys, n_reasons)


def as_rows(model: Any, listed: Listed, keys: list[str], n_reasons: int) -> pa.Table:
    rank, item, score = list_outputs(model.problem)
    columns = {name: listed.pairs.rows[name] for name in keys}
    columns |= {rank: pa.array(listed.ranks), item: listed.pairs.rows[item], score: pa.array(listed.scores)}
    names = Names(Dialect.max_name_length, columns)
    for place, cells in enumerate(ListReasons(model).of(listed, n_reasons) if n_reasons else (), start=1):
        columns[names.unique(f"reason_{place}")] = pa.array(cells, pa.string())
    return pa.table(columns)
