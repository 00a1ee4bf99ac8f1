"""Holidays, offers and bookings that are known in advance, from a schema file to a stored model."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import sqlrel
from sqlrel.language.terms import Step, walk
from tests.estimators.support import given, offered
from tests.planned import HORIZON, SCHEMA, dates, demand, stores
from tests.test_compatibility import SAMPLES

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

OFFER, HOLIDAY = "[tables.offer]\n", '[tables.holiday]\nplanned = ["day"]\nlinks = []'
DATED_OFFERS = SCHEMA.replace(OFFER, f'{OFFER}time = "day"\n')
BY_PARENT = (
    SCHEMA.replace("links = []", 'links = [{ columns = "country", to = "country" }]')
    + '[tables.country]\nkey = "name"\ntime = false'
)


def learned(task):
    """A model of the earlier cutoffs, and its R squared on the later ones."""
    X, y = task.examples()
    is_later = X.cutoff >= X.cutoff.quantile(0.75)
    model = sqlrel.BoostedTreesRegressor(task, random_state=0).fit(X[~is_later], y[~is_later])
    return model, model.score(X[is_later], y[is_later])


def coming(task):
    """The features of coming rows that a search is offered, by their wording."""
    found = offered(task, *task.examples())
    return {str(each): each for each in found if any(isinstance(t, Step) and t.coming for t in walk(each))}


def tables_ahead(task):
    return {t.target for each in coming(task).values() for t in walk(each) if isinstance(t, Step) and t.coming}


@pytest.fixture(scope="module")
def few():
    return stores("local holiday", n_stores=6, n_days=150)


@pytest.mark.parametrize(
    ("cause", "schema", "feature"),
    [
        ("holiday", SCHEMA, "number of holidays"),
        ("holiday", SCHEMA.replace(HOLIDAY, f'{HOLIDAY}\nkey = "day"\ntime = "day"'), "number of holidays"),
        ("local holiday", SCHEMA, "number of public holidays with the same country as the store"),
        ("local holiday", BY_PARENT, "number of the store's country's public holidays"),
        ("offer", SCHEMA, "average price of the store's offers"),
        ("offer", DATED_OFFERS, "average price of the store's offers"),
        ("booking", SCHEMA, "number of the store's bookings with arrival"),
    ],
    ids=["calendar", "dated calendar", "category", "parent", "link", "dated link", "own time"],
)
@pytest.mark.sampled
def test_a_planted_effect_inside_the_horizon_is_found(tmp_path, cause, schema, feature):
    tables = stores(cause)
    if schema is BY_PARENT:
        tables["country"] = pa.table({"name": pc.unique(tables["store"]["country"])})
    task = demand(tmp_path, tables, schema)
    model, score = learned(task)
    assert str(model.features_[0]) == f"{feature} in the next 14 days" and score > 0.7
    assert not task.findings


def test_nothing_else_stands_in_for_the_holidays(tmp_path):
    task = demand(tmp_path, stores("holiday"), SCHEMA.replace(HOLIDAY, ""))
    assert learned(task)[1] < 0.3
    assert [each.kind for each in task.findings] == ["unused_table"]


def test_a_prepared_table_looks_ahead_only_with_a_horizon(tmp_path, few):
    X, y = demand(tmp_path, few).examples()
    tables = few | {"week": X.assign(sold=y.to_numpy())}
    schema = SCHEMA + '[tables.week]\nlinks = [{ columns = "store_id", to = "store" }]'
    (tmp_path / "prepared.toml").write_text(schema)
    db = sqlrel.connect(tables, tmp_path / "prepared.toml")
    assert tables_ahead(sqlrel.Task(db, "week", "sold", "cutoff", horizon="14 days")) == {"holiday", "offer", "booking"}
    task = sqlrel.Task(db, "week", "sold", "cutoff")
    assert not coming(task) and {each.kind for each in task.findings} >= {"unused_table", "undated_table"}


@pytest.mark.parametrize(
    ("target", "schema", "hidden"),
    [
        ("sum(offer.price)", DATED_OFFERS, {"offer"}),
        ("count(booking.*)", SCHEMA, set()),  # it counts new bookings, and only earlier ones are seen
        ("count(booking.*)", SCHEMA.replace('time = "booked_on"', 'time = "arrival"'), {"booking"}),
        ("sum(sale.amount)", SCHEMA.replace('time = "sold_on"', 'time = "sold_on"\nplanned = ["sold_on"]'), set()),
        ("sum(sale.amount)", SCHEMA.replace('time = "booked_on"', 'time = "arrival"'), {"booking"}),
    ],
    ids=["counted", "own time", "counted by its plan", "planned sales", "another date"],
)
def test_rows_that_could_hold_the_answer_are_not_read_ahead(tmp_path, few, target, schema, hidden):
    assert tables_ahead(demand(tmp_path, few, schema, target)) == {"holiday", "offer", "booking"} - hidden


def test_a_view_of_the_counted_table_is_not_read_ahead(tmp_path, few):
    with closing(sqlite3.connect(path := as_sqlite(tmp_path, few))) as connection:
        connection.execute("CREATE VIEW till AS SELECT store_id, sold_on, amount FROM sale")
    schema = SCHEMA + '[tables.till]\nplanned = ["sold_on"]\nlinks = [{ columns = "store_id", to = "store" }]'
    task = demand(tmp_path, path, schema)
    assert "till" in task.problem.schema.table_names and tables_ahead(task) == {"holiday", "offer", "booking"}


def test_only_the_plans_within_the_horizon_are_read(tmp_path, few):
    task, [now, end] = demand(tmp_path, few, DATED_OFFERS), dates([90, 90 + HORIZON])
    features, X = tuple(coming(task).values()), pd.DataFrame({"store_id": range(6), "cutoff": now.as_py()})

    def values(**ends):
        limits = {
            "sale": ("sold_on", now),
            "booking": ("booked_on", now),
            "offer": ("day", end),
            "holiday": ("day", end),
        }
        kept = {name: few[name].filter(pc.field(time) < ends.get(name, at)) for name, (time, at) in limits.items()}
        return given(demand(tmp_path, few | kept, DATED_OFFERS), *features).transform(X)

    whole = given(task, *features).transform(X)
    pd.testing.assert_frame_equal(values(), whole)
    assert not any(values(**{name: now}).equals(whole) for name in ("offer", "holiday"))


def as_sqlite(folder, tables):
    with closing(sqlite3.connect(path := folder / "stores.sqlite")) as connection:
        for name, table in tables.items():
            frame = table.to_pandas()
            days = [each.name for each in table.schema if each.type == pa.date32()]
            if name == "sale":  # with a declared link, only what the task can reach is copied
                connection.execute("CREATE TABLE sale (store_id INTEGER REFERENCES store, sold_on DATE, amount REAL)")
            types = {"store_id": "INTEGER PRIMARY KEY"} if name == "store" else dict.fromkeys(days, "DATE")
            frame.astype(dict.fromkeys(days, str)).to_sql(
                name, connection, index=False, dtype=types, if_exists="append"
            )
    return path


def test_a_copied_calendar_is_learned_from_stored_and_explained(tmp_path):
    tables = stores("holiday", n_stores=6)
    path = as_sqlite(tmp_path, tables)
    model, _ = learned(task := demand(tmp_path, path))
    model.save(tmp_path / "model.json")
    loaded, (X, _) = sqlrel.load(tmp_path / "model.json", sqlrel.connect(path, table="store")), task.examples()
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))

    holidays, example = loaded.features_[0], X[model.transform(X).iloc[:, 0].to_numpy() > 1].tail(1)
    ahead = (pd.to_datetime(days := tables["holiday"]["day"].to_pandas()) - pd.Timestamp(example.cutoff.item())).dt.days
    rows = loaded.explain(example)[0].evidence(holidays).rows
    assert list(pd.to_datetime(rows.day)) == list(pd.to_datetime(days[ahead.between(0, HORIZON - 1)]))
    assert "holiday(H), day(H,V), coming(X,V,'14 days')" in loaded.describe(holidays, "clause")


def test_monitor_says_when_a_calendar_has_run_out(tmp_path):
    tables = stores("holiday", n_stores=6)
    model, _ = learned(demand(tmp_path, tables))
    model.save(tmp_path / "model.json")

    def stopped(holiday):
        db = demand(tmp_path, tables | {"holiday": holiday}).db
        findings = sqlrel.monitor(sqlrel.load(tmp_path / "model.json", db)).findings
        return [each.columns for each in findings if each.kind == "stopped_table"]

    assert stopped(tables["holiday"]) == []
    assert stopped(tables["holiday"].filter(pc.field("day") < dates([650])[0])) == [("holiday.day",)]


def test_the_wording_says_when_rows_come(tmp_path, few):
    assert set(coming(demand(tmp_path, few, horizon="1 month", every="7 days"))) >= {
        "days until the next of holidays in the next month",
        "share of holidays in the next month that have public kind",
        "total price of the store's offers in the next month",
    }


def test_a_stored_model_of_coming_rows_keeps_its_values_and_names():
    with duckdb.connect() as connection:
        connection.execute((SAMPLES / "database-v4-coming.sql").read_text())
        model = sqlrel.load(SAMPLES / "model-v4-coming.json", sqlrel.connect(connection))
        found = model.transform(pd.DataFrame({"store_id": [0, 1], "cutoff": pd.Timestamp("2024-02-01")}))
    assert found.to_dict("list") == {
        "number_of_holidays_in_the_next_7_days": [2, 2],
        "days_until_the_next_of_holidays_in_the_next_7_days": [2, 2],
        "average_price_of_the_store_offers_in_the_next_7_days": [5.5, 5.5],
    }
