import pickle
import socket
import sys
import traceback
import warnings
from datetime import UTC, date, datetime
from urllib.parse import quote

import pyarrow as pa
import pytest

import sqlrel
from sqlrel import SqlrelError, SqlrelWarning, progress
from sqlrel.findings import collecting
from sqlrel.schema.tables import Kind
from sqlrel.sources import postgres as postgres_source
from sqlrel.sources.address import find_address
from tests.servers import free_port, on_mysql
from tests.sources.copies import connect_quietly, copied, links, schema_file, values

PASSWORD = "s3cr3t/@:#%é"
NOON = datetime(2024, 1, 2, 12, 0, 0, 123456)
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
AWKWARD = ["", None, "\ufeffa", 'a,"b"', "a\r\nb\n", "\\.", "\\N", "NULL", " é😀 "]

POSTGRES_TYPES = [
    ("bigint", "9223372036854775807", 2**63 - 1),
    ("real", "0.1", 0.10000000149011612),
    ("double precision", "0.30000000000000004", 0.1 + 0.2),
    ("numeric(30,20)", "0.12345678901234567890", 0.12345678901234568),
    ("numeric", "2", 2.0),
    ("numeric", "9007199254740993", 2**53 + 1),
    ("numeric(30)", "123456789012345678901234567891", 123456789012345678901234567891),
    ("numeric(5)", "'NaN'", None),
    ("money", "1234.56", 1234.56),
    ("positive", "1.25", 1.25),
    ("mood", "'ok'", "ok"),
    ("boolean", "false", False),
    ("char(5)", "'ab'", "ab"),
    ("uuid", f"'{UUID}'", UUID),
    ("date", "'2024-01-02'", date(2024, 1, 2)),
    ("date", "'infinity'", None),
    ("date", "'0044-03-15 BC'", None),
    ("timestamp(6)", "'2024-01-02 12:00:00.123456'", NOON),
    ("timestamp", "'-infinity'", None),
    ("timestamptz", "'2024-01-02 14:00:00.123456+02'", NOON.replace(tzinfo=UTC)),
]

MARIADB_TYPES = [
    ("bigint unsigned", "18446744073709551615", 2**64 - 1),
    ("bigint unsigned", "7", 7),
    ("int(5) zerofill", "12", 12),
    ("float", "1234567.875", 1234567.875),
    ("double", "0.30000000000000004e0", 0.1 + 0.2),
    ("decimal(30,20)", "0.12345678901234567890", 0.12345678901234568),
    ("decimal(30)", "123456789012345678901234567891", 123456789012345678901234567891),
    ("boolean", "1", True),
    ("boolean", "2", 2),
    ("bit(1)", "0", False),
    ("bit(9)", "257", 257),
    ("year", "2024", 2024),
    ("enum('ok', 'bad')", "'bad'", "bad"),
    ("char(5)", "'ab'", "ab"),
    ("varchar(5) character set latin1", "'é€'", "é€"),
    ("varchar(5) collate utf8mb4_bin", "'é'", "é"),
    ("uuid", f"'{UUID}'", UUID),
    ("date", "'0000-00-00'", None),
    ("datetime", "'2024-00-00 00:00:00'", None),
    ("datetime(6)", "'2024-01-02 12:00:00.123456'", NOON),
    ("timestamp(6) NULL", "'2024-01-02 12:00:00.123456'", NOON.replace(tzinfo=UTC)),
]


def store_samples(server, samples, *settings):
    columns = ", ".join(f"c{i} {declared}" for i, (declared, _, _) in enumerate(samples))
    row, nulls = ", ".join(text for _, text, _ in samples), ", ".join(["NULL"] * len(samples))
    server.run(*settings, f"CREATE TABLE t ({columns})", f"INSERT INTO t VALUES ({row}), ({nulls})")


def assert_samples(db, samples):
    def described(value):
        return value, isinstance(value, bool), isinstance(value, float)

    first, second = copied(db, "t").to_pylist()
    assert [described(value) for value in first.values()] == [described(value) for _, _, value in samples]
    assert set(second.values()) == {None}


