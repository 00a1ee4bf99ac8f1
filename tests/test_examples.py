"""The scripts in examples/, and the synthetic shop that they share."""

import re
import runpy
import sys
from pathlib import Path

import duckdb
import pytest

import sqlrel
from examples.shop import generate_shop, write_shop
from tests.estimators.support import run_sql

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def printed(script, *arguments):
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return capsys.readouterr().out

    return printed


def test_the_demo_finds_the_planted_rule_and_replaces_an_earlier_run(run, tmp_path):
    database, _ = write_shop(tmp_path, generate_shop(n_customers=5))
    run_sql(database, "CREATE VIEW churn_features AS SELECT 1")
    printed = run("demo.py", tmp_path)
    [found] = re.findall("Found:.*", printed)
    assert len(sqlrel.load(next(tmp_path.glob("*.json"))).features_) <= 5
    assert all(part in found for part in ("purchases", "late", "last"))
    assert str(tmp_path / "report.html") in printed and "late" in (tmp_path / "report.html").read_text("utf-8")
    agreement = """
        SELECT avg((prediction = (2 <= (
            SELECT count(*) FROM purchase p
            WHERE p.customer_id = c.customer_id AND delivery = 'late' AND bought_on >= cutoff - 90
        )))::INT) FROM churn_predictions c"""
    assert run_sql(database, agreement).iloc[0, 0] > 0.98


@pytest.mark.parametrize("script", sorted({path.name for path in EXAMPLES.glob("*.py")} - {"demo.py", "shop.py"}))
def test_a_script_learns_something(run, script):
    assert float(re.findall(r"AUC: ([\d.]+)", run(script))[0]) > 0.65


def test_the_shops_labels_follow_the_planted_rule_and_its_rows_outlast_the_cutoffs():
    tables = generate_shop(n_customers=200, n_cutoffs=3, noise=0)
    assert tables == generate_shop(n_customers=200, n_cutoffs=3, noise=0)
    with duckdb.connect() as connection:
        for name, rows in tables.items():
            connection.register(name, rows)
        labels = connection.sql("""
            SELECT DISTINCT churned, 2 <= (
                SELECT count(*) FROM purchase p WHERE p.customer_id = c.customer_id AND delivery = 'late'
                AND bought_on >= as_of - 90 AND bought_on < as_of
            ) FROM checkup c""").fetchall()
    assert sorted(labels) == [(False, False), (True, True)] and len(tables["checkup"]) == 600
    assert max(tables["purchase"]["bought_on"].to_pylist()) > max(tables["checkup"]["as_of"].to_pylist())
