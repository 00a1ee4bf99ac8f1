"""What is hidden behind a target that a view or a generated column computes."""

import sqlite3
import warnings

import duckdb
import pytest
import sqlglot

import sqlrel
from sqlrel.language.terms import Field
from sqlrel.schema.tables import Kind
from tests.estimators.support import given
from tests.sources.copies import schema_file

TABLES = """
CREATE TABLE customer (customer_id int PRIMARY KEY, age int, joined date);
CREATE TABLE code (code_id int PRIMARY KEY, is_bad int, wording varchar(9));
CREATE TABLE sale (sale_id int PRIMARY KEY, customer_id int, code_id int, sold_on date, amount int, status varchar(9),
    FOREIGN KEY (customer_id) REFERENCES customer (customer_id), FOREIGN KEY (code_id) REFERENCES code (code_id));
CREATE TABLE line (sale_id int, pieces int, FOREIGN KEY (sale_id) REFERENCES sale (sale_id));
CREATE TABLE ban (customer_id int, reason int, FOREIGN KEY (customer_id) REFERENCES customer (customer_id));
CREATE TABLE moment (as_of date);
INSERT INTO customer VALUES (1, 30, '2020-01-01'), (2, 40, '2020-02-01');
INSERT INTO code VALUES (1, 0, 'fine'), (2, 1, 'lost');
INSERT INTO sale VALUES (1, 1, 1, '2023-01-05', 5, 'ok'), (2, 2, 2, '2023-10-05', 7, 'bad'),
    (3, 2, 1, '2023-02-05', 9, 'ok');
INSERT INTO line VALUES (1, 2), (2, 3), (3, 1), (3, 4);
INSERT INTO ban VALUES (2, 1);
INSERT INTO moment VALUES ('2023-09-01'), ('2023-10-01')"""
SCHEMA = """tables.sale.time = "sold_on"\ntables.customer.time = "joined"\ntables.ban.time = false\n"""
HEAD = "SELECT c.customer_id, m.as_of,"
PAIRS = "FROM customer c CROSS JOIN moment m"
OWN = "s.customer_id = c.customer_id"
SALES = f"{PAIRS} LEFT JOIN sale s ON {OWN}"
GROUPS = "GROUP BY c.customer_id, m.as_of"
BAD = f"SELECT 1 FROM sale s WHERE {OWN} AND status = 'bad'"
LATER = "s.sold_on >= m.as_of"
SALE = "SELECT s.sale_id, s.sold_on AS as_of,"

