"""A list target through every command."""

import json
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest

import sqlrel
from tests.questions.market import arrow, moment
from tests.ranking.store import SCHEMA, TARGET, connect, make_store, small_ranker, task_of, until

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

STORE = make_store(0, n_customers=150, n_products=90)
ASKED = ["--schema", "store.toml", "--table", "customer", "--target", TARGET, "--horizon", "20 days"]


def write(store, folder="store"):
    Path(folder).mkdir()
    Path("store.toml").write_text(SCHEMA)
    for name, rows in arrow(store).items():
        pq.write_table(rows, f"{folder}/{name}.parquet")


@pytest.fixture(scope="module")
def early_model():
    """It has learned from the first 80 days."""
    task = task_of(until(STORE, moment("date", 80)))
    return small_ranker(task, n_estimators=20).fit(*task.examples())


@pytest.fixture
def saved(run, early_model):
    write(STORE)
    early_model.save("next.json")
    return sqlrel.load("next.json", connect(STORE))


def test_learn_prints_the_metrics_beside_simple_lists_and_the_sources_recall(run):
    write(STORE)
    done = run("learn store --set top=5 --set n_estimators=20 --out next.json --report next.html", *ASKED)
    assert done.code == 0, done.err
    said = " ".join(done.out.split())
    assert "predict which products will be in its lines in the next 20 days" in said
    assert "metric model popularity baseline the same again map" in said and "own looks up to" in said
    held_out = sqlrel.load("next.json").fitted_model().training.held_out
    assert held_out.scores["map"] > 2 * held_out.baseline["map"] and f"map {held_out.scores['map']:.3f}" in said
    page = Path("next.html").read_text()
    assert "Which products will each customer have in the next 20 days?" in page and "own looks" in page
    assert f"{held_out.scores['recall']:.1%}" in page and 'id="lists"' not in page


def test_evaluate_and_examples_take_the_options_of_a_list(run):
    write(STORE)
    options = [*ASKED, "--new-only", "--items", "price > 2"]
    found = run("evaluate store --set n_estimators=20 --json", *options).json
    assert found["scores"]["map"] > found["baseline"]["map"] and found["baselines"] == {}
    assert found["question"][0].endswith(
        "which new products will be in its lines in the next 20 days. List only those where price > 2."
    )
    assert run("examples store --out examples.parquet", *options).code == 0
    assert (
        pq.read_table("examples.parquet")["label"].to_pylist() == task_of(STORE, new_only=True).examples()[1].tolist()
    )


def test_the_schema_file_can_ask_for_a_list(tmp_path):
    asked = (
        f'[task]\ntable = "customer"\ntarget = "{TARGET}"\nhorizon = "20 days"\nnew_only = true\nitems = "price > 2"'
    )
    (schema := tmp_path / "store.toml").write_text(asked + SCHEMA)
    db = sqlrel.connect(arrow(STORE), schema)
    assert (sqlrel.Task(db).new_only, sqlrel.Task(db).items) == (True, "price > 2")
    assert not sqlrel.Task(db, new_only=False).new_only and sqlrel.Task(db, target="count(sale.*)").items is None


def test_predict_export_and_explain_give_the_same_lists(run, saved):
    assert run("predict next.json store --top 3 --reasons 2 --cutoff 2024-01-15 --out offers.csv").code == 0
    offers = pd.read_csv("offers.csv")
    assert list(offers) == ["id", "rank", "code", "score", "reason_1", "reason_2"] and offers["rank"].max() == 3
    with duckdb.connect() as connection:
        for name in STORE:
            connection.execute(f"CREATE TABLE {name} AS FROM 'store/{name}.parquet'")
        connection.execute(run("export next.json --cutoff 2024-01-15").out)
        viewed = connection.sql("FROM sqlrel_predictions WHERE rank <= 3 ORDER BY ALL").df()
        candidates = connection.sql("SELECT id, code FROM sqlrel_features").fetchall()
        one = connection.execute(run("export next.json --cutoff 2024-01-15 --entity").out, [int(offers.id[0])]).df()
    pd.testing.assert_frame_equal(viewed, offers.iloc[:, :4], check_dtype=False)
    assert set(zip(offers.id, offers.code, strict=True)) < set(candidates)
    assert list(one.sort_values("rank").code[:3]) == list(offers.code[:3]) and len(one) == 5

    line = f"explain next.json store --cutoff 2024-01-15 --example {offers.id[0]}"
    found = run(f"{line} --example code={offers.code[1]} --json").json
    assert [row["code"] for row in found["list"][:3]] == list(offers.code[:3])
    assert found["examples"][0]["probability"] == pytest.approx(offers.score[1])
    assert f"The item's score is {offers.score[0]:.3f}" in run(line).out
    assert "is not in that list" in run(f"{line} --example code=none").err


def test_monitor_and_retrain_score_the_lists_since_the_training(run, saved):
    found = run("monitor next.json store --json").json
    assert found["metric"] == "map" and not found["alarm"]
    for period in found["periods"]:
        assert period["scores"]["map"] > period["baselines"]["the same again"] > period["baselines"]["popularity"]
    assert "map beside the baselines" in run("monitor next.json store").out
    compared = run("retrain next.json store --out new.json --json").json["comparison"]
    assert compared["metric"] == "map" and min(compared["old"]["map"], compared["new"]["map"]) > 0.2
    assert sqlrel.load("new.json").fitted_model().training.cutoffs[-1] > saved.fitted_model().training.cutoffs[-1]


def test_monitor_raises_an_alarm_when_later_lines_name_the_wrong_products(run, saved):
    late = {sale["id"] for sale in STORE["sale"] if sale["sold"] >= moment("date", 80)}
    codes = [row["code"] for row in STORE["product"]]
    lines = [
        {**row, "code": codes[i * 7 % 90]} if row["sale_id"] in late else row for i, row in enumerate(STORE["line"])
    ]
    write(STORE | {"line": lines}, "broken")
    done = run("monitor next.json broken --json")
    assert done.code == 3 and "score_drop" in {each["kind"] for each in json.loads(done.out)["findings"]}


def test_a_report_shows_lists_only_as_evidence(run, saved):
    assert run("report next.json store --no-refit --evidence").code == 0
    page = Path("report.html").read_text()
    assert 'id="lists"' in page and "had it" in page and "It has not been tested on new examples" in page


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("summarize next.json store", "A ranker has no summary"),
        ("learn store --learner forest", "Only boosting learns a list"),
        ("learn store --loss poisson", "Only boosting learns a list"),
        ("learn store --class-weight a=2", "the target is a list"),
        ("learn store --threshold 0.5", "two classes"),
    ],
)
def test_what_does_not_apply_says_why(run, saved, line, message):
    done = run(line, *ASKED * line.startswith("learn"))
    assert done.code == 2 and message in " ".join(done.err.split())