def test_postgres_types_whatever_the_servers_defaults(postgres):
    postgres.run("CREATE TYPE mood AS ENUM ('ok')", "CREATE DOMAIN positive AS numeric(5, 2) CHECK (VALUE > 0)")
    store_samples(postgres, POSTGRES_TYPES)
    for setting in ("DateStyle = 'SQL, DMY'", "TimeZone = 'Asia/Tokyo'", "extra_float_digits = -3"):
        postgres.run(f"ALTER DATABASE {postgres.database} SET {setting}")
    assert_samples(sqlrel.connect(postgres.url), POSTGRES_TYPES)


@pytest.mark.parametrize("name", ["mariadb", pytest.param("mysql", marks=on_mysql)])
@pytest.mark.external
def test_mysql_types_whatever_the_servers_defaults(name, request):
    server = request.getfixturevalue(name)
    samples = [sample for sample in MARIADB_TYPES if name == "mariadb" or sample[0] != "uuid"]
    store_samples(server, samples, "SET sql_mode = ''")  # which lets zero dates in
    server.run("SET GLOBAL sql_mode = 'PAD_CHAR_TO_FULL_LENGTH', time_zone = '+09:00', sql_select_limit = 1")
    try:
        db = sqlrel.connect(server.url)
    finally:
        server.run("SET GLOBAL sql_mode = DEFAULT, time_zone = '+00:00', sql_select_limit = DEFAULT")
    assert_samples(db, samples)


def test_awkward_names_and_text_across_batches(server, monkeypatch):
    monkeypatch.setattr(postgres_source, "_BYTES_PER_BATCH", 4)
    table, column = 'it\'s "a" `100%s` ${x}', "order; -- é\\"
    server.load({table: pa.table({column: AWKWARD})})
    db = sqlrel.connect(server.url)
    assert (db.dialect, values(db, table, column)) == (server.dialect, AWKWARD)


def test_unsupported_types_are_left_out_and_binary_keys_kept(server):
    is_postgres = server.dialect == "postgres"
    binary, key, odd = ("bytea", "'\\x0aff'", "point") if is_postgres else ("binary(2)", "x'0aff'", "point")
    server.run(f"CREATE TABLE t (id {binary} PRIMARY KEY, photo {binary}, odd {odd}, opens time)")
    server.run(f"INSERT INTO t (id) VALUES ({key})")
    with pytest.warns(SqlrelWarning, match=r"t.photo \(.*t.odd \(.*t.opens \(time"):
        db = sqlrel.connect(server.url)
    assert copied(db, "t").to_pydict() == {"id": ["0aff"]}


