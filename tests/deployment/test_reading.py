"""Learning from a warehouse through a connection that the user has opened."""

import pickle
from contextlib import ExitStack
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqlrel
from sqlrel import SqlrelError, progress
from sqlrel.language.paths import next_steps
from sqlrel.language.terms import Earlier, Step, walk
from sqlrel.schema.tables import Kind
from tests.datasets import require
from tests.deployment.agreement import assert_predictions, by_key
from tests.deployment.warehouses import BIGQUERY_IN_FULL, TRINO
from tests.estimators.support import count_of, given, offered
from tests.sources.copies import copied, schema_file, values

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

START = datetime(2023, 1, 1)
SPEND = {"table": "customer", "target": "count(invoice.*)", "horizon": "60 days"}


class Recorded:
    """A connection that lists what it is sent, and that cannot be committed, rolled back or closed."""

    def __init__(self, inner, sent):
        self._inner, self.sent = inner, sent

    def cursor(self):
        return _RecordedCursor(self._inner.cursor(), self.sent)


class _RecordedCursor(Recorded):
    def execute(self, sql):
        self.sent.append(sql)
        return self._inner.execute(sql)

    def __getattr__(self, name):
        return getattr(self._inner, name)


@pytest.fixture
def opened(new_database, clickhouse_folder):
    """Loads tables into an engine. Gives it, a connection by the driver that follows its name, and their prefix."""
    with ExitStack() as stack:

        def load(way, tables):
            name, _, driver = way.partition("-")
            engine = new_database(name)
            engine.load(tables)
            if way == "clickhouse-adbc":
                from adbc_driver_chdb import dbapi

                connection = stack.enter_context(dbapi.connect(f"chdb://{clickhouse_folder}"))
                with connection.cursor() as cursor:
                    cursor.execute(f"USE {engine.name}")
            elif driver == "adbc":
                from adbc_driver_postgresql import dbapi

                connection = stack.enter_context(dbapi.connect(engine.server.url))
            else:
                connection = stack.enter_context(engine.server.connect()) if name == "postgres" else engine.place
            return engine, connection, f"{engine.name}." if name == "bigquery" else ""

        yield load


WAYS = ["clickhouse", "clickhouse-adbc", "postgres", "postgres-adbc", TRINO, BIGQUERY_IN_FULL]


def shop(n=400):
    """A synthetic one. Some invoices have no customer."""
    random = np.random.default_rng(0)
    buyers = random.choice(n, 6 * n, p=(rates := random.gamma(2, size=n)) / rates.sum()) + 1
    times = [START + timedelta(hours=int(each)) for each in random.integers(0, 24 * 360, 6 * n)]
    numbers = [f"N{i}" for i in range(6 * n)]
    tables = {
        "customer": {"id": np.arange(1, n + 1), "country": random.choice(list("abcd"), n)},
        "invoice": {
            "invoice_no": numbers,
            "customer_id": pa.array(buyers, mask=np.arange(6 * n) % 20 == 0),
            "invoiced_at": pa.array(times, pa.timestamp("us")),
        },
        "line": {
            "invoice_no": numbers * 2,
            "product_id": random.integers(1, 31, 12 * n),
            "pieces": random.integers(1, 9, 12 * n),
        },
        "product": {"id": np.arange(1, 31), "price": random.integers(1, 99, 30) / 4},
        "weather": {"degrees": [1.5, 2.5]},
    }
    return {name: pa.table(columns) for name, columns in tables.items()}


@pytest.mark.parametrize("way", WAYS)
def test_values_arrive_as_they_are_stored(opened, way):
    moments = [datetime(1960, 3, 1, 1, 2, 3, 456789), datetime(2024, 3, 31, 2, 30), None]
    stored = pa.table(
        {
            "whole": [2**53 + 1, -(2**63) + 1, None],
            "real": [0.1 + 0.2, -1e-300, None],
            "odd name": ["", "é😀 'a\"\\\n%s?", None],
            "flag": [True, False, None],
            "day": [date(1960, 3, 1), date(2024, 2, 29), None],
            "naive": pa.array(moments, pa.timestamp("us")),
            "zoned": pa.array([each and each.replace(tzinfo=UTC) for each in moments], pa.timestamp("us", "UTC")),
            "nothing": pa.array([None] * 3, pa.int64()),
        }
    )
    engine, connection, prefix = opened(way, {"thing": stored, "things_empty": stored.slice(0, 0)})
    db = sqlrel.connect(connection, dialect=engine.dialect, table=[f"{prefix}thing", f"{prefix}things_empty"])
    assert sorted(copied(db, f"{prefix}thing").to_pylist(), key=str) == sorted(
        stored.cast(copied(db, f"{prefix}things_empty").schema).to_pylist(), key=str
    )
    types = "integer real text boolean date timestamp zoned integer"
    assert [each.type for each in db.schema.table(f"{prefix}thing").columns] == types.split()


