"""Questions of the raw public tables give the prepared label tables, row for row."""

import numpy as np
import pandas as pd
import pytest

import sqlrel
from tests.datasets import require

pytestmark = [pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning"), pytest.mark.external]

RECENT = {"table": "customer", "horizon": "30 days", "where": "count(invoice.*) > 0", "lookback": "90 days"}
DRIVERS = {"table": "drivers", "horizon": "30 days", "inclusive": True}
ACTIVE = "count(posts.*) + count(comments.*) > 0"
ENGAGEMENT = {"table": "users", "target": ACTIVE, "where": ACTIVE, "horizon": "91 days"}


def ask(data, name, question, schema=None):
    """The prepared rows and the generated ones, each as key, date and target."""
    prepared = pd.read_parquet(require(data) / "tasks" / f"{name}.parquet").drop(columns="split")
    db = sqlrel.connect(require(data) / "tables", schema)
    X, y = sqlrel.Task(db, **question, cutoffs=prepared.date.unique()).examples()
    both = (each.set_axis(["key", "date", "target"], axis=1) for each in (prepared, X.assign(target=y)))
    types = {"key": int, "date": "datetime64[us]", "target": float}
    return [each.astype(types).sort_values(["key", "date"], ignore_index=True) for each in both]


@pytest.mark.parametrize(
    ("data", "name", "question"),
    [
        ("retail", "churn", RECENT | {"target": "count(invoice.*) = 0"}),
        ("retail", "spend", RECENT | {"target": "round(sum(line.quantity * line.unit_price), 2)"}),
        ("f1", "driver-dnf", DRIVERS | {"target": "max((results.statusId <> 1)::int)"}),
        ("f1", "driver-top3", DRIVERS | {"target": "min(qualifying.position) <= 3"}),
        ("f1", "driver-position", DRIVERS | {"target": "avg(results.positionOrder)", "horizon": "60 days"}),
    ],
)
@pytest.mark.sampled
def test_a_question_gives_the_prepared_table(data, name, question):
    pd.testing.assert_frame_equal(*ask(data, name, question), rtol=0, atol=1e-8)


def test_engagement_is_the_prepared_table_if_users_have_always_existed(tmp_path):
    (schema := tmp_path / "travel.toml").write_text("[tables.users]\ntime = false")
    pd.testing.assert_frame_equal(*ask("travel", "engagement", ENGAGEMENT, schema))


def test_a_user_whose_posts_are_older_than_the_account_is_no_example_before_it():
    prepared, generated = ask("travel", "engagement", ENGAGEMENT)
    created = pd.read_parquet(require("travel") / "tables" / "users.parquet").set_index("Id").CreationDate
    exists = created[prepared.key].to_numpy() < prepared.date.to_numpy()
    assert np.sum(~exists) == 84
    pd.testing.assert_frame_equal(prepared[exists].reset_index(drop=True), generated)
