"""What makes a key or a link, and what only looks like one."""

import pytest

from sqlrel.errors import SqlrelError
from tests.discovery.support import CountingSession, database, discovered, doubts, keys, links, settings_from

CUSTOMERS = {"customers": (100, "i id, pick(60, 1) age")}


def with_customers(columns, n_rows=400, script=""):
    return database({**CUSTOMERS, "orders": (n_rows, f"i id, {columns}")}, script)


@pytest.mark.parametrize(
    "column",
    [
        "pick(100, 2) customer_id",
        "pick(100, 2) CustomerID",
        "pick(100, 2) CUSTOMERID",
        "pick(100, 2) id_customer",
        "pick(100, 2) cust_no",
        "pick(100, 2) customer",
        'pick(100, 2) "Billing Customer Id"',
        "pick(130, 2) customer_id",  # dangling rows
        "pick(900, 2) customer_id",  # the parent holds only some
        "pick(100, 2)::VARCHAR customer_id",
        "CASE WHEN i % 9 = 0 THEN 'NaN' ELSE pick(100, 2)::DOUBLE END customer_id",
    ],
)
def test_a_reference_is_found_however_it_is_spelled_or_stored(column):
    [link] = discovered(with_customers(column, n_rows=2000)).schema.links
    assert (link.table, link.to, link.to_columns) == ("orders", "customers", ("id",))


@pytest.mark.parametrize(
    "column",
    [
        "pick(100, 2) quantity",
        "pick(100, 2) customers",
        "pick(100, 2) n_customer",
        "pick(100, 2) customer_score",
        "pick(5, 2) customer_type_id",
        "pick(5, 2) warehouse_id",
        "i % 2 new_customer",
        "pick(7, 2) previous",
        "pick(4, 2) mother",
        "pick(100, 2) + 5000 customer_id",
    ],
)
def test_numbers_that_merely_fit_are_no_link(column):
    assert links(discovered(with_customers(column))) == set()


def test_placeholders_for_none_do_not_count_as_dangling():
    tables = {"shippers": (3, "i id"), "orders": (50, "i id, i % 4 - 1 ship_via")}
    assert links(discovered(database(tables))) == {"orders.ship_via>shippers"}


def test_a_name_without_matching_values_is_reported():
    discovery = discovered(with_customers("pick(100, 2) + 5000 customer_id"))
    assert "orders.customer_id is named after customers, but none of its values" in doubts(discovery)


def test_a_tie_is_reported_and_not_settled():
    tables = {"staff": (9, "i id"), "users": (9, "i id"), "tickets": (90, "i id, pick(9, 1) created_by")}
    discovery = discovered(database(tables))
    assert links(discovery) == set()
    assert "tickets.created_by fits staff.id and users.id equally well" in doubts(discovery)
    assert discovery.guesses({"tickets"})[-1] == doubts(discovery)
    assert discovery.guesses({"staff"}) == ["Guessed keys: staff.id."]


@pytest.mark.parametrize("lines", ["order_lines", "orderlines"])
def test_a_missing_parent_is_not_replaced_by_its_other_child(lines):
    tables = {lines: (300, "i id, pick(200, 1) order_id"), "refunds": (300, "i id, pick(200, 2) order_id")}
    assert links(discovered(database(tables))) == {f"{lines}.order_id>order", "refunds.order_id>order"}  # implied


def test_a_shared_key_is_a_one_to_one_link_in_one_direction():
    tables = {"users": (50, "i id"), "user_profiles": (50, "i id"), "logins": (50, "i user_id"), "cities": (50, "i id")}
    discovery = discovered(database(tables))
    assert links(discovery) == {"user_profiles.id>users", "logins.user_id>users"}
    assert keys(discovery)["logins"] == "user_id"


def test_a_repeating_id_refers_to_the_table_that_it_identifies():
    tables = {"patients": (50, "i id"), "wards": (4, "i id"), "readings": (400, "pick(45, 1) id, i * 0.5 pulse")}
    discovery = discovered(database(tables))
    assert (links(discovery), doubts(discovery)) == ({"readings.id>patients"}, "")


def test_a_reference_that_is_unique_by_chance_is_no_key():
    discovery = discovered(database({**CUSTOMERS, "complaints": (5, "i * 9 customer_id, i * 0.5 severity")}))
    assert (keys(discovery)["complaints"], links(discovery)) == ("", {"complaints.customer_id>customers"})


