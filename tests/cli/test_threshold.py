"""`learn --threshold`, and a model that outlives a failure of its held-out score."""

import sys
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

import sqlrel
from sqlrel.cli import fitting

FOREST = "--learner forest --set n_estimators=3 --set backend=arrays --set max_depth=1"
LEARN = f"learn calls.duckdb --schema calls.toml {FOREST} --folds 2 --out model.json"


def test_a_goal_is_met_on_the_held_out_fits_and_predict_honours_it(run, monkeypatch):
    fits, fit = [], sqlrel.ForestClassifier._fit
    monkeypatch.setattr(sqlrel.ForestClassifier, "_fit", lambda *given: fits.append(1) or fit(*given))
    learned = run(LEARN, "--threshold", "recall=100%", "--label", "false", "--json").json
    cut = learned["threshold"]
    assert len(fits) == 3
    assert (cut["label"], cut["recall"], cut["n_rows"]) == (False, 1, 36)
    assert sqlrel.load("model.json").threshold_ == pytest.approx(1 - cut["threshold"])
    rows = run("predict model.json calls.duckdb --json").json["predictions"]
    assert [row["prediction"] for row in rows] == [row["p_False"] < cut["threshold"] for row in rows]


def test_a_fixed_threshold_is_measured_and_the_score_follows_it(run):
    # Of the persons with few calls, some leave: those whose fold is even.
    unsure = ("--target", "left_us OR fold % 2 = 0", "--threshold", "0.001")
    learned = run(LEARN, *unsure, "--json").json
    cut = learned["threshold"]
    wrong = cut["share"] * (1 - cut["precision"]) + (1 - cut["recall"]) * 27 / 36
    assert cut["threshold"] == 0.001 and learned["held_out"]["scores"]["accuracy"] == pytest.approx(1 - wrong)
    line = "True is predicted where its probability is at least 0.001."
    assert line in run(LEARN, *unsure, "--no-score").out
    assert line in run("explain model.json calls.duckdb --example 3").out


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("--threshold high", "--threshold takes a probability such as 0.7"),
        ("--threshold costs=3", "costs=2:40 for a false alarm and a miss"),
        ("--threshold 70", "--threshold must be a number above 0 and below 1"),
        ("--threshold share=nan", "share must be a share above 0"),
        ("--threshold recall=0.9 --no-score", "Leave out --no-score"),
        ("--label True", "Give both, or neither"),
        ("--threshold 0.5 --label gone", "no class 'gone'"),
        ("--threshold 0.5 --target kind", "the target has 3 classes"),
        ("--threshold 0.5 --target bill", "the target is a number"),
    ],
)
def test_what_cannot_work_is_refused_before_the_fit(run, words, fault):
    refused = run(f"{LEARN} {words}")
    assert refused.code == 2 and fault in refused.err and not Path("model.json").exists()


@pytest.mark.full
def test_a_goal_out_of_reach_keeps_the_model(run):
    refused = run(LEARN, "--threshold", "share=0.001")
    assert refused.code == 2 and "No threshold for True gives at most 0.1% of the rows" in refused.err
    assert "saved to model.json, with no held-out score or threshold" in refused.err
    assert sqlrel.load("model.json").threshold_ is None


def test_a_source_that_is_locked_before_the_held_out_score_loses_no_model(run, monkeypatch):
    trials = fitting.run_trials
    writer = "import duckdb, sys; held = duckdb.connect('calls.duckdb'); print(flush=True); sys.stdin.read()"

    def run_while_locked(*given):
        with Popen([sys.executable, "-c", writer], stdin=PIPE, stdout=PIPE) as process:
            assert process.stdout.readline()
            return trials(*given)

    monkeypatch.setattr(fitting, "run_trials", run_while_locked)
    failed = run(LEARN, "--threshold", "0.7")
    assert failed.code == 2 and "saved to model.json, with no held-out score." in failed.err
    assert sqlrel.load("model.json").threshold_ == 0.7
    assert run("predict model.json calls.duckdb --json").json["n_rows"] == 36
