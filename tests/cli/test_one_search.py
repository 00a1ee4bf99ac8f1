"""With boosting, `learn` saves the features of the model that it scored, fitted again on all examples."""

from pathlib import Path

import pytest

import sqlrel
from sqlrel.cli import fitting
from sqlrel.estimators import boosted_trees
from tests.estimators.support import run_sql

LEARN = "learn calls.duckdb --schema calls.toml --set min_samples_leaf=2 --out model.json"


@pytest.fixture
def searches(monkeypatch):
    """The number of examples of each search, and the features that it found."""
    made, search = [], boosted_trees.fit_boosted

    def noted(examples, *rest, **named):
        found = search(examples, *rest, **named)
        made.append((len(examples), set(found.ensemble.features)))
        return found

    monkeypatch.setattr(boosted_trees, "fit_boosted", noted)
    return made


def refuse(*_):
    raise sqlrel.SqlrelError("The source is locked.")


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ("--split part", [22]),
        ("--split fold", [24, 24, 24]),
        ("--table visit --target left_us --cutoff day", [48]),
        ("--table visit --target left_us --cutoff day --horizon 1day", [72]),
        ("--no-score", [36]),
    ],
)
def test_the_saved_model_has_the_last_searchs_features_and_has_seen_all_examples(run, searches, options, sizes):
    learned = run(f"{LEARN} {options} --json").json
    saved = sqlrel.load("model.json")
    assert [size for size, _ in searches] == sizes
    assert set(saved.features_) == searches[-1][1] != set()
    assert saved.fitted_model().training.n_examples == learned["n_examples"]
    assert (saved.fitted_model().training.held_out is None) == (options == "--no-score")


@pytest.mark.parametrize("target", ["id % 5 = 3", "CASE WHEN id % 5 = 3 THEN 'new' ELSE kind END"])
def test_a_class_that_the_scored_model_lacks_takes_a_search_of_all_examples(run, searches, target):
    """These are the rows whose part is test."""
    assert run(f"{LEARN} --split part --json --target", target).json["held_out"]
    assert searches[-1][0] == 36
    assert {True, "new"} & set(sqlrel.load("model.json").classes_)


def test_what_the_search_found_is_warned_of_once_and_saved(run):
    run_sql(
        Path("calls.duckdb"),
        "CREATE TABLE sale AS SELECT i AS id, sin(i) AS net, 2 * sin(i) AS gross FROM range(300) t(i)",
    )
    result = run("learn calls.duckdb --table sale --target gross --out model.json --folds 2 --json")
    warned = [each["message"] for each in result.json["findings"] if each["kind"] == "near_copy"]
    assert warned and all(result.err.count(each) == 1 for each in warned)
    assert [str(each) for each in sqlrel.load("model.json").findings_ if each.kind == "near_copy"] == warned


def test_a_threshold_and_the_report_take_no_further_search(run, searches):
    learned = run(f"{LEARN} --split part --threshold recall=1 --report page.html --json").json
    assert len(searches) == 1
    assert sqlrel.load("model.json").threshold_ == learned["threshold"]["threshold"]
    assert learned["held_out"]["method"] in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize("step", ["run_trials", "assess"])
def test_a_failure_of_the_score_loses_no_model(run, monkeypatch, step):
    monkeypatch.setattr(fitting, step, refuse)
    failed = run(f"{LEARN} --split part --threshold 0.7")
    assert failed.code == 2 and "is locked.\nThe model itself is saved to model.json, with no held-out" in failed.err
    saved = sqlrel.load("model.json")
    assert (saved.threshold_, saved.fitted_model().training.n_examples) == (0.7, 36)


def test_a_failure_of_the_refit_keeps_the_model_that_was_scored(run, monkeypatch):
    monkeypatch.setattr(boosted_trees, "weighed_again", refuse)
    failed = run(f"{LEARN} --split part --threshold 0.7")
    assert failed.code == 2 and "It has learned from only 22 of the 36 examples." in failed.err
    saved = sqlrel.load("model.json")
    assert (saved.threshold_, saved.fitted_model().training.n_examples) == (0.7, 22)


def test_a_bad_option_saves_nothing(run):
    failed = run(f"{LEARN} --set n_features=0")
    assert failed.code == 2 and "n_features" in failed.err and not Path("model.json").exists()