@pytest.mark.parametrize("way", ["clickhouse", "clickhouse-adbc"])
def test_clickhouses_own_types_views_and_generated_columns(opened, way):
    engine, connection, _ = opened(way, {})
    engine.query("""CREATE TABLE loan (id UInt64, at DateTime, day Date, status Enum8('ok' = 1, 'bad' = 2),
        city LowCardinality(Nullable(String)), code FixedString(3), fee Decimal(9, 2), spot Point,
        is_bad UInt8 MATERIALIZED status = 'bad') ORDER BY day""")
    engine.query(
        "INSERT INTO loan VALUES (18446744073709551615, 1700000000, '2023-01-02', 'bad', NULL, 'ab', 1.25, (0, 0))"
    )
    engine.query("CREATE VIEW example AS SELECT id, day, countIf(fee > 1) > 0 AS y FROM loan GROUP BY id, day")
    with pytest.warns(sqlrel.SqlrelWarning, match=r"loan.spot \(point"):
        db = sqlrel.connect(connection, dialect="clickhouse", table=["loan", "example"])
    [row] = copied(db, "loan").to_pylist()
    assert [*row.values()] == [
        2**64 - 1,
        datetime(2023, 11, 14, 22, 13, 20),
        date(2023, 1, 2),
        "bad",
        None,
        "ab",
        1.25,
        1,
    ]
    assert sqlrel.Task(db, "loan", "is_bad", "day").problem.examples.column("status").kind is Kind.NONE
    assert db.schema.table("example").column("y").origins == (("loan", "fee"),)


@pytest.mark.parametrize("way", ["clickhouse", "postgres-adbc"])
def test_only_what_the_task_reaches_is_read_and_nothing_is_written(opened, way, tmp_path):
    engine, connection, _ = opened(way, shop(30))
    recorded, reports = Recorded(connection, []), []
    with progress.listening(lambda *report: reports.append(report)):
        schema = schema_file(tmp_path, 'tables.customer.ignore = ["country"]')
        db = sqlrel.connect(recorded, schema, dialect=engine.dialect, table="customer")
    assert db.schema.table_names == ["customer", "invoice", "line", "product"] and len(db.schema.links) == 3
    assert {each.split()[0] for each in recorded.sent} <= {"SELECT", "WITH"}
    assert not any("weather" in each or "country" in each for each in recorded.sent)
    assert ("Copying line", 360, 360) in reports
    assert values(pickle.loads(pickle.dumps(db)), "product", "id") == values(db, "product", "id")
    db.include(["weather"])
    assert sorted(values(db, "weather", "degrees")) == [1.5, 2.5]


@pytest.mark.parametrize("way", WAYS[1:2] + WAYS[3:])
def test_a_sample_holds_all_the_rows_of_its_entities(opened, way):
    tables = shop(100)
    engine, connection, prefix = opened(way, tables)
    db = sqlrel.connect(connection, dialect=engine.dialect, table=f"{prefix}customer", max_rows=1000)
    customer, invoice, line, product = (copied(db, prefix + name).to_pandas() for name in list(tables)[:4])
    invoices, lines = tables["invoice"].to_pandas(), tables["line"].to_pandas()
    assert 30 < len(customer) < 70 and len(product) == 30 and 5 < invoice.customer_id.isna().sum() < 25
    owned = invoices[invoices.customer_id.isin(customer.id)]
    assert sorted(invoice.dropna().invoice_no) == sorted(owned.invoice_no)
    assert sorted(line.to_numpy().tolist()) == sorted(
        lines[lines.invoice_no.isin(invoice.invoice_no)].to_numpy().tolist()
    )


