"""Scoring as of now: rows in local time, and data that ended long ago."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

import sqlrel
from sqlrel.export.dialects import DIALECTS
from sqlrel.language.terms import Step, over
from tests.deployment.club import estimator_of
from tests.deployment.exporting import exists, export

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

SCHEMA = """
[tables.client]
key = "id"
time = false

[tables.invoice]
key = "number"
time = "sent"
links = [{ columns = "client", to = "client" }]
"""


def billing_on(engine, folder, now, recent):
    """Client 0 has an invoice every few days until 40 days ago. `recent` gives more, as clients and hours from now."""
    hours = [*((0, -24 * day - 0.3) for day in range(40, 200, 3)), *recent]
    clients, sent = [client for client, _ in hours], [now + timedelta(hours=each) for _, each in hours]
    invoice = pa.table({"number": range(len(hours)), "client": clients, "sent": sent})
    engine.load(tables := {"client": pa.table({"id": range(4)}), "invoice": invoice})
    (folder / "billing.toml").write_text(SCHEMA)
    asked = {"horizon": "36 hours", "where": "count(invoice.*) > 0", "lookback": "30 days"}
    task = sqlrel.Task(sqlrel.connect(tables, folder / "billing.toml"), "client", "count(invoice.*) > 0", **asked)
    links = {link.table: link for link in task.problem.schema.links}
    path = (Step(links[task.problem.table], up=True), Step(links["invoice"], up=False))
    return estimator_of(task, [over(path, "count")])


def test_a_fresh_row_in_a_time_ahead_of_utc_is_seen_now_but_not_at_a_given_cutoff(engine, tmp_path):
    now = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
    # An hour ago in Tokyo, yesterday, and a plan that no clock has reached.
    model = billing_on(engine, tmp_path, now, [(1, 8), (2, -24), (2, 8), (2, 20), (3, 20)])

    def counts(**options):
        return sorted((row[0], row[-1]) for row in engine.rows(model.to_sql(engine.dialect, "features", **options)))

    assert counts() == [(1, 1), (2, 2)]
    assert counts(cutoff=now) == [(2, 1)]
    assert model.list_predictions(cutoff="now")["id"].tolist() == [1, 2]


@pytest.mark.parametrize("engine_name", ["duckdb", "sqlite", "postgres", "mariadb"])
def test_no_scores_are_stored_when_no_one_passes_the_filter(engine, tmp_path):
    model = billing_on(engine, tmp_path, datetime(2020, 6, 1), [(1, -24)])
    refused = pytest.raises(sqlrel.SqlrelError, match=r"(?s)No row of 'client' passes the filter.*now.*--cutoff\sDATE")
    with refused:
        export(model, "--apply", engine.place, "--store")
    assert not exists(engine, "sqlrel_features")
    with pytest.warns(sqlrel.SqlrelWarning, match="the views are empty"):
        model.create_views(**engine.target)

    export(model, "--apply", engine.place, "--store", "--cutoff", "2020-06-01")
    with pytest.raises(sqlrel.SqlrelError, match="nothing was changed"):
        model.create_views(**engine.target)
    assert engine.rows("SELECT id FROM sqlrel_scores") == [(1,)]


@pytest.mark.parametrize("engine_name", ["postgres"])
def test_one_entity_is_scored_now_without_reading_the_other_rows(engine, tmp_path):
    now = datetime.now(UTC).replace(tzinfo=None)
    model = billing_on(engine, tmp_path, now, [(1, 8), *((4 + i // 5, -1 - i / 10) for i in range(10_000))])
    model.create_views(**engine.target)
    engine.index(view.query for view in model.views(DIALECTS["postgres"], "", None, None, None))
    plan = str(engine.rows("EXPLAIN SELECT * FROM sqlrel_predictions WHERE id = 1"))
    assert "ix_invoice_sent" in plan and "Seq Scan on invoice" not in plan
