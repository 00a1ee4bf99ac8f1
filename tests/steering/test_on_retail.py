import duckdb
import numpy as np
import pandas as pd
import pytest

import sqlrel
from tests.datasets import require
from tests.steering.test_monotone import along_a_feature

pytestmark = [pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning"), pytest.mark.external]


def test_a_notebook_adds_drops_constrains_evaluates_and_exports_with_no_file():
    frames = {each.stem: pd.read_parquet(each) for each in (require("retail") / "tables").glob("*.parquet")}
    task = sqlrel.Task(
        sqlrel.connect(frames, {"tables": {"invoice": {"time": "invoiced_at"}}}, threads=1),
        "customer",
        "count(invoice.*) = 0",
        horizon="30 days",
        where="count(invoice.*) > 0",
        lookback="90 days",
        cutoffs=["2011-06-01", "2011-08-01", "2011-10-01"],
        features={"days_quiet": "cutoff - max(invoice.invoiced_at)"},
        ignore=["product.description"],
    )
    X, y = task.examples()
    model = sqlrel.BoostedTreesClassifier(task, effort="quick", random_state=0).fit(X, y)
    dropped, held = [name for name in model.get_feature_names_out() if name != "days_quiet"][:2]
    way = int(np.sign(along_a_feature(model, X[:50], held).sum()))
    model.set_params(exclude=[dropped], monotone={held: way, "days_quiet": 1}).fit(X, y)
    assert dropped not in model.get_feature_names_out()
    assert (
        min((way * along_a_feature(model, X[:50], held)).min(), along_a_feature(model, X[:50], "days_quiet").min()) >= 0
    )
    found = sqlrel.evaluate(model)
    assert found.scores["roc_auc"] > found.baselines["your features alone"]["roc_auc"] + 0.05 > 0.6
    assert "your features alone" in found._repr_html_()
    with duckdb.connect() as connection:
        for name, frame in frames.items():
            connection.register(name, frame)
        in_sql = connection.sql(model.to_sql(cutoff="2011-10-01")).df().set_index("customer_id")
    latest = X[X.cutoff == X.cutoff.max()]
    np.testing.assert_allclose(in_sql.loc[latest.customer_id].iloc[:, -1], model.predict_proba(latest)[:, 1], atol=1e-9)
