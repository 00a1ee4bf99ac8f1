"""The monthly routine on real invoices in PostgreSQL: learn, apply, load, refresh, monitor and retrain."""

import duckdb
import pandas as pd
import pytest

import sqlrel
from tests.datasets import require
from tests.monitoring.shops import command, quietly

pytestmark = [quietly, pytest.mark.external]

QUESTION = ["--table", "customer", "--target", "count(invoice.*) = 0", "--horizon", "30 days"]
QUESTION += ["--where", "count(invoice.*) > 0", "--lookback", "90 days"]
SMALL = ["--learner", "forest", "--set", "n_estimators=3", "--set", "max_tree_depth=2", "--set", "backend=arrays"]
SMALL += ["--set", "aggregates=simple", "--set", "search_examples=all", "--threads", "1"]
LEARNED, *MONTH_ENDS = "2011-09-01", "2011-10-01", "2011-11-01", "2011-12-01"


class Shop:
    """A sixth of the customers, whose invoices arrive in PostgreSQL month by month."""

    def __init__(self, server):
        self.server, tables = server, require("retail") / "tables"
        with duckdb.connect(config={"threads": 1}) as source:
            customer, invoice = (
                source.read_parquet(str(tables / f"{name}.parquet")).filter("customer_id % 6 = 0")
                for name in ("customer", "invoice")
            )
            line = source.read_parquet(str(tables / "line.parquet")).join(invoice, "invoice_no", how="semi")
            server.load(
                {"customer": customer, "invoice": invoice, "line": line.select("invoice_no, quantity, unit_price")}
            )
        server.run(
            "CREATE SCHEMA coming",
            *(f"ALTER TABLE {name} SET SCHEMA coming" for name in ("invoice", "line")),
            *(f"CREATE TABLE {name} (LIKE coming.{name})" for name in ("invoice", "line")),
            "ALTER TABLE customer ADD PRIMARY KEY (customer_id)",
            "ALTER TABLE invoice ADD PRIMARY KEY (invoice_no), ADD FOREIGN KEY (customer_id) REFERENCES customer",
            "ALTER TABLE line ADD FOREIGN KEY (invoice_no) REFERENCES invoice",
        )

    def load(self, until):
        self.server.run(
            f"WITH due AS (DELETE FROM coming.invoice WHERE invoiced_at < '{until}' RETURNING *) "
            "INSERT INTO invoice SELECT * FROM due",
            "WITH due AS (DELETE FROM coming.line WHERE invoice_no IN (SELECT invoice_no FROM invoice) RETURNING *) "
            "INSERT INTO line SELECT * FROM due",
            "ANALYZE",
        )

    def stored_scores(self):
        return self.server.run('SELECT customer_id, "p_True" FROM sqlrel_scores ORDER BY 1')


def test_three_months_on_retail(postgres, tmp_path, capsys):
    shop, url, old, new = Shop(postgres), postgres.url, tmp_path / "old.json", tmp_path / "new.json"
    shop.load(LEARNED)
    status, learned = command(capsys, "learn", url, *QUESTION, *SMALL, "--out", old, "--json")
    assert status == 0, learned
    written = old.read_bytes()
    # The data is from 2011, so the views score its last month in place of today.
    assert command(capsys, "export", old, "--apply", url, "--store", "--cutoff", MONTH_ENDS[-1])[0] == 0

    n_scored, periods = [len(shop.stored_scores())], []
    for month_end in MONTH_ENDS:
        shop.load(month_end)
        assert len(shop.stored_scores()) == n_scored[-1]
        postgres.run("CALL sqlrel_refresh()")
        n_scored.append(len(scores := shop.stored_scores()))
        status, checkup = command(capsys, "monitor", old, url, "--json")
        assert (status, checkup["alarm"]) == (0, False), checkup
        assert checkup["periods"][:-1] == periods and checkup["periods"][-1]["scores"]["roc_auc"] > 0.6
        periods = checkup["periods"]
    assert n_scored == sorted(set(n_scored)) and len(periods) == 3
    held_out = checkup["training"]["held_out"]["scores"]
    assert held_out == pytest.approx(learned["held_out"]["scores"], abs=1e-5)
    X = pd.DataFrame({"customer_id": [key for key, _ in scores], "cutoff": pd.Timestamp(MONTH_ENDS[-1])})
    in_python = sqlrel.load(old, sqlrel.connect(url, table="customer")).predict_proba(X)[:, 1]
    assert [score for _, score in scores] == pytest.approx(in_python)

    status, refusal = command(capsys, "retrain", old, url, "--out", old)
    assert status == 2 and "Name another file" in refusal
    status, printed = command(capsys, "retrain", old, url, "--out", new, "--threads", "1")
    assert status == 0 and "with a 95% interval of" in printed and old.read_bytes() == written
    assert sqlrel.load(new)._model.training.n_examples > learned["n_examples"]

    november = "invoice_no IN (SELECT invoice_no FROM invoice WHERE invoiced_at >= '2011-11-01')"
    postgres.run(f"UPDATE line SET unit_price = 100 * unit_price, quantity = 12 * quantity WHERE {november}")
    status, checkup = command(capsys, "monitor", old, url, "--json")
    named = {column for each in checkup["findings"] if each["kind"] == "changed_unit" for column in each["columns"]}
    assert status == 3 and named and named <= {"line.quantity", "line.unit_price"}
    postgres.run(f"DELETE FROM line WHERE {november}")
    status, printed = command(capsys, "monitor", old, url)
    assert status == 3 and "alarm: Table 'line' has no row after 2011-10-31" in printed
