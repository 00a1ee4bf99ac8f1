"""Python gives what the commands give."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import sqlrel
from sqlrel import SqlrelError
from tests.estimators.support import run_sql, saved, stump
from tests.questions.test_waits import WAIT, club
from tests.ranking.store import fitted as fitted_ranker

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

FOREST = {"n_estimators": 2, "max_depth": 1}
EVALUATE = "evaluate calls.duckdb --schema calls.toml --learner forest --set n_estimators=2 --set max_depth=1 --json"


@pytest.fixture(scope="module")
def db(calls):
    return sqlrel.connect(calls / "calls.duckdb", calls / "calls.toml")


@pytest.mark.parametrize(
    ("flags", "asked", "options"),
    [
        ("--split part", (), {"split": "part"}),
        ("--folds 2 --sample 30 --seed 3", (), {"folds": 2, "sample": 30}),
        ("--table visit --target left_us --cutoff day --origins 2", ("visit", "left_us", "day"), {"origins": 2}),
    ],
)
def test_evaluate_gives_the_commands_figures(run, db, flags, asked, options):
    model = sqlrel.ForestClassifier(sqlrel.Task(db, *asked), random_state=3 if "seed" in flags else None, **FOREST)
    before, printed = dict(vars(model)), run(f"{EVALUATE} {flags}").json
    found = sqlrel.evaluate(model, **options)
    assert vars(model) == before
    assert found.scores == printed["scores"] and found.baselines == printed["baselines"] != {}
    assert {type(each) for scores in (found.scores, *found.baselines.values()) for each in scores.values()} == {float}
    document = json.loads(json.dumps(found.as_json()))
    assert {each["kind"] for each in document.pop("findings")} == {each["kind"] for each in printed["findings"]}
    assert document == {key: printed[key] for key in document}
    assert found.to_frame().to_dict() == {"model": found.scores, "majority": found.baseline, **found.baselines}


def test_a_fitted_model_stays_as_it_is_and_lends_its_threshold(db, tmp_path):
    model = stump(sqlrel.Task(db))
    assert sqlrel.evaluate(model, folds=2).scores["accuracy"] == 1
    model.set_threshold(0.5)
    before = saved(model, tmp_path)
    sqlrel.evaluate(model, folds=2)
    assert saved(model, tmp_path) == before
    weak = sqlrel.RuleBoostClassifier(model.task, n_rounds=1, max_depth=1).fit(*model.task.examples())
    assert sqlrel.evaluate(weak.set_threshold(1 - 1e-12), folds=2).scores["balanced_accuracy"] == 0.5


def test_a_column_that_was_kept_from_the_model_is_kept_from_its_copies(make_db):
    _, db = make_db("CREATE TABLE t AS SELECT i AS id, i % 7 AS x, i % 7 > 3 AS y FROM range(80) r(i)")
    X, y = (task := sqlrel.Task(db, "t", "y")).examples()
    model = sqlrel.ForestClassifier(task, random_state=0, max_features=1.0, **FOREST).fit(X.drop(columns="x"), y)
    assert sqlrel.evaluate(model, X.set_axis([7] * 80), y.tolist(), folds=2).scores["roc_auc"] == 1
    assert sqlrel.evaluate(model, folds=2).scores["roc_auc"] < 0.75


@pytest.mark.parametrize(
    ("name", "target", "options", "metric"),
    [
        ("FeatureLearner", "left_us", {"max_depth": 1}, "roc_auc"),
        ("SummaryClassifier", "left_us", {}, "roc_auc"),
        ("BoostedTreesRegressor", "bill", {"loss": "quantile", "quantile": [0.1, 0.9], "max_depth": 1}, "coverage"),
    ],
)
def test_every_kind_of_estimator(db, name, target, options, metric):
    found = sqlrel.evaluate(getattr(sqlrel, name)(sqlrel.Task(db, target=target), **options), split="part")
    assert 0.5 < found.scores[metric] <= 1 and metric in str(found) and metric in found._repr_html_()


def test_a_wait_and_a_list():
    wait = sqlrel.BoostedTreesSurvival(sqlrel.Task(sqlrel.connect(club()[0]), **WAIT), max_depth=1, n_estimators=3)
    found = sqlrel.evaluate(wait, sample=1500)
    assert found.scores["concordance"] > found.baseline["concordance"] == 0.5
    ranker = fitted_ranker()[1]
    found = sqlrel.evaluate(ranker, *ranker.task.examples())
    assert list(found.to_frame()) == ["model", "popularity", "the same again"] and found.scores["map"] > 0


def test_what_evaluate_refuses(db, tmp_path):
    model = stump(sqlrel.Task(db))
    X, y = model.task.examples()
    model.save(tmp_path / "model.json")
    for arguments, options, message in [
        ([make_pipeline(model)], {}, "not a Pipeline"),
        ([sqlrel.load(tmp_path / "model.json")], {}, "has no task"),
        ([model, X], {}, "both X and y"),
        ([model, X, y[1:]], {}, "one label for each"),
        ([model], {"folds": 1}, "folds must be"),
        ([model], {"split": np.zeros(36)}, "name of a column"),
        ([model], {"split": "prat"}, "did you mean 'part'"),
        ([sqlrel.BoostedTreesRanker(model.task)], {}, "list"),
    ]:
        with pytest.raises(SqlrelError, match=message):
            sqlrel.evaluate(*arguments, **options)


def test_inspect(run):
    run_sql("calls.duckdb", "CREATE TABLE note AS SELECT id AS person_id, 'x' AS kind FROM person, range(2)")
    printed = run("inspect calls.duckdb --write draft.toml --json").json
    found = sqlrel.inspect(sqlrel.connect("calls.duckdb"))
    assert json.loads(json.dumps(found.as_json())).items() <= printed.items()
    assert found.to_toml() == Path("draft.toml").read_text() and found.to_dict()["tables"]["person"]["key"] == "id"
    assert found.tables.set_index("table").rows.to_dict() == {"call": 54, "note": 72, "person": 36, "visit": 108}
    assert found.links.query("status == 'guessed'")[["table", "to"]].values.tolist() == [["note", "person"]]
    assert len(found.columns) == found.tables["columns"].sum()


def test_export(run, db):
    (model := stump(sqlrel.Task(db, "visit", "left_us", "day"))).save("model.json")
    flags = "export model.json --dialect postgres --prefix m_ --target-schema ml --store"
    options = {"dialect": "postgres", "prefix": "m_", "schema": "ml", "store": True}
    assert model.to_script(**options, cutoff="now") == run(f"{flags} --cutoff now").out
    assert model.to_sql(cutoff="?") + "\n" == run("export model.json --cutoff-parameter").out
    theirs = run(f"{flags} --cutoff-parameter --dbt theirs --json").json["files"]
    ours = model.write_dbt("ours", **options, cutoff="?")
    assert [each.read_text() for each in ours if each.suffix == ".sql"] == [
        Path(each).read_text() for each in theirs if each.endswith(".sql")
    ]
    assert any("sqlrel_cutoff" in each.read_text() for each in ours)


def test_lists_of_results_survive_a_pickle(db):
    model = stump(sqlrel.Task(db))
    assert pickle.loads(pickle.dumps(model)).features_.to_frame().equals(model.features_.to_frame())
