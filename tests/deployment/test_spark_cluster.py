"""Learning and scoring on two executors, against DuckDB on the same synthetic shop."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import sqlrel
from examples.shop import WINDOW_DAYS, generate_shop
from tests.deployment.engines import CLUSTER, Spark
from tests.deployment.traffic import watching_traffic
from tests.estimators.support import small
from tests.extent import IS_FULL

pytestmark = [pytest.mark.xdist_group("spark"), pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")]

SCHEMA = """
[task]
table = "checkup"
target = "churned"
cutoff = "as_of"

[tables.checkup]
key = "customer_id"
links = []

[tables.purchase]
key = "purchase_id"
time = "bought_on"
links = [{ columns = "customer_id", to = "checkup" }]
"""
OTHER_LEARNERS = ["ForestClassifier", "RuleBoostClassifier", "FeatureLearner"]


@pytest.fixture
def shop(spark_on, tmp_path):
    """The tables, the cluster that holds them, and the schema file. No count or sum is as large as a purchase's key."""
    generated = generate_shop(n_customers=400, purchases_per_customer=15, noise=0.02, late_share=0.4)
    purchase = generated["purchase"].select(["customer_id", "bought_on", "delivery"])
    purchase = purchase.append_column("purchase_id", pa.array(10**12 + np.arange(len(purchase))))
    tables = {"checkup": generated["checkup"], "purchase": purchase}
    (schema := tmp_path / "shop.toml").write_text(SCHEMA)
    cluster = Spark(spark_on(CLUSTER))
    cluster.load(tables)
    return tables, cluster, schema


def test_a_cluster_learns_and_scores_as_duckdb_does(shop, tmp_path):
    tables, cluster, schema = shop
    keys, local = tables["purchase"]["purchase_id"].to_numpy(), sqlrel.Task(sqlrel.connect(tables, schema))
    task = sqlrel.Task(sqlrel.connect(cluster.place, schema))  # its leak audit reads a bounded sample of each table
    with watching_traffic() as traffic:
        X, y = task.examples(sample=250)
        model = small("BoostedTreesClassifier", task, n_estimators=10).fit(X, y)
        values = model.transform(X)
        assert traffic.n_seen(keys) == 0
        assert traffic.n_queries < 80
        n_rows = traffic.n_rows
        model.write_table("scores")
        assert traffic.n_rows - n_rows < len(X)
        cluster.rows("SELECT * FROM purchase")
        assert traffic.n_seen(keys) == len(keys)  # so the check above can fail
    assert cluster.place.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3  # with the driver
    assert cluster.place._jsparkSession.sharedState().cacheManager().isEmpty()

    assert X.equals(local.examples(sample=250)[0])
    assert {test.operand for _, test in model.features_[0].conditions} >= {"late", WINDOW_DAYS}
    model.save(tmp_path / "model.json")
    copy = sqlrel.load(tmp_path / "model.json", local.db)
    np.testing.assert_allclose(values, copy.transform(X), rtol=1e-9, atol=1e-9)

    everyone, truth = local.examples()
    written = cluster.rows("SELECT customer_id, p_True FROM scores ORDER BY customer_id")
    assert [key for key, _ in written] == list(everyone["customer_id"])
    scores = np.array([share for _, share in written])
    np.testing.assert_allclose(scores, copy.predict_proba(everyone)[:, 1], atol=1e-9)
    rival = small("BoostedTreesClassifier", local, n_estimators=10).fit(X, y).predict_proba(everyone)[:, 1]
    unseen = ~everyone["customer_id"].isin(X["customer_id"])
    ours, theirs = (roc_auc_score(truth[unseen], each[unseen]) for each in (scores, rival))
    assert ours > 0.9
    assert ours == pytest.approx(theirs, abs=0.02)


if IS_FULL:

    @pytest.mark.parametrize("name", OTHER_LEARNERS)
    def test_every_learner_finds_what_it_finds_on_duckdb(shop, name):
        tables, cluster, schema = shop
        tasks = [sqlrel.Task(sqlrel.connect(source, schema)) for source in (cluster.place, tables)]
        ours, theirs = (small(name, task).fit(*task.examples()) for task in tasks)
        assert ours.features_[0] == theirs.features_[0]

    def test_the_miner_finds_what_it_finds_on_duckdb(shop):
        tables, cluster, schema = shop
        tasks = [sqlrel.Task(sqlrel.connect(source, schema)) for source in (cluster.place, tables)]
        ours, theirs = (sqlrel.mine_rules(task, 1, 2) for task in tasks)
        assert len(ours) > 10
        assert ours == theirs
