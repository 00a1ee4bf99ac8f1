"""Layouts of real warehouses, with no schema file and with one: each gives the rows that a cutoff should see."""

import numpy as np
import pytest

import sqlrel
from sqlrel.discovery.draft import draft_schema_file
from sqlrel.language import terms
from sqlrel.language.terms import Condition, Field, Ratio, Step, over
from sqlrel.schema.tables import Type, Versions
from tests.discovery.support import database, discovered, links, times
from tests.estimators.support import count_of, given

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

# Each user has an event every 20 hours from 1 March. The cutoffs are at noon, a day apart.
AT = "(TIMESTAMP '2023-03-01' + INTERVAL (i // 30 * 20) HOUR)"
CUTOFF = "(TIMESTAMP '2023-03-01 12:00' + INTERVAL (i % 5) DAY)"
BY_MOMENT = [sum(20 * n < 12 + 24 * (i % 5) for n in range(8)) for i in range(30)]
BY_DAY = [sum(20 * n // 24 < i % 5 for n in range(8)) for i in range(30)]
PACKED = f"strftime({AT}, '%Y%m%d')::INT"
PARTS = f"year({AT}) AS year, month({AT}) AS month, day({AT}) AS day"
CLOCK = f"{AT}::DATE AS Date, {AT}::TIME AS Time"


def event_log(time, cutoff=CUTOFF):
    return f"""CREATE TABLE users AS SELECT i user_id, {cutoff} cutoff_ts, i % 2 churned FROM range(30) t(i);
        CREATE TABLE events AS SELECT i event_id, i % 30 user_id, {time} FROM range(240) t(i);"""


def assert_drafts_as_it_is(path, db):
    path.with_suffix(".toml").write_text(draft_schema_file(db.discovery, db.settings))
    assert sqlrel.connect(path, path.with_suffix(".toml")).schema == db.schema


@pytest.mark.parametrize(
    ("sql", "stated", "expected"),
    [
        (event_log(f"epoch({AT})::BIGINT AS timestamp"), "", BY_MOMENT),
        (event_log(f"epoch_ns({AT}) created"), "", BY_MOMENT),
        (event_log(f"epoch_ms({AT}) zeitpunkt"), "", BY_MOMENT),
        (event_log(f"epoch({AT}) ts", f"epoch_ms({CUTOFF})"), "", BY_MOMENT),
        (event_log(f"epoch({AT}) x", f"epoch_ms({CUTOFF})"), 'time = "x"', BY_MOMENT),
        (event_log(f"epoch({AT})::BIGINT::TEXT x"), 'time = "x"\ntime_units = { x = "seconds" }', BY_MOMENT),
        (event_log(f"{PACKED} date_key") + "CREATE TABLE dim_date AS SELECT DISTINCT date_key FROM events", "", BY_DAY),
        (event_log(PARTS), "", BY_DAY),
        (event_log(f"{PARTS}, {AT}::TIME::TEXT x"), 'time = ["year", "month", "day", "x"]', BY_MOMENT),
        (event_log(CLOCK), "", BY_MOMENT),
    ],
    ids=range(10),
)
def test_time_as_it_is_stored_hides_the_future_and_no_more(make_db, sql, stated, expected):
    path, db = make_db(sql, f"[tables.events]\n{stated}")
    task = sqlrel.Task(db, "users", "churned", "cutoff_ts")
    assert (
        list(given(task, count_of(task, ("events", "user_id", False))).feature_values(task.examples()[0])[0])
        == expected
    )
    if db.schema.table("events").column(db.schema.table("events").time).computed:
        assert_drafts_as_it_is(path, db)


def test_numbers_on_one_clock_stay_numbers_until_a_length_has_a_unit(make_db):
    _, db = make_db(event_log(f"epoch({AT})::BIGINT ts", f"epoch({CUTOFF})::BIGINT"))
    for horizon, type in ((None, Type.INTEGER), (3600, Type.INTEGER), ("1 hour", Type.TIMESTAMP)):
        task = sqlrel.Task(db, "users", "churned", "cutoff_ts", horizon=horizon)
        assert task.problem.examples.column("cutoff_ts").type is type


def test_beside_a_year_a_date_in_parts_counts_by_its_year(make_db):
    _, db = make_db(event_log(PARTS, "2023 + i % 2"))
    task = sqlrel.Task(db, "users", "churned", "cutoff_ts")
    [counts] = given(task, count_of(task, ("events", "user_id", False))).feature_values(task.examples()[0])
    assert list(counts) == [0, 8] * 15


def test_large_numbers_that_are_no_times_are_left_alone():
    columns = "i id, 1600000000 + i * 9999 revenue, 20230100 + i AS date, 1600000000 + i order_id"
    schema = discovered(database({"sales": (99, columns), "shops": (30, "i id, day(2010) opened")})).schema
    assert [column.name for column in schema.table("sales").columns if column.unit] == []


LABELS_AND_LOG = """
    CREATE TABLE transactions AS SELECT i transaction_id, hash(i) % 40 customer_id,
        DATE '2023-01-01' + (hash(i + 999) % 360)::INT date, ['sale', 'refund'][i % 2 + 1] kind FROM range(240) t(i);
    CREATE TABLE labels AS SELECT i % 40 customer_id, DATE '2023-05-01' + (i // 40 * 70)::INT AS time,
        (SELECT count(*) FROM transactions t WHERE t.customer_id = i % 40 AND kind = 'refund' AND date < time) > 1
        AS churned
        FROM range(160) r(i);"""


def test_labels_and_a_log_share_an_entity_that_has_no_table(make_db):
    path, db = make_db(LABELS_AND_LOG)
    assert links(db.discovery) == {"labels.customer_id>customer", "transactions.customer_id>customer"}
    task = sqlrel.Task(db, "labels", "churned", "time")
    steps = ("labels", "customer_id", True), ("transactions", "customer_id", False)
    refunds = count_of(task, *steps, where=[terms.Test(Field("kind"), "=", "refund")])
    X, y = task.examples()
    assert list(given(task, refunds).feature_values(X)[0] > 1) == list(y)
    assert str(refunds) == "number of the customer's refund transactions"
    assert_drafts_as_it_is(path, db)


def test_one_log_is_enough_for_a_question_and_nobody_is_an_example_before_being_seen(make_db):
    _, db = make_db(LABELS_AND_LOG + "DROP TABLE labels")
    task = sqlrel.Task(db, "customers", "count(transactions.*) = 0", horizon="30 days", cutoffs=["2023-02-01"])
    with db.engine.session() as session:
        expected = session.connection.sql("""
            SELECT customer_id, count(*) FILTER (date BETWEEN '2023-02-01' AND '2023-03-02') = 0
            FROM transactions GROUP BY 1 HAVING min(date) < '2023-02-01' ORDER BY 1""").fetchall()
    X, y = task.examples()
    assert list(zip(X.customer_id, y, strict=True)) == expected
    assert 0 < len(X) < 40
    assert db.schema.table_names == ["transactions"]


@pytest.mark.parametrize(
    "tables",
    [
        {"a": (90, "i id, pick(4, 1) status_id"), "b": (90, "i id, pick(4, 2) status_id")},
        {"a": (90, "i id, pick(40, 1) agent_id"), "b": (90, "i id, 500 + pick(40, 2) agent_id")},
    ],
)
def test_a_code_or_other_values_imply_no_entity(tables):
    assert discovered(database(tables)).schema.table_names == ["a", "b"]


def dimension(end):
    return f"""
    CREATE TABLE dim_customer AS SELECT i + 1 customer_key, i // 3 + 1 customer_id, i % 3 + i // 3 % 2 tier,
        DATE '2023-01-01' + (i % 3 * 100)::INT valid_from, {end} valid_to FROM range(90) t(i);
    CREATE TABLE orders AS SELECT i order_id, i % 30 + 1 customer_id, DATE '2023-01-01' + (i * 5)::INT order_date,
        i % 2 returned FROM range(60) t(i);"""


@pytest.mark.parametrize(
    ("end", "stated"),
    [
        ("CASE WHEN i % 3 < 2 THEN valid_from + 100 ELSE DATE '9999-12-31' END", ""),
        ("CASE WHEN i % 3 < 2 THEN valid_from + 99 END", ""),
        ("NULL::DATE", 'versions_of = "customer_id"\nvalid_from = "valid_from"\nvalid_to = "valid_to"'),
    ],
)
def test_a_link_reaches_the_version_in_force(make_db, end, stated):
    path, db = make_db(dimension(end), f"[tables.dim_customer]\n{stated}")
    assert db.schema.table("dim_customer").versions == Versions(("customer_id",), "valid_to", counts_once=True)
    assert links(db.discovery) == {"orders.customer_id>dim_customer.customer_id"}
    task = sqlrel.Task(db, "orders", "returned", "order_date")
    [tiers] = given(task, Field("tier", (Step(db.schema.links[0], True),))).feature_values(task.examples()[0])
    np.testing.assert_array_equal(tiers, [np.nan, *((5 * i - 1) // 100 + i % 2 for i in range(1, 60))])
    assert_drafts_as_it_is(path, db)


def test_the_last_day_of_the_version_in_force_does_not_tell_of_the_next(make_db):
    _, db = make_db(dimension("valid_from + 99"), '[tables.dim_customer]\nlate = { tier = "valid_to" }')
    task = sqlrel.Task(db, "orders", "returned", "order_date")
    via = (Step(db.schema.links[0], True),)
    assert np.isnan(
        given(task, terms.Age("valid_to", via), Field("tier", via)).feature_values(task.examples()[0])
    ).all()


def test_rows_that_do_not_follow_each_other_are_no_versions(make_db):
    assert make_db(dimension("valid_from + 7"))[1].schema.table("dim_customer").versions is None


@pytest.mark.parametrize("name", ["Geburtsdatum", "syntymapaiva"])
def test_a_birth_date_is_no_rows_time_in_any_language(name):
    people = f"i id, DATE '1950-01-01' + pick(18000, 1)::INT {name}"
    found = discovered(
        database({"people": (60, people), "sales": (200, "i id, pick(60, 2) person_id, day(2022) date")})
    )
    assert times(found) == {"sales": "date"}


def test_a_long_way_to_some_rows_is_worded_once_and_without_the_tables_shared_affixes():
    tables = {
        "shop_orders_dataset": (40, "i order_id, i % 2 late"),
        "shop_sellers_dataset": (9, "i seller_id"),
        "shop_order_items_dataset": (99, "i item_id, pick(40, 1) order_id, pick(9, 2) seller_id, i price"),
    }
    problem = sqlrel.Task(sqlrel.connect(database(tables)), "shop_orders_dataset", "late").problem
    order, seller = problem.schema.links
    way = [(order, False), (seller, True), (seller, False), (order, True), (order, False)]
    whole, is_dear = over(tuple(Step(*each, naming=problem.naming) for each in way)), terms.Test(Field("price"), ">", 5)
    worded = str(Ratio(whole.where(Condition(2, is_dear)), whole))
    assert worded.endswith(", among all order_items reached that way")
    assert "dataset" not in worded and len(worded) < 200
