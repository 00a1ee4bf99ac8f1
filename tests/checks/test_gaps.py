"""Tables with no time, hidden histories, and data that a task cannot reach."""

import duckdb
import pytest

from tests.checks.support import open_task

SHOP = """
CREATE TABLE customer AS SELECT i AS customer_id, DATE '2022-01-01' AS joined, DATE '2023-09-01' AS as_of, i % 2 AS y
    FROM range(100) t(i);
CREATE TABLE sale AS SELECT i AS sale_id, i % 100 AS customer_id, DATE '2023-01-01' + (i % 350)::INT AS sold_on,
    i * 7 % 50 AS amount FROM range(1000) t(i);
CREATE TABLE line AS SELECT i % 1000 AS sale_id, i % 9 AS pieces FROM range(2500) t(i);
"""
CUSTOMERS = {"table": "customer", "target": "y", "cutoff": "as_of"}


def findings(sql, tmp_path, schema="", **options):
    with duckdb.connect() as connection:
        connection.execute(SHOP + sql)
        return {each.kind: each for each in open_task(connection, tmp_path, schema, **options).findings}


def test_lines_take_their_sales_time_but_rows_that_may_come_later_are_named(tmp_path):
    assert findings("", tmp_path, **CUSTOMERS) == {}
    later = """CREATE TABLE review AS SELECT i % 300 AS sale_id, i % 5 AS stars FROM range(500) t(i);
        CREATE TABLE note AS SELECT i % 100 AS customer_id, i % 3 AS mood FROM range(500) t(i);"""
    assert "Tables 'note' and 'review' have no" in findings(later, tmp_path, **CUSTOMERS)["undated_table"].evidence


@pytest.mark.parametrize(
    ("summed", "rows"), [("sale.amount", "sale"), ("line.pieces", "sale JOIN line USING (sale_id)")]
)
def test_a_view_whose_target_sums_earlier_rows_too_says_that_their_history_is_hidden(summed, rows, tmp_path):
    view = f"""CREATE VIEW spend AS SELECT customer_id, DATE '2023-09-01' AS as_of, sum({summed}) AS y
        FROM {rows} WHERE sold_on >= DATE '2023-08-01' GROUP BY ALL"""
    assert findings(view, tmp_path, table="spend", target="y", cutoff="as_of")["hidden_history"].columns == (summed,)
    later = view.replace("2023-08-01", "2023-09-01")
    assert "hidden_history" not in findings(later, tmp_path, table="spend", target="y", cutoff="as_of")


def test_a_table_out_of_reach_is_named_with_the_line_that_brings_it_in(tmp_path):
    island = """CREATE TABLE "odd one" AS SELECT i % 7 AS x, DATE '2023-01-01' AS day FROM range(50) t(i)"""
    finding = findings(island, tmp_path, **CUSTOMERS)["unused_table"]
    assert "from customer to odd one" in finding.evidence
    assert "unused_table" not in findings(island, tmp_path, finding.fix.replace("COLUMN", "x"), **CUSTOMERS)
