"""Models and databases in a notebook."""

from html import unescape

import pytest
import sklearn

import sqlrel
from sqlrel.findings import Finding, Severity
from sqlrel.notebook.results import Findings
from tests.estimators.support import fitted, given, stump


def test_a_fitted_model_shows_its_features_and_scikit_learn_draws_the_rest(shop_task):
    model = sqlrel.ForestClassifier(shop_task, n_estimators=2, max_depth=1, random_state=0)
    assert "sk-estimator" in model._repr_html_() and "sk-estimator" in model._repr_mimebundle_()["text/html"]
    model.fit(*shop_task.examples())
    bundle = model._repr_mimebundle_(include=None, exclude=None)
    assert bundle == {"text/plain": repr(model), "text/html": model._repr_html_()}
    assert str(model.features_[0]) in unescape(bundle["text/html"]) and "churned" in bundle["text/html"]
    with sklearn.config_context(display="text"):
        assert not hasattr(model, "_repr_html_") and list(model._repr_mimebundle_()) == ["text/plain"]


def test_a_model_with_many_features_or_none_shows_briefly(shop_task):
    assert fitted(shop_task, n_estimators=10, max_tree_depth=4)._repr_html_().count('class="bar"') == 10
    assert "learned nothing" in given(shop_task)._repr_html_()


@pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
def test_guesses_are_marked_and_names_stay_text(make_db):
    _, db = make_db("""
        CREATE TABLE person (id INT PRIMARY KEY, "<b>\x1b[31m" INT, label TEXT);
        INSERT INTO person SELECT i, i % 4, ['<i>a', '<i>b'][i % 4 // 2 + 1] FROM range(40) t(i);
        CREATE TABLE call AS SELECT id AS person_id FROM person, range(2)""")
    database, model = db._repr_html_(), stump(sqlrel.Task(db, "person", "label"))._repr_html_()
    assert '<div>person_id → person <i class="quiet">(guessed)</i>' in database and "<div>id</div>" in database
    assert "&lt;i&gt;a" in model
    assert all(r"&lt;b&gt;\x1b[31m" in html and "\x1b" not in html for html in (database, model))


@pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
def test_every_result_gives_a_frame_and_shows_names_as_text(make_db):
    _, db = make_db("""
        CREATE TABLE person (id INT PRIMARY KEY, "<u>\x1b" INT, label TEXT);
        INSERT INTO person SELECT i, i % 4, ['<u>a', '<u>b'][i % 4 // 2 + 1] FROM range(40) t(i)""")
    model = stump(task := sqlrel.Task(db, "person", "label"))
    X, y = task.examples()
    explanations, votes = model.explain(X.iloc[5:8]), fitted(task, "RuleBoostClassifier", n_rounds=1).rules_
    results = {
        "model": sqlrel.evaluate(model, folds=2),
        "importance": model.features_,
        "contribution": explanations,
        "text": explanations[0],
        "precision": model.summarize(X, y, held_out=False).rules_,
        "weight": votes,
        "support": sqlrel.mine_rules(task),
        "threshold": model.choose_threshold(X, y, recall=0.9),
        "severity": Findings([Finding("x", Severity.LEAK, "<u>\x1b")]),
    }
    for column, result in results.items():
        assert result.to_frame()[column].notna().any()
        assert "&lt;u&gt;" in (html := result._repr_html_()) and "<u>" not in html and "\x1b" not in html
    assert "<td>person</td>" in sqlrel.inspect(db)._repr_html_()
    assert model.features_.to_frame().importance.tolist() == model.feature_importances_.tolist()
    added = explanations.to_frame().groupby(level=0).contribution.sum()
    assert added.to_dict() == pytest.approx({i: each.score - each.base for i, each in enumerate(explanations, 5)})


def test_a_long_result_shows_its_start_and_an_empty_one_says_so():
    html = Findings([Finding("x", Severity.LEAK, "")] * 1000)._repr_html_()
    assert html.count("<tr>") == 31 and "970 more rows" in html
    assert "0 findings" in Findings()._repr_html_() and "kind" in Findings().to_frame()