def test_a_composite_link_may_name_the_parents_bare_id():
    tables = {
        "orders": (60, "(i - 1) // 20 shop_id, i % 20 id"),
        "lines": (200, "i line_id, i % 3 shop_id, pick(20, 1) - 1 order_id"),
    }
    assert links(discovered(database(tables))) == {"lines.shop_id+order_id>orders"}


@pytest.mark.parametrize("columns", ["i * 1.5 weight", "i amount, i * 3 serial", "i * 7 x", "2000 + i AS year"])
def test_a_unique_measurement_is_no_key(columns):
    assert keys(discovered(database({"samples": (50, columns)}))) == {"samples": ""}


def test_the_target_is_no_part_of_a_key(tmp_path):
    connection = database({"tags": (100, "i // 10 photo_id, i % 10 label_id")})
    assert keys(discovered(connection)) == {"tags": "photo_id+label_id"}
    assert discovered(connection).schema_for("tags", None, {"label_id"}).table("tags").key == ()
    settings = settings_from(tmp_path, '[task]\ntable = "tags"\ntarget = "label_id = 3"')
    assert keys(discovered(connection, settings)) == {"tags": ""}


def test_one_duplicate_spoils_a_key_even_outside_the_sample(monkeypatch):
    monkeypatch.setattr("sqlrel.discovery.profile.SAMPLE_ROWS", 10)
    discovery = discovered(with_customers("pick(100, 2) customer_id", script="INSERT INTO customers VALUES (7, 1)"))
    assert (keys(discovery)["customers"], links(discovery)) == ("", set())
    assert "customers.id is named like a key, but its values repeat" in doubts(discovery)


def test_text_keys_that_are_equal_as_numbers_are_not_linked_to_numbers():
    tables = {"shops": (9, "i::VARCHAR shop_id"), "sales": (50, "i id, pick(9, 1) shop_id")}
    assert links(discovered(database(tables))) == {"sales.shop_id>shops"}
    discovery = discovered(database(tables, "INSERT INTO shops VALUES ('07')"))
    assert links(discovery) == set()
    assert "repeat when read as numbers" in doubts(discovery)


def test_empty_tables_and_unsupported_types_are_no_trouble():
    tables = {**CUSTOMERS, "notes": (0, "i id, i customer_id, day(2020) created_at"), "blobs": (3, "[i] customer_id")}
    assert links(discovered(database(tables))) == {"notes.customer_id>customers"}


def test_the_file_wins_and_may_point_at_a_guessed_key(tmp_path):
    connection = with_customers("pick(100, 2) customer_id, pick(100, 3) payer")
    settings = settings_from(tmp_path, '[tables.orders]\nkey = []\nlinks = [{ columns = "payer", to = "customers" }]')
    discovery = discovered(connection, settings)
    assert (links(discovery), keys(discovery)) == ({"orders.payer>customers"}, {"customers": "id", "orders": ""})
    marks = {(found.subject, found.guessed) for found in discovery.decisions if found.topic in ("key", "link")}
    assert marks == {("customers.id", True), ("orders.payer", False)}


def test_faults_in_the_files_links_are_reported_together(tmp_path):
    text = '[tables.orders]\nlinks = [{ columns = "payr", to = "customers" }, { columns = "payer", to = "customer" }]'
    with pytest.raises(SqlrelError, match=r"(?s)did you mean 'payer'.*did you mean 'customers'"):
        discovered(with_customers("pick(100, 3) payer"), settings_from(tmp_path, text))


DECLARED = """
    CREATE TABLE shop (id INT PRIMARY KEY); INSERT INTO shop FROM range(1, 31);
    CREATE TABLE buyer (id INT PRIMARY KEY); INSERT INTO buyer FROM range(1, 31);
    CREATE TABLE sale (id INT PRIMARY KEY, shop_id INT REFERENCES shop (id), buyer_id INT, amount INT);
    INSERT INTO sale SELECT i, i % 30 + 1, i % 29 + 1, i FROM range(90) AS rows(i);
"""


def test_beside_declared_links_only_plain_names_in_unlinked_tables_are_guessed():
    discovery = discovered(database({"visit": (300, "i id, pick(30, 1) shop_id, pick(30, 2) buyer")}, DECLARED))
    assert links(discovery) == {"sale.shop_id>shop", "visit.shop_id>shop"}
    assert "sale.buyer_id is named after buyer, but is not among the links" in doubts(discovery)


