"""Reports as headless Chromium shows them."""

import json
import re
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

import sqlrel
from sqlrel.findings import Finding, Severity
from sqlrel.validation.assessment import assess
from sqlrel.validation.splits import make_splits
from sqlrel.wording.outline import group_by_idea
from tests.estimators.support import CLASSES, NUMBER, THREE_CLASSES, fitted, open_task, run_sql, stump
from tests.ranking.store import fitted as fitted_ranker

pytestmark = [pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning"), pytest.mark.xdist_group("browser")]

PHONE, DESKTOP = 360, 1280
FIRST_SCREENS = [{"width": 390, "height": 720}, {"width": 1366, "height": 657}]
CURVES = ["ROC curve", "Precision-recall curve", "Calibration"]


def assert_sound(seen):
    for screen in FIRST_SCREENS:
        seen.page.set_viewport_size(screen)
        assert seen.is_on_screen("h1") and seen.is_on_screen(".trust")
        assert not seen.count("#score") or seen.is_on_screen(".result")
    assert not seen.overflows(PHONE) and not seen.overflows(DESKTOP)
    assert seen.errors == [] and seen.requests == []
    ids = seen.page.locator("[id]").evaluate_all("all => all.map(each => each.id)")
    targets = re.findall(r'(?:href="|url\()#([^")]+)', seen.page.content())
    assert len(set(ids)) == len(ids) and set(targets) <= set(ids)
    assert not re.search(r"\b(nan|None|inf)\b", seen.text("main"))


@pytest.fixture
def shown(visit, tmp_path):
    def show(model, **options):
        sqlrel.write_report(model, tmp_path / "report.html", **options)
        assert_sound(seen := visit(tmp_path / "report.html"))
        return seen

    return show


@pytest.mark.parametrize(
    ("learner", "target", "charts"),
    [
        ("RuleBoostClassifier", CLASSES, CURVES),
        ("ForestClassifier", THREE_CLASSES, CURVES),
        ("ForestRegressor", NUMBER, ["Actual against predicted", "Residuals", "Histogram of errors"]),
    ],
)
@pytest.mark.sampled
def test_a_report_shows_the_model_offline_and_without_errors(small_shop, shown, learner, target, charts):
    task = open_task(*small_shop, target)
    model, (X, y) = (
        fitted(task, learner, **({"max_depth": 2, "max_tree_depth": 6} if target == NUMBER else {})),
        task.examples(),
    )
    seen = shown(model, folds=2)

    assert seen.page.locator("#score .chart").evaluate_all("all => all.map(each => each.ariaLabel)") == charts
    expected = assess(model, X, y, splits := make_splits(task, X, y, 2, None, seed=0))
    metric = "r2" if target == NUMBER else "roc_auc"
    best = expected.baselines["best single feature"]
    own, rule, guess = (f"{round(each[metric], 3) + 0.0:.3f}" for each in (expected.scores, best, expected.baseline))
    assert re.search(rf"{own}[\w :]*against {rule} for the best simple rule and {guess} for", seen.text(".tile"))
    assert expected.standings["best single feature"].beside("") in seen.text(".result b")
    rival = best["mae" if target == NUMBER else "roc_auc"]
    said = re.findall(r"against ([\d.]+)%? for", seen.text(".result"))[0]
    assert float(said) == pytest.approx(rival if target == NUMBER else 100 * rival, abs=0.5)
    assert expected.single_feature in seen.text("#rivals") and seen.text("h1").endswith("?")
    assert seen.text("#score h2 .tag") == "Held out" and seen.text("#features .tag") == "Training rows"
    counts = [int(n) for n in seen.text(".confusion td b").split()]
    n_held_out = sum(held_out.sum() for _, held_out in splits.masks)
    assert (len(counts), sum(counts)) == ((0, 0) if target == NUMBER else (y.nunique() ** 2, n_held_out))

    idea, card = group_by_idea(model.features_, model.feature_importances_)[0], seen.page.locator(".feature").first
    top = model.features_[idea.members[0]]
    assert idea.text in card.locator("h3").text_content() and card.locator(".chart").is_visible()
    assert str(top) in card.text_content()
    assert card.locator("pre, .sql").all_text_contents() == [model.describe(top, "clause"), model.describe(top, "sql")]
    rules = model.summarize(X, y, held_out=False).rules_
    assert seen.count(".rule") == len(rules) > 0
    for rule, card in zip(rules, seen.page.locator(".rule").all(), strict=True):
        n = len(run_sql(small_shop[0], card.locator(".sql").text_content()))
        assert card.locator(".support > b").text_content() == f"{n} example{'s' * (n != 1)}"
        assert card.locator("p i").count() == len(rule.conditions)
    assert "purchase" in seen.text(".map .used .name") and "for the full model" in seen.text("#compared")

    assert seen.count(".example") >= 2
    for example in seen.page.locator(".example").all():
        *terms, total = (float(text.replace(",", "")) for text in example.locator(".amount").all_text_contents())
        assert sum(terms) == pytest.approx(total, abs=1e-9)
        for idea in example.locator(".reason:has(.term)").all():
            whole, *parts = map(float, idea.locator(".amount, .term").all_text_contents())
            assert sum(parts) == pytest.approx(whole, abs=1e-9)


@pytest.fixture
def server():
    """The address of a server on loopback, and the paths that it was asked for."""
    asked = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Recorder) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}", asked
        running.shutdown()


