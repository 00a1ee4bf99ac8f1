"""Every column that no feature can read is named, with the reason."""

import pytest

import sqlrel
from sqlrel.discovery.unused import summary
from tests.discovery.support import database

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def test_each_reason(tmp_path):
    customers = (
        "i id, DATE '2022-01-01' as_of, i % 2 gone, pick(50, 1) age, md5(i::TEXT) fingerprint, 'EUR' currency, "
        "NULL::INT fax_count, if(i % 3 = 0, 1, NULL) ticked, 'x'::BLOB photo, pick(4, 2) secret"
    )
    orders = "i id, pick(200, 1) customer_id, day(2021) created_at, created_at + pick(400, 2)::INT updated_at, 1 client"
    connection = database({"customers": (200, customers), "orders": (900, orders), "memos": (5, "'m' || i memo")})
    (tmp_path / "schema.toml").write_text('[tables.customers]\nignore = ["secret"]')
    task = sqlrel.Task(sqlrel.connect(connection, tmp_path / "schema.toml"), "customers", "gone", "as_of")
    assert {f"{table}.{column}": reason for table, column, reason in task.unused_columns().to_numpy()} == {
        "customers.gone": "part of the outcome",
        "customers.fingerprint": "identifier",
        "customers.currency": "constant",
        "customers.fax_count": "no values",
        "customers.photo": "unreadable type",
        "customers.secret": "ignored",
        "orders.updated_at": "would leak",
        "orders.client": "constant",
        "memos.memo": "table not reached",
    }


def test_a_rare_value_outside_the_sample_is_no_constant(monkeypatch):
    monkeypatch.setattr("sqlrel.discovery.profile.SAMPLE_ROWS", 100)
    columns = ", ".join(f"(i = {k})::INT flag{k}" for k in range(1, 9))
    task = sqlrel.Task(sqlrel.connect(database({"t": (3000, f"i id, i % 2 gone, 5 same, {columns}")})), "t", "gone")
    assert list(task.unused_columns()["column"]) == ["gone", "same"]


def test_a_thousand_columns_take_a_line_for_each_reason():
    unused = [("wide", f"c{i}", "constant") for i in range(1000)] + [
        ("far", f"c{i}", "table not reached") for i in "ab"
    ]
    assert summary(unused) == [
        "Table not reached: far.",
        f"Constant: {', '.join(f'wide.c{i}' for i in range(8))} and 992 more.",
    ]
