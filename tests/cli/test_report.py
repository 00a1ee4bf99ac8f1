from pathlib import Path

LEARN = "learn calls.duckdb --schema calls.toml --learner forest --set n_estimators=3 --set max_depth=1 --out m.json"


def test_the_report_gives_the_score_that_learn_gave_and_rows_only_on_request(run):
    learned = run(f"{LEARN} --split part --json").json["held_out"]
    assert run("report m.json calls.duckdb --split part --json").json["out"] == "report.html"
    page = Path("report.html").read_text("utf-8")
    assert learned["method"] in page and f"<b>{learned['scores']['log_loss']:.3f}</b>" in page
    assert 'class="evidence"' not in page

    assert "holds rows" in run("report m.json calls.duckdb --no-refit --evidence --out rows.html").out
    assert 'class="evidence"' in Path("rows.html").read_text("utf-8")

    refused = run("report m.json calls.duckdb --out m.json")
    assert refused.code == 2 and "would replace" in refused.err
