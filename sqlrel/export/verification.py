"""Runs a model's SQL on a live database, and compares the result with Python's on a sample of rows."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
from sqlglot import exp

from sqlrel.engines import spark
from sqlrel.engines.duckdb import Engine
from sqlrel.errors import SqlrelError
from sqlrel.export.model_query import Scored, feature_names, stored_keys
from sqlrel.export.queries import Query, all_queries
from sqlrel.export.scored_rows import names_a_column, scored_columns, select_scored
from sqlrel.export.scoring import Scorer, predictions
from sqlrel.export.targets import Target, located, open_target
from sqlrel.schema.file import SchemaFile
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Column, Table, Type
from sqlrel.sources.source import open_source
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.nodes import Node
from sqlrel.sql.printing import printed
from sqlrel.sql.statement import Statement
from sqlrel.task.binding import bind, scored_table, tables_read
from sqlrel.task.database import Database

SAMPLE_SIZE = 200
TOLERANCE = 1e-9


def place_of(db: Database) -> object:
    """Where the database keeps its tables; None for a copy of files or frames, and for a pickled copy."""
    if isinstance(db._engine, spark.Engine):
        return db._engine.owner
    if db._address or db._dialect != "duckdb":
        return db._address
    is_borrowed = isinstance(db._engine, Engine) and db._engine._version is None
    return db._engine if is_borrowed else db._file


def verify_sql(scorer: Scorer, place: object, scored: Scored) -> None:
    model = scorer.model
    if scored.cutoff == "now" and model.problem.has_calendar and not names_a_column(scored.table, "now"):
        scored = replace(scored, cutoff=datetime.now(UTC))  # both sides must score the same moment
    live = _reading(scorer, place, scored.table)
    table = scored_table(live.model.problem, live.db, scored.table.name)
    names = {name.casefold() for name in table.column_names}
    columns = {name: table.column(name) for name in stored_keys(model, scored) if name.casefold() in names}
    columns = {name: column for name, column in columns.items() if column.type is not Type.OTHER}
    keys, rows = _sample(live, replace(scored, table=table), columns)
    among = {
        name: sorted({key[i] for key in keys})
        for i, (name, column) in enumerate(columns.items())
        if column.type in (Type.INTEGER, Type.TEXT) and all(key[i] is not None for key in keys)
    }
    values = live.values(rows)
    features = dict(zip(feature_names(model), values.tolist(), strict=True))
    with open_target(place) as target:
        for query in all_queries(model, target.dialect, replace(scored, among=among)):
            if query.role == "predictions":
                expected = [column.to_pylist() for column in predictions(model, values)]
            else:
                expected = [features[name] for name in query.outputs]
            _compare(target, query, columns, keys, expected)


def _reading(scorer: Scorer, place: object, scored: Table) -> Scorer:
    """The model, reading what the target holds now."""
    model, own = scorer.model, scorer.connected
    if spark.is_spark(place) or isinstance(place, Engine):
        if own is None:
            raise SqlrelError("To verify on Spark, load the model with a database that holds the same rows.")
        return scorer
    settings = own._settings if own and place_of(own) == located(place) else SchemaFile()
    starts = sorted({*(each.name for each in scored.sources), *tables_read(model.problem, scorer.reads)})
    db = Database(open_source(place, {}, settings, starts), settings, {}, starts)
    problem = bind(_with_zones_of(db, model.problem), scorer.reads, db)
    return Scorer(replace(model, problem=problem), scorer.reads, db)


def _with_zones_of(db: Database, problem: Problem) -> Problem:
    """An unzoned time counts as UTC, so it can stand for a zoned one, as in SQLite it must."""
    schema = problem.schema
    for name in set(schema.table_names) & set(db.schema.table_names):
        unzoned = {column.name for column in db.schema.table(name).columns if column.type is Type.TIMESTAMP}
        for column in schema.table(name).columns:
            if column.type is Type.ZONED and column.name in unzoned:
                schema = schema.with_table(schema.table(name).with_column(replace(column, type=Type.TIMESTAMP)))
    return replace(problem, schema=schema)


def _sample(live: Scorer, scored: Scored, columns: dict[str, Column]) -> tuple[list[tuple[Any, ...]], pa.Table]:
    """Some rows that have a cutoff: what identifies each, and the columns that the model reads."""
    problem, needed = live.model.problem, sorted(live.reads.own)
    dialect = live.db._engine.dialect
    statement = Statement(problem, dialect)
    own = scored_columns(statement, scored.table, scored.cutoff, needed)
    keys = [_comparable(dialect, nodes.column("t", column.name), column) for column in columns.values()]
    selected = {f"c{i}": node for i, node in enumerate([*keys, *own.values(), nodes.literal(0)])}
    has_cutoff = nodes.is_known(own[problem.cutoff]) if problem.cutoff else None
    source = nodes.subquery(select_scored(statement, scored.table, scored.cutoff, selected, [has_cutoff]), "t")
    outputs = nodes.columns_of("t", selected)
    order = [nodes.ordered(dialect.hash(list(outputs.values())))]
    query = statement.finish(nodes.select(outputs, source, order=order, limit=SAMPLE_SIZE))
    with live.db._engine.session() as session:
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


def _compare(
    target: Target, query: Query, columns: dict[str, Column], keys: Sequence[tuple[Any, ...]], expected: list[list[Any]]
) -> None:
    if not query.outputs:
        return
    selected = [_comparable(target.dialect, nodes.column("v", name), column) for name, column in columns.items()]
    selected += nodes.columns_of("v", query.outputs).values()
    # The query is text already; a placeholder keeps it from being indented, which would change its strings.
    source = nodes.subquery(exp.Var(this="\0"), "v")  # type: ignore[arg-type]
    wrapper = printed(target.dialect, nodes.select({f"c{i}": node for i, node in enumerate(selected)}, source))
    by_key = defaultdict(list)
    for row in target.run(wrapper.replace("\0", f"\n{query.text}\n"), f"The SQL of the {query.role} fails in {target}"):
        by_key[tuple(map(_plain, row, columns.values()))].append(row[len(columns) :])
    for key, wanted in zip(keys, zip(*expected, strict=True), strict=True):
        if any(all(map(_agree, wanted, row)) for row in by_key[key]):
            continue
        which = ", ".join(f"{name} = {value!r}" for name, value in zip(columns, key, strict=True))
        fault = "the SQL gives no row"
        for row in by_key[key][:1]:
            name, ours, theirs = next(
                each for each in zip(query.outputs, wanted, row, strict=True) if not _agree(*each[1:])
            )
            fault = f"{name} is {theirs!r} in SQL and {ours!r} in Python"
        raise SqlrelError(
            f"The {query.role} in {target} differ from Python's, so no view was created: for {which}, {fault}. "
            "If the data did not change meanwhile, it is stored otherwise than where the model was learned; "
            "learn the model from this database."
        )


def _agree(ours: Any, theirs: Any) -> bool:
    if not isinstance(ours, float):
        return bool(ours == theirs)
    if theirs is None or math.isnan(ours):
        return theirs is None and math.isnan(ours)
    return math.isclose(ours, theirs, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
