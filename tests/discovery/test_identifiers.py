"""Placeholders, tenants, appended versions, row numbers and loose spellings, in synthetic tables."""

import sqlite3
import warnings

import pytest
from sklearn.metrics import roc_auc_score

import sqlrel
from sqlrel import SqlrelWarning
from sqlrel.discovery.draft import draft_schema_file
from sqlrel.schema.tables import Kind
from tests.discovery.support import database, doubts, keys, links, times

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

START = "TIMESTAMP '2023-01-01'"
SOME_DAY = f"{START} + to_hours(pick(4800, 9))"


def found(tables, script=""):
    return sqlrel.connect(database(tables, script)).discovery


def asked(connection, table, log="orders", schema=None):
    """The entities and their labels at one cutoff."""
    db = sqlrel.connect(connection, schema)
    return sqlrel.Task(db, table=table, target=f"count({log}.*)", horizon="30 days", cutoffs=["2023-06-01"]).examples()


def held_out_auc(connection, table="customers"):
    """On every other row, after learning from the rest."""
    db = sqlrel.connect(connection)
    cutoff = "as_of" if "as_of" in db.schema.table(table).column_names else None
    task = sqlrel.Task(db, table=table, target="gone", cutoff=cutoff)
    X, y = task.examples()
    model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(X[::2], y[::2])
    return roc_auc_score(y[1::2], model.predict_proba(X[1::2])[:, 1])


def with_guests(nobody, spelled="{}", parent=None):
    ordinary = spelled.format("pick(120, 1)")
    tables = {"orders": (3000, f"i order_id, if(i % 3 = 0, {nobody}, {ordinary}) customer_id, {SOME_DAY} ordered_at")}
    if parent:
        own = f"if(i > 120, {nobody}, {spelled.format('i')})"
        tables["customers"] = (120 + (parent == "dummy row"), f"{own} customer_id, {START} created_at")
    return database(tables)


@pytest.mark.parametrize("parent", [None, "no row", "dummy row"])
@pytest.mark.parametrize(
    ("nobody", "spelled"),
    [
        ("0", "{}"),
        ("-1", "{}::DOUBLE"),
        ("999999", "{}"),
        ("'guest'", "{}::TEXT"),
        ("'不明'", "'C' || {}"),
        ("'00000000-0000-0000-0000-000000000000'::UUID", "md5({}::TEXT)::UUID"),
    ],
)
@pytest.mark.sampled
def test_a_placeholder_is_nobody(nobody, spelled, parent):
    X, y = asked(with_guests(nobody, spelled, parent), "customers")
    assert (len(X), X["customer_id"].nunique()) == (120, 120)
    assert 0 < y.max() < 15


@pytest.mark.parametrize("large", ["7", "99", "120"])
def test_a_large_customer_stays(large):
    X, y = asked(with_guests(large, parent="no row"), "customers")
    assert len(X) == 120
    assert y.max() > 100


@pytest.mark.parametrize("parent", [None, "dummy row"])
def test_the_line_that_is_given_keeps_a_placeholder(tmp_path, parent):
    connection, line = with_guests("0", parent=parent), "missing = { customer_id = [] }"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SqlrelWarning)
        asked(connection, "customers")
    said = doubts(sqlrel.connect(connection).discovery) + "".join(str(each.message) for each in caught)
    assert f"{line} under [tables.orders]" in said
    (tmp_path / "s.toml").write_text(f"[tables.orders]\n{line}")
    assert len(asked(connection, "customers", schema=tmp_path / "s.toml")[0]) == 121


def test_a_dummy_row_is_no_stored_example():
    connection = with_guests("0", parent="dummy row")
    task = sqlrel.Task(sqlrel.connect(connection), table="customers", target="customer_id % 2 = 0", cutoff=False)
    assert sorted(task.examples()[0]["customer_id"]) == list(range(1, 121))


def test_the_usual_code_of_a_short_list_stays():
    tables = {"faults": (30, "i - 1 fault_id"), "runs": (900, "i run_id, if(i % 2 = 0, 0, pick(29, 1)) fault_id")}
    discovery = found(tables)
    assert (links(discovery), doubts(discovery)) == ({"runs.fault_id>faults"}, "")


