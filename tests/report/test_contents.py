"""What a report says, and what it keeps to itself."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.language.terms import Condition, Field, Test
from sqlrel.report import performance, scored_sample
from sqlrel.report.charts import calibration_points
from sqlrel.report.effects import effect_of
from sqlrel.report.schema_map import map_schema
from tests.estimators.support import count_of, fitted, given, run_sql, small, stump

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

# A client is bad after more than two calls. `refund` gives that away, and `coin` is noise.
SQL = """
CREATE TABLE client AS SELECT 'secret-' || i AS id, i % 4 > 2 AS bad, hash(i) % 2 = 0 AS coin, 0 AS spare,
    (i % 4 > 2)::INT * 5 AS refund, 7654321 + i * 17 AS income FROM range(80) t(i);
CREATE TABLE call AS SELECT id AS client_id, 'operator-' || j AS operator FROM client, range(3) u(j)
    WHERE j < (income - 7654321) / 17 % 4;
CREATE TABLE lonely AS SELECT 1 AS n;
CREATE TABLE unwanted AS SELECT id AS client_id FROM client;
"""
SCHEMA = """
[task]
table = "client"
target = "bad"
[tables.client]
ignore = ["spare"]
numeric = ["income"]
trusted = ["income"]
[tables.unwanted]
skip = true"""


@pytest.fixture
def task(make_db):
    return sqlrel.Task(make_db(SQL, SCHEMA)[1])


@pytest.fixture
def written(tmp_path):
    def write(model, *examples, **options):
        sqlrel.write_report(model, tmp_path / "report.html", *examples, **options)
        return unescape((tmp_path / "report.html").read_text("utf-8"))

    return write


def test_keys_rows_and_exact_values_travel_only_on_request(task, written, tmp_path):
    X, y = task.examples()
    X = X.drop(columns="refund")
    model = small("ForestClassifier", task, max_features=1.0).fit(X, y)
    plain, full = (written(model, X, y, refit=False, evidence=wanted) for wanted in (False, True))
    assert "secret-" in full and "holds keys and rows" in full and 'class="evidence"' in full
    assert "secret-" not in plain and 'class="evidence"' not in plain
    assert str(tmp_path) not in plain + full and ".duckdb" not in plain + full

    model = small("ForestRegressor", task).fit(X := X[["id", "income"]], X["income"])
    plain, full = (written(model, X, X["income"], refit=False, evidence=wanted) for wanted in (False, True))
    assert "income is about 7,700,000" in plain and "income is 7,65" in full and "income is 7,65" not in plain


def test_a_saved_model_is_checked_again_for_leaks_guesses_and_omissions(task, written, tmp_path):
    stump(task).save(tmp_path / "model.json")
    with pytest.warns(sqlrel.SqlrelWarning, match="nearly determines"):
        page = written(sqlrel.load(tmp_path / "model.json", task.db), refit=False)
    assert "client.refund alone all but gives the target" in page
    assert 'calls" nearly determines the target' in page.partition('id="leaks"')[2].partition("</div>")[0]
    assert "Ask its author before" in page.partition("</header>")[0] and "nearly gives the answer away" in page
    assert "call.client_id -> client(id)" in page
    assert "Tables: <code>lonely</code>, <code>unwanted</code>" in page and "Columns: <code>client.spare</code>" in page


def test_a_model_that_may_see_the_future_is_flagged_and_no_repeated_key_is_quoted(make_db, written):
    path, db = make_db(
        SQL + "ALTER TABLE call ADD day DATE DEFAULT '2024-01-01'; ALTER TABLE client DROP refund",
        SCHEMA + '\n[tables.call]\ntime = "day"\nkey = ["client_id", "operator"]',
    )
    run_sql(path, "INSERT INTO call FROM call WHERE client_id = 'secret-3'")
    page = written(stump(sqlrel.Task(db, cutoff=False)), refit=False)
    assert "from after the outcome in call" in page.partition('id="leaks"')[2].partition("</div>")[0]
    assert "See why" in page.partition("</header>")[0]
    assert "is not used as a key" in page and "secret-" not in page


def test_a_guess_that_the_model_does_not_follow_is_not_listed(make_db, written, tmp_path):
    path, db = make_db(SQL, SCHEMA + "\n[tables.call]\nlinks = []")
    stump(sqlrel.Task(db)).save(tmp_path / "model.json")
    page = written(sqlrel.load(tmp_path / "model.json", sqlrel.connect(path)), refit=False)
    assert "Guessed keys: client.id" in page and "Guessed links" not in page


def test_memorised_noise_scores_well_only_on_training_rows(task):
    X, y = task.examples()
    X, y = X[["id", "income"]], X["coin"]
    model = small("ForestClassifier", task, max_tree_depth=20, min_samples_leaf=1, bootstrap=False).fit(X, y)
    sample = scored_sample.score_sample(model, X, y)
    held_out = performance.on_held_out(sample, performance.refit_on_splits(model, X, y, 2, None))
    assert performance.on_training_rows(sample).assessment.scores["roc_auc"] > 0.9
    assert held_out.assessment.scores["roc_auc"] < 0.7


def test_many_examples_are_sampled_and_the_report_says_so(task, written, monkeypatch):
    model, sizes, fit = stump(task), [], sqlrel.ForestClassifier.fit
    monkeypatch.setattr(sqlrel.ForestClassifier, "fit", lambda self, X, y: sizes.append(len(X)) or fit(self, X, y))
    monkeypatch.setattr(performance, "MAX_TRAINING", 25)
    monkeypatch.setattr(scored_sample, "MAX_SAMPLE", 30)
    page = written(model, folds=2)
    assert sizes == [25, 25] and "learned from a sample" in page and "of the 80 examples" in page
    # Counts in the sample would not be those that a rule's SQL gives.
    rules_and_features = page.partition('id="rules"')[2].partition('id="examples"')[0]
    assert "% of examples" in rules_and_features and not re.search(r"\d examples?\b", rules_and_features)
    assert '<b class="">100%</b></td>' in written(model, refit=False)


def test_an_effect_counts_each_group_and_hides_those_too_small(make_db):
    _, db = make_db("""
        CREATE TABLE item AS SELECT i AS id, if(i < 3, NULL, i % 2 * 10) AS size, i % 2 = 1 AS sold FROM range(60) t(i)
    """)
    task = sqlrel.Task(db, "item", "sold")
    X, y = task.examples()
    effect = effect_of(scored_sample.score_sample(given(task, Field("size")), X, y), 0, ())
    assert [(group.label, group.size, group.actual) for group in effect.groups] == [("0", 28, 0), ("10", 29, 1)]
    low, high = effect_of(scored_sample.score_sample(stump(task), X, y), 0, ()).groups
    assert low.modelled < 0.2 and high.modelled > 0.8


def test_calibration_compares_chances_with_what_happened():
    chances = np.repeat([0.1, 0.5, 0.9], [100, 100, 2])
    happened = np.concatenate([np.arange(100) < 30, np.arange(102) < 51])
    said, seen, sizes = calibration_points(happened, chances)
    assert sizes.tolist() == [100, 102] and seen.tolist() == [0.3, 0.5] and said[0] == pytest.approx(0.1)


def test_a_path_inside_a_condition_is_highlighted_too(shop_task):
    up, down = ("checkup", "customer_id", True), ("ticket", "customer_id", False)
    purchases = count_of(shop_task, up, ("purchase", "customer_id", False))
    feature = purchases.where(Condition(0, Test(count_of(shop_task, down), ">", 1)))
    model = given(shop_task, feature)._model
    drawn = map_schema(replace(model, ensemble=replace(model.ensemble, importances=(1.0,))))
    assert {box.name for box in drawn.boxes if box.share} == {"customer", "purchase", "ticket"}
    assert drawn.paths == [(("checkup", "customer", "purchase"), 1)]
    drawn = map_schema(fitted(shop_task, "FeatureLearner", n_features=1)._model)
    assert len({(box.x, box.y) for box in drawn.boxes}) == 5 and drawn.paths[0][1] == pytest.approx(1)


def test_bad_requests_are_refused_and_leave_an_older_report(task, tmp_path):
    model, (X, _), path = stump(task), task.examples(), tmp_path / "out" / "report.html"
    model.save(tmp_path / "model.json")
    with pytest.raises(sqlrel.SqlrelError, match="Cannot write"):
        sqlrel.write_report(model, path)
    path.parent.mkdir()
    path.write_text("older")
    for subject, options, message in [
        (task, {}, "not a Task"),
        (sqlrel.ForestClassifier(task), {}, "not fitted"),
        (sqlrel.load(tmp_path / "model.json"), {}, "needs the model's database"),
        (model, {"X": X}, "both X and y"),
        (model, {"X": X, "y": pd.Series(["other"] * len(X))}, "two of the model's classes"),
        (model, {"folds": 1}, "folds must be"),
        (model, {"folds": 2, "refit": False}, "--no-refit"),
        (model, {"split": "incom"}, "did you mean 'income'"),
        (model, {"evidence": "no"}, "True or False"),
        (model, {"title": " "}, "title must be some text"),
        (model, {"class_names": ["good", "bad"]}, "must map classes to names"),
        (model, {"class_names": {"true": "bad"}}, "no class 'true'; its classes are False, True"),
        (model, {"class_names": {True: 1}}, "must be some text"),
        (model, {"class_names": {True: "same", False: "same"}}, "Two classes would be called 'same'"),
    ]:
        with pytest.raises(sqlrel.SqlrelError, match=message):
            sqlrel.write_report(subject, path, **options)
    assert [each.read_text() for each in path.parent.iterdir()] == ["older"]


def test_a_model_of_one_feature_is_not_compared_with_that_feature(task, written):
    model = stump(task)
    first_screen = written(model, folds=2).partition("<header")[2].partition("</header>")[0]
    assert (
        len(model.features_) == 1
        and "It is better than guessing:" in first_screen
        and "simple rule" not in first_screen
    )
