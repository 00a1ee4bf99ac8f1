"""A ranker's features view, against Python."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from tests.questions.market import arrow, moment
from tests.ranking.store import TARGET, WEB_TARGET, make_store, task_of, with_every_source

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@pytest.mark.parametrize(
    ("target", "asked"), [(TARGET, {}), (WEB_TARGET, {"items": "price > 2"}), ("list(product.shelf)", {})]
)
@pytest.mark.sampled
def test_the_features_view_has_pythons_values_for_every_listed_pair(target, asked):
    store, cutoff = make_store(0), moment("date", 100)
    model = with_every_source(task_of(store, target, **asked), top=8)
    with duckdb.connect() as connection:
        for name, rows in arrow(store).items():
            connection.register(name, rows)
        viewed = connection.sql(model.to_sql(what="features", cutoff=cutoff)).df()
    viewed = viewed.set_index(list(viewed.columns[:2]))
    customers = viewed.index.unique(0)
    expected = model.explain(pd.DataFrame({"id": customers, "cutoff": cutoff}, customers)).values.droplevel("rank")
    assert list(viewed) == list(expected) and sum("same" in name for name in viewed) > 3
    np.testing.assert_allclose(viewed.loc[expected.index].to_numpy(float, na_value=np.nan), expected, rtol=1e-9)
