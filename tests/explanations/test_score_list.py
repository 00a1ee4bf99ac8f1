"""The highest scores with their reasons, from Python and from `predict`."""

import csv
import io
import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.cli.main import main
from sqlrel.explain import score_list
from sqlrel.explain.reasons import Reasons
from sqlrel.export import score_file
from sqlrel.language.terms import Field, Holds, Ratio, Test, Weight, WeightTable, over
from sqlrel.language.validity import check_feature
from sqlrel.models.model import Ensemble, Model, Output
from sqlrel.models.rule_trees import Branch, rule_tree
from sqlrel.sql.features import columns_read
from sqlrel.wording.facts import FactTeller
from tests.estimators.support import NUMBER, THREE_CLASSES, count_of, given, run_sql
from tests.explanations.test_wording import BALANCE, FEES, LATE, PAYMENT, PAYMENTS, RECENT, where
from tests.explanations.test_wording_of_derived_values import AGE, AMOUNT, DECAYED, of_payments
from tests.worlds import Features, make_world, numeric

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

# Person i has made i % 5 calls, each of 10 + i % 7 minutes. The column "=debt" would be a formula in a spreadsheet.
PEOPLE = """
CREATE TABLE person (id INT PRIMARY KEY, "=debt" INT, city TEXT, reason_1 TEXT, gone BOOL);
CREATE TABLE call (person INT REFERENCES person, minutes INT);
INSERT INTO person SELECT i, i % 3 * 100, ['Bath', 'York'][i % 2 + 1], 'x', i % 5 > 2 FROM range(60) t(i) ORDER BY -i;
INSERT INTO call SELECT id, 10 + id % 7 FROM person, range(4) t(i) WHERE i < id % 5;
CREATE TABLE nobody AS FROM person LIMIT 0;
CREATE TABLE newcomer AS FROM person WHERE id = 14;
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    run_sql((folder := tmp_path_factory.mktemp("listed")) / "people.duckdb", PEOPLE)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    """Its rules are given, so the reasons are known. The total of minutes nearly copies the number of calls."""
    task = sqlrel.Task(sqlrel.connect(folder / "people.duckdb"), "person", "gone")
    calls = ("call", "person", False)
    rules = {
        count_of(task, calls): (2, 2.0),
        count_of(task, calls, function="sum", of="minutes"): (28, 1.5),
        Field("=debt"): (100, 1.0),
        Weight(Field("city"), WeightTable(("Bath", "York"), (5, -5))): (0, 0.5),
    }
    values = given(task, *rules).feature_values(task.examples()[0])
    trees = [
        rule_tree([Branch(i, float(cut), False, True)], np.array([amount]), values)
        for i, (cut, amount) in enumerate(rules.values())
    ]
    ensemble = Ensemble(tuple(rules), (0.25,) * 4, tuple(trees), (-2.2,), Output.LOGISTIC)
    model = sqlrel.BoostedTreesClassifier(task)
    model.adopt(Model("BoostedTreesClassifier", task.problem, ensemble, (False, True)))
    model.save(folder / "model.json")
    return model


@pytest.fixture
def predict(folder, model, capsys):
    def run(*words, code=0):
        with pytest.raises(SystemExit) as ended:
            main(["predict", *map(str, (folder / "model.json", folder / "people.duckdb", *words))])
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.err
        return printed.err if code else printed.out

    return run


def reasons_of(listed, person):
    return listed.set_index("id").filter(like="reason").loc[person].dropna().tolist()


def test_reasons_are_distinct_ideas_with_the_rows_own_values(model):
    listed = model.list_predictions(top=8, reasons=4)
    assert list(listed.columns) == ["id", "prediction", "p_False", "p_True", *(f"reason_{k}" for k in (1, 2, 3, 4))]
    assert listed.id.tolist() == [8, 14, 38, 44, 23, 29, 53, 59]
    debt = "=debt is 200 (typically 100)"
    assert reasons_of(listed, 14) == ["the person has exactly 4 calls (typically 2)", debt, "city is Bath"]
    assert reasons_of(listed, 23) == ["the person has exactly 3 calls (typically 2)", debt]


def test_with_no_ranking_the_reasons_are_for_each_rows_own_prediction(model):
    listed = model.list_predictions(reasons=3)
    assert listed.id.tolist() == list(range(60))
    low = ["the person has no calls (typically 2)", "=debt is 0 (typically 100)", "city is York"]
    assert reasons_of(listed, 15) == low
    assert reasons_of(listed, 14) == reasons_of(model.list_predictions(top=2, reasons=3), 14)
    assert reasons_of(model.list_predictions(reasons=3, label=True), 15) == []
    assert reasons_of(model.list_predictions(top=60, reasons=3, label=False), 15) == low


def test_a_table_of_few_rows_has_no_typical_value(model):
    assert reasons_of(model.list_predictions("newcomer", reasons=1), 14) == ["the person has exactly 4 calls"]
    empty = model.list_predictions("nobody", top=5, reasons=2)
    assert empty.empty and list(empty.columns[-2:]) == ["reason_1", "reason_2"]


def test_batches_change_nothing_and_only_the_kept_rows_get_reasons(model, monkeypatch):
    monkeypatch.setattr(score_list, "_N_COMPARED", 40)
    whole = model.list_predictions(top=9, reasons=2)
    sizes, pushes, joined, concatenate = [], score_list.pushes, [], score_list.pa.concat_tables
    monkeypatch.setattr(score_file, "batch_size", lambda _: 12)
    monkeypatch.setattr(score_list, "pushes", lambda m, v, *a, **k: sizes.append(v.shape[1]) or pushes(m, v, *a, **k))
    monkeypatch.setattr(score_list.pa, "concat_tables", lambda t: joined.append(concatenate(t)) or joined[-1])
    pd.testing.assert_frame_equal(model.list_predictions(top=9, reasons=2), whole)
    assert sum(sizes) == 9
    assert max(map(len, joined)) < 2 * 9 + 12


@pytest.mark.parametrize(
    ("name", "target", "label"),
    [
        ("BoostedTreesRegressor", NUMBER, None),
        ("ForestClassifier", THREE_CLASSES, None),
        ("ForestClassifier", THREE_CLASSES, "keen"),
    ],
)
def test_the_top_is_the_head_of_all_scores_sorted(learned, name, target, label):
    model, *_ = learned(name, target)
    everyone = model.list_predictions()
    shares = everyone.filter(like="p_")
    score = everyone.prediction if shares.empty else shares.max(axis=1) if label is None else shares[f"p_{label}"]
    expected = everyone.iloc[np.argsort(-score.to_numpy(), kind="stable")[:15]].reset_index(drop=True)
    listed = model.list_predictions(top=15, reasons=2, label=label)
    pd.testing.assert_frame_equal(listed.iloc[:, :-2], expected)
    assert listed.reason_1.notna().all() and (listed.reason_1 != listed.reason_2).all()


def test_a_low_number_is_explained_by_what_lowers_it(model):
    fitted, regressor = model.fitted_model(), sqlrel.BoostedTreesRegressor(model.task)
    regressor.adopt(replace(fitted, classes=(), ensemble=replace(fitted.ensemble, output=Output.SUM)))
    assert reasons_of(regressor.list_predictions(reasons=1), 15) == ["the person has no calls (typically 2)"]
    ranked = regressor.list_predictions(top=1000, reasons=1)
    assert len(ranked) == 60 and reasons_of(ranked, 15) == []


def test_a_model_with_no_features_has_no_reasons(model):
    constant = sqlrel.BoostedTreesClassifier(model.task)
    constant.adopt(replace(model.fitted_model(), ensemble=Ensemble((), (), output=Output.LOGISTIC)))
    listed = constant.list_predictions(top=3, reasons=1)
    assert listed.id.tolist() == [0, 1, 2] and listed.reason_1.isna().all()


def test_a_key_keeps_its_name_if_that_is_a_reasons(make_db):
    _, db = make_db("CREATE TABLE t (reason_1 INT PRIMARY KEY, y INT); INSERT INTO t VALUES (7, 1)")
    model = sqlrel.BoostedTreesRegressor(task := sqlrel.Task(db, "t", "y"))
    model.adopt(Model("BoostedTreesRegressor", task.problem, Ensemble((), ())))
    assert list(model.list_predictions(reasons=1).columns) == ["reason_1", "prediction", "reason_1_2"]


def test_every_format_has_the_same_list_and_only_csv_guards_against_formulas(model, predict, tmp_path):
    asked, expected = ("--top", 8, "--reasons", 3), model.list_predictions(top=8, reasons=3)
    assert predict(*asked, "--out", tmp_path / "list.parquet").startswith("Wrote 8 rows")
    assert model.write_predictions(tmp_path / "list.csv", top=8, reasons=3) == 8
    in_json = pd.DataFrame(json.loads(predict(*asked, "--json"))["predictions"])
    for found in (pd.read_parquet(tmp_path / "list.parquet"), in_json):
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    printed = predict(*asked)
    assert printed == (tmp_path / "list.csv").read_text()
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert [row["reason_2"] for row in rows] == [f"'{text}" for text in expected.reason_2]
    assert rows[-1]["reason_3"] == ""
    assert predict("--top", 1, "--label", "false").splitlines()[1].startswith("1,False,")


def test_refusals(model, predict):
    assert "did you mean 'True'?" in predict("--top", 1, "--label", "ture", code=2)
    for options, fault in (
        ({"top": 0}, "top must be a whole number of at least 1"),
        ({"top": 2.5}, "top must be"),
        ({"reasons": -1}, "reasons must be a whole number from 0"),
        ({"label": True}, "Ask for top rows or reasons too"),
        ({"top": 1, "label": "gone"}, "no class 'gone'"),
    ):
        with pytest.raises(sqlrel.SqlrelError, match=fault):
            model.list_predictions(**options)
    with pytest.raises(sqlrel.SqlrelError, match="makes no predictions to rank"):
        given(model.task, Field("=debt")).list_predictions(top=1)


@pytest.mark.parametrize(
    ("feature", "numbers", "text"),
    [
        (of_payments("avg", AMOUNT), [12.5, 3], "average amount of payments is 12.5 (typically 2)"),
        (of_payments("avg", AMOUNT), [math.nan, 0], "the account has no payments (typically 2)"),
        (of_payments("avg", AMOUNT), [math.nan, 3], "average amount of payments is missing"),
        (of_payments("stddev", AMOUNT), [math.nan, 1], "the account has exactly 1 payment (typically 2)"),
        (of_payments("gap", AGE), [math.nan, 1, 70.6], "the account's payment is 71 days old, and there is no other"),
        (Ratio(where(PAYMENTS, LATE), PAYMENTS), [math.nan, 0], "the account has no payments (typically 2)"),
        (DECAYED, [0.4, 1, 40], "the account has exactly 1 payment, 40 days old"),
        (DECAYED, [2.9, 3, 0.25], "the account has exactly 3 payments, on average 6 hours old"),
        (PAYMENTS, [2, 2], "the account has exactly 2 payments"),
    ],
)
def test_a_value_that_would_mean_nothing_gives_way_to_the_facts_behind_it(feature, numbers, text):
    teller = FactTeller(feature)
    assert len(teller.numbers) == len(numbers)
    assert teller.tell(numbers, [2.0] * len(numbers)).text == text


def test_a_test_on_a_category_names_the_rows_own():
    teller = FactTeller(Holds(Test(Field("city"), "=", "Bath")))
    assert [teller.tell([0.0], [math.nan], city).text for city in ("York", None)] == [
        "city is York",
        "city is not Bath",
    ]


def test_the_same_rows_are_counted_once(model):
    features = (PAYMENTS, where(PAYMENTS, LATE, RECENT), over((PAYMENT, FEES)), BALANCE)
    fitted = replace(model.fitted_model(), ensemble=Ensemble(features, (0.25,) * 4))
    reasons = Reasons(fitted, lambda numbers: np.empty((len(numbers), 0)))
    # By example: no rows at all; one payment, which is late and has two fees; and three payments, of which one is late.
    numbers = np.array([[0, 1, 3], [0, 1, 1], [0, 2, 0], [math.nan, 5, 5]], dtype=float)
    found = reasons.of(numbers[: len(reasons.numbers)], {}, np.tile([[4.0], [3], [2], [0.1]], 3), 4)
    assert [sum(text is not None for text in row) for row in zip(*found, strict=True)] == [1, 2, 3]


def test_any_feature_can_be_told_from_the_columns_that_it_reads():
    for seed in range(4):
        problem = make_world(seed).problem
        for feature in (numeric(problem, each) for each in Features(problem, seed).draw(20)):
            teller = FactTeller(feature)
            for number in teller.numbers:
                check_feature(problem, number)
            assert columns_read(problem, teller.numbers).own <= columns_read(problem, [feature]).own
            for values in ([math.nan, 0, math.nan], [1.0, 1, 0.0], [-2.5, 3, 400.0]):
                assert teller.tell(values[: len(teller.numbers)], [2.0] * 3).text