def shops(parent="customers", own="customer_id", child="orders", reference="customer_id", tenant="src", **options):
    value = options.get("value", "'s' || (i % 3)")
    number, theirs = options.get("number", "order_id"), options.get("theirs", tenant)
    return {
        parent: (450, f"(i + 2) // 3 {own}, {START} - to_days(pick(300, 2)) since, pick(2, 3) plan, {value} {tenant}"),
        child: (3000, f"(i + 2) // 3 {number}, pick(150, 1) {reference}, {SOME_DAY} placed, {value} {theirs}"),
    }


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"tenant": "mandant", "value": "i % 3"},
        {"own": "id", "number": "id"},
        {"theirs": "origin_db"},
        {"parent": "t1", "own": "kdnr", "child": "t2", "reference": "kdnr", "number": "beleg", "tenant": "werk"},
    ],
)
def test_a_key_within_a_tenant(layout):
    discovery = found(tables := shops(**layout))
    (parent, child), tenant = tables, layout.get("tenant", "src")
    reference = layout.get("reference", "customer_id")
    assert links(discovery) == {f"{child}.{layout.get('theirs', tenant)}+{reference}>{parent}"}
    assert keys(discovery)[parent] == f"{tenant}+{layout.get('own', 'customer_id')}"
    assert not any(table.versions for table in discovery.schema.tables)


@pytest.mark.parametrize("layout", [{}, {"own": "id", "number": "id"}, {"tenant": "shop_id", "value": "i % 3"}])
@pytest.mark.parametrize("name", ["customer", "customers"])
def test_customers_of_several_tenants_stay_apart(name, layout):
    connection = database(shops(**layout))
    X, y = asked(connection, name)
    [(n_orders,)] = connection.sql(
        "SELECT count(*) FROM orders WHERE placed >= '2023-06-01' AND month(placed) = 6"
    ).fetchall()
    assert (len(X), y.sum()) == (450, n_orders)


def test_a_single_log_of_several_tenants_asks():
    with pytest.warns(SqlrelWarning, match="order_id starts anew in each src"):
        asked(database({"orders": shops()["orders"]}), "customer")


def appended(table="orders", names="id customer_id created_at updated_at status", loader="", first="made"):
    """Those who leave, at random, get a refund after the cutoff."""
    own, reference, created, changed, status = names.split()
    script = f"""
        CREATE TABLE {table} AS
        SELECT {loader} n AS {own}, who AS {reference}, made AS {created}, stamp AS {changed}, state AS {status}, total
        FROM (SELECT *, {first} AS stamp, 'paid' AS state FROM base
              UNION ALL SELECT base.*, as_of + to_hours(1 + n % 500), 'refunded' FROM base JOIN customers ON who = id
              WHERE gone);
        DROP TABLE base"""
    tables = {
        "customers": (400, "i id, TIMESTAMP '2023-10-01' as_of, pick(5, 1) < 3 gone"),
        "base": (900, f"1000 + i n, pick(400, 2) who, {SOME_DAY} made, pick(200, 3) total"),
    }
    return database(tables, script)


LOADER = "md5(n || state) _raw_id, stamp + INTERVAL 1 HOUR _extracted_at,"


@pytest.mark.parametrize(
    ("layout", "time"),
    [
        ({}, "updated_at"),
        ({"loader": LOADER}, "updated_at"),
        ({"first": "NULL::TIMESTAMP"}, "updated_at or created_at"),
        ({"table": "belege", "names": "nummer customer_id angelegt geaendert zustand"}, "geaendert"),
        ({"table": "t7", "names": "注文 customer_id 作成 更新 状態", "loader": LOADER}, "更新"),
    ],
)
def test_an_appended_row_is_known_from_its_change(layout, time):
    discovery = sqlrel.connect(appended(**layout)).discovery
    assert times(discovery)[layout.get("table", "orders")] == time


@pytest.mark.parametrize("layout", [{"loader": LOADER}, {"first": "NULL::TIMESTAMP"}])
def test_appended_rows_leak_nothing(layout):
    assert held_out_auc(appended(**layout)) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(("parent", "own", "reference"), [("plans", "id", "plan_id"), ("tarife", "id", "tarif_id")])
def test_a_link_reaches_an_appended_parent(parent, own, reference):
    made = f"{START} + to_days(i % 80)"
    tables = {
        parent: (120, f"i % 80 {own}, {made} a, {made} + to_days(i // 81 * 200) b, i % 80 % 7 size, i // 81 state"),
        "visits": (500, f"i visit_id, pick(80, 1) - 1 {reference}"),
    }
    discovery = found(tables)
    assert (links(discovery), times(discovery)) == ({f"visits.{reference}>{parent}.{own}"}, {parent: "b"})


