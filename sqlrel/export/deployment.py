"""Puts a model to work in a database: which rows it scores there, its views, and tables of scores on Spark."""

import re
import uuid
from dataclasses import replace

from sqlrel.engines.spark import Engine, Session
from sqlrel.errors import SqlrelError
from sqlrel.export.model_query import Scored, usual_rows
from sqlrel.export.queries import all_queries, one_query, usual_output
from sqlrel.export.scored_rows import Cutoff, names_a_column, usual_cutoff
from sqlrel.export.scoring import Scorer
from sqlrel.export.targets import dialect_of, open_target
from sqlrel.export.verification import place_of, verify_sql
from sqlrel.export.views import create_views, name_views
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Table
from sqlrel.sources.spark_catalog import describe
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MARK


def deploy_views(
    scorer: Scorer, place: object, prefix: str, schema: str | None, scored: Scored, verify: bool
) -> list[str]:
    """With no `place`, in the model's own database."""
    if place is None and (scorer.connected is None or (place := place_of(scorer.db)) is None):
        raise SqlrelError(
            "This model is not connected to a database that can hold views. Name one: create_views(URL or file)."
        )
    views = name_views(all_queries(scorer.model, dialect_of(place), scored), prefix, schema)
    if verify:
        verify_sql(scorer, place, scored)
    with open_target(place) as opened:
        create_views(opened, views)
    return [str(view) for view in views]


def find_scored(scorer: Scorer, name: str | None, cutoff: Cutoff | None) -> Scored:
    problem = scorer.model.problem
    if name is None:
        return usual_rows(problem, cutoff)
    if not isinstance(name, str) or not name:
        raise SqlrelError(f"table must be the name of a table, not {name!r}.")
    if name.casefold() in map(str.casefold, problem.stored_schema.table_names):
        table = problem.stored_schema.table(name)
    else:
        table = (scorer.db._find(name) if scorer.connected else None) or _assumed_table(problem, name, cutoff)
    table = problem.as_scored(table)
    return Scored(table, usual_cutoff(problem, table, cutoff))


def _assumed_table(problem: Problem, name: str, cutoff: Cutoff | None) -> Table:
    """A table that is not at hand is taken to have the example table's columns, and one that `cutoff` names."""
    table = replace(problem.candidates, name=name, namespace=name.rpartition(".")[0] or None, implied_by=())
    is_name = isinstance(cutoff, str) and cutoff != "now" and re.match(r"[^\W\d]", cutoff)
    if is_name and problem.cutoff and not names_a_column(table, cutoff):
        return replace(
            table, columns=(*table.columns, replace(problem.examples.column(problem.cutoff), name=str(cutoff)))
        )
    return table


def write_table(scorer: Scorer, name: str, table: str | None, cutoff: Cutoff | None) -> None:
    """An older table of sqlrel's is replaced only once the new one is whole."""
    if not (scorer.connected and isinstance(engine := scorer.db._engine, Engine)):
        raise SqlrelError(
            "write_table needs a model that is connected to Spark: sqlrel.load(path, sqlrel.connect(spark)). "
            "Elsewhere, use create_views or predict."
        )
    scored, model = find_scored(scorer, table, cutoff), replace(scorer.model, problem=scorer.checked_problem())
    query = one_query(model, Session.dialect, usual_output(model), scored)
    if not isinstance(name, str) or not all(name.split(".")) or name.count(".") > 1:
        raise SqlrelError(f'The table to write needs a name such as "scores" or "database.scores", not {name!r}.')
    namespace, _, stored = name.rpartition(".")
    final, draft = (
        Session.dialect.text(nodes.relation(each, namespace=namespace))
        for each in (stored, f"{stored}_draft_{uuid.uuid4().hex[:8]}")
    )
    create = f"CREATE TABLE {draft} TBLPROPERTIES ('{MARK}' = 'true') AS SELECT * FROM (\n{query.text}\n)"
    context = f"Cannot write the table {name!r}"
    with engine.session() as session:
        _refuse_foreign(session, name)
        session.at_close(lambda spark: spark.sql(f"DROP TABLE IF EXISTS {draft}"))
        session.call(lambda spark: spark.sql(create), context)
        _refuse_foreign(session, name)  # scoring may have taken hours
        swap = (f"DROP TABLE IF EXISTS {final}", f"ALTER TABLE {draft} RENAME TO {final}")
        session.call(lambda spark: [spark.sql(statement) for statement in swap], context)
    engine.owner.catalog.refreshTable(final)  # the user's session may remember the older table's files


def _refuse_foreign(session: Session, name: str) -> None:
    if (found := describe(session, name)) and (found.is_view or not found.is_ours):
        what = f"a view called {name!r}" if found.is_view else f"a table {name!r} that sqlrel did not make"
        raise SqlrelError(f"Spark already has {what}. Choose another name, or drop it yourself.")
