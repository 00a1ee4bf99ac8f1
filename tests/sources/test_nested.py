"""Structs and JSON give columns, and arrays give tables, alike from every source."""

import json
import pickle
import sqlite3
from contextlib import closing
from datetime import date

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqlrel
from sqlrel.discovery.draft import draft_schema_file
from sqlrel.schema.tables import Kind
from sqlrel.sql import nodes
from sqlrel.sql.tables import table_rows
from tests.sources.nested_shop import AWKWARD, AWKWARD_COLUMNS, AWKWARD_TAGS, arrow, as_text, awkward_table, make_shop

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
USERS, ORDERS = make_shop()
SOURCES = ["parquet", "jsonl", "csv", "pandas", "polars", "duckdb", "duckdb json", "duckdb map", "sqlite"]


def stored_as(kind, folder, users=USERS, orders=ORDERS):
    tables, texts = arrow(users, orders), arrow(users, as_text(orders))
    if kind == "pandas":
        return {"users": pd.DataFrame(users), "orders": pd.DataFrame(orders)}
    if kind == "polars":
        return {name: pl.from_arrow(rows) for name, rows in tables.items()}
    if kind == "sqlite":
        with closing(sqlite3.connect(folder / "shop.db")) as connection:
            for name, rows in texts.items():
                rows.to_pandas().astype({"as_of" if name == "users" else "created_at": str}).to_sql(
                    name, connection, index=False
                )
        return folder / "shop.db"
    if kind.startswith("duckdb"):
        connection = duckdb.connect()
        forms = {
            "json": "device::JSON AS device, items::JSON AS items",
            "map": "device::JSON::MAP(TEXT, JSON) AS device",
        }
        for name, rows in tables.items():
            changed = forms.get(kind.partition(" ")[2]) if name == "orders" else None
            connection.from_arrow(rows).select(f"* REPLACE ({changed})" if changed else "*").create(name)
        return connection
    for name, rows in tables.items():
        if kind == "parquet":
            pq.write_table(rows, folder / f"{name}.parquet")
        elif kind == "csv":
            texts[name].to_pandas().to_csv(folder / f"{name}.csv", index=False)
        else:
            lines = (json.dumps(row, default=str) + "\n" for row in {"users": users, "orders": orders}[name])
            (folder / f"{name}.jsonl").write_text("".join(lines))
    return folder


def rows_of(db, table, *names):
    with db.engine.session() as session:
        source = table_rows(session.dialect, db.schema.table(table), "t", names)
        order = [nodes.ordered(each) for each in nodes.columns_of("t", names).values()]
        return session.rows(nodes.select(nodes.columns_of("t", names), source, order=order))


def task_on(source, **options):
    return sqlrel.Task(sqlrel.connect(source, **options), "users", "churned", cutoff="as_of")


def fitted(task):
    return sqlrel.BoostedTreesClassifier(task).fit(*task.examples())


def documents(*values, **options):
    return sqlrel.connect({"t": pd.DataFrame({"id": range(len(values)), "doc": values})}, **options)


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_tables(kind, tmp_path):
    db = sqlrel.connect(stored_as(kind, tmp_path))
    assert {table.name: table.column_names for table in db.schema.tables} == {
        "orders": [*ORDERS[0], "device_category", "device_screen_width"],
        "orders_items": ["kind", "price", "order_id"],
        "users": list(USERS[0]),
    }
    assert list(map(str, db.schema.links_from("orders_items"))) == ["orders_items(order_id) -> orders(order_id)"]
    assert rows_of(db, "orders", "order_id", "device_category", "device_screen_width") == [
        (each["order_id"], each["device"]["category"], each["device"]["screen"]["width"]) for each in ORDERS
    ]
    items = sorted((each["order_id"], item["kind"], item["price"]) for each in ORDERS for item in each["items"])
    assert rows_of(db, "orders_items", "order_id", "kind", "price") == items


@pytest.mark.parametrize(("hidden", "word"), [("items", "device_category"), ("device", "gift")])
def test_a_nested_signal_is_learned_and_found_again_in_other_forms(hidden, word, tmp_path):
    task = task_on(stored_as("parquet", tmp_path), schema={"tables": {"orders": {"ignore": [hidden]}}})
    X, y = task.examples()
    model = fitted(task)
    assert (model.predict(X) == y).all()
    assert word in str(model.features_[0]) and not any(hidden in str(each) for each in model.features_)
    model.save(tmp_path / "model.json")
    for kind in ("sqlite", "pandas"):
        loaded = sqlrel.load(tmp_path / "model.json", sqlrel.connect(stored_as(kind, tmp_path)))
        np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))

    # No document has the keys any more, and no array an item.
    bare = [{**each, "device": {"other": 1}, "items": []} for each in ORDERS]
    for kind in ("parquet", "jsonl"):
        (tmp_path / kind).mkdir()
        loaded = sqlrel.load(tmp_path / "model.json", sqlrel.connect(stored_as(kind, tmp_path / kind, orders=bare)))
        assert len(set(loaded.predict_proba(X)[:, 1])) == 1


