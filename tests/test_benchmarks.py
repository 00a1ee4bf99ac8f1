"""The benchmarks' generator, their peers' input and sqlrel's side, at tiny sizes."""

import json
from dataclasses import asdict

import duckdb
import pytest

from benchmarks import contestant, large, prejoined, shops
from benchmarks.peers.star import StarFiles
from examples.shop import WINDOW_DAYS, generate_batches, write_shop
from sqlrel.language.terms import Age, Aggregate, Field, Literal, Step, Test
from sqlrel.schema.tables import Link

TINY = shops.Shop(customers=200, purchases=30, cutoffs=2)


@pytest.fixture(autouse=True)
def own_shops(tmp_path, monkeypatch):
    monkeypatch.setattr(shops, "FOLDER", tmp_path / "shops")


def test_batches_make_one_shop_that_keeps_its_keys_hub_and_rule(tmp_path):
    def batches(seed):
        return list(generate_batches(250, batch_size=100, seed=seed, n_cutoffs=3, noise=0))

    assert batches(0) == batches(0) != batches(1)
    database, _ = write_shop(tmp_path, batches(0))
    with duckdb.connect(database) as connection:
        for table, n in {"store": 20, "customer": 250, "purchase": 7500, "ticket": 500}.items():
            assert connection.sql(f"SELECT count(*), count(DISTINCT {table}_id) FROM {table}").fetchall() == [(n, n)]
        hubs = connection.sql("SELECT mode(store_id ORDER BY store_id) FROM customer GROUP BY customer_id // 100")
        assert hubs.fetchall() == [(0,)] * 3
        outcomes = connection.sql(f"""
            SELECT DISTINCT churned, 2 <= (
                SELECT count(*) FROM purchase p WHERE p.customer_id = c.customer_id AND delivery = 'late'
                AND bought_on < as_of AND bought_on >= as_of - {WINDOW_DAYS})
            FROM checkup c WHERE customer_id >= 100 ORDER BY 1""")
        assert outcomes.fetchall() == [(False, False), (True, True)]


def test_a_shop_is_generated_once():
    database, _ = TINY.files()
    written = database.stat().st_mtime_ns
    assert TINY.files()[0].stat().st_mtime_ns == written


def test_the_peers_filtered_rows_are_all_that_an_example_may_see_and_no_more(tmp_path):
    public = TINY.open()
    prejoined.write_star(prejoined.SHOP, public, TINY.files()[0], tmp_path)
    whole, visible = StarFiles(tmp_path, visible_only=False), StarFiles(tmp_path, visible_only=True)
    assert visible.labels.tolist() == public.y.tolist()
    tickets, seen = whole.children["ticket"], visible.children["ticket"]
    for example, (entity, cutoff) in enumerate(zip(whole.entities, whole.cutoffs, strict=True)):
        known = tickets[(tickets.entity == entity) & (tickets.time < cutoff)]
        given = seen[seen.example == example]
        assert (len(given), given.resolution.count()) == (len(known), (known.closed_on < cutoff).sum())


def test_sqlrels_side_reports_a_score_its_queries_and_where_the_time_went(capsys):
    contestant.run(asdict(TINY), threads=1)
    result = json.loads(capsys.readouterr().out)
    assert result["score"] > 0.75
    assert result["queries"] > 0
    assert all(result["parts"][part] > 0 for part in ("SQL building", "engine", "tree growing"))
    assert sum(result["parts"].values()) == pytest.approx(result["cpu"], rel=0.05)


def test_the_large_benchmark_tells_the_planted_rule_from_a_near_miss():
    up, down = (Link(table, ("customer_id",), "customer", ("customer_id",)) for table in ("checkup", "purchase"))

    def late_purchases(days):
        conditions = (Test(Field("delivery"), "=", "late"), Test(Age("bought_on"), "within", days))
        return Aggregate("count", (Literal(Step(up, up=True)), Literal(Step(down, up=False), conditions)))

    assert large.is_planted(late_purchases(90))
    assert not large.is_planted(late_purchases(180))
