"""What was released keeps working: its model files and schema files.

The released code wrote the samples and their outputs. They are frozen: add new ones, and never change these.
"""

import dataclasses
import json
import sqlite3
import typing
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pytest

import sqlrel
from sqlrel.language.terms import Value
from sqlrel.models import codec
from sqlrel.models.file import FORMAT_VERSION
from sqlrel.models.file_keys import STORED, Stored
from sqlrel.models.model import Model, Output
from sqlrel.schema.tables import Cleaning, Kind, Late, Type

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

SAMPLES = Path(__file__).parent / "samples"
SUMMARIES = json.loads((SAMPLES / "outputs-v1-summaries.json").read_text())
EXPECTED = json.loads((SAMPLES / "outputs-v1.json").read_text()) | SUMMARIES
# Hubs, and every kind of term and stored field. All but "hubs-learned" have features that were given, not learned.
TERMS = json.loads((SAMPLES / "outputs-v1-terms.json").read_text())
QUESTIONS = json.loads((SAMPLES / "outputs-v2.json").read_text())
DERIVED = {
    f"v{version}-{name}": sample
    for version in (3, 4)
    for name, sample in json.loads((SAMPLES / f"outputs-v{version}.json").read_text()).items()
}


def open_sample_database():
    connection = duckdb.connect()
    connection.execute((SAMPLES / "database-v1.sql").read_text())
    return connection


@pytest.mark.parametrize("name", EXPECTED)
def test_a_version_1_model_gives_what_it_gave(name, tmp_path):
    connection = open_sample_database()
    db = sqlrel.connect(connection)
    X = connection.sql("FROM customer ORDER BY id LIMIT 8").df()
    method, expected = EXPECTED[name]["method"], np.array(EXPECTED[name]["output"], dtype=float)
    model = sqlrel.load(SAMPLES / f"model-v1-{name}.json", db)
    model.save(tmp_path / "again.json")
    for each in (model, sqlrel.load(tmp_path / "again.json", db)):
        np.testing.assert_allclose(getattr(each, method)(X), expected, rtol=1e-9, atol=1e-12)
    exported = connection.sql(model.to_sql()).order("id").limit(8).df().to_numpy()
    outputs = expected.reshape(8, -1)
    np.testing.assert_allclose(exported[:, -outputs.shape[1] :].astype(float), outputs, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", SUMMARIES)
def test_a_version_1_summary_keeps_its_rules_and_figures(name):
    summary, expected = sqlrel.load(SAMPLES / f"model-v1-{name}.json"), SUMMARIES[name]
    assert (summary.held_out_score_, summary.agreement_) == (expected["held_out_score"], expected["agreement"])
    for rule, figures in zip(summary.rules_, expected["rules"], strict=True):
        assert {figure: getattr(rule, figure) for figure in figures} == pytest.approx(figures)


@pytest.fixture
def stations():
    """The source, a way to run SQL there, and its dialect."""
    with duckdb.connect() as connection:
        connection.execute((SAMPLES / "database-v1-stations.sql").read_text())
        yield connection, connection.execute, "duckdb"


@pytest.fixture
def seasons(tmp_path):
    with closing(sqlite3.connect(tmp_path / "seasons.sqlite")) as connection:
        connection.executescript((SAMPLES / "database-v1-seasons.sql").read_text())
        yield tmp_path / "seasons.sqlite", connection.execute, "sqlite"


@pytest.mark.parametrize("name", TERMS)
def test_hubs_and_every_term_of_version_1_keep_their_values_in_python_and_in_sql(name, request):
    sample = TERMS[name]
    source, execute, dialect = request.getfixturevalue(sample["database"])
    db = sqlrel.connect(source, SAMPLES / f"schema-v1-{sample['database']}.toml")
    model = sqlrel.load(SAMPLES / f"model-v1-{name}.json", db)
    X, _ = model.task.examples()
    expected = np.array(sample["output"], dtype=float)
    found = getattr(model, sample["method"])(X[X.id.isin(sample["ids"])])
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
    rows = sorted(row for row in execute(model.to_sql(dialect)).fetchall() if row[0] in sample["ids"])
    np.testing.assert_allclose(np.array(rows, dtype=float)[:, 1:], expected.reshape(len(rows), -1), 1e-9, 1e-12)


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_version_2_model_asks_the_same_question_and_gives_what_it_gave(name):
    sample = QUESTIONS[name]
    with duckdb.connect() as connection:
        connection.execute((SAMPLES / "database-v2.sql").read_text())
        model = sqlrel.load(SAMPLES / f"model-v2-{name}.json", sqlrel.connect(connection))
        X, _ = model.task.examples()
        assert len(X) == sample["n_examples"]
        found = getattr(model, sample["method"])(X.iloc[:: len(X) // 8])
    np.testing.assert_allclose(found, np.array(sample["output"], dtype=float), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", DERIVED)
def test_a_model_of_version_3_or_4_keeps_its_values_and_column_names_also_when_saved_again(name, tmp_path):
    sample = DERIVED[name]
    with duckdb.connect() as connection:
        connection.execute((SAMPLES / "database-v3.sql").read_text())
        db = sqlrel.connect(connection, SAMPLES / "schema-v1-text.toml")
        (first := sqlrel.load(SAMPLES / f"model-{name}.json", db)).save(tmp_path / "again.json")
        for model in (first, sqlrel.load(tmp_path / "again.json", db)):
            found = getattr(model, sample["method"])(model.task.examples()[0].sort_values("id")[:8])
            np.testing.assert_allclose(found, np.array(sample["output"], dtype=float), rtol=1e-9, atol=1e-12)
            assert list(model.get_feature_names_out()) == sample["names"]


def test_a_version_3_model_keeps_its_threshold_and_the_record_of_its_training():
    with open_sample_database() as connection:
        model = sqlrel.load(SAMPLES / "model-v3-training.json", sqlrel.connect(connection))
        X = connection.sql("FROM customer ORDER BY id LIMIT 3").df()
        np.testing.assert_allclose(model.predict_proba(X)[:, 1], [0.142413, 0.142413, 0.093291], atol=1e-6)
        assert model.predict(X).tolist() == [True, True, False]
        checkup = sqlrel.monitor(model)
    training = checkup.as_json()["training"]
    assert (training["n_examples"], training["withheld"], checkup.since) == (90, ("spend",), "2024-06-30")
    assert training["held_out"]["method"] == "2-fold cross-validation" and checkup.periods


def test_a_schema_file_with_a_question_gives_the_task_that_it_gave():
    with duckdb.connect() as connection:
        connection.execute((SAMPLES / "database-v2.sql").read_text())
        db = sqlrel.connect(connection, SAMPLES / "schema-v1-question.toml")
        assert (
            sqlrel.Task(db).problem.question == sqlrel.load(SAMPLES / "model-v2-earlier.json", db).task.problem.question
        )


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("model-*.json")), ids=lambda path: path.stem)
def test_a_model_is_saved_again_in_the_current_format_with_nothing_else_changed(sample, tmp_path):
    (model := sqlrel.load(sample)).save(tmp_path / "again.json")
    before, saved = json.loads(sample.read_text()), json.loads((tmp_path / "again.json").read_text())
    if before.pop("wording", 1) == 1 and "names" not in before:
        assert [each["kind"] for each in saved.pop("findings")] == ["unchecked"]
    assert saved == {"names": list(model.get_feature_names_out())} | before | {"format_version": FORMAT_VERSION}
    again = sqlrel.load(tmp_path / "again.json")
    assert list(again.get_feature_names_out()) == list(model.get_feature_names_out())


def test_a_saved_model_keeps_its_column_names_when_the_wording_changes(tmp_path, monkeypatch):
    (model := sqlrel.load(SAMPLES / "model-v4-start.json")).save(tmp_path / "again.json")
    names = list(model.get_feature_names_out())
    monkeypatch.setattr("sqlrel.models.column_names.column_words", lambda *_: "other words")
    again = sqlrel.load(tmp_path / "again.json")
    assert list(again.get_feature_names_out()) == names and all(name in again.to_sql(what="features") for name in names)


@pytest.mark.parametrize("names", [[], ['a"; --'], "a", [1]])
def test_a_file_with_wrong_column_names_is_damaged(names, tmp_path):
    sqlrel.load(SAMPLES / "model-v4-start.json").save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document | {"names": names and names * len(document["names"])}))
    with pytest.raises(sqlrel.SqlrelError, match="is damaged"):
        sqlrel.load(path)


