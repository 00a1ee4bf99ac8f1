"""Every command, as text and as JSON."""

import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import sqlrel
from tests.estimators.support import run_sql

SOURCE = "calls.duckdb --schema calls.toml"
QUICK = "--set max_depth=1 --set n_estimators=15"
VISITS = "--table visit --target left_us --cutoff day"
LEARN = f"learn {SOURCE} {QUICK} --learner forest --no-score --out model.json"


def test_help_lists_every_command_and_each_has_its_own(run):
    for command in ("inspect", "learn", "evaluate", "mine", "predict", "export"):
        assert command in run("--help").out and "--json" in run(command, "--help").out
    assert run("--version").out == f"sqlrel {sqlrel.__version__}\n"


def test_inspect(run):
    assert "call(person)" in run("inspect calls.duckdb").out
    assert {table["name"] for table in run("inspect calls.duckdb --json").json["tables"]} == {"person", "call", "visit"}


def test_learn_says_what_it_found_beside_the_baseline_and_leaves_the_source_alone(run):
    before = Path("calls.duckdb").read_bytes()
    result = run(f"learn {SOURCE} {QUICK} --no-cutoff --folds 2 --show 1 --out model.json")
    assert result.code == 0 and result.err == ""
    for part in (
        "BoostedTreesClassifier",
        "36 rows of person",
        "majority baseline",
        "calls",
        "Tree 1 of",
        "model.json",
    ):
        assert part in result.out
    assert Path("calls.duckdb").read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["calls.duckdb", "calls.toml", "model.json"]


@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        (f"{QUICK} --target bill", "BoostedTreesRegressor"),
        (f"{QUICK} --learner forest --target kind --set aggregates=none", "ForestClassifier"),
        (f"{QUICK} --learner forest --regression --set max_features=sqrt", "ForestRegressor"),
        ("--learner rules --set max_depth=1 --set n_rounds=2", "RuleBoostClassifier"),
    ],
)
def test_learn_picks_the_estimator_and_saves_it(run, options, estimator):
    found = run(f"learn {SOURCE} {options} --no-score --out model.json --json").json
    model = sqlrel.load("model.json")
    assert found["estimator"] == type(model).__name__ == estimator and model.max_depth == 1
    assert [each["name"] for each in found["features"]] == list(model.get_feature_names_out()) != []
    assert (found["n_examples"], found["held_out"], found["model"]) == (36, None, "model.json")


def test_warnings_go_to_standard_error_once_and_into_the_json(run):
    run_sql("calls.duckdb", "INSERT INTO call VALUES (0, NULL)")
    result = run(f"evaluate {SOURCE} {VISITS} --learner rules --set max_depth=1 --set n_rounds=1 --folds 2 --json")
    assert result.err.count("warning: call.day is NULL in 1") == 1
    assert result.err == "".join(f"warning: {text}\n" for text in result.json["warnings"])


def test_mine_needs_no_target(run):
    command = "mine calls.duckdb --table person --max-depth 1 --max-conditions 0"
    rules = run(command, "--json").json["rules"]
    assert [rule["support"] for rule in rules if "call" in rule["rule"]] == [27]
    assert f"1 of {len(rules)} rules" in run(command, "--limit", "1").out
    assert "No rule" in run(command, "--min-support", "37").out


def test_predict_and_export_give_the_same_rows(run):
    run(LEARN)
    printed = pd.read_csv(io.StringIO(run("predict model.json calls.duckdb").out))
    assert list(printed) == ["id", "prediction", "p_False", "p_True"]
    assert printed.prediction.tolist() == [i % 4 > 2 for i in range(36)]
    assert "36 rows" in run("predict model.json calls.duckdb --out scores.csv").out
    assert run("predict model.json calls.duckdb --out scores.parquet --json").json["n_rows"] == 36
    views = run("export model.json").out
    assert all(statement in views for statement in run("export model.json --json").json["views"].values())
    for other in (
        pd.read_csv("scores.csv"),
        pd.read_parquet("scores.parquet"),
        pd.DataFrame(run("predict model.json calls.duckdb --json").json["predictions"]),
        run_sql("calls.duckdb", views, "FROM sqlrel_predictions ORDER BY id"),
    ):
        pd.testing.assert_frame_equal(other, printed, check_dtype=False, atol=1e-9, rtol=0)


def test_predict_and_export_score_another_table_and_moment(run):
    run(LEARN, *VISITS.split())
    run_sql("calls.duckdb", "CREATE TABLE today AS SELECT id AS person FROM person WHERE id < 4")
    for cutoff, expected in (("now", [False, False, False, True]), ("2024-01-01", [False] * 4)):
        scored = f"--table today --cutoff {cutoff}"
        rows = run(f"predict model.json calls.duckdb {scored} --json").json["predictions"]
        assert [row["prediction"] for row in rows] == expected
        views = run(f"export model.json {scored}").out
        in_sql = run_sql("calls.duckdb", views, "FROM sqlrel_predictions ORDER BY person")
        assert in_sql.p_True.tolist() == pytest.approx([row["p_True"] for row in rows])


def test_a_keyless_table_is_scored_with_all_its_columns_whatever_their_types(run):
    odd = "[i] AS list, 'infinity'::DATE AS until, INTERVAL 1 DAY AS wait, i % 2 AS x, i % 2 AS y"
    run_sql("calls.duckdb", f"CREATE TABLE t AS SELECT {odd} FROM range(20) t(i)")
    run(LEARN, "--table", "t", "--target", "y")
    rows = run("predict model.json calls.duckdb --json").json["predictions"]
    assert list(rows[0]) == ["list", "until", "wait", "x", "prediction", "p_0", "p_1"]
    assert all(row["prediction"] == row["x"] == row["list"][0] % 2 and row["until"] is None for row in rows)
    assert "Write CSV" in run("predict model.json calls.duckdb --out scores.parquet").err


