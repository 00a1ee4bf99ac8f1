"""`sqlrel explain` and `sqlrel summarize`."""

import csv
import json

import duckdb
import pytest

import sqlrel
from sqlrel.cli.main import main
from tests.cli.conftest import Result
from tests.estimators.support import fitted, run_sql

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

HOSTILE = "=1+1 [bold]<b>\x1b[31m\nx"
# A person leaves after more than two calls about HOSTILE. `seen` is `visit` without a key.
SQL = f"""
CREATE TABLE person (id INT PRIMARY KEY);
CREATE TABLE call (person INT REFERENCES person, day DATE, "[red]topic" TEXT);
CREATE TABLE visit (person INT REFERENCES person, day DATE, state TEXT, PRIMARY KEY (person, day));
CREATE TABLE seen (person INT REFERENCES person, day DATE, state TEXT);
INSERT INTO person FROM range(40);
INSERT INTO call SELECT id, DATE '2024-01-01', '{HOSTILE}' FROM person, range(4) t(i) WHERE i < id % 4;
INSERT INTO call SELECT id, DATE '2024-01-01', 'bill' FROM person, range(4) t(i) WHERE i < id % 5;
INSERT INTO call SELECT id, DATE '2024-03-01', '{HOSTILE}' FROM person;
INSERT INTO visit SELECT id, DATE '2024-02-01' + i::INT, if(id % 4 > 2, '[red]left\x1b[0m', '=stayed')
    FROM person, range(2) t(i);
INSERT INTO seen FROM visit;
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    run_sql(folder / "calls.duckdb", SQL)
    for table, other in (("visit", "seen"), ("seen", "visit")):
        (folder / "calls.toml").write_text(f"[tables.call]\ntime = 'day'\n[tables.{other}]\nskip = true")
        task = sqlrel.Task(sqlrel.connect(folder / "calls.duckdb", folder / "calls.toml"), table, "state", "day")
        fitted(task, "RuleBoostClassifier", n_rounds=1).save(folder / f"{table}.json")
    return folder


@pytest.fixture
def run(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def run(command, options, model="visit"):
        with pytest.raises(SystemExit) as ended:
            main([command, f"{model}.json", "calls.duckdb", *options.split()])
        return Result(ended.value.code, *capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("model", "options", "days"),
    [
        ("visit", "--example 7", ["02-01", "02-02"]),
        ("visit", "--example 7,2024-02-02", ["02-02"]),
        ("visit", "--example DAY=2024-02-01 --example 7", ["02-01"]),
        ("visit", "--example 7 --cutoff 2024-02-20", ["02-20"]),
        ("visit", "--example 7 --table seen", ["02-01", "02-02"]),
        ("seen", "--example 7 --example 2024-02-01", ["02-01"]),
    ],
)
def test_an_example_is_found_by_its_key(run, model, options, days):
    examples = run("explain", f"{options} --json", model).json["examples"]
    assert [each["example"] for each in examples] == [{"person": 7, "day": f"2024-{day}"} for day in days]


def test_json_adds_up_and_its_query_returns_the_rows(run):
    for cutoff, n_calls in (("2024-03-01", 3), ("2024-03-02", 4)):
        [found] = run("explain", f"--example 7 --cutoff {cutoff} --rows 2 --json").json["examples"]
        [reason] = found["reasons"]
        assert found["base"] + reason["contribution"] == pytest.approx(found["score"])
        evidence = reason["evidence"]
        assert reason["value"] == evidence["n_rows"] == n_calls
        assert [row["[red]topic"] for row in evidence["rows"]] == [HOSTILE] * 2
        with duckdb.connect("calls.duckdb", read_only=True) as connection:
            assert len(connection.sql(evidence["sql"]).fetchall()) == n_calls


@pytest.mark.parametrize("options", [("explain", "--example 7,2024-02-01 --sql"), ("summarize", "--no-score")])
def test_markup_and_escapes_stay_text(run, options):
    result = run(*options)
    assert result.code == 0 and "\x1b" not in result.out
    assert all(text in result.out for text in ("[red]topic", r"=1+1 [bold]<b>\x1b[31m\nx", r"[red]left\x1b[0m"))


def test_a_formula_stays_text_in_csv(run):
    assert {row[2] for row in csv.reader(run("predict", "").out.splitlines()[1:])} == {"'=stayed", "[red]left\x1b[0m"}


def test_the_account_names_the_prediction_the_reason_and_the_rows(run):
    lines = run("explain", "--example 6,2024-02-01 --label =stayed").out.splitlines()
    assert lines[0] == "visit with person = 6, day = 2024-02-01"
    assert lines[1].startswith("Predicted state: =stayed. The probability of =stayed is 9")
    assert "From 2 rows of call." in lines and lines[-1].split()[:2] == ["6", "2024-01-01"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--example 99", "'visit' has no row with person = '99'"),
        ("--example persn=7", "no column 'persn'; did you mean 'person'"),
        ("--example 7.4", "has no row with person = '7.4'"),
        ("--example 7'--,soon", "has no row with person"),
        (
            "--example day=2024-02-01",
            "more than 20 rows with day = '2024-02-01'. Narrow them down, as with --example p",
        ),
        ("--example 7 --example 2024-02-01 --example 3", "which column --example '3'"),
        ("--example 7 --label stayed", "did you mean '=stayed'"),
        ("--example 7 --dialect oracle", "dialect cannot be 'oracle'"),
    ],
)
def test_a_bad_request_is_refused(run, options, message):
    result = run("explain", options)
    assert result.code == 2 and message in result.err


def test_a_summary_is_saved_and_explained_like_any_model(run, folder):
    found = run("summarize", "--out short.json --json").json
    [rule] = found["rules"]
    assert (rule["support"], rule["precision"], rule["label"]) == (20, 1, "[red]left\x1b[0m")
    assert found["held_out"]["held_out_score"] == found["held_out"]["agreement"] == 1
    assert "from 2024-02-02 on" in found["held_out"]["method"]
    assert json.loads((folder / "short.json").read_text())["estimator"] == "SummaryClassifier"
    assert run("explain", "--example 7 --json", "short").json["examples"][0]["prediction"] == rule["label"]
    assert "would replace" in run("summarize", "--out visit.json").err