@pytest.mark.parametrize("has_key", [True, False])
def test_items_are_hidden_until_their_row_is_known(has_key, tmp_path):
    """Without a key, the items repeat their row's link and time. A drafted schema file says the same."""
    settings = {"tables": {"orders": {"key": ["order_id"] * has_key}}}
    db = sqlrel.connect(arrow(USERS, ORDERS), schema=settings)
    (tmp_path / "draft.toml").write_text(draft_schema_file(db.discovery, db.settings))
    for each in (db, sqlrel.connect(arrow(USERS, ORDERS), schema=tmp_path / "draft.toml")):
        task = sqlrel.Task(each, "users", "churned", cutoff="as_of", where="count(orders_items.*) = 3")
        assert len(task.examples()[0]) == len(USERS)
        assert not task.problem.schema.table("orders_items").uncounted


def test_awkward_documents():
    for source in (awkward_table(), pd.DataFrame({"id": range(1, 7), "doc": AWKWARD})):
        db = sqlrel.connect({"t": source})
        assert set(db.schema.table("t").column_names) == {"id", "doc", *AWKWARD_COLUMNS}
        for name, values in AWKWARD_COLUMNS.items():
            assert [value for _, value in rows_of(db, "t", "id", name)] == values, name
        assert rows_of(db, "t_doc_tags", "id", "value") == AWKWARD_TAGS


def test_names_never_collide():
    orders = pd.DataFrame({"id": [1, 2], "a_b": [3, 4], "a": [{"b": 5, "B": 6}] * 2, "x": [[{"id": 7}], []]})
    db = sqlrel.connect({"t": orders, "t_x": pd.DataFrame({"z": [1]})})
    assert rows_of(db, "t", "a_b", "a_B_2", "a_b_3") == [(3, 6, 5), (4, 6, 5)]
    assert rows_of(db, "t_x_2", "id", "x_id") == [(1, 7)]


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.Table.from_pylist])
def test_arrays_in_arrays(convert):
    boxes = [{"size": 1, "parts": [{"kg": 2}, {"kg": 3}]}, {"size": 4, "parts": []}]
    db = sqlrel.connect({"t": convert([{"id": 1, "boxes": boxes}, {"id": 2, "boxes": boxes[:1]}])})
    assert rows_of(db, "t_boxes_parts", "id", "kg") == [(1, 2), (1, 3), (2, 2), (2, 3)]
    assert list(map(str, db.schema.links_from("t_boxes_parts"))) == ["t_boxes_parts(id) -> t(id)"]


def test_an_item_has_its_own_time_unless_that_is_before_its_row():
    def time_of(day):
        rows = [
            {"id": i, "created_at": date(2024, 2, i), "log": [{"created": date.fromisoformat(f"{day}-{i:02}")}]}
            for i in range(1, 29)
        ]
        return sqlrel.connect({"t": pd.DataFrame(rows)}).schema.table("t_log").time

    assert (time_of("2024-03"), time_of("2020-03")) == ("created", None)


@pytest.mark.parametrize(
    ("values", "named"),
    [
        (
            [{"by": {f"u{i}": 1, "total": i}} for i in range(2000)],
            r"t\.doc\.by \(2,000 of its keys, as it has over 100",
        ),
        ([json.loads('{"a":' * 12 + "1" + "}" * 12)], r"t\.doc(\.a){8} \(nested over 8 deep"),
        ([[[[1]]]], r"t\.doc \(arrays nested over 2 deep"),
        ([{"a": {}, "b": 1}], r"t\.doc\.a \(always empty"),
        ([b"\0"], r"t\.doc \(binary"),
        ([{"photo": b"\0", "b": 1}], r"t\.doc\.photo \(binary"),
        ([pd.Timedelta(days=1)], r"t\.doc \(an interval"),
    ],
)
def test_what_is_not_read_is_named_unless_it_is_ignored(values, named, recwarn):
    with pytest.warns(sqlrel.SqlrelWarning, match=f"Left out.*{named}"):
        db = documents(*values)
    assert ("doc_by_total" in db.schema.table("t").column_names) == (len(values) > 1)
    documents(*values, schema={"tables": {"t": {"ignore": ["doc"]}}})
    assert not [each for each in recwarn if "Left out" in str(each.message)]


