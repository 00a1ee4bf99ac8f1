"""Models and databases in a notebook."""

from html import unescape

import pytest
import sklearn

import sqlrel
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
