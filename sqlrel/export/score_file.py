"""Scores a stored table in Python, with the rows and columns that the predictions view has."""

import csv
import io
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sqlglot import exp

from sqlrel import budget, progress
from sqlrel.errors import SqlrelError
from sqlrel.export.model_query import carried_columns, feature_names, prediction_names
from sqlrel.export.queries import makes_predictions
from sqlrel.export.scored_rows import Cutoff, scored_rows
from sqlrel.export.scoring import Scorer, predictions
from sqlrel.features.compute import batch_size
from sqlrel.files import PathLike, replacing
from sqlrel.models.model import Model
from sqlrel.schema.tables import Column, Table, Type
from sqlrel.sql import nodes
from sqlrel.task.inputs import read_x
from sqlrel.task.reading import read_column

# A spreadsheet runs a cell that starts like this, unless the cell is just a number.
_FORMULA = re.compile(r"(?![-+]?\d+(\.\d*)?$)[\s]*[=+\-@]|[\t\r]")


def scored_batches(scorer: Scorer, name: str | None, cutoff: Cutoff | None) -> Generator[pa.Table, None, None]:
    """At least one batch. The engine sorts and keeps the rows, so that only a batch of them is ever in memory."""
    model, problem, db = scorer.model, scorer.checked_problem(), scorer.db
    if db._dialect == "spark":
        raise SqlrelError("On Spark, scores stay on the cluster. Use write_table(name), or predict(X) for a sample.")
    table, cutoff = scorer.stored_rows(name, cutoff)
    keys = carried_columns(model, table)
    names = [*keys, *sorted(scorer.reads.own - set(keys))] or table.column_names[:1]
    sortable = [each for each in names if problem.examples.column(each).type is not Type.OTHER]
    place = nodes.over(exp.RowNumber(), order=[nodes.ordered(nodes.column("t", each)) for each in sortable])
    columns = {f"c{i}": read_scored(problem.examples.column(each), table) for i, each in enumerate(names)}
    query = nodes.select({**columns, "place": place}, nodes.subquery(scored_rows(problem, table, cutoff, names), "t"))
    with db._engine.session() as session:
        stored = nodes.relation(session.materialise(query, f"Cannot read table {table.name!r}"), "t")
        [(n_rows,)] = session.rows(nodes.select({"n": nodes.count_rows()}, stored))
        with budget.spending(session.budget()):
            size = batch_size(len(model.ensemble.features) + len(model.classes) + len(names))
        for start in range(0, max(n_rows, 1), size):
            progress.report("Scoring", start, n_rows)
            place, bounds = nodes.column("t", "place"), ((">", start), ("<=", start + size))
            where = nodes.all_of(nodes.binary(place, sign, nodes.literal(bound)) for sign, bound in bounds)
            rows = session.fetch(
                nodes.select(nodes.columns_of("t", columns), stored, where=where, order=[nodes.ordered(place)])
            )
            rows = rows.rename_columns(names)
            with budget.spending(session.budget()):
                outputs = _outputs(model, scorer.batch_values(session, problem, read_x(rows, scorer.reads.own)))
            yield pa.table({**{key: rows[key] for key in keys}, **outputs})


def _outputs(model: Model, values: np.ndarray) -> dict[str, pa.Array]:
    if not makes_predictions(model):
        return dict(zip(feature_names(model), (pa.array(row, from_pandas=True) for row in values), strict=True))
    return dict(zip(prediction_names(model), predictions(model, values), strict=True))


def read_scored(column: Column, table: Table) -> nodes.Node:
    """A scored table may hold as text what the example table holds as dates."""
    is_text = column.name in table.column_names and not table.column(column.name).type.is_moment
    return nodes.column("t", column.name) if is_text else read_column(column)


def checked_format(path: PathLike) -> Path:
    if Path(path).suffix.lower() not in (".csv", ".parquet"):
        raise SqlrelError(f"Cannot tell what to write to {path}. End its name in .csv or .parquet.")
    return Path(path)


def write_scores(batches: Generator[pa.Table, None, None], path: Path) -> int:
    """Returns the number of rows."""
    with closing(batches), replacing(path) as draft:
        if path.suffix.lower() == ".csv":
            with draft.open("w", encoding="utf-8", newline="") as file:
                return write_csv(batches, file.write)
        first, n_rows = next(batches), 0
        try:
            with pq.ParquetWriter(draft, first.schema) as writer:
                for batch in chain([first], batches):
                    writer.write_table(batch)
                    n_rows += batch.num_rows
        except pa.ArrowNotImplementedError as error:
            raise SqlrelError(f"Cannot write {path}: {error}. Write CSV, or give the table a key.") from None
        return n_rows


def write_csv(batches: Iterator[pa.Table], write: Callable[[str], object]) -> int:
    n_rows = 0
    for done, scores in enumerate(batches):
        if not done:
            write(_as_lines([scores.column_names]))
        for batch in scores.to_batches(16_384):
            write(_as_lines(zip(*(column.to_pylist() for column in batch.columns), strict=True)))
        n_rows += scores.num_rows
    return n_rows


def _as_lines(rows: Iterable[Iterable[object]]) -> str:
    csv.writer(lines := io.StringIO(), lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    return lines.getvalue()


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
