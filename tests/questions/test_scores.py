"""Held-out scores of labels that take time, their baselines and intervals, and what a model may depend on."""

import json

import numpy as np
import pandas as pd
import pytest
import sqlglot
from sklearn.metrics import roc_auc_score

import sqlrel
from sqlrel.cli.main import main
from sqlrel.task.schedule import label_times
from sqlrel.trees.labels import Labels
from sqlrel.validation import baselines
from sqlrel.validation.intervals import interval, resampled, weighted_metric
from sqlrel.validation.splits import make_splits
from tests.datasets import require
from tests.estimators.support import warnings_given
from tests.questions.market import Twin, as_given, make_market, task_of

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

CHURN = ["--table", "customer", "--target", "count(sale.*) = 0", "--horizon", "90 days"]
START = pd.Timestamp("2022-01-01")


@pytest.fixture
def run(capsys):
    def printed(*words):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, words)))
        out, err = capsys.readouterr()
        assert ended.value.code == 0, err
        return json.loads(out) if "--json" in words else out

    return printed


def customers(rates, n_days=730, seed=0):
    """Synthetic customers who buy at random, each at a constant daily rate."""
    random = np.random.default_rng(seed)
    buyer = np.repeat(np.arange(len(rates)), random.poisson(np.array(rates) * n_days))
    sold = START + pd.to_timedelta(random.integers(n_days, size=len(buyer)), "D")
    sale = {"sale_id": range(len(buyer)), "customer_id": buyer, "sold_on": sold, "amount": random.random(len(buyer))}
    return {"customer": pd.DataFrame({"customer_id": range(len(rates))}), "sale": pd.DataFrame(sale)}


def written(folder, tables):
    for name, rows in tables.items():
        rows.to_parquet(folder / f"{name}.parquet")
    return folder


def test_identical_customers_with_overlapping_windows_are_at_chance(run, tmp_path):
    asked, scores = [*CHURN, "--every", "7 days", "--set", "n_features=30"], []
    for seed in range(2):
        found = run("evaluate", written(tmp_path, customers([1 / 120] * 300, seed=seed)), *asked, "--json")
        assert found["found_signal"] is False
        scores.append(found["scores"]["roc_auc"])
    assert np.mean(scores) == pytest.approx(0.5, abs=0.03)
    assert "Nothing was found" in run("learn", tmp_path, *asked)


def test_a_model_that_only_matches_a_baseline_is_said_to(run, tmp_path):
    source = written(tmp_path, customers([1 / 20, 1 / 400] * 100))
    found = run("evaluate", source, *CHURN, "--origins", "2", "--set", "n_features=10", "--json")
    assert found["found_signal"] and len(found["per_split"]) == 2 and "2 rolling origins" in found["method"]
    assert list(found["baselines"]) == [baselines.LAST, baselines.AVERAGE, baselines.SINGLE]
    assert baselines.AVERAGE in found["not_beaten"] and found["baselines"][baselines.AVERAGE]["roc_auc"] > 0.8
    assert "about the same as the best simple rule" in run("learn", source, *CHURN, "--set", "n_features=10")


@pytest.mark.parametrize("how", [{}, {"folds": 3}, {"origins": 3}, {"column": "cutoff"}])
@pytest.mark.parametrize("horizon", ["20 days", "1 month"])
def test_training_labels_settle_before_the_first_held_out_cutoff(how, horizon):
    task = task_of(Twin(make_market(0), "count(sale.*) = 0", horizon), every="3 days")
    X, y = task.examples()
    ends = X.cutoff + (pd.DateOffset(months=1) if "month" in horizon else pd.Timedelta(days=20))
    masks = make_splits(task, X, y, **{"folds": None, "column": None, "seed": 0} | how).masks
    assert len(masks) == max([1, *(n for n in how.values() if n != "cutoff")])
    for training, held_out in masks:
        assert held_out.any() and training.tolist() == (ends <= X.cutoff[held_out].min()).tolist()
    times = label_times(X.cutoff, task.problem.question.horizon)
    inner = Labels(y.to_numpy(float)[:, None], np.ones(len(y)), *times).splits(3, np.random.default_rng(0))
    assert inner and all(ends[training].max() <= X.cutoff[held_out].min() for training, held_out in inner)


def test_the_baselines_are_the_twins_from_raw_rows_and_from_a_label_table():
    twin = Twin(make_market(0), "count(sale.amount)", "20 days")
    X, y = (task := task_of(twin)).examples()
    targets, held_out = y.to_numpy(float)[:, None], (X.cutoff == X.cutoff.max()).to_numpy()
    rows = [(twin.market["customer"][key], as_given(twin, cutoff)) for key, cutoff in X[held_out].to_numpy()]
    found = baselines.from_the_past(task, X, targets, [], (~held_out, held_out))
    for name, n in ((baselines.LAST, 1), (baselines.AVERAGE, baselines.PAST_HORIZONS)):
        assert found[name][:, 0] == pytest.approx([twin.earlier(*row, n) for row in rows])
    db = sqlrel.connect(
        {"seen": X.assign(n=y).rename(columns={"id": "customer_id"}), "customer": customers([0] * 12)["customer"]}
    )
    prepared = sqlrel.Task(db, "seen", "n", "cutoff", horizon="20 days")
    X_prepared, y_prepared = prepared.examples()
    assert y_prepared.tolist() == y.tolist()
    stored = baselines.from_the_past(prepared, X_prepared, targets, [], (~held_out, held_out))
    np.testing.assert_array_equal(stored[baselines.LAST], found[baselines.LAST])
    assert stored[baselines.AVERAGE][:, 0] == pytest.approx(y[~held_out].groupby(X.id).mean().tolist())


