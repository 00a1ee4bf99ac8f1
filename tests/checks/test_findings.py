"""A finding is the same in the terminal, the JSON, the model file and the report."""

import html
import json
import tomllib
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.cli.main import main
from sqlrel.findings import Severity, setting
from tests.checks.support import N, open_task
from tests.checks.test_leaks import LINKED, last_change, unknown_start

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

SAMPLE = Path(__file__).parents[1] / "samples" / "model-v3-findings.json"


def test_the_terminal_the_json_the_model_and_the_report_show_the_same_findings(tmp_path, monkeypatch, capsys):
    def run(line):
        with pytest.raises(SystemExit) as ended:
            main(line.split())
        out, err = capsys.readouterr()
        assert ended.value.code == 0, err
        return json.loads(out), err

    monkeypatch.chdir(tmp_path)
    tables, _ = last_change(random := np.random.default_rng(0))
    tables["label"]["delay"] = tables["label"].left + random.normal(0, 0.5, N)
    Path("data").mkdir()
    for name, table in {**tables, "island": pd.DataFrame({"colour": ["red", "blue"]})}.items():
        table.to_parquet(f"data/{name}.parquet")
    Path("data/ratings.dat").write_text("1::2::3\n")
    Path("schema.toml").write_text(LINKED)

    task = "--schema schema.toml --table label --target left --cutoff as_of"
    learned, terminal = run(f"learn data {task} --no-score --out model.json --json")
    findings = learned["findings"]
    assert [each["kind"] for each in findings] == ["last_change", "unused_table", "unused_file", "dominant_column"]
    assert [each.as_json() for each in sqlrel.load("model.json").findings_] == findings
    assert run("report model.json data --no-refit --json")[0]["findings"] == findings
    page = html.unescape(Path("report.html").read_text(encoding="utf-8"))
    assert learned["warnings"] == [each["message"] for each in findings]
    assert all(message in terminal and message in page for message in learned["warnings"])
    inspected = run("inspect data --schema schema.toml --json")[0]
    assert findings[0] in inspected["findings"] and findings[0]["message"] in inspected["warnings"]


def test_a_dominant_column_is_questioned_with_the_score_without_it_until_that_is_answered(tmp_path):
    random = np.random.default_rng(1)
    cause = random.normal(size=1000)
    y = cause + random.normal(size=1000) > 0
    tables = {
        "label": pd.DataFrame({"id": range(1000), "cause": cause, "after": y + random.normal(0, 0.3, 1000), "y": y})
    }

    def findings(schema):
        task = open_task(tables, tmp_path, schema, table="label", target="y")
        return sqlrel.BoostedTreesClassifier(task, random_state=0).fit(*task.examples()).findings_

    [finding] = findings("")
    assert (finding.severity, finding.columns) == (Severity.QUESTION, ("label.after",))
    assert "of 0.99 with it and 0.8" in finding.evidence
    assert findings(setting("label", "trusted", ["after"])) == []
    assert findings(finding.fix + '\ntrusted = ["cause"]') == []


def test_a_placeholder_is_hidden_in_the_saved_model_and_its_sql_too(tmp_path):
    tables, _ = unknown_start(random := np.random.default_rng(0))
    tables["fact"]["amount"] = random.random(len(tables["fact"]))
    tables["label"]["left"] = tables["fact"].amount.to_numpy()[:N] > 0.5
    task = open_task(tables, tmp_path, LINKED)
    X, y = task.examples()
    sqlrel.BoostedTreesClassifier(task, random_state=0).fit(X, y).save(tmp_path / "model.json")
    model = sqlrel.load(tmp_path / "model.json", task.db)
    with duckdb.connect() as connection:
        connection.register("label", tables["label"]).register(
            "fact", tables["fact"].assign(amount=lambda rows: rows.amount.where(rows.t.dt.year > 1900, 9.0))
        )
        exported = connection.sql(model.to_sql()).order("member_id").df().iloc[:, -1]
    assert model.score(X, y) > 0.95 and exported.to_numpy() == pytest.approx(model.predict_proba(X)[:, 1])


def test_the_frozen_sample_keeps_its_findings():
    first = sqlrel.load(SAMPLE).findings_[0]
    assert (first.kind, first.severity, first.columns) == ("placeholder_time", "handled", ("fact.t",))
    assert first.fix == '[tables.fact]\ntrusted = ["t"]' and str(first).endswith("in the schema file.")


def test_a_fix_is_toml_whatever_the_names():
    name = 'sales "eu".größe\\\n\x7f😀'
    assert tomllib.loads(setting(name, "late", {name: [name]})) == {"tables": {name: {"late": {name: [name]}}}}


def test_a_model_from_before_the_audit_keeps_its_scores_and_its_report_says_it_is_unchecked(tmp_path):
    tables, _ = last_change(np.random.default_rng(0))
    task = open_task(tables, tmp_path, LINKED + 'trusted = ["x"]')
    X, y = task.examples()
    model = sqlrel.BoostedTreesClassifier(task, max_depth=1, random_state=0).fit(X, y)
    model.save(tmp_path / "new.json")
    stored = json.loads((tmp_path / "new.json").read_text()).items()
    (tmp_path / "old.json").write_text(
        json.dumps({key: each for key, each in stored if key not in ("names", "findings")})
    )
    old = sqlrel.load(tmp_path / "old.json", open_task(tables, tmp_path, LINKED).db)
    assert (old.predict_proba(X) == model.predict_proba(X)).all()
    with pytest.warns(sqlrel.SqlrelWarning, match="stores no checks for leaks. Learn the model again"):
        sqlrel.write_report(old, tmp_path / "old.html", refit=False)
    assert "No checks were stored" in (tmp_path / "old.html").read_text("utf-8")
