"""Scores a stored table in Python, with the rows and columns that the predictions view has."""

import csv
import io
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sqlglot import exp

from sqlrel import budget, progress
from sqlrel.compute.values import batch_size, compute
from sqlrel.engines.base import Session
from sqlrel.errors import SqlrelError
from sqlrel.export.model_query import carried_columns, prediction_names
from sqlrel.export.queries import makes_predictions
from sqlrel.export.scored_rows import Cutoff, scored_rows
from sqlrel.export.scoring import Scorer, predictions
from sqlrel.files import PathLike, replacing
from sqlrel.files.kinds import FileKind
from sqlrel.language.terms import Value
from sqlrel.models.column_names import feature_names
from sqlrel.models.model import Model
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Column, Table, Type
from sqlrel.search.sampling import evenly
from sqlrel.sql import nodes
from sqlrel.task.inputs import read_x
from sqlrel.task.read_examples import read_column

# A spreadsheet runs a cell that starts like this, unless the cell is just a number.
_FORMULA = re.compile(r"(?![-+]?\d+(\.\d*)?$)[\s]*[=+\-@]|[\t\r]")


class StoredRows:
    """The rows to score. The engine sorts and keeps them, so that only a batch of them need be in memory."""

    def __init__(self, scorer: Scorer, session: Session, problem: Problem, table: Table, cutoff: Cutoff | None) -> None:
        self.scorer, self._session, self._problem, model = scorer, session, problem, scorer.model
        self._keys = carried_columns(model, table)
        self._names = names = [*self._keys, *sorted(scorer.reads.own - set(self._keys))] or table.column_names[:1]
        sortable = [each for each in names if problem.examples.column(each).type is not Type.OTHER]
        place = nodes.over(exp.RowNumber(), order=[nodes.ordered(nodes.column("t", each)) for each in sortable])
        self._columns = {f"c{i}": read_scored(problem.examples.column(each), table) for i, each in enumerate(names)}
        source = nodes.subquery(scored_rows(problem, table, cutoff, names, scorer.reads.stored), "t")
        query = nodes.select({**self._columns, "place": place}, source)
        self._stored = nodes.relation(session.materialise(query, f"Cannot read table {table.name!r}"), "t")
        [(self._n_rows,)] = session.rows(nodes.select({"n": nodes.count_rows()}, self._stored))
        with budget.spending(session.budget()):
            self.batch_size = batch_size(len(model.ensemble.features) + len(model.classes) + len(names))

    def batches(self) -> Iterator[pa.Table]:
        """At least one."""
        for start in range(0, max(self._n_rows, 1), self.batch_size):
            progress.report("Scoring", start, self._n_rows)
            bounds = ((">", start), ("<=", start + self.batch_size))
            yield self._fetch(nodes.all_of(nodes.binary(_place(), sign, nodes.literal(at)) for sign, at in bounds))

    def sample(self, size: int) -> pa.Table:
        """The same rows on every run, whatever the size of a batch."""
        if self._n_rows <= size:
            return self._fetch(None)
        places = (evenly(self._n_rows, size) + 1).tolist()
        return self._fetch(exp.In(this=_place(), expressions=[nodes.literal(each) for each in places]))

    def values(self, rows: pa.Table, features: Sequence[Value] | None = None) -> np.ndarray:
        """Feature by example; by default of the model's features."""
        with budget.spending(self._session.budget()):
            return self.scorer.batch_values(self._session, self._problem, self._inputs(rows), features)

    def categories(self, rows: pa.Table, wanted: Sequence[Value]) -> dict[Value, list[Any]]:
        if not wanted or not rows.num_rows:
            return {}
        with self.scorer.examples(self._session, self._problem, self._inputs(rows)) as examples:
            columns = compute(examples, self.scorer.model.long_histories, wanted)
        return {value: column.to_pylist() for value, column in zip(wanted, columns, strict=True)}

    def scored(self, rows: pa.Table, values: np.ndarray) -> pa.Table:
        with budget.spending(self._session.budget()):
            return pa.table({**{key: rows[key] for key in self._keys}, **_outputs(self.scorer.model, values)})

    def _inputs(self, rows: pa.Table) -> pa.Table:
        return read_x(rows, self.scorer.reads.own)

    def _fetch(self, where: nodes.Node | None) -> pa.Table:
        columns = nodes.columns_of("t", self._columns)
        query = nodes.select(columns, self._stored, where=where, order=[nodes.ordered(_place())])
        return self._session.fetch(query).rename_columns(self._names)


def _place() -> nodes.Node:
    return nodes.column("t", "place")


@contextmanager
def open_rows(scorer: Scorer, name: str | None, cutoff: Cutoff | None) -> Iterator[StoredRows]:
    problem, db = scorer.checked_problem(), scorer.db
    if db.dialect == "spark":
        raise SqlrelError("On Spark, scores stay on the cluster. Use write_table(name), or predict(X) for a sample.")
    table, cutoff = scorer.stored_rows(name, cutoff)
    with db.engine.session() as session:
        yield StoredRows(scorer, session, problem, table, cutoff)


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
    kind = FileKind.CSV if path.suffix.lower() == ".csv" else FileKind.PARQUET
    with closing(batches), replacing(path, kind) as draft:
        if kind is FileKind.CSV:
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
