"""Runs a model's SQL on a live database, and compares the result with Python's on a sample of rows."""

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
from sqlglot import exp

from sqlrel.engines import spark
from sqlrel.engines.duckdb import Engine
from sqlrel.errors import SqlrelError, SqlrelWarning
from sqlrel.export.copying import Copier
from sqlrel.export.dialects import DIALECTS
from sqlrel.export.list_scoring import listed_columns
from sqlrel.export.model_query import Scored, entity_keys, stored_keys
from sqlrel.export.queries import Query, all_queries, scores_now
from sqlrel.export.scored_rows import scored_columns, select_scored
from sqlrel.export.scoring import Scorer, predictions
from sqlrel.export.targets import Opened, Target, dialect_of, located
from sqlrel.export.views import View
from sqlrel.models.column_names import feature_names
from sqlrel.schema.file import SchemaFile
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Column, Table, Type
from sqlrel.sources.source import open_source
from sqlrel.sources.transfer import MAX_ROWS
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.dialects.warehouse import Warehouse
from sqlrel.sql.nodes import Node
from sqlrel.sql.printing import printed
from sqlrel.sql.statement import Statement
from sqlrel.task.binding import bind, scored_table, tables_read
from sqlrel.task.database import Database
from sqlrel.task.samples import refuse_inexact

SAMPLE_SIZE = 200
SAMPLED_ROWS = 500_000  # about how many rows of a larger warehouse are copied
TOLERANCE = 1e-9


def place_of(db: Database) -> object:
    """Where the database keeps its tables; None for a copy of files or frames, and for a pickled copy."""
    if isinstance(db.engine, spark.Engine):
        return db.engine.owner
    if db.opened and isinstance(dialect := DIALECTS[db.dialect], Warehouse):
        return Opened(db.opened.connection, dialect)
    if db.address or db.dialect != "duckdb":
        return db.address
    is_borrowed = isinstance(db.engine, Engine) and db.engine.is_borrowed
    return db.engine if is_borrowed else db.file


@dataclass(frozen=True)
class Expectation:
    """Some rows, what Python gives for them, and the model's queries for just those rows."""

    columns: dict[str, Column]  # those that identify a row
    keys: list[tuple[Any, ...]]
    queries: list[Query]
    expected: dict[str, list[list[Any]]]  # for each query's role, its output columns

    def compare(self, target: Target, view: View) -> None:
        """Reads a view of one of the queries, and refuses it at the first value that is not Python's."""
        query, columns = view.query, self.columns
        selected = [_comparable(target.dialect, nodes.column("v", name), column) for name, column in columns.items()]
        selected += nodes.columns_of("v", query.outputs).values()
        reading = nodes.select(
            {f"c{i}": node for i, node in enumerate(selected)}, nodes.relation(view.name, "v", view.schema)
        )
        by_key = defaultdict(list)
        for row in target.run(printed(target.dialect, reading), f"The SQL of the {query.role} fails in {target}"):
            by_key[tuple(map(_plain, row, columns.values()))].append(row[len(columns) :])
        for key, wanted in zip(self.keys, zip(*self.expected[query.role], strict=True), strict=True):
            if not any(all(map(_agree, wanted, row)) for row in by_key[key]):
                which = ", ".join(f"{name} = {value!r}" for name, value in zip(columns, key, strict=True))
                raise SqlrelError(
                    f"The {query.role} in {target} differ from Python's, so no view was created: for {which}, "
                    f"{_difference(query, wanted, by_key[key])}. If the data did not change meanwhile, it is stored "
                    "otherwise than where the model was learned; learn the model from this database."
                )


