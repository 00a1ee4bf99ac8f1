"""How soon the next row comes, where it has not come for all."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.cli.main import main
from sqlrel.validation.waits import concordance

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

START, DAYS, N = pd.Timestamp("2023-01-01").as_unit("us"), 420, 900
WAIT = {"table": "member", "target": "min(visit.at) - cutoff", "horizon": "60 days"}


def club(by_day=False, seed=0):
    """Synthetic. Each member's visits come at a steady rate, and two in three waits outlast the horizon."""
    random = np.random.default_rng(seed)
    member = pd.DataFrame({"member_id": range(N), "joined": START, "plan": random.choice(list("abc"), N)})
    member["distance"] = random.uniform(0, 10, N).round(1)
    rates = (member.plan.map({"a": 1 / 50, "b": 1 / 120, "c": 1 / 300}) * np.exp(-member.distance / 8)).to_numpy()
    who = np.arange(N).repeat(random.poisson(rates * DAYS))
    at = START + pd.to_timedelta(random.integers(0, DAYS * 86_400, len(who)), unit="s").as_unit("us")
    visit = pd.DataFrame({"member_id": who, "at": at.date if by_day else at, "spent": random.integers(1, 9, len(who))})
    return {"member": member, "visit": visit}, rates


@pytest.fixture(scope="module", params=[False, True], ids=["times", "dates"])
def fitted(request):
    tables, rates = club(request.param)
    task = sqlrel.Task(sqlrel.connect(tables), **WAIT)
    X, y = task.examples()
    return (
        sqlrel.BoostedTreesSurvival(task, times=["14 days", "60 days"], random_state=0).fit(X, y),
        X,
        y,
        tables,
        rates,
    )


def test_every_example_has_its_wait_or_the_time_that_it_was_watched(fitted):
    _, X, y, tables, _ = fitted
    times = pd.to_datetime(tables["visit"]["at"]).groupby(tables["visit"].member_id).agg(list)
    end = X.cutoff.max() + pd.Timedelta("30 days")
    assert len(X) == N * X.cutoff.nunique() and abs(end - START - pd.Timedelta(days=DAYS)) <= pd.Timedelta("1 day")
    for (member, cutoff), label in zip(X.to_numpy()[::7], y[::7], strict=True):
        until = min(cutoff + pd.Timedelta("60 days"), end)
        coming = [each for each in times.get(member, []) if cutoff <= each < until]
        assert label == pytest.approx((min(coming) - cutoff if coming else cutoff - until) / pd.Timedelta("1 day"))


def test_the_chances_and_the_median_are_those_of_the_true_rates(fitted):
    model, X, y, _, rates = fitted
    true = rates[X.member_id]
    assert (y < 0).mean() > 0.65
    assert np.abs(model.predict_proba(X) - (1 - np.exp(-np.outer(true, [14, 60])))).mean(axis=0).max() < 0.05
    medians, expected = model.predict(X), np.log(2) / true
    assert np.isnan(medians[expected > 120]).mean() > 0.99
    assert np.nanmean(medians[expected < 45] / expected[expected < 45]) == pytest.approx(1, abs=0.2)
    assert model.score(X, y) > concordance(y.to_numpy(), true)(np.ones(len(y))) - 0.01


def test_the_file_and_the_view_give_what_python_does(fitted, tmp_path):
    model, _, _, tables, _ = fitted
    model.save(tmp_path / "wait.json")
    loaded = sqlrel.load(tmp_path / "wait.json", model.task.db)
    listed = loaded.list_predictions(cutoff="2024-01-01")
    assert loaded.times == ["14 days", "60 days"] and listed.equals(model.list_predictions(cutoff="2024-01-01"))
    assert (
        list(listed)[-3:] == ["prediction", "p_within_14_days", "p_within_60_days"] and listed.prediction.isna().any()
    )
    with duckdb.connect() as connection:
        for name, table in tables.items():
            connection.register(name, table)
        exported = connection.sql(loaded.to_sql(cutoff="2024-01-01")).order("member_id").df()
    assert exported.iloc[:, -3:].to_numpy() == pytest.approx(listed.iloc[:, -3:].to_numpy(), nan_ok=True, rel=1e-9)