def held_fields(kind):
    return [field.name for field in dataclasses.fields(kind) if field.metadata.get("is_held", True)]


def dataclasses_in(hint):
    """Those that a value of this type can hold, at any depth."""
    found, waiting = set(), [hint]
    while waiting:
        kind = waiting.pop()
        waiting += Value.__subclasses__() if kind is Value else typing.get_args(kind)
        if dataclasses.is_dataclass(kind) and kind not in found:
            found.add(kind)
            waiting += map(typing.get_type_hints(kind).get, held_fields(kind))
    return found


def test_every_field_that_a_model_holds_has_a_stored_name():
    held = {kind: sorted(held_fields(kind)) for kind in dataclasses_in(Model)}
    assert {kind: sorted(stored.fields.values()) for kind, stored in STORED.items()} == held
    assert len({stored.name for stored in STORED.values()}) == len(STORED)


def test_every_stored_name_is_in_a_frozen_sample(monkeypatch):
    seen, decode = set(), codec._decode_dataclass

    def recording(kind, data, shared):
        value = decode(kind, dict(data), shared)
        seen.update((type(value), key) for key in (None, *data))
        return value

    monkeypatch.setattr(codec, "_decode_dataclass", recording)
    for sample in SAMPLES.glob("model-*.json"):
        sqlrel.load(sample)
    assert not {(kind, key) for kind, stored in STORED.items() for key in (None, *stored.fields)} - seen


def test_a_renamed_class_and_field_keep_their_stored_names(monkeypatch):
    @dataclasses.dataclass(frozen=True)
    class Delay:
        seconds: float = 0.0

    monkeypatch.setitem(STORED, Delay, Stored("late", {"after": "seconds"}))
    stored = codec.encode(Late(after=60.0), {})
    assert codec.encode(Delay(60.0), {}) == stored == {"after": 60.0}
    assert codec.decode(Delay, stored, {}) == Delay(60.0)


@pytest.mark.parametrize(
    ("enum", "values"),
    [
        (Type, "integer real boolean text date timestamp zoned other"),
        (Kind, "number category moment none text"),
        (Output, "sum mean logistic softmax exp"),
        (Cleaning, "text hex double money not_nan plus_zero calendar number truth"),
        (Cleaning, "iso_time unix_seconds unix_milliseconds julian_days"),
    ],
)
def test_the_values_that_releases_store_for_an_enum_are_still_known(enum, values):
    assert set(values.split()) <= {each.value for each in enum}
