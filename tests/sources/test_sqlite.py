import pickle
import sqlite3
from contextlib import closing
from datetime import date, datetime

import pytest

import sqlrel
from sqlrel import SqlrelError, SqlrelWarning, progress
from sqlrel.sources import drivers, limits
from tests.sources.copies import connect_quietly, copied, links, schema_file, sqlite_file, values

NOON = datetime(2024, 1, 2, 12)
MIDNIGHT = datetime(2024, 1, 2)


def column_file(folder, declared, stored):
    path = sqlite_file(folder, f"CREATE TABLE t (id INTEGER PRIMARY KEY, x {declared})")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executemany("INSERT INTO t (x) VALUES (?)", [(value,) for value in stored])
    return path


@pytest.mark.parametrize(
    ("declared", "stored", "kind", "expected"),
    [
        ("INTEGER", [10, "", None, "NA", " "], "integer", [10, None, None, None, None]),
        ("INTEGER", [1, 1.5, 2**62], "real", [1, 1.5, 2.0**62]),
        ("NUMERIC", [2**62 + 1, 1], "integer", [2**62 + 1, 1]),
        ("NUMERIC(10,2)", [1, 2], "real", [1, 2]),
        ("REAL", [None] * 3 + [0.1 + 0.2, "\\N"], "real", [None] * 3 + [0.1 + 0.2, None]),
        ("FLOATING POINT", [1.5], "real", [1.5]),
        ("", [1, "2", 2.5, ""], "real", [1, 2, 2.5, None]),
        ("", ["007", "NA", ""], "text", ["007", "NA", ""]),
        ("TEXT", ["007", "", "NULL", "a\nb'\0c", None], "text", ["007", "", "NULL", "a\nb'\0c", None]),
        ("STRING", ["a", 7], "text", ["a", "7"]),
        ("TEXT", ["2024-01-02", ""], "date", [date(2024, 1, 2), None]),
        ("TEXT", ["2024-01-02", "soon"], "text", ["2024-01-02", "soon"]),
        ("TEXT", ["2024-01-02", "2024-01-02 12:00"], "timestamp", [MIDNIGHT, NOON]),
        ("DATE", ["2024-01-02 00:00:00", "0000-00-00"], "date", [date(2024, 1, 2), None]),
        ("DATE", ["2024-01-02 12:00:00"], "timestamp", [NOON]),
        ("DATE", [], "date", []),
        ("DATETIME", ["2024-01-02T12:00:00Z", "2024-01-02 14:00:00+02:00"], "timestamp", [NOON, NOON]),
        ("DATETIME", ["2024-01-02 11:59:59.999900", "2024-01-02"], "timestamp", [NOON, MIDNIGHT]),
        ("TIMESTAMP", ["2024-01-02 12:00:00.123"], "timestamp", [NOON.replace(microsecond=123000)]),
        ("BOOLEAN", [1, 0, "true", "FALSE", "t", "N", ""], "boolean", [True, False, True, False, True, False, None]),
        ("BOOLEAN", [0, 2], "integer", [0, 2]),
    ],
)
def test_loose_types_are_read_for_what_they_mean(tmp_path, declared, stored, kind, expected):
    db = sqlrel.connect(column_file(tmp_path, declared, stored))
    assert (db.schema.table("t").column("x").type, values(db, "t", "x")) == (kind, expected)


@pytest.mark.parametrize(
    ("stored", "unit"), [(1704196800, "as seconds"), (1704196800000, "as milliseconds"), (2460312.0, "Julian")]
)
def test_numbers_in_a_date_column_are_read_aloud(tmp_path, stored, unit):
    with pytest.warns(SqlrelWarning, match=f"t.x .*{unit}"):
        db = sqlrel.connect(column_file(tmp_path, "DATETIME", [stored, "2024-01-02", ""]))
    assert values(db, "t", "x") == [NOON, MIDNIGHT, None]


