from pathlib import Path

from sqlrel.estimators.base import Estimator

LEARN = "learn calls.duckdb --schema calls.toml --learner forest --set n_estimators=3 --set max_depth=1 --out m.json"


def test_the_report_gives_the_score_that_learn_gave_and_rows_only_on_request(run):
    learned = run(f"{LEARN} --split part --json").json["held_out"]
    assert run("report m.json calls.duckdb --split part --json").json["out"] == "report.html"
    page = Path("report.html").read_text("utf-8")
    assert learned["method"] in page and f"<b>{learned['scores']['log_loss']:.3f}</b>" in page
    assert 'class="evidence"' not in page

    named = "--title Callers --class-name true=calls=often"
    assert "holds rows" in run(f"report m.json calls.duckdb --no-refit --evidence {named} --out rows.html").out
    page = Path("rows.html").read_text("utf-8")
    assert 'class="evidence"' in page and ">Callers</h1>" in page and "“calls=often”" in page
    for given, message in (("ture=x", "did you mean 'True'"), ("often", "takes CLASS=NAME")):
        assert message in run(f"report m.json calls.duckdb --class-name {given}").err

    refused = run("report m.json calls.duckdb --out m.json")
    assert refused.code == 2 and "would replace" in refused.err


def test_learn_writes_the_same_report_from_the_fits_that_it_has_made(run, monkeypatch):
    fits, fit = [], Estimator._fit_model
    monkeypatch.setattr(Estimator, "_fit_model", lambda *given: fits.append(type(given[0]).__name__) or fit(*given))
    assert "Wrote the report to both.html" in run(f"{LEARN} --folds 2 --report both.html").out
    assert fits.count("ForestClassifier") == 3
    run("report m.json calls.duckdb --schema calls.toml --folds 2")
    assert Path("both.html").read_text("utf-8") == Path("report.html").read_text("utf-8")

    assert run(f"{LEARN} --no-score --report own.html --json").json["report"] == "own.html"
    run("report m.json calls.duckdb --schema calls.toml --no-refit")
    assert Path("own.html").read_text("utf-8") == Path("report.html").read_text("utf-8")
    for path, message in (
        ("m.json", "it holds a model"),
        ("calls.duckdb", "would replace"),
        ("no/r.html", "no folder"),
    ):
        assert message in run(f"{LEARN} --report {path}").err
