"""Model files: what they hold, damaged ones, and databases that no longer fit them."""

import copy
import json
import random
import shutil

import numpy as np
import pytest

import sqlrel
from sqlrel import SqlrelError
from tests.estimators.support import fitted, open_task, run_sql, saved
from tests.extent import IS_FULL

SQL = """
CREATE TABLE person (id INT PRIMARY KEY, day DATE, nickname TEXT, age INT, y TEXT);
INSERT INTO person SELECT i, DATE '2024-01-01', 'secret', i % 2, ['a', 'b', 'c'][1 + (i % 3 > 0)::INT + i % 2]
    FROM range(36) t(i);
CREATE TABLE event AS SELECT id, id AS person_id, DATE '2023-01-01' AS day, (id % 3 > 0)::INT * 5 AS amount,
    1 AS unused FROM person;
"""
SCHEMA = """
[task]
table = "person"
target = "y"
cutoff = "day"
[tables.person]
time = false
[tables.event]
key = "id"
time = "day"
links = [{ columns = "person_id", to = "person" }]
"""
pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    run_sql(folder / "db.duckdb", SQL)
    (folder / "db.toml").write_text(SCHEMA)
    task = open_task(folder / "db.duckdb", folder / "db.toml")
    saved(fitted(task, n_estimators=2, max_features=1.0), folder)
    return folder


@pytest.fixture
def document(folder):
    return json.loads((folder / "saved.json").read_text())


def test_a_model_file_holds_no_rows_and_no_location(folder, document):
    assert document["format_version"] == 4
    assert "secret" not in json.dumps(document) and folder.name not in json.dumps(document)


def test_a_model_with_no_database_says_how_to_get_one(folder):
    with pytest.raises(SqlrelError, match=r"sqlrel.load\(path, db\)"):
        sqlrel.load(folder / "saved.json").predict(None)
    with pytest.raises(SqlrelError, match=r"sqlrel.connect\(\)"):
        sqlrel.load(folder / "saved.json", folder / "db.duckdb")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "not a model file"),
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "[" * 100_000, "not a model file"),
        (lambda text: "1" * 5000, "not a model file"),
        (lambda text: SCHEMA, "not a model file"),
        (lambda text: "{}", "format_version"),
        (lambda text: text.replace('"format_version":4', '"format_version":5'), "Upgrade"),
        (lambda text: text.replace("ForestClassifier", "NeuralClassifier"), "Upgrade"),
        (lambda text: text.replace("ForestClassifier", "ForestRegressor"), "damaged"),
        (lambda text: text.replace("ForestClassifier", "RuleBoostClassifier"), "damaged|Upgrade"),
        (lambda text: text.replace(',"output":"mean"', ""), "damaged"),
        (lambda text: text.replace('"to_columns":["id"]', '"to_columns":[]'), "damaged"),
        (lambda text: text.replace('"base":[', '"base":[' + "9" * 400 + ","), "damaged"),
        (lambda text: text.replace('["a","b","c"]', '["a","a","c"]'), "damaged"),
        (lambda text: text.replace('["a","b","c"]', '["a",1,"c"]'), "damaged"),
        (lambda text: text.replace('"column":"age"', '"column":"y"'), "damaged"),
    ],
)
def test_a_broken_file_is_named(folder, tmp_path, change, message):
    (tmp_path / "broken.json").write_text(change((folder / "saved.json").read_text()))
    with pytest.raises(SqlrelError, match=message) as caught:
        sqlrel.load(tmp_path / "broken.json")
    assert "broken.json" in str(caught.value) and len(str(caught.value)) < 400


def places(node, path=()):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(min(len(node), 3)):
            yield (*path, key)
            yield from places(node[key], (*path, key))


REMOVED = object()
JUNK = [
    REMOVED,
    None,
    True,
    -1,
    0,
    99,
    10**400,
    0.5,
    float("nan"),
    "",
    "x'; --",
    "day",
    [],
    [[]],
    [0],
    {},
    {"is": "field"},
]


def damaged(document, path, junk):
    document = parent = copy.deepcopy(document)
    for key in path[:-1]:
        parent = parent[key]
    if junk is REMOVED:
        del parent[path[-1]]
    else:
        parent[path[-1]] = junk
    return document


N_DAMAGES = 400 if IS_FULL else 120


def test_any_damage_is_refused_or_leaves_a_model_that_works(folder, document, tmp_path):
    db = sqlrel.connect(folder / "db.duckdb", folder / "db.toml")
    X, _ = sqlrel.Task(db).examples()
    loadable, n_refused = [], 0
    for path, junk in random.Random(0).sample([(path, junk) for path in places(document) for junk in JUNK], N_DAMAGES):
        (tmp_path / "damaged.json").write_text(json.dumps(damaged(document, path, junk)))
        try:
            model = sqlrel.load(tmp_path / "damaged.json", db)
            assert model.to_text() and model.to_sql()
            if len(loadable) < 25:
                loadable.append(path)
                assert np.isfinite(model.predict_proba(X)).all() and len(model.predict(X)) == len(X)
        except SqlrelError:
            n_refused += 1
        except Exception as error:
            error.add_note(f"with {junk!r} at {path}")
            raise
    assert n_refused > len(loadable) > 0


def test_a_failed_save_leaves_the_older_file(folder, tmp_path, monkeypatch):
    model = sqlrel.load(folder / "saved.json")
    (tmp_path / "model.json").write_text("older")

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.save(tmp_path / "model.json")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model.json", "older")]


def scores_after(folder, tmp_path, change):
    X, _ = open_task(folder / "db.duckdb", folder / "db.toml").examples()
    database = shutil.copy(folder / "db.duckdb", tmp_path)
    run_sql(database, change)
    return sqlrel.load(folder / "saved.json", sqlrel.connect(database)).predict_proba(X)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("DROP TABLE event", "no table 'event'"),
        ("ALTER TABLE event RENAME amount TO amounts", "no column 'amount'; did you mean 'amounts'"),
        ("ALTER TABLE event ALTER amount TYPE TEXT", "event.amount was of type integer, and is now of type text"),
        ("ALTER TABLE event ALTER day TYPE TEXT", "event.day was of type date"),
    ],
)
def test_a_database_that_no_longer_fits_is_refused(folder, tmp_path, change, message):
    with pytest.raises(SqlrelError, match=f"no longer fits.*{message}"):
        scores_after(folder, tmp_path, change)


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE event DROP unused; ALTER TABLE event ADD novel INT",
        "ALTER TABLE event ALTER amount TYPE DECIMAL(9, 2)",
        "ALTER TABLE event RENAME amount TO AMOUNT; ALTER TABLE event RENAME TO Event",
        "DROP TABLE person",
    ],
)
def test_changes_that_the_model_does_not_read_change_nothing(folder, tmp_path, change):
    np.testing.assert_array_equal(scores_after(folder, tmp_path, change), scores_after(folder, tmp_path, "SELECT 1"))


def test_a_key_that_starts_to_repeat_is_refused(make_db):
    sql = """CREATE TABLE shop AS SELECT i id, i % 2 AS size FROM range(4) t(i);
        CREATE TABLE sale AS SELECT i id, i % 4 shop_id, i % 2 y FROM range(30) t(i)"""
    path, db = make_db(sql)
    model = fitted(sqlrel.Task(db, "sale", "y"), max_depth=0)
    X, _ = model.task.examples()
    run_sql(path, "INSERT INTO shop VALUES (3, 0)")
    with pytest.raises(SqlrelError, match=r"shop\(id\) now repeats"):
        model.predict(X)