@pytest.mark.parametrize(
    ("names", "start", "by"),
    [
        ({}, "invoice", "customer.id"),
        ({"customer": None}, "customers", "invoice.customer_id"),
        ({"customer": None}, "invoice", "invoice.customer_id"),
        (
            {"customer": ("kunden", "knr", "land"), "invoice": ("belege", "invoice_no", "knr", "am")},
            "kunden",
            "kunden.knr",
        ),
    ],
)
def test_the_entity_may_be_a_parent_or_implied_or_named_in_any_language(opened, names, start, by):
    tables = shop(600)
    for old, new in names.items():
        rows = tables.pop(old)
        tables |= {new[0]: rows.rename_columns(list(new[1:]))} if new else {}
    _, connection, _ = opened("clickhouse-adbc", tables)
    with pytest.warns(sqlrel.SqlrelWarning, match=f"of the values of {by} were drawn"):
        db = sqlrel.connect(connection, dialect="clickhouse", table=start, max_rows=6000)
    assert 2500 < len(copied(db, "line")) < 4700


@pytest.mark.external
def test_a_model_from_a_sample_is_exact_and_scores_everyone_in_place(opened, tmp_path):
    tables = shop() | {"region": pa.table({"id": np.arange(1, 31), "size": np.arange(30) % 7})}
    tables["customer"] = tables["customer"].append_column("region_id", pa.array(np.arange(400) * 7 % 30 + 1))
    engine, connection, _ = opened("clickhouse", tables)
    whole = sqlrel.connect(connection, dialect="clickhouse", table="customer")
    db = sqlrel.connect(connection, dialect="clickhouse", table="customer", max_rows=4000)
    task, everyone = (sqlrel.Task(each, **SPEND) for each in (db, whole))
    X, y = task.examples()
    model = sqlrel.FeatureLearner(task, n_features=40, random_state=0).fit(X, y)
    [finding] = (each for each in model.findings_ if each.kind == "sampled_entities")
    assert "as are those that go from region to customer; from product to line." in finding.evidence
    model.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(model.transform(X), sqlrel.load(tmp_path / "model.json", whole).transform(X))
    with pytest.raises(SqlrelError, match="only a sample, which lacks the rows of"):
        model.transform(everyone.examples()[0])

    def of_others(task):
        terms = {term for each in offered(task, *task.examples(300)) for term in walk(each)}
        steps = {"match" if each.is_match else each.source for each in terms if isinstance(each, Step) and not each.up}
        return steps - {"customer", "invoice"} | {"peers" for each in terms if isinstance(each, Earlier) and each.via}

    assert of_others(everyone) == {"match", "peers"} and not of_others(task)
    popular = [("invoice", "customer_id", False), ("line", "invoice_no", False), ("line", "product_id", True)]
    others = sqlrel.Task(whole, "customer", "country", cutoff=False)
    given(others, count_of(others, *popular, ("line", "product_id", False))).save(tmp_path / "others.json")
    with pytest.raises(SqlrelError, match="reads other entities' rows in line"):
        sqlrel.load(tmp_path / "others.json", db)
    lists = sqlrel.Task(db, **SPEND | {"target": "list(line.product_id)"})
    with pytest.raises(SqlrelError, match="A ranker counts everyone's rows"):
        sqlrel.BoostedTreesRanker(lists).fit(*lists.examples())
    model.create_views(cutoff="2023-12-01", verify=True)
    assert int(engine.query("SELECT count() FROM sqlrel_features")[1][0][0]) == 400


def test_stored_examples_are_scored_only_if_their_parents_were_drawn(opened, tmp_path):
    tables = shop(600)
    tables["invoice"] = tables["invoice"].append_column("payer", pa.array(np.arange(3600) * 7 % 600 + 1))
    _, connection, _ = opened("clickhouse-adbc", tables)
    links = '[{ columns = "customer_id", to = "customer" }, { columns = "payer", to = "customer" }]'
    for listed, n_ways in ((links, 0), (links.split(", {")[0] + "]", 1)):
        schema = schema_file(tmp_path, f"tables.invoice.links = {listed}")
        db = sqlrel.connect(connection, schema, dialect="clickhouse", table="invoice", max_rows=6000)
        task = sqlrel.Task(db, "invoice", cutoff="invoiced_at")
        assert sum(step.up for step in next_steps(task.problem, ())) == n_ways  # either of two may not be drawn
    model, invoices = given(task, count_of(task, ("line", "invoice_no", False))), tables["invoice"].to_pandas()
    is_drawn = invoices.invoice_no.isin(values(db, "invoice", "invoice_no"))
    assert model.transform(invoices[is_drawn]).iloc[:, 0].eq(2).all()
    for outsiders in (invoices[~is_drawn].dropna(), invoices[~is_drawn & invoices.customer_id.isna()]):
        with pytest.raises(SqlrelError, match=f"lacks the rows of {len(outsiders):,} of"):
            model.transform(outsiders)


