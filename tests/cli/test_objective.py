import pytest

import sqlrel

LEARN = "learn calls.duckdb --schema calls.toml --set n_estimators=3 --no-score --out model.json"


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--target fold --loss poisson", {"loss": "poisson"}),  # three whole values, which would be classes
        ("--target bill --tweedie-power 1.2", {"loss": "tweedie", "tweedie_power": 1.2}),
        ("--target bill --loss quantile --quantile 0.9", {"loss": "quantile", "quantile": 0.9}),
        ("--class-weight balanced --learner forest", {"class_weight": "balanced"}),
        ("--class-weight true=5", {"class_weight": {True: 5}}),
        ("--target kind --class-weight =a=2 --class-weight b=3", {"class_weight": {"=a": 2, "b": 3}}),
    ],
)
def test_flags_reach_the_saved_model(run, flags, options):
    result = run(f"{LEARN} {flags}")
    assert result.code == 0, result.err
    assert {name: sqlrel.load("model.json").get_params()[name] for name in options} == options


def test_evaluate_takes_them_too(run):
    line = "evaluate calls.duckdb --schema calls.toml --folds 2 --json --class-weight true=1e6 --set n_estimators=1"
    assert run(line).json["scores"]["accuracy"] == 0.25  # everyone is predicted to leave


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--loss poison", "did you mean 'poisson'"),
        ("--loss poisson --quantile 0.9", "--quantile belongs to --loss quantile"),
        ("--loss poisson --learner forest", "--loss is for --learner boosting"),
        ("--quantile 0.9 --classification", "--quantile is for a number"),
        ("--class-weight balanced --regression", "--class-weight for classes"),
        ("--class-weight 5", "takes CLASS=WEIGHT"),
        ("--class-weight yes=5", "no class 'yes'"),
    ],
)
def test_flags_that_make_no_sense_are_refused(run, flags, message):
    result = run(f"{LEARN} {flags}")
    assert result.code == 2 and message in result.err
