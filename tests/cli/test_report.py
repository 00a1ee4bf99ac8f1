from pathlib import Path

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