def test_the_checks_can_fail_and_the_reports_policy_stops_what_they_look_for(shop_task, visit, server, tmp_path):
    address, asked = server
    noisy = f'<img src="{address}/seen.png"><script>throw new Error("ran")</script><div style="width: 500px">wide</div>'
    (tmp_path / "bare.html").write_text(noisy)
    seen = visit(tmp_path / "bare.html")
    assert seen.requests == [f"{address}/seen.png"] and asked == ["/seen.png"]
    assert "ran" in seen.errors and seen.overflows(PHONE)

    path = tmp_path / "report.html"
    sqlrel.write_report(fitted(shop_task, "FeatureLearner", n_features=1), path)
    path.write_text(path.read_text("utf-8").replace("<main>", "<main>" + noisy.replace("seen", "stopped")), "utf-8")
    seen = visit(path)
    assert asked == ["/seen.png"] and "ran" not in seen.errors
    assert any("Content Security Policy" in error for error in seen.errors)


def test_names_and_values_stay_text(make_db, shown):
    table, column, note = "</title><u>calls</u>", '<u id="x">$a^$\x1b[31m', "[bold]{{ 7 * 7 }}</pre><u>"
    labels = ["<script>alert(1)</script>", "=SUM(A1:A9)", "\u202e$\\frac$" + "w" * 90]
    quoted = column.replace('"', '""')
    _, db = make_db(
        f"""
        CREATE TABLE person (id TEXT PRIMARY KEY, "<u>kind" TEXT);
        INSERT INTO person SELECT '<u>' || i, ['{"', '".join(labels)}'][i % 3 + 1] FROM range(60) t(i);
        CREATE TABLE "{table}" (person TEXT REFERENCES person, "{quoted}" TEXT);
        INSERT INTO "{table}" SELECT '<u>' || i, if(j < i % 3, '{note}', '=1+1') FROM range(60) t(i), range(3) u(j)""",
        f"[tables.{json.dumps(table)}]\ncategorical = [{json.dumps(column)}]",
    )
    named = {"title": "</title></h1><u>{{ 7 * 7 }}", "class_names": {labels[1]: "<u>sum</u>"}}
    seen = shown(stump(sqlrel.Task(db, "person", "<u>kind")), refit=False, evidence=True, **named)
    assert seen.count("u, script") == 0 and seen.text("h1") == named["title"] and named["title"] in seen.page.title()
    assert "<u>kind" in seen.text(".scope") and "<u>sum</u>" in seen.text(".confusion")
    assert not {"\x1b", "\u202e"} & set(seen.page.content())
    assert table in seen.text(".map") and r'<u id="x">$a^$\x1b[31m' in seen.text(".feature")
    assert labels[0] in seen.text(".confusion")
    assert note in seen.text(".evidence td") or "=1+1" in seen.text(".evidence td")


def test_without_refits_every_figure_is_labelled_as_from_training_rows(shop_task, shown):
    seen = shown(fitted(shop_task, "BoostedTreesClassifier"), refit=False)
    assert "held out" not in seen.text("main").lower() and "overstate" in seen.text("#score .intro")
    assert seen.text("#score h2 .tag") == "Training rows"
    assert "not been tested" in seen.text(".result") and "Do not rely on" in seen.text(".trust")

    seen.page.set_viewport_size(FIRST_SCREENS[0])
    for link in seen.page.locator("nav a").all()[::-1]:
        link.click()
        heading = seen.page.locator(link.get_attribute("href")).locator("h1, h2").bounding_box()
        assert seen.is_on_screen("nav") and seen.page.locator("nav").bounding_box()["height"] <= heading["y"] < 720
    seen.page.locator("summary", has_text="As SQL").first.focus()
    seen.page.locator("details").evaluate_all("all => all.forEach(each => each.open = false)")
    for key in ("Enter", "Tab", "x", "ControlOrMeta+a"):
        seen.page.keyboard.press(key)
    query = seen.page.locator(".sql").first.text_content()
    assert "SELECT" in query and seen.page.evaluate("getSelection().toString()") == query


def test_a_model_of_one_feature_is_not_compared_with_itself(small_shop, shown):
    model = fitted(open_task(*small_shop, NUMBER), "BoostedTreesRegressor", n_features=1, n_estimators=100)
    assert len(model.features_) == 1
    result = shown(model, folds=2).text(".result")
    assert "for guessing" in result and "best simple rule" not in result