def test_text_that_only_starts_like_json_stays_text():
    table = documents("[urgent] call back", "{name} wrote", '{"a": 1}').schema.table("t")
    assert table.column_names == ["id", "doc"] and table.column("doc").kind is not Kind.NONE


def test_a_target_inside_a_document_hides_itself_alone_and_one_of_the_whole_hides_all():
    rows = [{"id": i, "doc": {"won": i % 2, "age": i % 7, "goals": [1] * (i % 3)}} for i in range(60)]
    db = sqlrel.connect({"t": pa.Table.from_pylist(rows)})
    inside, whole = (sqlrel.Task(db, "t", target).problem for target in ("doc_won", "CAST(doc AS TEXT) > '{'"))
    assert inside.examples.column("doc_age").kind is Kind.NUMBER and "t_doc_goals" in inside.schema.table_names
    assert {whole.examples.column(name).kind for name in ("doc_won", "doc_age")} == {Kind.NONE}
    assert whole.schema.table_names == ["t"]


def test_what_the_schema_says_of_a_document_holds_for_its_fields(tmp_path):
    orders = [{**each, "checked_at": each["created_at"]} for each in ORDERS]
    said = {"late": {"device": "checked_at", "items": "checked_at"}, "categorical": ["device_screen_width"]}
    said |= {"derived": {"is_wide": "device_screen_width > 300"}}
    with pytest.warns(sqlrel.SqlrelWarning, match=r"orders\.items \(an array that is late"):
        db = sqlrel.connect(stored_as("csv", tmp_path, orders=orders), schema={"tables": {"orders": said}})
    assert db.schema.table_names == ["orders", "users"]
    assert db.schema.table("orders").column("device_category").late.column == "checked_at"
    assert sum(wide for (wide,) in rows_of(db, "orders", "is_wide")) == 2 * len(USERS)


def test_the_schema_file_can_speak_of_the_items_of_a_copied_table(tmp_path):
    settings = {"tables": {"orders_items": {"ignore": ["price"]}, "orders": {"ignore": ["device_category"]}}}
    schema = sqlrel.connect(stored_as("sqlite", tmp_path), schema=settings, table="users").schema
    assert schema.table("orders_items").column("price").kind is Kind.NONE
    assert schema.table("orders").column("device_category").kind is Kind.NONE


def test_a_view_is_looked_into_once_it_is_named(tmp_path):
    connection = stored_as("duckdb", tmp_path)
    connection.execute("CREATE VIEW labelled AS SELECT order_id, device, user_id % 2 AS odd FROM orders")
    db = sqlrel.connect(connection)
    assert "device_category" not in db.schema.table("labelled").column_names
    assert "device_category" in sqlrel.Task(db, "labelled", "odd", cutoff=False).examples()[0]


def test_a_row_that_a_loader_has_wrapped_keeps_its_own_names(tmp_path):
    for name, rows in {"users": USERS, "orders": ORDERS}.items():
        cells = {"_load_no": 1, "_payload": [json.dumps(row, default=str) for row in rows]}
        pd.DataFrame(cells).to_csv(tmp_path / f"{name}.csv", index=False)
    task = sqlrel.Task(sqlrel.connect(tmp_path), "users", "churned", cutoff="as_of", where="count(orders_items.*) = 3")
    assert len(task.examples()[0]) == len(USERS)


def test_a_model_of_flat_rows_scores_nested_ones(tmp_path):
    def orders(shape):
        return [
            {
                "user_id": each["user_id"],
                **shape(each["device"]["category"], pd.Timestamp(each["created_at"], tz="UTC")),
            }
            for each in ORDERS
        ]

    flat = orders(lambda kind, at: {"seen_kind": kind, "seen_created_at": at})
    nested = orders(lambda kind, at: {"seen": {"kind": kind, "created_at": at.isoformat()}})
    task = task_on(arrow(USERS, flat))
    X, y = task.examples()
    fitted(task).save(tmp_path / "model.json")
    model = sqlrel.load(tmp_path / "model.json", sqlrel.connect(stored_as("jsonl", tmp_path, orders=nested)))
    assert (model.predict(X) == y).all()


def test_json_lines_reads_nested_values_as_it_does_cells(tmp_path):
    rows = [{"user": {"born": "31/01/1990", "score": "n/a"}}, {"user": {"born": "01/02/1991", "score": 8.5}}]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    db = sqlrel.connect(tmp_path)
    assert db.schema.table("t").column_names == ["user", "user_born", "user_score"]
    assert rows_of(db, "t", "user_born", "user_score") == [(date(1990, 1, 31), None), (date(1991, 2, 1), 8.5)]


def test_json_is_found_below_many_missing_cells():
    assert rows_of(documents(*["NA", None] * 200, '{"a": 1}'), "t", "doc_a")[0] == (1,)
