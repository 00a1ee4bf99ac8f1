"""Exports of common systems need no schema file, whatever their tables and columns are called."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import sqlrel
from tests.discovery.exports import EXPORTS, START, THEN, N, renamed
from tests.discovery.support import database, discovered, doubts, keys, links, times

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@pytest.mark.parametrize("salt", [None, "a"])
@pytest.mark.parametrize("name", EXPORTS)
@pytest.mark.sampled
def test_the_structure_is_found_under_any_names(name, salt):
    export, connection = EXPORTS[name], EXPORTS[name].connect()
    restore = renamed(connection, salt) if salt else str
    discovery = sqlrel.connect(connection).discovery
    # Two small numbers say nothing of the table of types, and no example is reached through it.
    found = {restore(each).casefold() for each in links(discovery)} - {"club_note.content_type_id>django_content_type"}
    assert found == set(export.links.casefold().split("|"))
    for wanted, guessed in ((export.keys, keys(discovery)), (export.times, times(discovery))):
        assert wanted.items() <= {restore(table): restore(each) for table, each in guessed.items()}.items()


@pytest.mark.parametrize("name", EXPORTS)
def test_the_planted_rule_is_learned_and_the_sql_agrees(name):
    export, connection = EXPORTS[name], EXPORTS[name].connect()
    task = sqlrel.Task(sqlrel.connect(connection), next(iter(export.tables)), "gone", export.has_cutoff and "as_of")
    X, y = task.examples()
    entity = "id" if "id" in X else "KUNNR" if "KUNNR" in X else X.columns[0]
    is_held_out = X.groupby(entity).ngroup().to_numpy() % 3 == 0
    model = sqlrel.ForestClassifier(task, n_estimators=3, max_depth=2, random_state=0)
    chances = model.fit(X[~is_held_out], y[~is_held_out]).predict_proba(X)[:, 1]
    assert roc_auc_score(y[is_held_out], chances[is_held_out]) > 0.95
    in_sql = connection.sql(model.to_sql()).df()
    assert np.sort(in_sql["p_True"]) == pytest.approx(np.sort(chances))


@pytest.mark.parametrize("name", [name for name in EXPORTS if "twice" in name and EXPORTS[name].has_cutoff])
def test_a_parent_that_was_sent_twice_is_one_example_with_its_rows_once(name):
    connection = EXPORTS[name].connect()
    asked = {"target": "count(orders.*)", "horizon": "60 days", "cutoffs": ["2023-06-01"]}
    X, y = sqlrel.Task(sqlrel.connect(connection), "customers", **asked).examples()
    counts = (
        "SELECT customer_id, count_if(created_at >= '2023-06-01' AND created_at < '2023-07-31') FROM orders GROUP BY 1"
    )
    assert len(y) == N
    assert dict(zip(X["id"], y, strict=True)) == dict(connection.sql(counts).fetchall())


@pytest.mark.parametrize(
    ("stamp", "time"),
    [
        ("greatest(happened, TIMESTAMP '2023-02-01')", "happened"),
        ("greatest(happened + to_hours(pick(60, 1)), TIMESTAMP '2023-07-01' + to_hours(i % 60))", "happened"),
        ("happened + INTERVAL 1 HOUR", "created_at"),
        ("date_trunc('month', happened) + INTERVAL 1 MONTH", "created_at"),
        ("happened + to_days(pick(90, 1))", "created_at"),
    ],
)
def test_only_an_import_overrules_the_time_of_creation(stamp, time):
    assert times(discovered(database({"sales": (2000, f"i id, {THEN} happened, {stamp} created_at")}))) == {
        "sales": time
    }


def test_the_time_of_an_import_is_not_taken_for_that_of_a_change():
    db = sqlrel.connect(EXPORTS["orders that were imported"].connect())
    assert [str(each) for each in sqlrel.inspect(db).findings if "create_date" in str(each)] == []


@pytest.mark.parametrize("number", ["20230101 + i", "20230100 + pick(28, 1)", "19000000 + pick(2000000, 1)"])
def test_numbers_that_only_start_as_dates_are_no_time(number):
    assert times(discovered(database({"t": (300, f"i id, {number} x, ({number})::TEXT y")}))) == {}


def test_a_loaders_time_does_not_date_a_parent():
    tables = {
        "kunden": (50, "i id, TIMESTAMP '2024-01-01' + to_seconds(i) _sdc_batched"),
        "belege": (400, f"i id, pick(50, 1) kunden_id, {START} + to_hours(pick(8000, 2)) datum"),
    }
    assert times(discovered(database(tables))) == {"belege": "datum"}


@pytest.mark.parametrize(("n_keys", "numbers", "is_asked"), [(100, 100, True), (400, 350, True), (400, 90, False)])
def test_a_range_that_a_measurement_could_fill_is_only_asked_about(n_keys, numbers, is_asked):
    discovery = discovered(database({"aa": (n_keys, "i pp"), "bb": (3000, f"i qq, pick({numbers}, 1) rr")}))
    assert (links(discovery), "bb.rr has values that fit aa.pp" in doubts(discovery)) == (set(), is_asked)


@pytest.mark.parametrize("shared", ["pick(60, 1)", "'2023-' || 10 + i % 3 || '-' || 10 + i % 19", "'town ' || i % 40"])
def test_tables_that_share_only_a_measurement_imply_no_entity(shared):
    tables = {name: (500, f"i {name}nr, pick(5, 2) {name}x, {shared} menge") for name in ("aa", "bb")}
    assert links(discovered(database(tables))) == set()


def test_a_row_number_does_not_take_the_references_to_a_key_of_nearly_its_range():
    tables = {"aa": (1000, "i id, i + i // 70 pp"), "bb": (9000, "i qq, pick(1000, 1) + pick(1000, 1) // 70 rr")}
    assert links(discovered(database(tables))) == {"bb.rr>aa.pp"}


def test_one_identifier_under_two_names_implies_an_entity():
    tables = {"aa": (500, "'K' || 1000 + pick(90, 1) pp, i % 2 xx"), "bb": (900, "i qq, 'K' || 1000 + pick(90, 2) rr")}
    assert links(discovered(database(tables))) == {"aa.pp>pp", "bb.rr>pp"}


def test_minus_one_is_not_spelled_as_one():
    tables = {"items": (40, "i::TEXT item_id"), "sales": (400, "i id, if(i = 1, -1, pick(40, 1))::TEXT item_id")}
    assert links(sqlrel.connect(database(tables)).discovery) == {"sales.item_id>items"}
