"""Several quantiles from one model."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import sqlrel

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

N, SHARES = 4000, [0.025, 0.1, 0.5, 0.9]


def parcels(is_skewed):
    """Synthetic. The distance sets the level, and the number of stops only the spread."""
    random = np.random.default_rng(0)
    parcel = pd.DataFrame({"parcel_id": range(N), "distance": random.uniform(1, 10, N).round(2)})
    n_stops = random.choice([1, 6], N)
    spread, noise = np.where(n_stops > 1, 4.0, 1.0), random.normal(size=N)
    parcel["hours"] = (
        parcel.distance**3 * np.exp(noise * spread / 5) if is_skewed else 5 * parcel.distance + noise * spread
    )
    return {"parcel": parcel, "stop": pd.DataFrame({"parcel_id": np.arange(N).repeat(n_stops)})}, spread


@pytest.fixture(scope="module", params=[False, True], ids=["additive", "skewed"])
def fitted(request):
    tables, spread = parcels(request.param)
    task = sqlrel.Task(sqlrel.connect(tables), "parcel", "hours")
    X, y = task.examples()
    model = sqlrel.BoostedTreesRegressor(task, loss="quantile", quantile=SHARES, random_state=0)
    return model.fit(X[: N // 2], y[: N // 2]), X[N // 2 :], y[N // 2 :].to_numpy(), spread[N // 2 :], tables


def test_each_quantile_holds_its_share_of_new_rows_whatever_their_spread(fitted):
    model, X, y, spread, _ = fitted
    found = model.predict(X)
    assert (np.diff(found, axis=1) >= 0).all()
    for rows in (spread == 1, spread == 4):
        assert (y[rows, None] <= found[rows]).mean(axis=0) == pytest.approx(SHARES, abs=0.05)
    if y.min() < 0:
        widths = (found[:, 3] - found[:, 1]) / (2 * norm.ppf(0.9) * spread)
        assert np.median(widths) == pytest.approx(1, abs=0.15)


def test_the_file_and_the_view_give_what_python_does(fitted, tmp_path):
    model, X, _, _, tables = fitted
    model.save(tmp_path / "range.json")
    loaded = sqlrel.load(tmp_path / "range.json", model.task.db)
    assert loaded.quantile == SHARES and (loaded.predict(X) == model.predict(X)).all()
    with duckdb.connect() as connection:
        connection.register("parcel", tables["parcel"]).register("stop", tables["stop"])
        exported = connection.sql(loaded.to_sql()).order("parcel_id").df()[N // 2 :]
    assert list(exported) == ["parcel_id", "q2_5", "q10", "q50", "q90"]
    assert exported.iloc[:, 1:].to_numpy() == pytest.approx(model.predict(X), rel=1e-9)


def test_no_quantile_is_negative_if_no_target_is():
    random = np.random.default_rng(1)
    size = random.uniform(0, 3, 1000)
    task = sqlrel.Task(
        sqlrel.connect({"shop": pd.DataFrame({"size": size, "y": random.poisson(size**2)})}), "shop", "y"
    )
    model = sqlrel.BoostedTreesRegressor(task, loss="quantile", quantile=[0.1, 0.9]).fit(*task.examples())
    found = model.predict(pd.DataFrame({"size": np.linspace(-1, 4, 200)}))
    assert found.shape == (200, 2) and found.min() == 0 and found[-1, 0] > 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "quantile", "quantile": [0.9, 0.1]}, "rising shares"),
        ({"loss": "quantile", "quantile": []}, "rising shares"),
        ({"loss": "quantile", "quantile": [0.1, 90]}, "below 1, not 90"),
        ({"quantile": [0.1, 0.9]}, 'needs loss="quantile"'),
    ],
)
def test_a_bad_list_is_refused(fitted, options, message):
    with pytest.raises(sqlrel.SqlrelError, match=message):
        sqlrel.BoostedTreesRegressor(fitted[0].task, **options).fit(*fitted[1:3])
