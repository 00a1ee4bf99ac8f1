"""Targets that pick one of the coming values: the first, the last, the median or the commonest."""

import numpy as np
import pandas as pd
import pytest

import sqlrel

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

CUTOFF = pd.Timestamp("2023-03-01").as_unit("us")
BY_HAND = {
    "first(visit.score)": lambda rows: rows.sort_values(["day", "score"]).groupby("shop_id").score.first(),
    "last(visit.score)": lambda rows: rows.dropna().sort_values(["day", "score"]).groupby("shop_id").score.last(),
    "median(visit.score)": lambda rows: rows.groupby("shop_id").score.median(),
    "mode(visit.grade)": lambda rows: rows.groupby("shop_id").grade.agg(lambda each: each.mode().min()),
    "first(visit.grade) FILTER (WHERE visit.score > 5) = 'a'": lambda rows: (
        rows[rows.score > 5].sort_values(["day", "grade"]).groupby("shop_id").grade.first() == "a"
    ),
}


def visits():
    random = np.random.default_rng(0)
    days = CUTOFF + pd.to_timedelta(random.integers(-60, 60, 900), unit="D").as_unit("us")
    visit = pd.DataFrame(
        {"shop_id": random.integers(0, 40, 900), "day": days, "grade": random.choice(list("abc"), 900)}
    )
    visit["score"] = np.where(random.random(900) < 0.2, np.nan, random.integers(0, 10, 900))
    return {"shop": pd.DataFrame({"shop_id": range(40)}), "visit": visit}


@pytest.mark.parametrize("target", BY_HAND)
def test_the_label_is_that_of_the_rows_in_the_horizon(target):
    visit = (tables := visits())["visit"]
    X, y = sqlrel.Task(sqlrel.connect(tables), "shop", target, horizon="20 days", cutoffs=[CUTOFF]).examples()
    expected = BY_HAND[target](visit[(visit.day >= CUTOFF) & (visit.day < CUTOFF + pd.Timedelta("20 days"))]).dropna()
    assert dict(zip(X.shop_id, y, strict=True)) == expected.to_dict()


def test_a_filter_cannot_pick_and_order_by_is_refused():
    db = sqlrel.connect(visits())
    with pytest.raises(sqlrel.SqlrelError, match=r"last\(visit.score\), which only a target can"):
        sqlrel.Task(db, "shop", "count(visit.*)", horizon="20 days", where="last(visit.score) > 3")
    with pytest.raises(sqlrel.SqlrelError, match="Leave out ORDER BY"):
        sqlrel.Task(db, "shop", "first(visit.score ORDER BY visit.day)", horizon="20 days")