COMMON = [
    (f"{HEAD} EXISTS ({BAD}) AS y {PAIRS}", "sale.status"),
    (f"{HEAD} EXISTS ({BAD} AND {LATER}) AS y {PAIRS}", ""),
    (f"{HEAD} count(s.sale_id) AS y {SALES} AND s.status = 'bad' {GROUPS}", "sale.status"),
    (f"{HEAD} sum(s.amount) AS y {SALES} AND {LATER} AND s.status = 'ok' {GROUPS}", ""),
    (f"{HEAD} sum(s.amount) AS y {SALES} AND s.sold_on >= m.as_of + INTERVAL 2 DAY {GROUPS}", ""),
    (f"{HEAD} sum(s.amount) AS y {SALES} AND s.sold_on >= m.as_of - INTERVAL 2 DAY {GROUPS}", "sale.amount"),
    (f"{HEAD} sum(CASE WHEN {LATER} THEN amount ELSE 0 END) AS y {SALES} WHERE c.age > 18 {GROUPS}", ""),
    (f"{HEAD} sum(pieces) AS y {SALES} JOIN line l ON l.sale_id = s.sale_id WHERE {LATER} {GROUPS}", ""),
    (f"{SALE} k.is_bad AS y FROM sale s JOIN code k ON k.code_id = s.code_id", "code.is_bad sale>code"),
    (f"{HEAD} c.customer_id IN (SELECT customer_id FROM ban) AS y {PAIRS}", "ban.*"),
]
OTHERS = [
    (f"{HEAD} count(*) FILTER (status = 'bad') AS y {SALES} GROUP BY ALL", "sale.status"),
    (f"{HEAD} count(*) FILTER (status = 'bad' AND {LATER}) AS y {SALES} GROUP BY ALL", ""),
    (f"{HEAD} sum(amount) AS y {SALES} WHERE {LATER} OR status = 'ok' {GROUPS}", "sale.amount sale.status"),
    (f"{HEAD} sum(amount) AS y {SALES} AND sold_on BETWEEN m.as_of AND m.as_of + 30 {GROUPS}", ""),
    (f"{HEAD} sum(amount) AS y, count(s.sale_id) AS n {SALES} AND {LATER} {GROUPS}", "example.n"),
    (f"{HEAD} sum(amount) FILTER ({LATER}) > avg(amount) AS y {SALES} {GROUPS}", "sale.amount"),
    (f"{HEAD} sum(pieces) AS y {SALES} JOIN line l USING (sale_id) {GROUPS}", "line.pieces"),
    (f"{HEAD} EXISTS ({BAD}) AS y, c.age, (SELECT max(status) FROM sale s WHERE {OWN}) AS worst {PAIRS}",
     "example.worst sale.status"),
    (f"{HEAD} b.customer_id IS NULL AS y {PAIRS} LEFT JOIN ban b ON b.customer_id = c.customer_id", "ban.*"),
    (f"{SALE} s.status = 'bad' AS y FROM sale s JOIN code USING (code_id) WHERE amount > 1", "sale.status"),
    (f"{SALE} 1 AS y FROM sale s WHERE status = 'bad' UNION ALL {SALE} 0 FROM sale s WHERE status <> 'bad'",
     "sale.status"),
    (f"""WITH pair AS (SELECT customer_id, as_of {PAIRS}),
        ahead AS (SELECT p.customer_id, p.as_of, sum(amount) AS total FROM pair p JOIN sale s USING (customer_id)
                  WHERE s.sold_on > p.as_of GROUP BY ALL)
        SELECT p.customer_id, p.as_of, coalesce(total, 0) AS y
        FROM pair p LEFT JOIN ahead a ON a.customer_id = p.customer_id AND a.as_of = p.as_of""", ""),
    ("SELECT customer_id, DATE '2023-09-01' AS as_of, sum(amount) AS y FROM sale WHERE sold_on >= '2023-09-02' "
     "GROUP BY ALL", ""),
    ("SELECT customer_id, DATE '2023-09-01' AS as_of, sum(amount) AS y FROM sale WHERE sold_on >= '2023-01-01' "
     "GROUP BY ALL", "sale.amount"),
    (f"{HEAD} max(COLUMNS('amo.*')) AS y {SALES} {GROUPS}", "customer.age sale.amount sale.status"),
]  # fmt: skip


def hidden(source, tmp_path, schema=SCHEMA, table="example", target="y", **options):
    """What features lose to the target: columns, links, and with a star the counting of a table's rows."""
    with warnings.catch_warnings(action="ignore", category=sqlrel.SqlrelWarning):
        db = sqlrel.connect(source, schema_file(tmp_path, schema), table=table)
        plain, asked = (sqlrel.Task(db, table, each, "as_of", **options).problem.schema for each in (None, target))

    def unread(schema):
        columns = {f"{t.name}.{c.name}" for t in schema.tables for c in t.columns if c.kind is Kind.NONE}
        return columns | {f"{each.name}.*" for each in schema.tables if each.uncounted}

    cut = {f"{link.table}>{link.to}" for link in set(plain.links) - set(asked.links)}
    gone = {"code.is_bad"} if "sale>code" in cut and "code" not in asked.table_names else set()
    return " ".join(sorted((unread(asked) - unread(plain) | cut | gone) - {f"{table}.{target}"}))


@pytest.fixture
def shop():
    with duckdb.connect() as connection:
        yield connection.execute(TABLES)


@pytest.mark.parametrize(("view", "expected"), COMMON + OTHERS)
def test_what_could_give_a_views_target_away_is_hidden_and_no_more(shop, tmp_path, view, expected):
    shop.execute(f"CREATE VIEW inner_view AS {view}; CREATE VIEW example AS FROM inner_view")
    assert hidden(shop, tmp_path) == expected