def draw_sample(scorer: Scorer, place: object, scored: Scored, home: str | None = None) -> Expectation:
    """From what the target holds now."""
    model, dialect = scorer.model, dialect_of(place)
    if scores_now(model, scored):
        scored = replace(scored, cutoff=datetime.now(UTC))  # both sides must score the same moment
    if isinstance(place, Opened):
        live = _reading_warehouse(scorer, place, scored.table, home)
    else:
        live = _reading(scorer, place, scored.table)
    table = scored_table(live.model.problem, live.db, scored.table.name)
    names = {name.casefold() for name in table.column_names}
    columns = {name: table.column(name) for name in stored_keys(model, scored) if name.casefold() in names}
    columns = {name: column for name, column in columns.items() if column.type is not Type.OTHER}
    keys, rows = _some_rows(live, replace(scored, table=table), columns)
    among = _among(dialect, columns, keys, {*entity_keys(model, scored), model.problem.cutoff})
    queries = [query for query in all_queries(model, dialect, replace(scored, among=among)) if query.outputs]
    if model.ranking:  # the lists alone, where a row is known by its rank too
        rank, (examples, ranks, listed) = queries[-1].keys[-1], listed_columns(live, rows)
        keys = [(*keys[example], place) for example, place in zip(examples, ranks, strict=True)]
        return Expectation(columns | {rank: Column(rank, Type.INTEGER)}, keys, queries[-1:], {"predictions": listed})
    values = live.values(rows)
    features = dict(zip(feature_names(model), values.tolist(), strict=True))
    expected = {
        query.role: [column.to_pylist() for column in predictions(model, values)]
        if query.role == "predictions"
        else [features[name] for name in query.outputs]
        for query in queries
    }
    return Expectation(columns, keys, queries, expected)


def _among(
    dialect: Dialect, columns: dict[str, Column], keys: list[tuple[Any, ...]], telling: set[str | None]
) -> Node | None:
    """A condition that the sample's rows meet, and few others. `telling` names the columns that tell most apart."""
    lists, parts = list[Node](), list[list[Node]]()
    for (name, column), values in zip(columns.items(), zip(*keys, strict=True), strict=True):
        stored = nodes.column("t", column.name)
        if column.type in (Type.INTEGER, Type.TEXT) and None not in values:  # in a form that can use an index
            known = list(map(nodes.literal, sorted(set(values))))
            lists.append(exp.In(this=dialect.read(stored, column), expressions=known))
        if name in telling and (column.type in (Type.INTEGER, Type.TEXT) or column.type.is_moment):
            own = _comparable(dialect, stored, column)
            parts.append(
                [nodes.is_null(own) if v is None else nodes.binary(own, "=", dialect.constant(v)) for v in values]
            )
    if len(lists) == len(columns) == 1:
        return lists[0]
    # A list for each column lets in every combination: for an entity and a cutoff, most of the table.
    return nodes.all_of([*lists, nodes.any_of(map(nodes.all_of, zip(*parts, strict=True)))])


def _reading(scorer: Scorer, place: object, scored: Table) -> Scorer:
    """The model, reading what the target holds now."""
    model, own = scorer.model, scorer.connected
    if spark.is_spark(place) or isinstance(place, Engine):
        if own is None:
            raise SqlrelError("To verify on Spark, load the model with a database that holds the same rows.")
        return scorer
    settings = own.settings if own and place_of(own) == located(place) else SchemaFile()
    starts = sorted({*(each.name for each in scored.sources), *tables_read(model.problem, scorer.reads)})
    return _bound(scorer, Database(open_source(place, {}, settings, starts), settings, {}, starts))


def _reading_warehouse(scorer: Scorer, place: Opened, scored: Table, home: str | None) -> Scorer:
    """It reads a sample of the entities, unless the tables are small or the model reads other entities' rows."""
    copier = Copier(place, scorer, scored, home)

    def reading(max_rows: int) -> Scorer:
        with warnings.catch_warnings(action="ignore", category=SqlrelWarning):  # they are about learning from the copy
            live = _bound(scorer, Database(copier.copy(max_rows), SchemaFile(), {}, ()))
        refuse_inexact(live.model.problem, live.model.ensemble.features)
        return live

    if copier.n_rows > SAMPLED_ROWS:
        with suppress(SqlrelError):
            return reading(SAMPLED_ROWS)
    try:
        return reading(MAX_ROWS)
    except SqlrelError as error:
        if copier.n_rows <= MAX_ROWS:
            raise
        raise SqlrelError(
            f"To verify the SQL, Python would copy {copier.n_rows:,} rows, and it takes at most {MAX_ROWS:,}. "
            "Verify on a smaller copy of the tables (source_schema=), and then give verify=False. "
            f"A sample of the entities does not do: {str(error).partition('. ')[0].rstrip('.')}."
        ) from error