def test_repeating_an_entity_does_not_narrow_the_interval():
    random = np.random.default_rng(0)
    truth = random.integers(2, size=200)
    scores = (truth + random.normal(size=200)).round(1)
    chances = np.column_stack([-scores, scores])
    assert weighted_metric(truth, chances)(np.ones(200)) == pytest.approx(roc_auc_score(truth, scores))

    def of(rows, entities):
        return interval(resampled([[weighted_metric(truth[rows], chances[rows])]], [entities])[:, 0])

    once, tenfold = np.arange(200), np.tile(np.arange(200), 10)
    assert of(tenfold, tenfold) == pytest.approx(of(once, once))
    assert np.ptp(of(tenfold, np.arange(2000))) < 0.5 * np.ptp(of(once, once))


def label_table(tables, labels):
    """Eight checkups of each customer, 30 days apart."""
    keys = pd.MultiIndex.from_product(
        [tables["customer"].customer_id, START + pd.to_timedelta(range(300, 540, 30), "D")]
    )
    rows = keys.to_frame(index=False, name=["customer_id", "as_of"])
    return sqlrel.connect({**tables, "checkup": rows.assign(left=labels(rows))})


def test_recurring_entities_with_no_horizon_draw_a_warning():
    db = label_table(customers([0.01] * 20), lambda rows: rows.customer_id % 2)
    for horizon in (None, "30 days"):
        with warnings_given() as texts:
            sqlrel.Task(db, "checkup", "left", "as_of", horizon=horizon).examples()
        assert any("recur in" in each and "--horizon" in each for each in texts) == (horizon is None)


@pytest.mark.parametrize("is_in_the_sales", [True, False])
def test_a_model_reads_the_label_table_only_where_nothing_else_tells(is_in_the_sales):
    noise = np.random.default_rng(1).random(200 * 8) < 0.1
    tables = customers([0.005, 0.1 if is_in_the_sales else 0.005] * 100)
    db = label_table(tables, lambda rows: (rows.customer_id % 2 == 1) ^ noise)
    X, y = (task := sqlrel.Task(db, "checkup", "left", "as_of", horizon="30 days")).examples()
    model = sqlrel.BoostedTreesClassifier(task, n_features=20, random_state=0).fit(X, y)
    read = sqlglot.parse_one(model.to_sql(table="customer", cutoff="now"), "duckdb").find_all(sqlglot.exp.Table)
    assert ("checkup" not in {table.name for table in read}) == is_in_the_sales
    assert model.score(X, y) > 0.8


@pytest.mark.external
def test_one_command_learns_churn_from_the_retail_folder_and_scores_recent_customers(run, tmp_path):
    source, model = require("retail") / "tables", tmp_path / "churn.json"
    asked = ["--table", "customer", "--target", "count(invoice.*) = 0", "--horizon", "30 days"]
    found = run(
        "learn", source, *asked, "--where", "count(invoice.*) > 0", "--lookback", "90 days", "--out", model, "--json"
    )
    # The prepared task has the same held-out examples, and its score is in docs/benchmarks.md.
    assert found["n_examples"] == 18_325 and found["held_out"]["scores"]["roc_auc"] > 0.722 - 0.01
    scores = pd.DataFrame(run("predict", model, source, "--json")["predictions"])
    invoice = pd.read_parquet(source / "invoice.parquet").dropna()
    assert set(scores.customer_id) == set(invoice.customer_id[invoice.invoiced_at >= "2011-09-11"])
    [explained] = run("explain", model, source, "--example", scores.customer_id[0], "--json")["examples"]
    assert explained["probability"] == pytest.approx(scores.p_True[0])


def test_the_examples_command_shows_saves_and_prints_the_query(run, tmp_path):
    (source := tmp_path / "shop").mkdir()
    written(source, tables := customers([0.01] * 20))
    asked = ["examples", source, *CHURN, "--cutoffs", "2022-06-01,2022-09-01"]
    assert "40 examples of 20 customers" in run(*asked, "--out", tmp_path / "examples.parquet")
    task = sqlrel.Task(sqlrel.connect(tables), *CHURN[1:4:2], horizon="90 days", cutoffs=["2022-06-01", "2022-09-01"])
    X, y = task.examples()
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "examples.parquet"), X.assign(label=y))
    assert run(*asked, "--sql") == f"{task.to_sql()};\n"
