"""Scores a stored table in Python, with the rows and columns that the predictions view has."""

import csv
import re
from pathlib import Path
from typing import TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from sqlrel.errors import SqlrelError
from sqlrel.estimators.base import Classifier, Estimator, Regressor
from sqlrel.estimators.task import read_column
from sqlrel.files import replacing
from sqlrel.schema.tables import Column, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.export import carried_columns, prediction_names
from sqlrel.sql.scored_rows import Cutoff, scored_rows

# A spreadsheet runs a cell that starts like this, unless the cell is just a number.
_FORMULA = re.compile(r"(?![-+]?\d+(\.\d*)?$)[\s]*[=+\-@]|[\t\r]")


def score_table(estimator: Estimator, name: str | None, cutoff: Cutoff | None) -> pa.Table:
    model, db = estimator._fitted(), estimator.task.db
    db._include([name or model.problem.table])
    table = db.schema.table(name or model.problem.table)
    keys = carried_columns(model, table)
    names = [*keys, *sorted(estimator._reads.own - set(keys))] or table.column_names[:1]
    sortable = [each for each in names if model.problem.examples.column(each).type is not Type.OTHER]
    query = nodes.select(
        {column.name: _read(column, table) for column in map(model.problem.examples.column, names)},
        nodes.subquery(scored_rows(model.problem, table, cutoff, names), "t"),
        order=[nodes.ordered(nodes.column("t", each)) for each in sortable],
    )
    with db._engine.session() as session:
        rows = session.fetch(query, f"Cannot read table {table.name!r}")
    if isinstance(estimator, Classifier):
        shares = estimator.predict_proba(rows)
        outputs = dict(
            zip(prediction_names(model), [estimator.classes_[shares.argmax(axis=1)], *shares.T], strict=True)
        )
    elif isinstance(estimator, Regressor):
        outputs = {prediction_names(model)[0]: estimator.predict(rows)}
    else:
        outputs = dict(estimator.transform(rows).items())
    return pa.table({**{key: rows[key] for key in keys}, **outputs})


def _read(column: Column, table: Table) -> nodes.Node:
    """A scored table may hold as text what the example table holds as dates."""
    is_text = column.name in table.column_names and not table.column(column.name).type.is_moment
    return nodes.column("t", column.name) if is_text else read_column(column)


def check_format(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise SqlrelError(f"Cannot tell what to write to {path}. End its name in .csv or .parquet.")


def write_scores(scores: pa.Table, path: Path) -> None:
    with replacing(path) as draft:
        if path.suffix.lower() == ".parquet":
            try:
                pq.write_table(scores, draft)
            except pa.ArrowNotImplementedError as error:
                raise SqlrelError(f"Cannot write {path}: {error}. Write CSV, or give the table a key.") from None
        else:
            with draft.open("w", encoding="utf-8", newline="") as file:
                write_csv(scores, file)


def write_csv(scores: pa.Table, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_as_text, scores.column_names))
    for batch in scores.to_batches(65_536):
        writer.writerows(zip(*(map(_as_text, column.to_pylist()) for column in batch.columns), strict=True))


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
