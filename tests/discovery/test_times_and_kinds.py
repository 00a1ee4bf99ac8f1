"""Which column dates a row, and which columns are not what their type suggests."""

import pytest

from sqlrel.schema.tables import Kind
from tests.discovery.support import database, discovered, doubts, settings_from, times


def dates(names):
    return ", ".join(f'day(2020) "{name}"' for name in names.split())


@pytest.mark.parametrize(
    ("table", "names", "time"),
    [
        ("orders", "updated_at due_date shipped_at created_at", "created_at"),
        ("orders", "RequiredDate ShippedDate OrderDate", "OrderDate"),
        ("shipments", "delivered_at shipped_at", "shipped_at"),
        ("users", "birth_date last_login joinedAt", "joinedAt"),
        ("trials", "completion_date start_date", "start_date"),
        ("births", "birth_date", "birth_date"),
        ("payments", "paid_at", "paid_at"),
        ("people", "dob", None),
        ("people", "birthday HireDate", None),
        ("people", "DateOfBirth", None),
        ("products", "updated_at", None),
        ("invoices", "due_date", None),
    ],
)
def test_the_time_is_when_a_row_became_known(table, names, time):
    discovery = discovered(database({table: (30, f"i id, {dates(names)}")}))
    assert (times(discovery).get(table), doubts(discovery)) == (time, "")


def test_of_nameless_dates_the_earliest_is_taken_and_the_choice_reported():
    discovery = discovered(database({"log": (30, "day(2021) d1, day(2020) d2")}))
    assert times(discovery) == {"log": "d2"}
    assert "log is dated by d2, but d1 could be its time" in doubts(discovery)


def test_a_date_that_many_rows_lack_would_hide_them():
    discovery = discovered(database({"users": (30, "i id, CASE WHEN i < 20 THEN day(2020) END verified")}))
    assert times(discovery) == {}
    assert "users is given no time: verified" in doubts(discovery)


def test_the_time_of_a_bulk_load_gives_way_to_the_rows_own():
    assert times(discovered(database({"sales": (30, "DATE '2024-01-01' created_at, day(2020) AS date")}))) == {
        "sales": "date"
    }


def test_dates_stored_as_text_are_reported():
    assert "sales.sale_date holds text" in doubts(discovered(database({"sales": (30, "i id, 'May ' || i sale_date")})))


def test_numbers_count_as_time_but_not_beside_a_calendar():
    cars = {"cars": (30, "i id, 1990 + i AS year, i AS time"), "laps": (30, "i id, 60 + i AS time, i AS month")}
    assert times(discovered(database(cars))) == {"cars": "year"}
    discovery = discovered(database({**cars, "sales": (30, "i id, day(2020) AS date")}))
    assert times(discovery) == {"sales": "date"}
    assert "cars is given no time: year" in doubts(discovery)
    assert times(discovered(database({"ratings": (30, "1500000000 + i AS timestamp")}))) == {"ratings": "timestamp"}


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("[tables.t]\ntime = false", None),
        ('[tables.t]\ntime = "seen"', "seen"),
        ('[tables.t]\nplanned = ["created_at"]', "seen"),
        ('[task]\ntable = "t"\ncutoff = "seen"', None),  # recurring examples are dated by their cutoff
    ],
)
def test_the_file_decides_the_time(tmp_path, text, time):
    connection = database({"t": (30, dates("created_at seen"))})
    assert times(discovered(connection, settings_from(tmp_path, text))).get("t") == time


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        ("pick(9, 1) store_id", Kind.CATEGORY),
        ("i * 3 session_id", Kind.NONE),
        ("i * 3.0 SESSIONID", Kind.NONE),
        ("pick(4, 1) payment_type", Kind.CATEGORY),
        ("10000 + pick(900, 1) zip", Kind.CATEGORY),
        ("40000000 + pick(900, 1) account_number", Kind.NONE),
        ("md5(i::VARCHAR) || '@example.org' email", Kind.NONE),
        ("repeat('some words ', 9) || i remarks", Kind.TEXT),
        ("'word' || pick(2000, 1) word_id", None),
        ("repeat('a stock phrase ', 9) || pick(9, 1) description", None),
        ("'product ' || i AS name", None),
        ("pick(5, 1) line_number", None),
        ("pick(5, 1) number_of_rooms", None),
        ("pick(20, 1) grid", None),
        ("pick(500, 1) amount_paid", None),
        ("pick(9, 1) key_passes", None),
        ("i * 1000000 revenue", None),
    ],
)
def test_kinds(column, kind):
    table = discovered(database({"t": (9000, f"i id, {column}")})).schema.table("t")
    assert table.columns[1].kind is kind


def test_a_lookup_tables_long_descriptions_stay_categories():
    tables = {"status": (40, "i id, repeat('why ', 20) || i description"), "runs": (99, "i id, pick(40, 1) status_id")}
    assert discovered(database(tables)).schema.table("status").column("description").kind is None


def test_a_described_table_keeps_its_kinds_but_for_numeric_ids(tmp_path):
    connection = database({"t": (90, "i id, pick(3, 1) pay_type, pick(3, 2) shop_id, pick(3, 3) level_id")})
    settings = settings_from(tmp_path, '[tables.t]\nkey = "id"\nlinks = []\nnumeric = ["level_id"]')
    kinds = [column.kind for column in discovered(connection, settings).schema.table("t").columns]
    assert kinds == [None, None, Kind.CATEGORY, Kind.NUMBER]


def test_recurring_examples_are_dated_by_their_cutoff_whatever_was_guessed():
    discovery = discovered(
        database({"t": (30, dates("created_at seen")), "u": (30, f"i id, {dates('created_at seen')}")})
    )
    assert times(discovery) == {"t": "created_at", "u": "created_at"}
    assert [discovery.schema_for(name, "seen").table(name).time for name in "tu"] == ["seen", "created_at"]
