"""Puts a model to work in a database: its views and their stored table, or on Spark a table alone."""

import uuid
from dataclasses import dataclass, replace

from sqlrel.engines.spark import Engine, Session
from sqlrel.errors import SqlrelError, warn
from sqlrel.export.installing import install, refuse_foreign
from sqlrel.export.model_query import Scored
from sqlrel.export.opening import find_scored
from sqlrel.export.queries import all_queries, one_query, usual_output
from sqlrel.export.scored_rows import Cutoff, select_scored
from sqlrel.export.scoring import Scorer
from sqlrel.export.stored import stored_name, stored_table
from sqlrel.export.targets import Opened, Target, dialect_of, open_target, with_dialect
from sqlrel.export.verification import draw_sample, place_of
from sqlrel.export.views import home_of, name_views, objects_of, place_tables
from sqlrel.sources.spark_catalog import describe
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MARK
from sqlrel.sql.dialects.spark_blocks import swap_table
from sqlrel.sql.printing import printed
from sqlrel.sql.statement import Statement


@dataclass(frozen=True)
class Deployed:
    names: list[str]  # of the views and the table
    refresh: str | None  # the statement that refreshes the table
    is_verified: bool


def deploy(
    scorer: Scorer,
    place: object,
    scored: Scored,
    *,
    prefix: str,
    schema: str | None,
    verify: bool | None,
    store: bool,
    dialect: str | None = None,
    home: str | None = None,
) -> Deployed:
    """With no `place`, it works in the model's own database."""
    if place is None and (scorer.connected is None or (place := place_of(scorer.db)) is None):
        raise SqlrelError(
            "This model is not connected to a database that can hold views. Name one: create_views(URL or file)."
        )
    if not isinstance(store, bool):
        raise SqlrelError(f"store must be True or False, not {store!r}. The table is named by the prefix.")
    place = with_dialect(place, dialect)
    engine = dialect_of(place).learned_from(scorer.model.problem.schema)
    place = replace(place, dialect=engine) if isinstance(place, Opened) else place
    views = name_views(all_queries(scorer.model, engine, scored), prefix, schema, home)
    if schema and not home and engine.current_schema:
        with open_target(place) as target:
            views = [replace(view, home=target.home()) for view in views]
    home, objects = home_of(engine, schema, views[0].home), objects_of(views, None)
    verify = engine.is_verified_by_default if verify is None else verify
    sample = draw_sample(scorer, place, scored, home) if verify else None
    with open_target(place) as target:
        # Left alone, a table from an earlier export would keep that model's scores and columns.
        has_scores = target.has_scores(schema, stored_name(prefix, views[-1].query))
        table = stored_table(views, prefix) if store or has_scores else None
        refuse_foreign(target, replace(objects, table=table))  # before any advice on the cutoff, which would not help
        _check_rows(target, scorer, scored, home, needs_rows=has_scores or (store and scored.cutoff == "now"))
        install(target, views, table, sample)
    return Deployed(
        [str(each) for each in (*views, table) if each], engine.refresh(table) if table else None, bool(verify)
    )


def _check_rows(target: Target, scorer: Scorer, scored: Scored, home: str | None, needs_rows: bool) -> None:
    """Rows for a named cutoff may still arrive, but an empty table must not take the place of earlier scores."""
    problem = scorer.model.problem
    if not problem.question.where:
        return
    statement = Statement(problem, target.dialect)
    statement.feature_reads = scorer.reads.stored
    rows = select_scored(statement, scored.table, scored.cutoff, {"one": nodes.literal(1)})
    query = statement.finish(nodes.limited(rows, 1))
    place_tables(query, [source for each in (*problem.schema.tables, scored.table) for source in each.sources], home)
    with target.transaction():
        if target.run(printed(target.dialect, query), f"Cannot read {target}"):
            return
    when = "now" if scored.cutoff == "now" else "at that cutoff"
    fault = f"No row of {scored.table.name!r} passes the filter {problem.question.where!r} {when}"
    fix = "If the data ended earlier, name a cutoff with --cutoff DATE (cutoff=)."
    if needs_rows:
        raise SqlrelError(f"{fault}, so there are no scores to store, and nothing was changed. {fix}")
    warn(f"{fault}, so the views are empty, and any stored scores. {fix}")


def write_table(scorer: Scorer, name: str, table: str | None, cutoff: Cutoff | None) -> None:
    """An older table of sqlrel's is replaced only once the new one is whole."""
    if not (scorer.connected and isinstance(engine := scorer.db.engine, Engine)):
        raise SqlrelError(
            "write_table needs a model that is connected to Spark: sqlrel.load(path, sqlrel.connect(spark)). "
            "Elsewhere, use create_views(store=True)."
        )
    scored = find_scored(scorer.model.problem, table, cutoff, scorer.db.find)
    model = replace(scorer.model, problem=scorer.checked_problem())
    query = one_query(model, Session.dialect, usual_output(model), scored)
    if not isinstance(name, str) or not all(name.split(".")) or name.count(".") > 1:
        raise SqlrelError(f'The table to write needs a name such as "scores" or "database.scores", not {name!r}.')
    namespace, _, stored = name.rpartition(".")
    final, draft, old = (
        Session.dialect.text(nodes.relation(each, namespace=namespace))
        for each in (stored, *(f"{stored}_{role}_{uuid.uuid4().hex[:8]}" for role in ("draft", "old")))
    )
    create = f"CREATE TABLE {draft} TBLPROPERTIES ('{MARK}' = 'true') AS SELECT * FROM (\n{query.text}\n)"
    context = f"Cannot write the table {name!r}"
    with engine.session() as session:
        _refuse_foreign(session, name)
        session.at_close(lambda spark: spark.sql(f"DROP TABLE IF EXISTS {draft}"))
        session.call(lambda spark: spark.sql(create), context)
        _refuse_foreign(session, name)  # scoring may have taken hours
        session.call(lambda spark: spark.sql(f"BEGIN {swap_table(final, draft, old)} END").collect(), context)
    engine.owner.catalog.refreshTable(final)  # the user's session may remember the older table's files


def _refuse_foreign(session: Session, name: str) -> None:
    if (found := describe(session, name)) and (found.is_view or not found.is_ours):
        what = f"a view called {name!r}" if found.is_view else f"a table {name!r} that sqlrel did not make"
        raise SqlrelError(f"Spark already has {what}. Choose another name, or drop it yourself.")