@pytest.fixture
def shop(server):
    """Two namespaces, a view, and a URL whose role may select from all but one table."""
    other, role = f"{server.database}_other", f"{server.database}_reader"
    server.run(
        f"CREATE SCHEMA {other}",
        f"CREATE TABLE {other}.region (code int, land int, PRIMARY KEY (land, code))",
        "CREATE TABLE customer (id int PRIMARY KEY, a int, b int, gone int, "
        f"FOREIGN KEY (b, a) REFERENCES {other}.region (land, code))",
        "CREATE TABLE salary (customer_id int, FOREIGN KEY (customer_id) REFERENCES customer (id))",
        "CREATE VIEW churn AS SELECT c.id AS customer_id, c.gone + 0 AS label, gone FROM customer c",
        f"INSERT INTO {other}.region VALUES (1, 2)",
        "INSERT INTO customer VALUES (1, 1, 2, 0), (2, 1, 2, 1)",
    )
    if server.dialect == "postgres":
        server.run(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'", f"GRANT USAGE ON SCHEMA {other} TO {role}")
    else:
        server.run(f"CREATE USER {role} IDENTIFIED BY '{PASSWORD}'")
    server.run(*(f"GRANT SELECT ON {name} TO {role}" for name in ("customer", "churn", f"{other}.region")))
    return server, other, server.url_as(f"{role}:{quote(PASSWORD, safe='')}")


def test_a_role_with_only_select_sees_keys_and_links_across_namespaces(shop):
    _, other, url = shop
    db = sqlrel.connect(url)
    assert db.schema.table_names == ["customer", f"{other}.region"]
    assert [table.key for table in db.schema.tables] == [("id",), ("land", "code")]
    assert links(db) == [f"customer(b, a) -> {other}.region(land, code)"]
    assert values(pickle.loads(pickle.dumps(db)), f"{other}.region", "land") == [2]


def test_a_view_is_traced_to_its_base_columns(shop, tmp_path):
    server, other, url = shop
    server.run(f"CREATE TABLE {other}.customer (gone int)")
    db = sqlrel.connect(server.url, table="churn")
    assert db.schema.table("churn").column("label").origins == (("customer", "gone"),)
    assert values(db, "churn", "label") == [0, 1]
    if server.dialect == "mysql":
        with pytest.warns(SqlrelWarning, match="'churn' cannot be read.*Grant SHOW VIEW"):
            link = 'tables.churn.links = [{ columns = "customer_id", to = "customer" }]'
            db = sqlrel.connect(url, schema_file(tmp_path, link), table="churn")
        assert ("customer", "gone") in db.schema.table("churn").column("gone").origins
        with pytest.warns(SqlrelWarning, match="'churn' cannot be traced"):
            task = sqlrel.Task(db, "churn", "label", cutoff=False)
        assert task.problem.schema.table("customer").column("gone").kind is Kind.NONE


def test_a_password_is_not_kept_where_it_could_be_seen(shop):
    db = sqlrel.connect(shop[2])
    pickled = pickle.dumps(db)
    assert "s3cr3t" not in repr(db) + repr(vars(db))
    assert b"s3cr3t" not in pickled + pickle.loads(pickled).file.read_bytes()


def refusal(source):
    """The message, once nothing in the error is seen to hold the password."""
    with pytest.raises(SqlrelError) as caught:
        sqlrel.connect(source)
    error = caught.value
    assert error.__cause__ is None and error.__context__ is None
    assert "s3cr3t" not in "".join(traceback.format_exception(error))
    assert "\n" not in str(error)
    return str(error)


def test_a_wrong_password(shop, no_leftovers):
    server = shop[0]
    assert "Check the user, the password" in refusal(server.url_as(f"{server.database}_reader:s3cr3t"))


@pytest.mark.parametrize("scheme", ["postgresql+psycopg2", "mariadb"])
def test_a_refused_connection(scheme, no_leftovers):
    pytest.importorskip("pymysql" if scheme == "mariadb" else "psycopg")
    assert "Check the host and port" in refusal(f"{scheme}://me:s3cr3t@127.0.0.1:{free_port()}/shop")


@pytest.mark.parametrize(
    "source",
    [
        "postgresql://me:s3cr3t/x@127.0.0.1/shop",
        "postgresql://me:12/s3cr3t@127.0.0.1/shop",
        "postgresql://me:12?s3cr3t=x@127.0.0.1/shop",
        "postgresql://me:s3cr3t",
        "postgresql://127.0.0.1/shop?password=a&s3cr3t",
        "postgresql:/me:s3cr3t@127.0.0.1/shop",
        "jdbc:postgresql://127.0.0.1/shop?password=s3cr3t",
        "oracle://me:s3cr3t@127.0.0.1/shop",
        "host=127.0.0.1 password=s3cr3t",
    ],
)
def test_a_malformed_url_is_not_quoted(source):
    assert "form postgresql://user:password@host" in refusal(source)


def test_the_parts_of_a_url():
    address = find_address("postgres://a%40b:p@ss#%2F@[::1]:5433/my%20shop?sslmode=require")
    assert (address.user, address.password, address.host, address.port) == ("a@b", "p@ss#/", "::1", 5433)
    assert (address.database, address.options) == ("my shop", {"sslmode": "require"})
    assert address.scrub("bad p@ss#/ here") == "bad *** here"


def test_the_hosts_of_a_url_are_tried_in_turn(postgres):
    postgres.run("CREATE TABLE t AS SELECT 7 AS n")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        hosts = f"127.0.0.1:{deaf.getsockname()[1]},127.0.0.1:{postgres.port}"
        url = f"postgres://postgres@{hosts}/{postgres.database}"
        assert values(sqlrel.connect(f"{url}?target_session_attrs=read-write"), "t", "n") == [7]
        assert url in refusal(f"{url}?target_session_attrs=standby&password=s3cr3t")
    assert find_address("postgres://a,[::1]:7,b:8/shop").servers == (("a", None), ("::1", 7), ("b", 8))
    with pytest.raises(SqlrelError, match="takes one host"):
        find_address("mysql://a,b/shop")


@pytest.mark.parametrize(("dialect", "driver"), [("postgres", "psycopg"), ("mysql", "pymysql")])
def test_a_missing_extra_names_its_install_command(monkeypatch, dialect, driver):
    monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(SqlrelError, match=rf'pip install "\.\[{dialect}\]"'):
        sqlrel.connect(f"{dialect}://me@127.0.0.1:{free_port()}/shop")


def test_an_unknown_option_is_named(server):
    assert "colour" in refusal(f"{server.url}?colour=red&password=s3cr3t")


def create_long_table(server):
    server.load({"short": pa.table({"n": range(80)})})
    server.run("CREATE VIEW long_one AS SELECT a.n, repeat('x', 300) AS filler FROM short a, short b, short c")


@pytest.mark.filterwarnings("error")
def test_a_connection_dropped_in_mid_table(server, no_leftovers):
    create_long_table(server)

    def drop_connection(stage, done, total):
        if stage != "Copying long_one" or not done:
            return
        if server.dialect == "postgres":
            others = "datname = current_database() AND pid <> pg_backend_pid()"
            server.run(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
        else:
            others = "db = database() AND info LIKE '%long_one%' AND id <> connection_id()"
            for (number,) in server.run(f"SELECT id FROM information_schema.processlist WHERE {others}"):
                server.run(f"KILL {number}")

    with progress.listening(drop_connection), pytest.raises(SqlrelError, match=r"'long_one'.*connection dropped"):
        sqlrel.connect(server.url, table="long_one")


@pytest.mark.filterwarnings("error")
def test_an_interrupted_copy_leaves_nothing_behind(server, no_leftovers):
    create_long_table(server)

    def interrupt(stage, done, total):
        if stage == "Copying long_one" and done:
            raise KeyboardInterrupt

    with progress.listening(interrupt), pytest.raises(KeyboardInterrupt):
        sqlrel.connect(server.url, table="long_one")


def test_the_copy_is_of_one_moment(shop):
    server = shop[0]

    def write_meanwhile(stage, done, total):
        if stage == "Copying customer":
            server.run("INSERT INTO salary VALUES (1)")

    with progress.listening(write_meanwhile):
        db = sqlrel.connect(server.url)
    assert server.run("SELECT * FROM salary")
    assert values(db, "salary", "customer_id") == []


def test_a_view_that_writes_is_stopped(server):
    server.run("CREATE TABLE log (n int)")
    if server.dialect == "postgres":
        server.run("CREATE FUNCTION noted() RETURNS int LANGUAGE sql AS 'INSERT INTO log VALUES (1) RETURNING n'")
    else:
        server.run("CREATE FUNCTION noted() RETURNS int BEGIN INSERT INTO log VALUES (1); RETURN 1; END")
    server.run("CREATE VIEW writing AS SELECT noted() AS n")
    with pytest.raises(SqlrelError, match="Cannot read 'writing'"):
        sqlrel.connect(server.url, table="writing")
    assert server.run("SELECT * FROM log") == []


def test_partitions_are_read_once_through_their_parent(postgres):
    postgres.run(
        "CREATE TABLE event (id int PRIMARY KEY) PARTITION BY RANGE (id)",
        "CREATE TABLE event_rest PARTITION OF event DEFAULT",
        "CREATE TABLE note (event_id int REFERENCES event)",
        "INSERT INTO event VALUES (1)",
    )
    db = sqlrel.connect(postgres.url)
    assert (db.schema.table_names, links(db)) == (["event", "note"], ["note(event_id) -> event(id)"])
    assert values(db, "event", "id") == [1]


def test_rows_that_a_policy_hides_are_warned_of(postgres, tmp_path):
    role = f"{postgres.database}_analyst"
    postgres.run(
        "CREATE TABLE customer AS SELECT i AS customer_id, i % 2 AS gone FROM generate_series(1, 30) AS i",
        "CREATE TABLE sale AS SELECT 1 + i % 30 AS customer_id FROM generate_series(1, 300) AS i",
        "CREATE TABLE apart AS SELECT 1 AS n",
        "ALTER TABLE sale ENABLE ROW LEVEL SECURITY",
        f"CREATE ROLE {role} LOGIN PASSWORD 'secret'",
        "CREATE VIEW through_owner AS SELECT * FROM sale",
        "CREATE VIEW through_role AS SELECT * FROM sale",
        f"ALTER VIEW through_role OWNER TO {role}",
        f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}",
    )

    def hidden(url, **options):
        with collecting() as found:
            connect_quietly(url, **options)
        return [each.evidence.split("'")[1] for each in found if each.kind == "row_security"]

    url = postgres.url_as(f"{role}:secret")
    assert hidden(postgres.url) == []
    views_only = schema_file(tmp_path, "tables.sale.skip = true")
    assert hidden(url, table=["through_owner", "through_role"], schema=views_only) == ["through_role"]
    with pytest.warns(SqlrelWarning, match="Row-level security applies to 'sale'.* sees 0 of them"):
        connected = sqlrel.connect(url)
    db = pickle.loads(pickle.dumps(connected))
    with warnings.catch_warnings(action="ignore"):
        kinds = [{each.kind for each in sqlrel.Task(db, table).findings} for table in ("customer", "apart")]
    assert ["row_security" in each for each in kinds] == [True, False]


def test_names_that_differ_only_in_case(postgres, tmp_path):
    postgres.run('CREATE TABLE t (id int, "a" int, "A" int)', 'CREATE TABLE "T" (id int)')
    with pytest.raises(SqlrelError, match="'T' and 't' apart"):
        sqlrel.connect(postgres.url)
    with pytest.warns(SqlrelWarning, match="t.a .*t.A .*letter case"):
        db = sqlrel.connect(postgres.url, schema_file(tmp_path, "tables.T.skip = true"))
    assert copied(db, "t").column_names == ["id"]


def test_a_broken_view_matters_only_when_named(mariadb):
    mariadb.run("CREATE TABLE t (id int)", "CREATE TABLE old (id int)", "CREATE VIEW v AS SELECT * FROM old")
    mariadb.run("DROP TABLE old")
    assert connect_quietly(mariadb.url).schema.table_names == ["t"]
    with pytest.raises(SqlrelError, match=r"Cannot read 'v'.*Repair"):
        sqlrel.connect(mariadb.url, table="v")


def test_a_table_that_inherits_is_no_child_of_its_parent(postgres):
    postgres.run(
        "CREATE TABLE branch (id int PRIMARY KEY)",
        "CREATE TABLE loan (loan_id int PRIMARY KEY, office int, bad int)",
        "CREATE TABLE loan_2024 (FOREIGN KEY (office) REFERENCES branch) INHERITS (loan)",
        "CREATE TABLE mortgage (rooms int) INHERITS (loan)",
        "INSERT INTO branch VALUES (1)",
        "INSERT INTO loan_2024 SELECT i, 1, i % 2 FROM generate_series(1, 30) AS i",
        "INSERT INTO mortgage VALUES (31, 1, 0, 4)",
    )
    db = sqlrel.connect(postgres.url)
    assert (db.schema.table_names, links(db)) == (["branch", "loan"], ["loan(office) -> branch(id)"])
    assert sorted(values(db, "loan", "loan_id")) == list(range(1, 32))
    db = sqlrel.connect(postgres.url, table=["mortgage", "loan_2024"])
    assert values(db, "mortgage", "rooms") == [4]
    for heir in ("mortgage", "loan_2024"):
        tables = sqlrel.Task(db, heir, "bad").problem.schema.tables
        assert [
            t.name for t in tables if t.name != heir and "bad" in t.column_names and t.column("bad").kind != "none"
        ] == []


def test_a_log_with_a_time_of_day_implies_its_entity(server, tmp_path):
    server.run("CREATE TABLE log (customer_id int, day date, clock time)")
    server.run("INSERT INTO log VALUES (1, '2024-01-02', '12:00'), (1, '2024-01-03', '09:30')")
    settings = schema_file(tmp_path, 'tables.log.time = ["day", "clock"]\ntables.customer.implied_by = "customer_id"')
    db = sqlrel.connect(server.url, settings, table="customer")
    assert (db.schema.table_names, values(db, "log", "clock")) == (["customer", "log"], ["12:00:00", "09:30:00"])
