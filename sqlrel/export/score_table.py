"""Stores the result of a model's query as a table on Spark."""

import uuid
from dataclasses import replace

from sqlrel.engines.spark import Engine, Session
from sqlrel.errors import SqlrelError
from sqlrel.export.deployment import find_scored
from sqlrel.export.queries import one_query, usual_output
from sqlrel.export.scored_rows import Cutoff
from sqlrel.export.scoring import Scorer
from sqlrel.sources.spark_catalog import describe
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MARK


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