def test_a_database_that_declares_everything_is_not_queried():
    connection = database({}, DECLARED.replace("buyer_id INT", "buyer_id INT REFERENCES buyer (id)"))
    session = CountingSession(connection)
    discovery = discovered(connection, session=session)
    assert (session.n_queries, discovery.guesses(set(discovery.schema.table_names))) == (0, [])


def test_queries_grow_in_step_with_tables():
    def n_queries(n_tables):
        tables = {
            f"t{chr(97 + k)}x": (30, f"i id, pick(30, 1) t{chr(97 + k // 2)}x_id, pick(30, 2) other_id")
            for k in range(n_tables)
        }
        connection = database(tables)
        session = CountingSession(connection)
        assert len(discovered(connection, session=session).schema.links) >= n_tables - 1
        return session.n_queries

    assert n_queries(24) <= 4.5 * n_queries(6)


def test_a_view_is_not_run_and_is_linked_only_for_its_own_task():
    view = "CREATE VIEW spend AS SELECT customer_id, count(id) n, error('ran') AS fault FROM orders GROUP BY 1"
    discovery = discovered(with_customers("pick(100, 2) customer_id", script=view))
    assert links(discovery) == {"orders.customer_id>customers"}
    assert discovery.schema_for("orders") == discovery.schema
    assert list(map(str, discovery.schema_for("spend").links_from("spend"))) == ["spend(customer_id) -> customers(id)"]


def test_values_alone_link_only_where_they_avoid_the_gaps_among_keys():
    tables = {"parts": (300, "CASE WHEN i <= 200 THEN i ELSE i * 2 END id"), "jobs": (900, "i id, pick(180, 1) xy_id")}
    discovery = discovered(database(tables))
    assert links(discovery) == set()
    assert "jobs.xy_id has values that fit parts.id, which may be chance" in doubts(discovery)
    tables = {"parts": (100, "i id"), "jobs": (900, "i id, CASE WHEN i = 1 THEN 250 ELSE pick(90, 1) END xy_no")}
    assert links(discovered(database(tables))) == set()
    tables = {"parts": (300, "i * 2 id"), "jobs": (900, "i id, pick(180, 1) * 2 xy_id")}
    assert links(discovered(database(tables))) == {"jobs.xy_id>parts"}


def test_unusual_types_and_values_are_read():
    tables = {
        "users": (50, "md5(i::VARCHAR)::UUID id, TIMESTAMPTZ '2020-01-01 00:00:00+02' + to_days(i::INT) created"),
        "tiers": (3, "['a', 'b', 'c'][i]::ENUM('a', 'b', 'c') tier_code"),
        "items": (50, "(i + 10 ** 12)::DECIMAL(20, 0) item_id"),
        "events": (
            400,
            "i::HUGEINT << 90 event_id, md5(pick(50, 1)::VARCHAR)::UUID::VARCHAR user_id, "
            "['a', 'b'][pick(2, 2)] tier_code, "
            "(pick(50, 3) + 10 ** 12)::UBIGINT item_id, 1e308 * (i % 3 - 1) odd_id, "
            "CASE WHEN i = 1 THEN DATE 'infinity' ELSE day(2020) END AS date",
        ),
    }
    discovery = discovered(database(tables))
    assert links(discovery) == {"events.user_id>users", "events.tier_code>tiers", "events.item_id>items"}
    assert [table.time for table in discovery.schema.tables] == ["date", None, None, "created"]


def test_tables_of_one_name_in_two_schemas_link_within_their_own():
    script = "".join(
        f"CREATE SCHEMA {name}; CREATE TABLE {name}.shop AS FROM range(9) AS rows(id); "
        f"CREATE TABLE {name}.sale AS SELECT i id, i % 9 shop_id FROM range(50) AS rows(i);"
        for name in ("east", "west")
    )
    assert links(discovered(database({}, script))) == {"east.sale.shop_id>east.shop", "west.sale.shop_id>west.shop"}


@pytest.mark.parametrize("noun", ["job", "video", "area", "user"])
def test_a_table_keeps_its_name_when_another_adds_a_filler_word(noun):
    tables = {f"{noun}s": (50, "i id"), f"{noun}_data": (90, f"i id, pick(50, 1) {noun}id")}
    tables["clicks"] = (90, f"i id, pick(50, 2) {noun}id")
    assert links(discovered(database(tables))) == {f"{noun}_data.{noun}id>{noun}s", f"clicks.{noun}id>{noun}s"}