def test_the_lines_of_an_order_are_no_versions():
    placed = f"{START} + to_days(i // 3)"
    columns = f"i // 3 beleg, {placed} placed, {placed} + to_days(pick(30, 1)) shipped, pick(90, 2) a, pick(9, 3) b"
    assert times(found({"lines": (900, columns)})) == {"lines": "placed"}


@pytest.mark.parametrize(
    ("column", "is_serial"),
    [
        ("i - 1 x", True),
        ("5000 + 3 * i + pick(3, 1) receipt", True),
        ("(90000 - 10 * i)::DOUBLE beleg", True),
        ("2023000 + i + i // 300 * 100000 x", True),
        ('(i * 7) % 600 "Unnamed: 0"', True),
        ("i % 350 column_1", True),
        ("pick(1000000, 1) income", False),
        ("row_number() OVER (ORDER BY hash(i + 9999)) standing", False),
        ("1672531200 + 3600 * i x", False),
        ("strftime(DATE '2020-01-01' + i::INT, '%Y%m%d')::INT x", False),
        ("i AS day", False),
        ("i % 550 cycle", False),
    ],
)
@pytest.mark.parametrize("order", ["customer_id", "hash(customer_id)"])
def test_a_row_number_is_no_feature(column, is_serial, order):
    script = f"CREATE OR REPLACE TABLE customers AS FROM customers ORDER BY {order}"
    table = found({"customers": (600, f"i customer_id, {column}")}, script).schema.table("customers")
    assert (table.columns[1].kind is Kind.NONE) == is_serial


@pytest.mark.parametrize("spread", [300, 3000, 10**6])
def test_a_measurement_by_which_rows_are_sorted_stays(spread):
    script = "CREATE OR REPLACE TABLE people AS SELECT row_number() OVER (ORDER BY x) id, x FROM people ORDER BY x"
    assert found({"people": (600, f"pick({spread}, 1) x")}, script).schema.table("people").column("x").kind is None


def test_rows_sorted_by_their_label_leak_nothing():
    tables = {
        "customers": (600, "i - 1 column_1, (i * 7919) % 10007 customer_id, pick(60, 1) age, i > 350 gone"),
        "orders": (1800, "i order_id, ((i + 2) // 3 * 7919) % 10007 customer_id, 3 * i + pick(3, 1) receipt"),
    }
    assert held_out_auc(database(tables)) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(("collation", "spelling"), [("NOCASE", "upper(code)"), ("RTRIM", "code || '  '")])
def test_keys_that_match_by_their_collation_keep_their_rows(tmp_path, collation, spelling):
    connection = sqlite3.connect(tmp_path / "shop.db")
    connection.executescript(f"""
        PRAGMA foreign_keys = ON;
        CREATE TABLE customers (code TEXT COLLATE {collation} PRIMARY KEY);
        CREATE TABLE orders (code TEXT REFERENCES customers, placed DATE);
        INSERT INTO customers VALUES ('Ab'), ('Cd');
        INSERT INTO orders SELECT code, column1 FROM customers, (VALUES ('2023-05-01'), ('2023-06-05'), ('2023-07-09'));
        INSERT INTO orders SELECT {spelling}, placed FROM orders;""")
    connection.close()
    X, y = asked(tmp_path / "shop.db", "customers")
    assert dict(zip(X["code"], y, strict=True)) == {"Ab": 2, "Cd": 2}


def test_keys_that_differ_only_in_case_stay_apart():
    tables = {"items": (52, "chr((if(i > 26, 70, 64) + i)::INT) || 'x' item_id"), "sales": (9, "i id, 'AX' item_id")}
    assert links(found(tables)) == {"sales.item_id>items"}


@pytest.mark.parametrize(
    "make",
    [
        lambda: with_guests("0", parent="dummy row"),
        lambda: database(shops()),
        lambda: appended(first="NULL::TIMESTAMP"),
        lambda: database({"items": (40, "'a' || i item_id"), "sales": (90, "i id, 'A' || pick(40, 1) item_id")}),
    ],
)
def test_a_draft_reads_back_as_the_same_schema(tmp_path, make):
    db = sqlrel.connect(connection := make())
    (tmp_path / "draft.toml").write_text(draft_schema_file(db.discovery, db.settings), encoding="utf-8")
    assert db.discovery.schema.links
    assert sqlrel.connect(connection, tmp_path / "draft.toml").discovery.schema == db.discovery.schema