def test_what_cannot_be_read_is_refused_with_the_way_out(opened):
    _, connection, _ = opened("clickhouse", shop(30))
    for options, message in [
        ({"dialect": None}, "needs dialect= one of 'bigquery', 'clickhouse'"),
        ({"dialect": "trino"}, "Cannot read Trino: "),
        ({"dialect": "bigquery"}, 'table="shop.customer"'),
        ({"table": "custmer"}, "did you mean 'customer'"),
        ({"max_rows": 0}, "max_rows must be a whole number"),
        ({"max_rows": 100}, "Name the entities to sample with table="),
        ({"max_rows": 100, "table": "product"}, "'invoice' has 180 rows and no known link"),
    ]:
        with pytest.raises(SqlrelError, match=message):
            sqlrel.connect(connection, **{"dialect": "clickhouse", **options})
    with pytest.raises(SqlrelError, match="for an open connection"):
        sqlrel.connect(shop(30), max_rows=5)


def test_snowflakes_names_are_sent_as_it_lists_them():
    """No Snowflake runs here. This only shows what sqlrel makes of the answers that its reference describes."""
    answers = {
        "CURRENT_SCHEMA": [("PUBLIC",)],
        "information_schema.views": [("CUSTOMER", False, True, None)],
        "information_schema.columns": [
            ("CUSTOMER", "ID", "NUMBER(38,0)", ""),
            ("CUSTOMER", "seen", "TIMESTAMP_LTZ", ""),
        ],
        "COUNT(*)": [(1,)],
        "COUNT(": [(0,)],
        "EPOCH_MICROSECOND": [(7, 1_000_001)],
    }

    class Canned:
        description = True
        cursor = close = lambda self: self

        def execute(self, sql):
            self.rows = next(rows for sign, rows in answers.items() if sign in sql)

        def fetchall(self, _=None):
            rows, self.rows = self.rows, []
            return rows

        fetchmany = fetchall

    recorded = Recorded(Canned(), [])
    db = sqlrel.connect(recorded, dialect="snowflake", table="customer")
    assert copied(db, "CUSTOMER").to_pylist() == [{"ID": 7, "seen": datetime(1970, 1, 1, 0, 0, 1, 1, UTC)}]
    assert '."seen"' in recorded.sent[-1] and '"CUSTOMER"' in recorded.sent[-1]


@pytest.mark.external
def test_retail_is_learned_from_clickhouse_and_its_view_equals_python_on_all_rows(opened):
    tables = {path.stem: pq.read_table(path) for path in (require("retail") / "tables").glob("*.parquet")}
    engine, connection, _ = opened("clickhouse-adbc", tables)
    db = sqlrel.connect(connection, dialect="clickhouse", table="customer")
    assert {name: len(copied(db, name)) for name in tables} == {name: len(rows) for name, rows in tables.items()}
    task = sqlrel.Task(db, "customer", "count(invoice.*) = 0", horizon="30 days", cutoffs=["2011-07-01", "2011-09-01"])
    model = sqlrel.BoostedTreesClassifier(task, n_features=8, random_state=0).fit(*task.examples())
    model.create_views(cutoff="2011-11-01")
    names, rows = by_key(engine.query("SELECT * FROM sqlrel_predictions"))
    X, _ = sqlrel.Task(db, "customer", task.target, horizon="30 days", cutoffs=["2011-11-01"]).examples()
    X = X.sort_values("customer_id")
    assert [row[0] for row in rows] == X.customer_id.tolist() and len(rows) > 3500
    assert_predictions(names, rows, model.fitted_model(), model.feature_values(X))