def _bound(scorer: Scorer, db: Database) -> Scorer:
    problem = bind(_with_zones_of(db, scorer.model.problem), scorer.reads, db)
    return Scorer(replace(scorer.model, problem=problem), scorer.reads, db)


def _with_zones_of(db: Database, problem: Problem) -> Problem:
    """An unzoned time counts as UTC, so it can stand for a zoned one, as in SQLite it must."""
    schema = problem.schema
    for name in set(schema.table_names) & set(db.schema.table_names):
        unzoned = {column.name for column in db.schema.table(name).columns if column.type is Type.TIMESTAMP}
        for column in schema.table(name).columns:
            if column.type is Type.ZONED and column.name in unzoned:
                schema = schema.with_table(schema.table(name).with_column(replace(column, type=Type.TIMESTAMP)))
    return replace(problem, schema=schema)


def _some_rows(live: Scorer, scored: Scored, columns: dict[str, Column]) -> tuple[list[tuple[Any, ...]], pa.Table]:
    """Some rows that have a cutoff: what identifies each, and the columns that the model reads."""
    problem, needed = live.model.problem, sorted(live.reads.own)
    dialect = live.db.engine.dialect
    statement = Statement(problem, dialect)
    own = scored_columns(statement, scored.table, scored.cutoff, needed)
    keys = [_comparable(dialect, nodes.column("t", column.name), column) for column in columns.values()]
    selected = {f"c{i}": node for i, node in enumerate([*keys, *own.values(), nodes.literal(0)])}
    has_cutoff = nodes.is_known(own[problem.cutoff]) if problem.cutoff else None
    source = nodes.subquery(select_scored(statement, scored.table, scored.cutoff, selected, [has_cutoff]), "t")
    outputs = nodes.columns_of("t", selected)
    order = [nodes.ordered(dialect.hash(list(outputs.values())))]
    query = statement.finish(nodes.select(outputs, source, order=order, limit=SAMPLE_SIZE))
    with live.db.engine.session() as session:
        rows = session.fetch(query, f"Cannot read table {scored.table.name!r}")
    if not rows.num_rows:
        fix = " None passes the filter at that cutoff. If the data is old, name an earlier one with --cutoff (cutoff=)."
        raise SqlrelError(
            f"Cannot verify the SQL, as {scored.table.name!r} has no row to score.{fix * bool(problem.question.where)}"
        )
    found = [row[:-1] for row in zip(*(c.to_pylist() for c in (*rows.columns[: len(keys)], rows[-1])), strict=True)]
    read = rows.select(range(len(keys), len(keys) + len(own))).rename_columns(needed) if needed else rows.select([])
    return [tuple(map(_plain, key, columns.values())) for key in found], read


def _comparable(dialect: Dialect, stored: Node, column: Column) -> Node:
    """A value that every driver returns alike."""
    value = dialect.read(stored, column)
    return dialect.micros(value, column.type) if column.type.is_moment else dialect.category(value, column)


def _plain(value: Any, column: Column) -> Any:
    if isinstance(value, bytes):
        return value.decode()
    return int(value) if column.type is Type.INTEGER and value is not None else value


def _difference(query: Query, wanted: Sequence[Any], found: Sequence[Sequence[Any]]) -> str:
    if not found:
        return "the SQL gives no row"
    values = zip(query.outputs, wanted, found[0], strict=True)
    name, ours, theirs = next(each for each in values if not _agree(*each[1:]))
    return f"{name} is {theirs!r} in SQL and {ours!r} in Python"


def _agree(ours: Any, theirs: Any) -> bool:
    if not isinstance(ours, float):
        return bool(ours == theirs)
    if theirs is None or math.isnan(ours):
        return theirs is None and math.isnan(ours)
    return math.isclose(ours, theirs, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