def test_a_server_rewrites_a_view_but_the_same_is_hidden(server, tmp_path):
    server.run(*TABLES.split(";"))
    for i, (view, expected) in enumerate(COMMON):
        server.run(f"CREATE VIEW v{i} AS {sqlglot.transpile(view, 'duckdb', server.dialect)[0]}")
        assert hidden(server.url, tmp_path, table=f"v{i}") == expected, view


def test_a_table_of_another_schema_is_not_taken_for_one_beside_the_view(shop, tmp_path):
    view, expected = COMMON[0]
    shop.execute(f'CREATE SCHEMA old; CREATE TABLE old."SALE" (n int); CREATE VIEW example AS {view}')
    assert hidden(shop, tmp_path) == expected


@pytest.mark.parametrize(("comparison", "expected"), [(">=", "sale.amount"), (">", "")])
def test_an_inclusive_cutoff_shows_the_rows_at_it(shop, tmp_path, comparison, expected):
    shop.execute(f"CREATE VIEW example AS {HEAD} sum(amount) AS y {SALES} AND sold_on {comparison} m.as_of {GROUPS}")
    assert hidden(shop, tmp_path, inclusive=True) == expected


def loans(kind):
    return [
        f"""CREATE TABLE loan (id int PRIMARY KEY, as_of date, status varchar(9), amount int, fee int, bad int,
            y int GENERATED ALWAYS AS (CASE WHEN status = 'bad' THEN 1 ELSE 0 END) {kind},
            shout varchar(9) GENERATED ALWAYS AS (upper(status)) {kind},
            cost int GENERATED ALWAYS AS (amount + fee) {kind})""",
        "INSERT INTO loan (id, as_of, status, amount, fee, bad) VALUES (1, '2023-01-01', 'bad', 5, 1, 3), "
        "(2, '2023-02-01', 'ok', 7, 2, 4)",
        "CREATE VIEW example AS SELECT id, as_of, y, shout, cost FROM loan",
    ]


def check_generated(source, tmp_path):
    assert hidden(source, tmp_path, "", "loan") == "loan.shout loan.status"
    assert hidden(source, tmp_path, "", "loan", "status") == "loan.shout loan.y"
    assert hidden(source, tmp_path, "") == "example.shout loan.shout loan.status loan.y"
    loan = sqlrel.connect(source, schema_file(tmp_path, 'tables.loan.ignore = ["fee"]')).schema.table("loan")
    assert [loan.column(name).kind is Kind.NONE for name in ("cost", "amount")] == [True, False]


def test_generated_columns_in_files(tmp_path):
    script = ";".join(loans("VIRTUAL"))
    check_generated(duckdb.connect().execute(script), tmp_path)
    with sqlite3.connect(tmp_path / "loans.sqlite") as connection:
        connection.executescript(script)
    connection.close()
    check_generated(tmp_path / "loans.sqlite", tmp_path)


def test_generated_columns_on_a_server(server, tmp_path):
    server.run(*loans("STORED"))
    check_generated(server.url, tmp_path)


def test_a_generated_column_waits_for_a_late_input_and_goes_with_one_that_the_audit_leaves_out(tmp_path):
    connection = duckdb.connect().execute("""
        CREATE TABLE ticket (id int PRIMARY KEY, as_of date, y int, closed date, updated_at date,
            took int AS (closed - as_of), idle int AS (updated_at - as_of));
        INSERT INTO ticket SELECT i, DATE '2023-01-01' + i::INT, i % 2, DATE '2023-01-09' + (i + i % 7)::INT,
            DATE '2023-01-02' + (i + i * 7 % 40)::INT FROM range(200) t(i)""")
    with warnings.catch_warnings(action="ignore", category=sqlrel.SqlrelWarning):
        task = sqlrel.Task(sqlrel.connect(connection), "ticket", "y", "as_of")
    assert task.problem.examples.column("idle").kind is Kind.NONE
    assert given(task, Field("took")).transform(task.examples()[0]).iloc[:, 0].isna().all()
