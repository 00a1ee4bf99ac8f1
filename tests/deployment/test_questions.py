"""Models of a question on every engine: who is scored, as of when, and with which earlier outcomes."""

import warnings
from datetime import UTC, date, datetime, timedelta
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqlrel
from sqlrel.export.dialects import DIALECTS
from tests.datasets import require
from tests.deployment.agreement import assert_close, assert_views_agree, by_key
from tests.estimators.support import count_of, given, outputs, small
from tests.extent import IS_FULL
from tests.questions.market import (
    TARGETS,
    Twin,
    arrow,
    connect,
    labels_of,
    make_market,
    moment,
    random_question,
    task_of,
)
from tests.questions.test_labels import earlier_outcomes
from tests.steering.test_own_features import market_features, meant

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@pytest.mark.parametrize("seed", range(0, len(TARGETS), 1 if IS_FULL else 2))
@pytest.mark.sampled
def test_the_filter_and_earlier_outcomes_are_the_twins(engine, seed):
    twin, cutoffs = random_question(seed)
    task = task_of(twin)
    cutoff = max(each for each in cutoffs if any(twin.counts(row, each) for row in twin.market["customer"]))
    features = earlier_outcomes(task)
    scored = [each for each in twin.market["customer"] if twin.counts(each, cutoff)]
    expected = [[twin.earlier(each, cutoff, f.n_horizons, f.via, f.label) for each in scored] for f in features]
    engine.load(arrow(twin.market))
    names, rows = by_key(engine.query(given(task, *features).to_sql(engine.dialect, "features", cutoff=cutoff)))
    assert [row[0] for row in rows] == [each["id"] for each in scored] != []
    assert_close(names, rows, np.array(expected, float))


def test_the_users_own_features_are_the_twins(engine):
    twin = Twin(make_market(1, "timestamp"), "count(sale.*) = 0", "20 days")
    cutoff, (_, model) = moment("timestamp", 150), market_features(twin)
    scored = [each["id"] for each in twin.market["customer"] if twin.counts(each, cutoff)]
    engine.load(arrow(twin.market))
    names, rows = by_key(engine.query(model.to_sql(engine.dialect, "features", cutoff=cutoff)))
    assert_close(names, rows, meant(twin, scored, [cutoff] * len(scored)))


def test_a_computed_cutoff_and_a_month_long_label(engine):
    market = make_market(4, "timestamp")
    task = sqlrel.Task(connect(market), "sale", "amount", "sold - INTERVAL 2 HOUR", horizon="1 month", where="id < 40")
    others = ("sale", "customer_id", True), ("sale", "customer_id", False)
    model = given(task, count_of(task, *others), count_of(task, *others, function="sum", of="amount"))
    engine.load(arrow(market))
    values = model.feature_values(task.all_rows())
    assert values.shape == (2, 40) and values.any(axis=1).all()
    assert_close(*by_key(engine.query(model.to_sql(engine.dialect, "features"))), values)


def test_where_time_is_a_number_now_is_the_end_of_the_data(engine):
    twin = Twin(make_market(0, "number"), "count(sale.*) = 0", 7, where="count(sale.*) > 1", lookback=20)
    model = small("BoostedTreesClassifier", task := task_of(twin)).fit(*task.examples())
    engine.load(arrow(twin.market))
    model.create_views(**engine.target, verify=True)
    scored = [each["id"] for each in twin.market["customer"] if twin.counts(each, 201)]
    assert_views_agree(engine, model, pa.table({"id": scored, "cutoff": [201] * len(scored)}))


@cache
def retail_until_yesterday():
    """A churn model of the raw retail tables, and those tables moved in time so that they end yesterday."""
    tables = {file.stem: pq.read_table(file) for file in (require("retail") / "tables").glob("*.parquet")}
    invoice, line = (tables[name].to_pandas() for name in ("invoice", "line"))
    invoice = invoice[invoice.customer_id % 40 == 0]
    days = datetime.now(UTC).date() - timedelta(days=1) - invoice.invoiced_at.max().date()
    tables["invoice"] = pa.Table.from_pandas(
        invoice.assign(invoiced_at=invoice.invoiced_at + days), preserve_index=False
    )
    tables["line"] = pa.Table.from_pandas(line[line.invoice_no.isin(invoice.invoice_no)], preserve_index=False)
    asked = {"horizon": "30 days", "where": "count(invoice.*) > 0", "lookback": "90 days"}
    with warnings.catch_warnings(action="ignore"):
        task = sqlrel.Task(sqlrel.connect(tables), "customer", "count(invoice.*) = 0", **asked)
        return sqlrel.BoostedTreesClassifier(task, n_features=25, random_state=0).fit(*task.examples()), tables


@pytest.mark.xdist_group("spark")
@pytest.mark.external
def test_views_of_a_retail_model_score_todays_recent_customers(engine):
    model, tables = retail_until_yesterday()
    engine.load(tables)
    engine.index(view.query for view in model.views(DIALECTS[engine.dialect], "sqlrel_", None, None, None))
    model.create_views(**engine.target)
    names, rows = by_key(engine.query("SELECT * FROM sqlrel_predictions"))
    # The view says which moment it scored.
    [now] = {pd.Timestamp(row[1]).tz_localize(None) for row in rows}
    assert abs(pd.Timestamp.now(UTC).tz_localize(None) - now) < pd.Timedelta(minutes=10)
    invoice = tables["invoice"].to_pandas()
    recent = sorted(set(invoice.customer_id[invoice.invoiced_at >= now - pd.Timedelta(days=90)]))
    assert [row[0] for row in rows] == recent
    X = pd.DataFrame({"customer_id": recent, "cutoff": now})
    assert_close(names, rows, model.predict_proba(X).T)


@pytest.mark.xdist_group("spark")
@pytest.mark.parametrize("seed", range(0, len(TARGETS), 2 if IS_FULL else 7))
def test_spark_generates_the_twins_examples(new_database, seed):
    (twin, cutoffs), engine = random_question(seed), new_database("spark")
    engine.load(arrow(twin.market))
    assert labels_of(twin, task_of(twin, engine.place, cutoffs=cutoffs)) == pytest.approx(twin.labels(cutoffs))


@pytest.mark.full
@pytest.mark.xdist_group("spark")
def test_a_question_is_learned_and_scored_on_spark(new_database):
    twin, engine = Twin(make_market(0), "count(sale.*) = 0", "7 days", where="count(sale.*) > 1"), new_database("spark")
    engine.load(arrow(twin.market))
    task, local = task_of(twin, engine.place), task_of(twin)
    X, y = task.examples()
    assert labels_of(twin, task) == labels_of(twin, local)
    model, same = (small("BoostedTreesClassifier", each).fit(X, y) for each in (task, local))
    np.testing.assert_allclose(outputs(model, X), outputs(same, X), rtol=1e-9)
    model.write_table("scores", cutoff=(cutoff := date(2024, 1, 1)))
    scored = [each["id"] for each in twin.market["customer"] if twin.counts(each, cutoff)]
    expected = same.predict_proba(pd.DataFrame({"id": scored, "cutoff": cutoff}))
    assert_close(*by_key(engine.query("SELECT * FROM scores")), expected.T)