def test_a_feature_learner_has_no_score_and_a_summary_shows_its_own_rules(shop_task, shown):
    seen = shown(learner := fitted(shop_task, "FeatureLearner", n_features=2))
    assert seen.count("#score, #rules, #examples") == 0
    assert seen.count(".feature .chart") == len(learner.features_) > 0
    summary = fitted(shop_task).summarize(*shop_task.examples(), max_rules=2, held_out=False)
    seen = shown(summary, folds=2)
    assert seen.count(".rule") == len(summary.rules_) and "new boosted trees" in seen.text("#score .intro")


@pytest.mark.parametrize(("learner", "target"), [("BoostedTreesClassifier", "id % 2 = 0"), ("ForestRegressor", "id")])
def test_a_model_that_learned_nothing_says_so(make_db, shown, learner, target):
    _, db = make_db("CREATE TABLE person (id INT PRIMARY KEY); INSERT INTO person FROM range(20)")
    seen = shown(fitted(sqlrel.Task(db, "person", target), learner), folds=2)
    assert "Do not use it" in seen.text(".trust") and seen.count("#features, #rules, #examples") == 0
    assert "no better" in seen.text(".result")


def test_200_classes_and_60_tables_stay_readable(make_db, shown, tmp_path):
    others = "".join(f"CREATE TABLE extra_{i} (item INT REFERENCES item);" for i in range(58))
    _, db = make_db(f"""
        CREATE TABLE item (id INT PRIMARY KEY, kind TEXT);
        INSERT INTO item SELECT i, 'kind ' || i % 200 FROM range(600) t(i);
        CREATE TABLE weighing (item INT REFERENCES item, grams DOUBLE);
        INSERT INTO weighing SELECT id, id % 200 FROM item; {others}""")
    model = fitted(sqlrel.Task(db, "item", "kind"))
    with pytest.raises(sqlrel.SqlrelError, match=r"cannot be fitted again.*--no-refit"):
        shown(model, folds=2)  # half the examples are too few for so many classes
    seen = shown(model, refit=False)
    assert seen.count(".confusion tbody td") == 100 and sum(map(int, seen.text(".confusion td b").split())) == 600
    assert "so many classes" in seen.text("#cautions")
    assert seen.count(".map rect") == 9 and seen.text(".map .used .name") == "weighing"
    assert "and 21 more" in seen.text("#schema .note") and (tmp_path / "report.html").stat().st_size < 300_000

    for width, form in ((320, "outline"), (390, "map"), (DESKTOP, "map")):
        seen.page.set_viewport_size({"width": width, "height": 720})
        drawn = seen.page.locator(".map:visible, .outline:visible")
        assert drawn.get_attribute("class") == form and drawn.bounding_box()["width"] < width
    assert seen.count(".outline li") == 9 and seen.text(".outline .used b") == "↳ weighing"


def test_warnings_leave_the_result_on_the_first_screen_and_a_threshold_is_honoured(shop_task, shown):
    model = fitted(shop_task, "BoostedTreesClassifier")
    X, y = shop_task.examples()
    chances = model.predict_proba(X)[:, 1]
    threshold = round(float(np.quantile(chances, 0.5)) - 0.01, 2)
    findings = tuple(Finding(f"kind_{i}", Severity.LEAK, f"Leak {i}." + " Long words." * 40) for i in range(30))
    model.adopt(replace(model._model, findings=findings, threshold=threshold))
    names = {True: "leaves us for good within a month or two", False: "stays on as a loyal and happy customer"}
    seen = shown(model, refit=False, title="Who is about to leave us? " * 5, class_names=names)
    assert "Do not rely on it yet" in seen.text(".trust") and names[True] in seen.text(".result")
    assert seen.page.locator("#leaks small").all_text_contents() == list(map(str, findings))

    predicted = model.predict(X)
    assert (predicted != (chances > 0.5)).any()
    assert list(map(int, seen.text(".confusion td b").split())) == confusion_matrix(y, predicted).ravel().tolist()
    assert f"at its threshold{(predicted == y).mean():.1%}" in seen.text(".tile")
    assert f"at least {threshold:.0%}" in seen.text(".scope") and f"threshold of {threshold:.0%}" in seen.text(
        ".example"
    )
    precision, recall = y[predicted].mean(), predicted[y].mean()
    assert f"right for {precision:.0%} of those, and found {recall:.0%}" in seen.text("#threshold")


def test_a_rankers_page_has_its_sources_and_lists(shown):
    model = fitted_ranker()[1]
    seen = shown(model, evidence=True)
    assert all(name in seen.text("#candidates") for name in model.sources_)
    assert seen.count("#lists tbody tr") == 15 and seen.count("#rivals tbody tr") == 3