def test_text_that_a_spreadsheet_would_run_is_quoted_in_csv_alone(run):
    run(LEARN, "--target", "kind")
    assert run("predict model.json calls.duckdb").out.splitlines()[1].startswith("0,'=a,")
    assert run("predict model.json calls.duckdb --json").json["predictions"][0]["prediction"] == "=a"


@pytest.mark.parametrize(("is_terminal", "shown"), [(True, "\\x1b[2Ja"), (False, "\x1b[2Ja")])
def test_csv_shows_escape_characters_as_text_on_a_terminal_alone(run, monkeypatch, is_terminal, shown):
    run_sql("calls.duckdb", "UPDATE person SET kind = chr(27) || '[2Ja' WHERE kind = '=a'")
    run(LEARN, "--target", "kind")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    printed = run("predict model.json calls.duckdb").out
    header, first, *others = printed.splitlines()
    assert f"p_{shown}" in header and first.startswith(f"0,{shown},") and len(others) == 35
    assert ("\x1b" in printed) != is_terminal


def test_a_target_that_is_a_link_is_classified_however_many_values_it_has(run):
    run_sql(
        "calls.duckdb",
        "CREATE TABLE sale (id INT PRIMARY KEY, seller INT REFERENCES person, size INT)",
        "INSERT INTO sale SELECT i, i % 12, i % 12 FROM range(48) t(i)",
    )
    line = f"learn calls.duckdb --table sale {QUICK} --no-score --json --target"
    assert run(line, "SELLER").json["estimator"] == "BoostedTreesClassifier"
    assert run(line, "size").json["estimator"] == "BoostedTreesRegressor"


def test_names_are_printed_as_text(run):
    run_sql("calls.duckdb", 'CREATE TABLE t AS SELECT i % 2 AS "[red]x\x1b[2J", i % 2 AS y FROM range(20) t(i)')
    printed = run(f"learn calls.duckdb --table t --target y --learner forest {QUICK} --no-score --show 1").out
    assert "[red]x\\x1b[2J" in printed and "\x1b" not in printed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn cals.duckdb", "did you mean 'calls.duckdb'"),
        ("learn calls.toml", "calls.toml"),
        ("learn calls.duckdb", "--table"),
        ("learn calls.duckdb --table person", "--target"),
        ("learn calls.duckdb --schema none.toml", "none.toml"),
        ("learn calls.duckdb --schema calls.duckdb", "calls.duckdb"),
        (f"learn {SOURCE} --tabel person", "--table"),
        (f"learn {SOURCE} --table persons", "did you mean 'person'"),
        (f"learn {SOURCE} --target left", "did you mean 'left_us'"),
        (f"learn {SOURCE} --table visit --cutoff dy", "did you mean 'day'"),
        (f"learn {SOURCE} --cutoff day --no-cutoff", "not both"),
        (f"learn {SOURCE} --learner forrest", "did you mean 'forest'"),
        (f"learn {SOURCE} --learner rules --target bill", "Rules predict classes"),
        (f"learn {SOURCE} --set n_estimator=3", "did you mean 'n_estimators'"),
        (f"learn {SOURCE} --set n_estimators", "NAME=VALUE"),
        (f"learn {SOURCE} --set n_estimators=many", "n_estimators must be"),
        (f"learn {SOURCE} --memory-limit lots", "memory_limit"),
        (f"learn {SOURCE} --out calls.duckdb", "would replace"),
        (f"learn {SOURCE} --out none/model.json", "no folder none"),
        (f"evaluate {SOURCE} --folds 99", "too few"),
        (f"evaluate {SOURCE} --folds 2 --split part", "not both"),
        (f"evaluate {SOURCE} --split left_us", "part of the outcome"),
        (f"evaluate {SOURCE} --split prt", "did you mean 'part'"),
        (f"evaluate {SOURCE} --target id>=0", "two classes"),
        (f"mine {SOURCE} --min-support 0", "min_support"),
        ("predict none.json calls.duckdb", "none.json"),
        ("predict calls.duckdb calls.toml", "calls.duckdb"),
        ("predict calls.duckdb model.json", "Put model.json before the database"),
        ("predict none.json calls.duckdb --out scores.xls", ".csv or .parquet"),
        ("export calls.toml", "not a model file"),
    ],
)
def test_a_mistake_gives_a_short_message_and_status_2(run, line, message):
    result = run(line)
    assert (result.code, result.out) == (2, "")
    assert message in result.err and len(result.err.splitlines()) <= 5


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ("DROP TABLE call", "", "no longer fits"),
        ("SELECT 1", "--table visits", "did you mean 'visit'"),
        ("SELECT 1", "--table call", "'call' has no column"),
        ("SELECT 1", "--cutoff now", "without a cutoff"),
    ],
)
def test_predict_refuses_what_does_not_fit(run, change, options, message):
    run(LEARN)
    run_sql("calls.duckdb", change)
    result = run(f"predict model.json calls.duckdb --out scores.csv {options}")
    assert result.code == 2 and message in result.err and not Path("scores.csv").exists()


def test_scoring_imports_no_library_that_only_learning_needs(run):
    run("learn calls.duckdb --schema calls.toml --no-score --set max_depth=1 --out model.json")
    program = """
import subprocess
import sys
from sqlrel.cli.main import main
for command, *options in (["predict", "--reasons", "2"], ["explain", "--example", "3"]):
    try:
        main([command, "model.json", "calls.duckdb", *options])
    except SystemExit as stop:
        assert not stop.code
sys.exit(" ".join({"jinja2", "matplotlib", "scipy.stats", "sklearn"} & set(sys.modules)) or 0)
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert not ran.returncode, ran.stderr
