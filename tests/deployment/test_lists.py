"""A ranker's views on every engine, and learning one on Spark."""

from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sqlrel
from sqlrel.ranking.offering import offered_sources
from sqlrel.sql import nodes
from tests.deployment.exporting import DATABASES, SPARK
from tests.deployment.warehouses import BIGQUERY, BIGQUERY_IN_FULL, TRINO
from tests.questions.market import arrow, moment
from tests.ranking.store import WEB_TARGET, fitted, make_store, small_ranker, task_of, with_every_source

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@cache
def listed_with_ties(clock, **asked):
    store, cutoff = make_store(0, clock), moment(clock, 100)
    model = with_every_source(task_of(store, **asked), n_estimators=2, n_features=12)  # so that many scores tie
    return store, cutoff, model, model.list_predictions(cutoff=cutoff)


@pytest.mark.parametrize("engine_name", [*DATABASES, SPARK, "clickhouse", BIGQUERY_IN_FULL])
@pytest.mark.parametrize(
    ("clock", "asked"),
    [
        ("timestamp", {"target": WEB_TARGET, "new_only": True, "items": "price > 2"}),
        ("date", {}),
        ("number", {"target": "list(product.shelf)"}),
    ],
)
@pytest.mark.sampled
def test_the_view_has_pythons_lists_with_their_ties(engine, clock, asked):
    store, cutoff, model, expected = listed_with_ties(clock, **asked)
    assert expected.duplicated(["id", "score"]).sum() > 10
    engine.load(arrow(store))
    if engine.dialect == "clickhouse" and asked.get("new_only"):  # as a view, it would read the tables too often
        with pytest.raises(sqlrel.SqlrelError, match="would read tables"):
            model.create_views(**engine.target, cutoff=cutoff)
        names, rows = engine.query(model.to_sql(engine.dialect, cutoff=cutoff))
    else:
        model.create_views(**engine.target, cutoff=cutoff, verify=engine.dialect not in ("spark", "clickhouse"))
        names, rows = engine.query("SELECT * FROM sqlrel_predictions")
    assert_lists(names, rows, expected)


@pytest.mark.full
@pytest.mark.parametrize("engine_name", ["clickhouse", TRINO, BIGQUERY])
def test_a_ranker_with_few_steps_is_a_view_in_a_warehouse(engine, monkeypatch):
    store, cutoff = make_store(0, "date"), moment("date", 100)
    sources = offered_sources((task := task_of(store)).problem)[:2]
    monkeypatch.setattr("sqlrel.ranking.fit.choose_sources", lambda *_: sources)
    model = small_ranker(task, n_estimators=2, n_features=1).fit(*task.examples())
    engine.load(arrow(store))
    model.create_views(**engine.target, cutoff=cutoff, verify=True)
    assert_lists(*engine.query("SELECT * FROM sqlrel_predictions"), model.list_predictions(cutoff=cutoff))


def assert_lists(names, rows, expected):
    assert names == list(expected)
    assert [row[:3] for row in sorted(rows)] == list(expected.iloc[:, :3].itertuples(index=False, name=None))
    np.testing.assert_allclose([row[3] for row in sorted(rows)], expected.score, rtol=1e-9)


@pytest.mark.full
@pytest.mark.xdist_group("spark")
def test_spark_learns_the_same_ranker(new_database):
    store, engine, cutoffs = make_store(0), new_database("spark"), [moment("date", 80)]
    engine.load(arrow(store))
    task, local = (task_of(store, source=source, new_only=True, cutoffs=cutoffs) for source in (engine.place, None))
    (X, y), (_, same_y) = task.examples(), local.examples()
    assert y.tolist() == same_y.tolist()
    model, same = (small_ranker(each).fit(X, y) for each in (task, local))
    assert model.to_text() == same.to_text()
    assert model.predict(X) == same.predict(X)


def awkward_ranker(folder):
    """The key has two columns, one of text that differs only in case, and names clash with those of the lists."""
    rng, n = np.random.default_rng(0), 500
    shop, number = rng.choice(["a", "A", "é"], n), rng.integers(8, size=n)
    day = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(rng.integers(80 * 24, size=n), "h")
    visit = pd.DataFrame(
        {"rank": shop, "item": number, "score": (number * 3 + rng.integers(4, size=n)) % 25, "at": day}
    )
    guest = visit[["rank", "item"]].drop_duplicates()
    frames = {"guest": guest, "visit": visit, "asked": guest[:6].assign(cutoff=day[:6].tz_localize(None))}
    tables = {name: pa.Table.from_pandas(rows, preserve_index=False) for name, rows in frames.items()}
    (schema := folder / "schema.toml").write_text(
        '[tables.guest]\nkey = ["rank", "item"]\ntime = false\n[tables.asked]\ntime = false\nlinks = []\n'
        '[tables.visit]\ntime = "at"\ncategorical = ["score"]\nlinks = [{ columns = ["rank", "item"], to = "guest" }]'
    )
    task = sqlrel.Task(sqlrel.connect(tables, schema), "guest", "list(visit.score)", horizon="20 days")
    return tables, small_ranker(task, top=3, n_features=8).fit(*task.examples())


@pytest.mark.parametrize("engine_name", ["duckdb", "sqlite", "postgres"])
def test_rows_with_their_own_cutoffs_and_awkward_keys_get_stored_lists(engine, tmp_path):
    tables, model = awkward_ranker(tmp_path)
    expected = model.list_predictions("asked")
    assert list(expected) == ["rank", "item", "cutoff", "rank_2", "score", "score_2"] and len(expected) == 18
    engine.load(tables)
    model.create_views(engine.place, table="asked", verify=True, store=True)
    names, rows = engine.query("SELECT * FROM sqlrel_scores")
    assert names[:-1] == list(expected)
    listed = expected[["rank", "item", "rank_2", "score"]].itertuples(index=False, name=None)
    assert sorted((*row[:2], *row[3:5]) for row in rows) == sorted(listed)


def test_verifying_refuses_a_view_with_other_lists(new_database, monkeypatch):
    (store, model), engine = fitted(), new_database("duckdb")
    engine.load(arrow(store))
    monkeypatch.setattr("sqlrel.export.list_query.in_order", lambda node, descending=False: nodes.ordered(node))
    with pytest.raises(sqlrel.SqlrelError, match=r"differ from Python's.*rank = 1"):
        model.create_views(engine.place, cutoff=moment("date", 100), verify=True)