@pytest.mark.parametrize(
    ("declared", "stored", "culprit", "option", "expected"),
    [
        ("INTEGER", [1, "12 kg"], "'12 kg'", "text", ["1", "12 kg"]),
        ("REAL", [1.5, "1,5"], "'1,5'", "text", ["1.5", "1,5"]),
        ("DATE", ["2024-01-02", "01/02/2024"], "'01/02/2024'", "text", ["2024-01-02", "01/02/2024"]),
        ("DATE", ["2024-02-30"], "'2024-02-30'", "text", ["2024-02-30"]),
        ("DATETIME", ["now"], "'now'", "text", ["now"]),
        ("DATE", [20240102], "20240102", "numeric", [20240102]),
        ("DATETIME", [1704196800, 1704196800000], "1704196800000", "numeric", [1704196800, 1704196800000]),
        ("BOOLEAN", [1, "maybe"], "'maybe'", "text", ["1", "maybe"]),
    ],
)
def test_unclear_values_are_refused_and_each_remedy_works(tmp_path, declared, stored, culprit, option, expected):
    path = column_file(tmp_path, declared, stored)
    with pytest.raises(SqlrelError, match=rf't\.x holds {culprit} .*{option} = \["x"\].*ignore = \["x"\]'):
        sqlrel.connect(path)
    assert values(sqlrel.connect(path, schema_file(tmp_path, f'tables.t.{option} = ["x"]')), "t", "x") == expected
    assert copied(sqlrel.connect(path, schema_file(tmp_path, 'tables.t.ignore = ["x"]')), "t").column_names == ["id"]


def test_a_type_that_changes_after_many_batches(tmp_path):
    script = """CREATE TABLE t (x INTEGER);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 210000) INSERT INTO t SELECT i FROM n;
        INSERT INTO t VALUES (1.7)"""
    reports = []
    with progress.listening(lambda stage, done, total: reports.append((stage, done))):
        db = sqlrel.connect(sqlite_file(tmp_path, script))
    assert values(db, "t", "x")[-2:] == [210000, 1.7]
    assert [done for stage, done in reports if stage == "Copying t"] == [0, 200000, 210001]


def test_keys_and_links_as_sqlite_lets_them_be_declared(tmp_path):
    script = """
        CREATE TABLE "a ""b"" c" (x INT, "order" TEXT, PRIMARY KEY ("order", x)) WITHOUT ROWID;
        CREATE TABLE ch (id INTEGER PRIMARY KEY, p TEXT, q INT, twice AS (q * 2), lost INT REFERENCES gone,
                         boss REFERENCES CH (ID), FOREIGN KEY (P, q) REFERENCES "A ""B"" C");
        INSERT INTO ch (id, q, boss) VALUES (1, 4, '1')"""
    with pytest.warns(SqlrelWarning, match=r"ch\(lost\) is not used: 'gone'"):
        db = sqlrel.connect(sqlite_file(tmp_path, script))
    assert db.schema.table('a "b" c').key == ("order", "x")
    assert links(db) == ["ch(boss) -> ch(id)", 'ch(p, q) -> a "b" c(order, x)']
    assert (values(db, "ch", "twice"), values(db, "ch", "boss")) == ([8], [1])


def test_a_link_column_is_read_as_its_parent_is(tmp_path):
    script = """
        CREATE TABLE n (id INTEGER PRIMARY KEY); CREATE TABLE s (id TEXT PRIMARY KEY);
        CREATE TABLE b (id BLOB PRIMARY KEY);
        CREATE TABLE c (n TEXT REFERENCES n, s INT REFERENCES s, b BLOB REFERENCES b);
        INSERT INTO b VALUES (x'0aff'); INSERT INTO c VALUES ('7', 7, x'0aff'), ('', NULL, NULL)"""
    db = sqlrel.connect(sqlite_file(tmp_path, script))
    assert copied(db, "c").to_pydict() == {"n": [7, None], "s": ["7", None], "b": ["0aff", None]}
    assert values(db, "b", "id") == ["0aff"]


