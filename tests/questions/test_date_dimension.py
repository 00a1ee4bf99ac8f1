"""Synthetic sales that take their day from a calendar, which runs on for years after them."""

import numpy as np
import pandas as pd
import pytest

import sqlrel

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

DAYS, N_SOLD = pd.date_range("2022-01-01", "2025-12-31"), 400


def star(n_days):
    random = np.random.default_rng(0)
    rates = random.gamma(1, 1, 300)
    who, day = random.choice(300, 8000, p=rates / rates.sum()), random.integers(0, N_SOLD, 8000)
    sale = pd.DataFrame({"sale_id": range(8000), "customer_id": who, "date_key": day}).query(f"date_key < {n_days}")
    calendar = pd.DataFrame({"date_key": range(len(DAYS)), "day": DAYS})
    return sqlrel.connect({"customer": pd.DataFrame({"customer_id": range(300)}), "sale": sale, "calendar": calendar})


def test_the_data_ends_with_the_sales_which_are_counted_and_raise_no_alarm(tmp_path):
    task = sqlrel.Task(star(300), "customer", "count(sale.*) = 0", horizon="30 days")
    X, y = task.examples()
    assert X.cutoff.max() == DAYS[300 - 30] and y.groupby(X.cutoff).mean().max() < 0.45
    model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(X, y)
    assert "sales" in str(model.features_[0])
    model.save(tmp_path / "model.json")
    checkup = sqlrel.monitor(sqlrel.load(tmp_path / "model.json", star(N_SOLD)))
    assert not checkup.alarm and len(checkup.periods) == 3