def test_later_rows_change_no_score(fitted, tmp_path):
    model, X, _, tables, _ = fitted
    cutoff = X.cutoff.unique()[2]
    past = tables | {"visit": tables["visit"][pd.to_datetime(tables["visit"]["at"]) < cutoff]}
    model.save(tmp_path / "wait.json")
    rows = X[X.cutoff == cutoff]
    assert sqlrel.load(tmp_path / "wait.json", sqlrel.connect(past)).predict_proba(rows) == pytest.approx(
        model.predict_proba(rows)
    )


def test_concordance_is_that_of_all_pairs():
    random = np.random.default_rng(1)
    truth, rates = random.integers(-9, 9, 80).astype(float), random.integers(0, 6, 80).astype(float)
    pairs = [(i, j) for i in np.flatnonzero(truth >= 0) for j in range(80) if abs(truth[j]) > truth[i]]
    expected = np.mean([(np.sign(rates[i] - rates[j]) + 1) / 2 for i, j in pairs])
    assert concordance(truth, rates)(np.ones(80)) == pytest.approx(expected)


def test_other_estimators_targets_and_times_are_refused(fitted):
    model, X, y, _, _ = fitted
    with pytest.raises(sqlrel.SqlrelError, match=r"is a wait.* BoostedTreesSurvival"):
        sqlrel.BoostedTreesRegressor(model.task).fit(X, y)
    with pytest.raises(sqlrel.SqlrelError, match="no longer than its 60 days; not 61 days"):
        sqlrel.BoostedTreesSurvival(model.task, times="61 days").fit(X, y)
    with pytest.raises(sqlrel.SqlrelError, match="needs a wait"):
        sqlrel.BoostedTreesSurvival(sqlrel.Task(model.task.db, **WAIT | {"target": "count(visit.*)"})).fit(X, y)


@pytest.mark.parametrize(
    ("asked", "metric", "columns", "said"),
    [
        (
            "--target=min(visit.at)-cutoff --times=14days,2weeks",
            "concordance",
            "p_within_14_days",
            "whose wait ends first",
        ),
        ("--target=sum(visit.spent) --quantile=0.1,0.5,0.9", "coverage", "q10,q50,q90", "The range covered"),
    ],
)
def test_a_wait_and_a_range_go_through_every_command(asked, metric, columns, said, tmp_path, monkeypatch, capsys):
    def run(line, status=0):
        with pytest.raises(SystemExit) as ended:
            main(line.split())
        out, err = capsys.readouterr()
        assert ended.value.code == status, out + err
        return out + err * bool(status)

    monkeypatch.chdir(tmp_path)
    tables, _ = club(by_day=True)
    for folder, days in (("then", 300), ("now", DAYS)):
        (tmp_path / folder).mkdir()
        tables["member"].to_parquet(f"{folder}/member.parquet")
        is_there = pd.to_datetime(tables["visit"]["at"]) < START + pd.Timedelta(days=days)
        tables["visit"][is_there].to_parquet(f"{folder}/visit.parquet", index=False)
    task = f"then --table member --horizon 60days --effort quick {asked}"
    assert metric in run(f"learn {task} --out m.json --report learned.html")
    assert metric in json.loads(run(f"evaluate {task} --json"))["scores"]
    assert columns in run("predict m.json now --top 3 --reasons 2").splitlines()[0]
    assert columns.split(",")[0] in run("explain m.json now --example 5")
    assert columns.split(",")[0] in run("export m.json --dialect postgres")
    run("report m.json then --no-refit")
    assert said in (tmp_path / "learned.html").read_text("utf-8") and said in (tmp_path / "report.html").read_text(
        "utf-8"
    )
    assert metric in run("monitor m.json now --as-of 2024-02-24") and metric in run("retrain m.json now --out n.json")
    assert "rule" in run("summarize m.json then --no-score", status=2 * (metric == "concordance")).lower()