def test_unsupported_columns_are_left_out_by_name(tmp_path):
    script = """CREATE TABLE t (id INT, photo BLOB, opens TIME, odd TEXT, "" INT);
        INSERT INTO t VALUES (1, NULL, '9:00', x'00', 1)"""
    with pytest.warns(SqlrelWarning, match=r"t.photo \(blob\), t.opens \(time\), t.odd .*no name"):
        db = sqlrel.connect(sqlite_file(tmp_path, script))
    assert db.schema.table("t").column_names == ["id"]


SHOP = """
    CREATE TABLE customer (id INTEGER PRIMARY KEY, gone INT);
    CREATE TABLE purchase (id INTEGER PRIMARY KEY, buyer INT REFERENCES customer, amount REAL);
    CREATE TABLE visit (id INTEGER PRIMARY KEY, customer_id INT);
    CREATE TABLE weather (id INTEGER PRIMARY KEY, rain REAL);
    CREATE TABLE old (id INT);
    CREATE VIEW inner_view AS SELECT id, gone AS left_us FROM customer;
    CREATE VIEW churn AS SELECT id AS customer_id, left_us = 1 AS label FROM inner_view;
    CREATE VIEW failing AS SELECT abs(-9223372036854775807 - 1) AS customer_id;
    CREATE VIEW broken AS SELECT * FROM old;
    DROP TABLE old;
    INSERT INTO customer VALUES (1, 0), (2, 1); INSERT INTO weather VALUES (1, 0.5)"""


@pytest.mark.parametrize(
    ("table", "settings", "expected"),
    [
        (None, "", "customer purchase visit weather"),
        ("CUSTOMER", "", "customer purchase visit"),
        (["customer", "weather"], "", "customer purchase visit weather"),
        ("churn", "", "churn customer purchase visit"),
        (None, 'task.table = "weather"\ntables.visit.ignore = ["id"]', "weather"),
        ("customer", "tables.visit.links = []", "customer purchase"),
        ("customer", 'tables.visit.links = [{ columns = "id", to = "weather" }]', "customer purchase"),
        ("customer", 'tables.purchase.links = [{ columns = "id", to = "weather" }]', "customer purchase visit weather"),
        ("visit", 'tables.customer.skip = true\ntables.visit.links = [{ columns = "id", to = "customer" }]', "visit"),
    ],
)
def test_only_what_the_task_can_reach_is_copied(tmp_path, table, settings, expected):
    db = sqlrel.connect(sqlite_file(tmp_path, SHOP), schema_file(tmp_path, settings), table=table)
    with db.engine.session() as session:
        stored = [name for (name,) in session.connection.execute("SHOW TABLES").fetchall()]
    assert db.schema.table_names == stored == expected.split()


def test_a_view_is_traced_through_views_that_are_not_copied(tmp_path):
    db = sqlrel.connect(sqlite_file(tmp_path, SHOP), table="churn")
    assert ("customer", "gone") in db.schema.table("churn").column("label").origins


def test_what_was_left_out_is_brought_in_or_explained(tmp_path):
    db = sqlrel.connect(sqlite_file(tmp_path, SHOP), table="customer")
    with pytest.raises(SqlrelError, match="Pass table='weather' to connect"):
        sqlrel.Task(pickle.loads(pickle.dumps(db)), "weather", "rain")
    with pytest.warns(SqlrelWarning, match="copied again"):
        churn, weather = sqlrel.Task(db, "churn", "label"), sqlrel.Task(db, "weather", "rain")
    assert (list(churn.examples()[1]), list(weather.examples()[1])) == ([0, 1], [0.5])


@pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
def test_a_model_of_a_view_loads_without_its_schema_file(tmp_path):
    rows = """WITH RECURSIVE n(i) AS (SELECT 3 UNION ALL SELECT i + 1 FROM n WHERE i < 60)
        INSERT INTO customer SELECT i, i % 2 FROM n;
        INSERT INTO purchase SELECT id, id, 10 * gone FROM customer"""
    path = sqlite_file(tmp_path, f"{SHOP}; {rows}")
    settings = """task = { table = "churn", target = "label" }
        tables.churn.links = [{ columns = "customer_id", to = "customer" }]"""
    task = sqlrel.Task(sqlrel.connect(path, schema_file(tmp_path, settings)))
    X, y = task.examples()
    sqlrel.BoostedTreesClassifier(task, n_estimators=5, random_state=0).fit(X, y).save(tmp_path / "model.json")
    model = sqlrel.load(tmp_path / "model.json", connect_quietly(path))
    assert list(model.predict(X)) == list(y)


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        ("broken", "", "'broken': no such table: main.old"),
        ("failing", "", "Cannot read 'failing' .*integer overflow"),
        ("custmer", "", "did you mean 'customer'"),
        ("customer", "tables.vist.skip = true", "schema.toml: .*did you mean 'visit'"),
        ("customer", "tables.customer.skip = true", "skip = true on it. Remove"),
        (7, "", "table must be"),
    ],
)
def test_a_table_that_cannot_be_had_is_named(tmp_path, table, settings, message):
    with pytest.raises(SqlrelError, match=message):
        sqlrel.connect(sqlite_file(tmp_path, SHOP), schema_file(tmp_path, settings), table=table)


def test_the_copy_is_of_one_moment(tmp_path):
    path = sqlite_file(tmp_path, f"PRAGMA journal_mode = WAL; {SHOP}")
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:

        def write_meanwhile(stage, done, total):
            if stage == "Copying customer":
                writer.execute("INSERT INTO purchase (buyer) VALUES (1)")

        with progress.listening(write_meanwhile):
            db = sqlrel.connect(path)
        assert writer.execute("SELECT count(*) FROM purchase").fetchone() > (0,)
    assert values(db, "purchase", "id") == []


def test_the_file_is_untouched_whatever_its_name(tmp_path):
    path = sqlite_file(tmp_path, SHOP, "a b?c#d%41.data")
    before = path.read_bytes()
    for source in (path, f"sqlite:///{path}"):
        db = sqlrel.connect(source)
        assert (db.dialect, values(db, "customer", "gone")) == ("sqlite", [0, 1])
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_a_locked_file(tmp_path, monkeypatch, no_leftovers):
    monkeypatch.setattr(drivers, "_BUSY_SECONDS", 0.01)
    path = sqlite_file(tmp_path, SHOP, "shop.sqlite")
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        with pytest.raises(SqlrelError, match=r"shop.sqlite: database is locked. Another program"):
            sqlrel.connect(path)


@pytest.mark.parametrize("kept", [20, 4096, -4096, -100])
def test_a_truncated_file(tmp_path, kept, no_leftovers):
    path = sqlite_file(tmp_path, SHOP)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(SqlrelError, match=r"shop.db.*cut short"):
        sqlrel.connect(path)


def test_text_that_is_not_utf8_names_its_table(tmp_path):
    path = sqlite_file(tmp_path, "CREATE TABLE t (town TEXT); INSERT INTO t VALUES (CAST(x'4bf66c6e' AS TEXT))")
    with pytest.raises(SqlrelError, match=r"Cannot read 't'.*UTF-8 column 'town'"):
        sqlrel.connect(path)


def test_limits_count_what_would_be_copied(tmp_path, monkeypatch):
    path = sqlite_file(tmp_path, SHOP)
    monkeypatch.setattr(limits, "MAX_TABLES", 3)
    with pytest.raises(SqlrelError, match="4 tables to read, and the limit is 3"):
        sqlrel.connect(path)
    assert len(connect_quietly(path, table="customer").schema.tables) == 3
    monkeypatch.setattr(limits, "MAX_COLUMNS", 2)
    with pytest.raises(SqlrelError, match="'purchase' has 3 columns"):
        sqlrel.connect(path, table="customer")
